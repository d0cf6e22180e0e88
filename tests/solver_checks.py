"""Data and assertions for the tests of the linear, naive Bayes and perceptron rules."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from foldwise.rules import Fold, Needs, rule_for
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.testing import check_rule
from foldwise.utils.blueprint import Blueprint

_random = np.random.default_rng(0)
X = np.abs(_random.normal(size=(90, 6))) * (_random.random((90, 6)) < 0.8)
TARGET = X @ _random.normal(size=6) + 0.4 * _random.normal(size=90)
BINARY = (np.median(TARGET) + 0.2 < TARGET).astype(int)
NAMES = np.array(["low", "middle", "high"], object)[np.argsort(np.argsort(TARGET)) // 30]
WEIGHTS = {"sample_weight": _random.random(90) + 0.1}

DENSE = {"array": X, "float32": X.astype(np.float32), "frame": pd.DataFrame(X, columns=list("abcdef"))}
CONTAINERS = DENSE | {"sparse": sparse.csr_matrix(X)}


def check(estimator, grid, X=X, y=BINARY, fit_params=None, **options):
    return check_rule(estimator, grid, X, y, fit_params, cv=2, **options)


def assert_all_shared(*arguments, **options):
    work = check(*arguments, **options)
    assert work.shared
    assert not work.ordinary, work.declined
    return work


def count_calls(monkeypatch, owner, name):
    """A list that grows by one with each call of the attribute."""
    calls, original = [], getattr(owner, name)

    def counted(*arguments, **keywords):
        calls.append(name)
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, counted)
    return calls


def fit_by_rule(estimator, grid, y=BINARY):
    """Fit one group on all the rows. Yields each blueprint and its fold, as it is served."""
    fold = Fold(X, y, (X,), {}, Workspace(Needs(None), 1, MemoryAccount(2**30)))
    template = Blueprint.of(estimator)
    group = [template.replace(**candidate) for candidate in ParameterGrid(grid)]
    for position, _ in rule_for(type(estimator)).fit(group, fold):
        yield group[position], fold


def assert_same_convergence_warnings(estimator, grid, y=BINARY):
    """Each candidate gets the warnings of its ordinary fit. Some must get one, and some none."""
    warned = []
    with warnings.catch_warnings(record=True, action="always") as caught:

        def take():
            messages = [str(each.message) for each in caught if each.category is ConvergenceWarning]
            caught.clear()
            return messages

        for blueprint, fold in fit_by_rule(estimator, grid, y):
            ours = take()
            fold.fit(blueprint)
            assert ours == take()
            warned.append(bool(ours))
    assert len(warned) == len(ParameterGrid(grid))
    assert set(warned) == {True, False}
