"""Extending a grid past a winner on its edge."""

import json

import numpy as np
import pytest
from adaptive_checks import run_out_of_time
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.datasets import load_diabetes, load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from foldwise import GridSearchCV, load_search, simplest_within
from foldwise.search.evaluation import widening

X, y = load_iris(return_X_y=True)
FITS = []


class Peak(BaseEstimator):
    """Best at C=1000 and alpha=0.001."""

    def __init__(self, C=1.0, alpha=0.001, kind="good", highest=np.inf):
        self.C, self.alpha, self.kind, self.highest = C, alpha, kind, highest

    def fit(self, X, y):
        FITS.append((self.C, self.alpha, self.kind))
        if self.highest < self.C:
            raise ValueError("C is too high")
        return self

    def score(self, X, y):
        return -abs(np.log10(self.C) - 3) - abs(np.log10(self.alpha) + 3) - 100 * (self.kind != "good")


@pytest.fixture(autouse=True)
def _forget_fits():
    FITS.clear()


def widened(grid, rounds, estimator=None, **options):
    return GridSearchCV(estimator or Peak(), grid, widen=rounds, **{"cv": 2, "refit": False} | options).fit(X, y)


def test_it_stops_once_the_winner_is_inside():
    grid = {"C": [0.1, 1.0, 10.0]}
    search = widened(grid, 5)
    assert search.best_params_ == {"C": 1000}
    assert json.loads(json.dumps(search.record_))["widened_values"] == [{"C": [100, 1000]}, {"C": [1e4, 1e5]}]
    assert search.record_["widened"] == 2
    assert len(FITS) == 2 * len(set(FITS)) == 14
    assert search.param_grid == grid == {"C": [0.1, 1.0, 10.0]}
    assert search.report().edges == []
    assert search.report().corrected_score is not None


def test_when_the_rounds_run_out_the_report_shows_the_new_edge():
    (edge,) = widened({"C": [0.01, 0.1, 1.0]}, 1).report().edges
    assert (edge.value, edge.suggestion) == (100, [1000, 10000])


def test_an_interior_winner_is_left_alone():
    search = widened({"C": [1e2, 1e3, 1e4]}, 3)
    assert (search.record_["widened"], len(FITS)) == (0, 6)


def test_two_edges_make_a_full_grid_again():
    search = widened({"C": np.array([1.0, 10.0, 100.0]), "alpha": [0.01, 0.1, 1.0]}, 3)
    assert search.best_params_ == {"C": 1000, "alpha": 0.001}
    assert len(FITS) == 2 * len(set(FITS)) == 2 * 25


def test_only_the_winners_grid_grows():
    widened([{"kind": ["poor"], "C": [1.0, 10.0]}, {"kind": ["good"], "C": [10.0, 100.0]}], 3)
    assert {C for C, _, kind in FITS if kind == "poor"} == {1, 10}
    assert {C for C, _, kind in FITS if kind == "good"} == {10, 100, 1000, 10000}


def test_new_candidates_get_the_same_folds_and_scikit_learns_scores():
    data = load_diabetes(return_X_y=True)
    search = GridSearchCV(Ridge(), {"alpha": [1, 10, 100]}, cv=KFold(3, shuffle=True), widen=1).fit(*data)
    tried = {"alpha": [params["alpha"] for params in search.cv_results_["params"]]}
    theirs = model_selection.GridSearchCV(Ridge(), tried, cv=search.splits_).fit(*data)
    assert tried == {"alpha": [1, 10, 100, 0.1, 0.01]}
    assert np.array_equal(search.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    assert search.best_estimator_.alpha == theirs.best_params_["alpha"]


def test_it_keeps_within_the_number_of_features():
    rows = np.random.default_rng(0).normal(size=(90, 4))
    search = GridSearchCV(make_pipeline(PCA(), Ridge()), {"pca__n_components": [1, 2, 3]}, widen=3, error_score="raise")
    assert search.fit(rows, rows.sum(axis=1)).record_["widened_values"] == [{"pca__n_components": [4]}]


def test_a_round_in_which_all_fail_does_not_fail_the_search():
    with pytest.warns(UserWarning, match="all failed: .*C is too high"):
        search = widened({"C": [1.0, 10.0]}, 3, Peak(highest=10))
    assert (search.best_params_, search.record_["widened"]) == ({"C": 10}, 1)


def test_it_stops_at_the_limit_on_candidates(monkeypatch):
    monkeypatch.setattr(widening, "MAX_CANDIDATES", 5)
    with pytest.warns(UserWarning, match="would make 6 candidates"):
        assert widened({"C": [0.1, 1.0]}, 3).record_["widened"] == 1


def test_it_stops_when_the_time_is_out(monkeypatch):
    run_out_of_time(monkeypatch, 9)
    with pytest.warns(UserWarning, match="time_budget"):
        assert widened({"C": [0.1, 1.0]}, 3, cv=5, time_budget=60).record_["widened"] == 0


def test_the_refit_rule_chooses_from_the_widened_grid():
    search = widened({"C": [0.1, 1.0]}, 4, refit=simplest_within("C", tolerance=1))
    assert search.best_params_ == {"C": 100}


def test_it_resumes_from_a_store(tmp_path):
    data, options = load_diabetes(return_X_y=True), {"widen": 2, "store": tmp_path / "s.db"}
    first, again = (GridSearchCV(Ridge(), {"alpha": [10, 100, 1000]}, **options).fit(*data) for _ in range(2))
    assert again.record_["from_store"] == 5 * len(first.cv_results_["params"]) > 15
    assert load_search(tmp_path / "s.db").record_["widened"] == first.record_["widened"] == 2
