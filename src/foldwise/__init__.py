"""Hyperparameter search with scikit-learn's answers, many times sooner."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from foldwise._old_pickles import OldModuleFinder

if TYPE_CHECKING:
    # Ours have the installed release's signatures, which an editor can read only there.
    from sklearn.model_selection import cross_val_score as cross_val_score
    from sklearn.model_selection import cross_validate as cross_validate
    from sklearn.model_selection import validation_curve as validation_curve

    from foldwise.patching import patch as patch
    from foldwise.patching import unpatch as unpatch
    from foldwise.reporting import Report as Report
    from foldwise.search.bayes.search import BayesSearchCV as BayesSearchCV
    from foldwise.search.grid_and_random import GridSearchCV as GridSearchCV
    from foldwise.search.grid_and_random import RandomizedSearchCV as RandomizedSearchCV
    from foldwise.search.halving import HalvingGridSearchCV as HalvingGridSearchCV
    from foldwise.search.halving import HalvingRandomSearchCV as HalvingRandomSearchCV
    from foldwise.search.holdout import holdout as holdout
    from foldwise.search.loading import StoredSearch as StoredSearch
    from foldwise.search.loading import load_search as load_search
    from foldwise.search.nested import nested_cv as nested_cv
    from foldwise.search.results.selection import simplest_within as simplest_within
    from foldwise.store import StoreError as StoreError
    from foldwise.versions import show_versions as show_versions

__version__ = "0.1.0"

# Each name is imported when first used, so that `foldwise --help` need not wait for scikit-learn.
_HOMES = {
    "BayesSearchCV": "search.bayes.search",
    "GridSearchCV": "search.grid_and_random",
    "HalvingGridSearchCV": "search.halving",
    "HalvingRandomSearchCV": "search.halving",
    "RandomizedSearchCV": "search.grid_and_random",
    "Report": "reporting",
    "StoreError": "store",
    "StoredSearch": "search.loading",
    "cross_val_score": "search.validation",
    "cross_validate": "search.validation",
    "holdout": "search.holdout",
    "load_search": "search.loading",
    "nested_cv": "search.nested",
    "patch": "patching",
    "show_versions": "versions",
    "simplest_within": "search.results.selection",
    "unpatch": "patching",
    "validation_curve": "search.validation",
}
__all__ = list(_HOMES)

sys.meta_path.append(OldModuleFinder)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'foldwise' has no attribute {name!r}")
    return getattr(import_module(f"foldwise.{_HOMES[name]}"), name)


def load_ipython_extension(shell: object) -> None:
    """`%load_ext foldwise` calls `patch`."""
    __getattr__("patch")()


def unload_ipython_extension(shell: object) -> None:
    __getattr__("unpatch")()


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
