"""Trees, ensembles and boosters where sharing could change a score, hide a failure or waste memory."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context, model_selection
from sklearn.datasets import make_regression
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    BaggingRegressor,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise import GridSearchCV

X, y = make_regression(200, 4, noise=9, random_state=0)
TREE = DecisionTreeRegressor(random_state=0)


@pytest.fixture(autouse=True)
def with_kernels(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


def split_scores(search, X, y, raising):
    with warnings.catch_warnings(action="ignore"):
        if raising:
            warnings.filterwarnings("error", raising)
        try:
            search.fit(X, y)
        except ValueError:
            return None
    return [search.cv_results_[f"split{fold}_test_score"] for fold in range(2)]


def compare(estimator, grid, X=X, y=y, raising=None, **options):
    """Our search and its split scores, which are scikit-learn's. They are None if every fit fails."""
    theirs, ours = (
        cls(estimator, grid, cv=2, refit=False, **options) for cls in (model_selection.GridSearchCV, GridSearchCV)
    )
    scores = split_scores(ours, X, y, raising)
    np.testing.assert_equal(scores, split_scores(theirs, X, y, raising))
    return ours, scores


@pytest.mark.parametrize("method", ["approx", "exact"])
def test_xgboost_candidates_leave_no_bins_to_each_other(method):
    model = pytest.importorskip("xgboost").XGBRegressor(tree_method=method, subsample=0.6, max_bin=16, n_jobs=1)
    search, _ = compare(model, {"random_state": [0, 1], "n_estimators": [2, 4]})
    assert not search.record_["work"]["ordinary"]


def test_lightgbm_rounds_its_sigmoid():
    model = pytest.importorskip("lightgbm").LGBMClassifier(n_jobs=1, verbose=-1)
    search, _ = compare(model, {"sigmoid": [1 / 3], "n_estimators": [2, 4]}, y=y > 0, scoring="neg_log_loss")
    assert not search.record_["work"]["ordinary"]


@pytest.mark.parametrize(
    ("estimator", "grid", "message"),
    [
        (RandomForestRegressor(3), {"oob_score": [False, True]}, "Some inputs"),
        (RandomForestClassifier(oob_score=True), {"n_estimators": [30, 2]}, "Some inputs"),
        (BaggingRegressor(oob_score=True), {"n_estimators": [30, 2]}, "Some inputs"),
        (RandomForestClassifier(3, class_weight="balanced"), {"warm_start": [False, True]}, "class_weight presets"),
    ],
)
def test_a_warning_that_is_an_error_fails_its_own_candidate(estimator, grid, message):
    _, scores = compare(estimator.set_params(random_state=0), grid, y=(y > 0) * 1, raising=message)
    assert np.isnan(scores).tolist() == [[False, True]] * 2


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "estimator",
    [
        TREE,
        RandomForestRegressor(3, random_state=0),
        GradientBoostingRegressor(n_estimators=3, random_state=0),
        AdaBoostClassifier(n_estimators=5, random_state=0),
    ],
    ids=type,
)
def test_data_that_is_only_assumed_finite(estimator, value):
    spoilt = X.copy()
    spoilt[1:90:3, 1::2] = value
    with config_context(assume_finite=True):
        compare(estimator, {"random_state": [0]}, spoilt, (y > 0) * 1, error_score=-9)


def test_gaps_in_a_sparse_data_frame_are_refused():
    frame = pd.DataFrame(np.where(X > 2, np.nan, X.clip(0))).astype(pd.SparseDtype(float, 0))
    assert compare(TREE, {"max_depth": [2, 3]}, frame)[1] is None


def test_bagged_log_probabilities():
    def mean_log_probability(model, X, y):
        return model.predict_log_proba(X).clip(-9).mean()

    compare(BaggingClassifier(random_state=0), {"n_estimators": [2, 5]}, y=y > 0, scoring=mean_log_probability)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (RandomForestClassifier(1, random_state=0), {"max_depth": [1, 2], "min_samples_leaf": range(1, 9)}),
        (BaggingClassifier(DecisionTreeClassifier(max_depth=1), random_state=0), {"n_estimators": [2, 24]}),
        (BaggingClassifier(DummyClassifier(), random_state=0), {"n_estimators": [2, 24]}),
    ],
    ids=["forest", "bagged trees", "other members"],
)
@pytest.mark.filterwarnings("ignore")
def test_answers_for_many_classes_are_not_all_kept(estimator, grid, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    n_rows, n_classes = 12_000, 100
    rows = np.arange(n_rows)
    search = GridSearchCV(estimator, grid, cv=[(rows[:600], rows)], refit=False)
    tracemalloc.start()
    try:
        search.fit(np.random.default_rng(0).normal(size=(n_rows, 1)), rows % n_classes)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert not search.record_["work"]["ordinary"]
    assert peak < 16 * (8 * n_rows * n_classes)
