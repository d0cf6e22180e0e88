"""The winner that the kernels build, against an ordinary fit: attribute by attribute."""

import pickle
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.tree._tree import Tree

from foldwise import GridSearchCV
from foldwise.families.tree import growers, rule

X, y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
_, target = make_regression(120, 6, random_state=0)
GAPS, WEIGHTS = np.where(X > 1.5, np.nan, X), np.linspace(0, 2, len(X))
FOREST = RandomForestClassifier(3, random_state=0)
HISTOGRAM, SORT, BEST_FIRST = (each.name for each in (rule.HISTOGRAM_KERNEL, rule.SORT_KERNEL, rule.BEST_FIRST_KERNEL))


@pytest.fixture(autouse=True)
def with_kernels(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


def contents(value):
    """All that an object holds, private attributes and types included."""
    if isinstance(value, BaseEstimator):
        names = [name for name in ("feature_importances_", "estimators_samples_") if hasattr(value, name)]
        return type(value), contents(vars(value) | {name: getattr(value, name) for name in names})
    if isinstance(value, Tree):
        return contents(value.__reduce__()[1:]), value.capacity
    if isinstance(value, np.random.RandomState):
        return value.get_state()
    if isinstance(value, dict):
        return {name: contents(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    if isinstance(value, np.ndarray):
        return str(value.dtype), {name: value[name] for name in value.dtype.names} if value.dtype.names else value
    return type(value), value


def refitted(estimator, data=X, labels=y, options=(), **fit_params):
    """Check the winner and its warnings, and return what the record says of the refit."""
    search = GridSearchCV(estimator, {}, cv=2, refit=False, **dict(options))
    with warnings.catch_warnings(action="ignore"):
        search.fit(data, labels, **fit_params)
    with warnings.catch_warnings(record=True, action="always") as ours:
        search.refit_best(data, labels, **fit_params)
    with warnings.catch_warnings(record=True, action="always") as theirs:
        ordinary = clone(estimator).fit(data, labels, **fit_params)
    np.testing.assert_equal(contents(search.best_estimator_), contents(ordinary))
    assert [repr(warning.message) for warning in ours] == [repr(warning.message) for warning in theirs]
    assert b"foldwise" not in pickle.dumps(search.best_estimator_)
    return search.record_["refit_work"]


@pytest.mark.parametrize(
    "estimator, data, labels, kernel",
    [
        (FOREST, pd.DataFrame(X, columns=list("abcdef")), pd.Series(np.array(["ash", "elm", "oak"])[y]), HISTOGRAM),
        (FOREST, sparse.csr_array(X.clip(0)), y == 1, HISTOGRAM),
        (FOREST, X, y[:, np.newaxis], HISTOGRAM),
        (make_pipeline(StandardScaler(), make_pipeline(FOREST)), X, y, HISTOGRAM),
        (RandomForestClassifier(3, oob_score=True, random_state=np.random.RandomState(1)), X, y, HISTOGRAM),
        (RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0), GAPS, y, SORT),
        (RandomForestRegressor(3, oob_score=True, max_samples=0.7, random_state=0), X, target.round(), HISTOGRAM),
        (RandomForestRegressor(3, max_leaf_nodes=9, n_jobs=2, random_state=0), GAPS, target, BEST_FIRST),
        (ExtraTreesClassifier(3, criterion="entropy", random_state=0), GAPS, y, SORT),
        (ExtraTreesRegressor(3, min_impurity_decrease=9.0, random_state=0), X, target, SORT),
        (DecisionTreeClassifier(ccp_alpha=0.02, min_impurity_decrease=0.01, random_state=0), X, y, HISTOGRAM),
        (DecisionTreeRegressor(max_features=2, random_state=np.random.RandomState(1)), X, target, SORT),
        (ExtraTreeRegressor(max_leaf_nodes=20, ccp_alpha=50.0, random_state=0), X, target, BEST_FIRST),
    ],
)
def test_a_kernel_builds_what_an_ordinary_fit_does(estimator, data, labels, kernel):
    work = refitted(estimator, data, labels)
    assert kernel in work["shortcuts"], work
    assert not work["crashes"]


@pytest.mark.parametrize("weights", [WEIGHTS, WEIGHTS.round()])
@pytest.mark.parametrize("estimator", [FOREST, DecisionTreeClassifier(min_weight_fraction_leaf=0.05, random_state=0)])
def test_sample_weights(estimator, weights):
    assert refitted(estimator, sample_weight=weights)["shortcuts"].keys() & {HISTOGRAM, SORT}


def test_an_unseeded_winner_draws_from_numpys_global_state():
    search = GridSearchCV(RandomForestClassifier(3), {}, cv=2).fit(X, y)
    np.random.seed(0)
    search.refit_best(X, y)
    np.random.seed(0)
    np.testing.assert_equal(contents(search.best_estimator_), contents(RandomForestClassifier(3).fit(X, y)))


def test_the_trees_grow_on_the_searchs_cores(monkeypatch):
    search, build, threads = GridSearchCV(FOREST, {}, cv=2).fit(X, y), growers.HistogramGrower.build, set()
    monkeypatch.setattr(rule, "ROWS_FOR_THREADS", 0)
    monkeypatch.setattr(growers.HistogramGrower, "build", lambda *a: threads.add(threading.get_ident()) or build(*a))
    search.set_params(n_jobs=2).refit_best(X, y)
    assert threads - {threading.get_ident()}
    np.testing.assert_equal(contents(search.best_estimator_), contents(clone(FOREST).fit(X, y)))


def test_a_kernel_that_fails_midway_leaves_the_rest_to_the_library(monkeypatch):
    refitted(FOREST)  # so that the self-checks have run
    build, lives = growers.HistogramGrower.build, [None] * 2
    monkeypatch.setattr(growers.HistogramGrower, "build", lambda *args: lives.pop() or build(*args))
    (reason,) = refitted(FOREST)["crashes"]
    assert "IndexError" in reason


def test_what_is_not_covered_gets_an_ordinary_fit():
    assert not refitted(FOREST, options={"share": False})["shortcuts"]
    assert refitted(DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0, 0], random_state=0), X, target)["declined"]
    assert refitted(DecisionTreeRegressor(random_state=0), X, target, sample_weight=WEIGHTS - 0.1)["skipped"]
    with joblib.parallel_config("loky"):
        assert refitted(FOREST)["declined"]
