"""Data and assertions for the tests of the linear, naive Bayes and MLP rules."""

import inspect
import warnings
from fractions import Fraction
from types import ModuleType

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid

from foldwise.families.self_checks import fold_of
from foldwise.rules import Blueprint, rule_for
from foldwise.testing import check_rule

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


def assert_all_shared(estimator, *arguments, **options):
    work = check(estimator, *arguments, **options)
    assert work.shared
    assert not work.ordinary, work.declined
    own_shortcuts = tuple(shortcut.name for shortcut in rule_for(type(estimator)).shortcuts)
    assert not [reason for reason in work.skipped if reason.startswith(own_shortcuts)]
    return work


def assert_numpy_floats_give_the_same_bits(estimator, values, y=BINARY):
    """Unlike Python's floats, NumPy's turn float32 arithmetic into float64. Each parameter is tried as both."""
    grid = [{name: [value, np.float64(value)]} for name, value in values.items()]
    assert_all_shared(estimator, grid, DENSE["float32"], y.astype(np.float32) if y.dtype == float else y)


def one_ulp_up(values):
    return np.nextafter(values, np.inf)


@np.vectorize
def fused_multiply_add(a, b, c):
    return float(Fraction(a) * Fraction(b) + Fraction(c))


def changed_module(module, old, new):
    """A copy of the module, with one piece of its source replaced."""
    source, changed = inspect.getsource(module), ModuleType(module.__name__)
    assert source.count(old) == 1
    changed.fused_multiply_add = fused_multiply_add
    exec(source.replace(old, new), vars(changed))
    return changed


def assert_self_check_fails(shortcut, monkeypatch, estimator, grid):
    """Call it after changing the shortcut's code. The scores must stay right, and the mismatch be recorded."""
    monkeypatch.setitem(vars(shortcut), "verdicts", {})
    work = check(estimator, grid)
    assert shortcut.name not in work.shortcuts
    assert any("does not match" in reason for reason in work.declined + work.skipped)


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
    fold = fold_of(X, y, X)
    template = Blueprint.of(estimator)
    group = [template.replace(**candidate) for candidate in ParameterGrid(grid)]
    for position, fit in rule_for(type(estimator)).fit(group, fold):
        assert not isinstance(fit, Exception), fit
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
