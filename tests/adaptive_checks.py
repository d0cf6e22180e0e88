"""A model whose scores are written down, and ways to cut a search short."""

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from foldwise.execution import Evaluator, Task
from foldwise.execution.progress import Progress

ROWS = np.arange(100.0)[:, None], np.zeros(100)


class Scripted(RegressorMixin, BaseEstimator):
    """On `ROWS` it scores `value`, and a little that depends on the rows. It fails when `fails(rows)` is true."""

    def __init__(self, value=0.0, fails=None, noise=0.01, size=1):
        self.value, self.fails, self.noise, self.size = value, fails, noise, size

    def fit(self, X, y):
        if self.fails and self.fails(X[:, 0]):
            raise ArithmeticError("as scripted")
        self.fitted_ = True
        return self

    def predict(self, X):
        return np.zeros(len(X))

    def score(self, X, y):
        return self.value + self.noise * np.sin(X.sum() * (1 + self.value))


def always(rows):
    return True


def splits_table(search):
    return np.column_stack([search.cv_results_[f"split{fold}_test_score"] for fold in range(search.n_splits_)])


def assert_same_search(one, other):
    assert repr(one.cv_results_["params"]) == repr(other.cv_results_["params"])
    np.testing.assert_array_equal(splits_table(one), splits_table(other))
    assert one.best_index_ == other.best_index_


def run_out_of_time(monkeypatch, n_outcomes):
    """Make the time budget end after so many outcomes, however long they take."""
    evaluate, left = Evaluator.evaluate, [n_outcomes]

    def evaluate_some(self, batch, units, listener):
        self._deadline = np.inf
        for candidate, fold in sorted((candidate, unit.fold) for unit in units for candidate in unit.candidates):
            if not left[0]:
                self.out_of_time = True
                return
            left[0] -= 1
            evaluate(self, batch, [Task(fold, [candidate])], listener)

    monkeypatch.setattr(Evaluator, "evaluate", evaluate_some)


def watch_progress(monkeypatch):
    """Fills with the bar's total at each outcome, and then with its final total."""
    totals, leave = [], Progress.__exit__
    monkeypatch.setattr(Progress, "record", lambda self, *_: totals.append(self._total))
    monkeypatch.setattr(Progress, "__exit__", lambda self, *_: (totals.append(self._total), leave(self))[1])
    return totals
