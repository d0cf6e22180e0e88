"""Searches whose scores the report must not vouch for, each beside a sound one that it must."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import d2_absolute_error_score, f1_score, make_scorer, mean_squared_error
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from foldwise import GridSearchCV, nested_cv

GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(400, 4))
y = (X[:, 0] > 1.6).astype(int)
OVERSAMPLED = GENERATOR.permutation(np.r_[np.arange(400), np.flatnonzero(y)])


def report_of(model, rows=X, targets=y, scoring=None, cv=4, **params):
    return GridSearchCV(model, {}, scoring=scoring, cv=cv).fit(rows, targets, **params).report()


@pytest.mark.parametrize("contain", [np.array, pd.DataFrame, sparse.coo_array, lambda rows: list(map(str, rows))])
def test_a_class_that_was_oversampled_first(contain):
    report = report_of(DummyClassifier(), contain(X[OVERSAMPLED]), y[OVERSAMPLED])
    assert report.corrected_score is None
    assert "test rows of class 1 have a copy" in report.alarms[0]


def test_nesting_does_not_undo_oversampling():
    rows = GENERATOR.integers(100, size=300)
    assert "Do not rely on it" in str(nested_cv(GridSearchCV(GaussianNB(), {}, cv=2), X[rows], rows % 2))


def test_copies_that_stay_on_one_side_and_rows_equal_by_chance_are_sound():
    assert report_of(GaussianNB(), X[OVERSAMPLED], y[OVERSAMPLED], cv=GroupKFold(4), groups=OVERSAMPLED).interval
    for step in (1, 2, 4):
        assert report_of(GaussianNB(), np.round(X * step / 2), y).interval


@pytest.mark.parametrize(("rounds", "last", "leaks"), [(2, 0, True), (None, 0, False), (2, 1, False)])
def test_an_eval_set_leaks_only_if_searched_rows_stop_the_fits(rounds, last, leaks):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, early_stopping_rounds=rounds, n_jobs=1)
    with warnings.catch_warnings(record=True, action="always") as caught:
        report = report_of(model, cv=2, eval_set=[(X[:99], y[:99]), (X + 1, y)][: last + 1], verbose=False)
    assert (report.corrected_score is None) == any("eval_set" in str(each.message) for each in caught) == leaks


def rmse(truth, predictions):
    return mean_squared_error(truth, predictions) ** 0.5


def my_error(truth, predictions):
    return -rmse(truth, predictions)


@pytest.mark.parametrize(
    ("metric", "is_greater_better", "is_wrong"),
    [
        (mean_squared_error, True, True),
        (rmse, True, True),
        (f1_score, False, True),
        (mean_squared_error, False, False),
        (my_error, True, False),
        (d2_absolute_error_score, True, False),
    ],
)
def test_a_metric_with_the_wrong_sign(metric, is_greater_better, is_wrong):
    report = report_of(GaussianNB(), scoring=make_scorer(metric, greater_is_better=is_greater_better))
    assert (f"greater_is_better={not is_greater_better}" in " ".join(report.alarms)) == is_wrong
    assert not is_wrong or report.corrected_score is None


@pytest.mark.parametrize(
    ("model", "dummy", "scoring"),
    [
        (GaussianNB(), DummyClassifier(), None),
        (GaussianNB(), DummyClassifier(), "roc_auc"),
        (GaussianNB(), DummyClassifier(), "neg_log_loss"),
        (Ridge(), DummyRegressor(), None),
        (Ridge(), DummyRegressor(strategy="median"), "neg_mean_absolute_error"),
    ],
)
def test_the_winner_is_compared_with_a_dummy(model, dummy, scoring):
    targets = X[:, 0] if isinstance(model, Ridge) else np.where(X[:, 0] > 0.3, "yes", "no").astype(object)
    blind = report_of(model, X[:, 1:], targets, scoring)
    assert blind.scores.baseline_scores == pytest.approx(cross_val_score(dummy, X, targets, scoring=scoring, cv=4))
    assert "dummy" in " ".join(blind.alarms)
    assert not report_of(model, X, targets, scoring).alarms
