"""The searches in `released/searches.pickle`, which commit 3ee311f wrote by running this file. Never write it again.

The model and the scorer are our own, so that the pickle holds next to nothing of one scikit-learn release.
"""

import pickle
import re
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import foldwise

_VALUES = np.random.RandomState(0).normal(size=(120, 2))
_LABELS = (_VALUES.sum(axis=1) > 0).astype(int)
X, y, X_test, y_test = _VALUES[:80], _LABELS[:80], _VALUES[80:], _LABELS[80:]


class Threshold(ClassifierMixin, BaseEstimator):
    def __init__(self, at=0.0):
        self.at = at

    def fit(self, X, y):
        if self.at > 5:
            raise ValueError("too high")
        if self.at < 0:
            warnings.warn("rather low", stacklevel=1)
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return (X[:, 0] > self.at).astype(int)


def accuracy(model, X, y):
    return float(np.mean(model.predict(X) == y))


def fit_searches():
    model, space = Threshold(), {"at": [-1.0, 0.0, 0.5, 9.0]}
    rule, split = foldwise.simplest_within("at", tolerance=0.01), foldwise.holdout(0.3, random_state=0, stratify=True)
    searches = {
        "grid": foldwise.GridSearchCV(model, space, cv=split, refit=rule),
        "randomized": foldwise.RandomizedSearchCV(model, space, n_iter=4, cv=2, random_state=0),
        "halving_grid": foldwise.HalvingGridSearchCV(model, space, cv=2, random_state=0),
        "halving_random": foldwise.HalvingRandomSearchCV(model, space, n_candidates=4, cv=2, random_state=0),
        "bayes": foldwise.BayesSearchCV(model, space, n_iter=4, cv=2, random_state=0),
    }
    for search in searches.values():
        search.set_params(scoring=accuracy).fit(X, y).assess(X_test, y_test, n_resamples=20)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "study.db")
        foldwise.GridSearchCV(model, space, scoring=accuracy, cv=2, refit=rule, store=store).fit(X, y)
        return searches | {"stored": foldwise.load_search(store)}


if __name__ == "__main__":
    import released_searches  # so that the pickle does not name __main__

    fitted = released_searches.fit_searches()
    for each in fitted.values():
        each.failures_ = [replace(f, details=re.sub(r'File "[^"]*/', 'File "', f.details)) for f in each.failures_]
    Path(sys.argv[1]).write_bytes(pickle.dumps(fitted, protocol=4))
