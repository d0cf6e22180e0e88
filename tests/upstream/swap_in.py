"""A pytest plugin that puts foldwise's searches in place of scikit-learn's before its tests import them."""

import sklearn.model_selection
from sklearn.experimental import enable_halving_search_cv  # noqa: F401

import foldwise

# All of ours are loaded first, since they subclass the originals.
OURS = {name: getattr(foldwise, name) for name in foldwise.__all__ if hasattr(sklearn.model_selection, name)}
vars(sklearn.model_selection).update(OURS)
