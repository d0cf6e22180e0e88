"""The simplest candidate among the near-best."""

import json
import pickle

import numpy as np
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_absolute_error
from sklearn.model_selection import KFold

from foldwise import GridSearchCV, holdout, simplest_within

X, y = load_diabetes(return_X_y=True)
ALPHAS = {"alpha": [0.001, 0.01, 0.1, 0.3, 1, 10]}
BOTH_SEARCHES = pytest.mark.parametrize("search_class", [GridSearchCV, model_selection.GridSearchCV])


def table(name, values, scores, seconds=1.0):
    scores = np.array(scores, dtype=float)
    splits = {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    means, times = scores.mean(axis=1), np.broadcast_to(seconds, len(values))
    params = [{} if value is ... else {name: value} for value in values]
    return {"params": params, "mean_test_score": means, "rank_test_score": None, "mean_score_time": times, **splits}


def test_the_margin_is_the_best_candidates_standard_error():
    results = table("C", [1, 2, 3, 4], [[0.79, 0.79], [0.8, 0.8], [0.85, 0.85], [0.8, 1.0]])
    assert simplest_within("C")(results) == 1
    assert simplest_within("C", tolerance=0.05)(results) == 2
    assert simplest_within("C", tolerance=0)(results) == simplest_within("C", prefer="high")(results) == 3


@pytest.mark.parametrize(
    ("name", "values", "low", "high"),
    [
        ("max_depth", [None, 8, 2], 2, 0),
        ("max_depth", [-1, 8, 2], 2, 0),
        ("gamma", ["scale", 0.1, np.float64(1), ...], 1, 2),
        ("hidden_layer_sizes", [(8,), (64,), (64, 64)], 0, 2),
    ],
)
def test_how_values_are_ordered(name, values, low, high):
    results = table(name, values, [[1, 1]] * len(values))
    assert (simplest_within(name)(results), simplest_within(name, prefer="high")(results)) == (low, high)


def test_equally_simple_candidates_go_by_score_and_then_by_order():
    results = table("C", [1, 1, 1, 2], [[0.7], [0.8], [0.8], [0.9]])
    assert simplest_within("C", tolerance=1)(results) == 1


def test_the_cheapest_prediction():
    results = table("C", [1, 2, 3], [[0.1], [0.9], [0.89]], seconds=[1, 3, 2])
    assert simplest_within(tolerance=0.02)(results) == 2


def test_the_choice_is_scored_recorded_and_pickled():
    rule = simplest_within("alpha", prefer="high")
    search = pickle.loads(pickle.dumps(GridSearchCV(Ridge(), ALPHAS, refit=rule).fit(X, y)))
    theirs = model_selection.GridSearchCV(Ridge(), ALPHAS, refit=rule).fit(X, y)
    assert search.best_params_ == theirs.best_params_ == {"alpha": 0.3}
    means = search.cv_results_["mean_test_score"]
    assert search.best_score_ == means[3] < means.max()
    choice = json.loads(json.dumps(search.record_))["choice"]
    assert choice["rule"] == "simplest_within('alpha', prefer='high')"
    assert choice["description"] == "the highest alpha within one standard error of the best score"
    assert choice["highest"] == {"index": means.argmax(), "score": means.max()}
    assert search.report().corrected_score is None


@BOTH_SEARCHES
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("error_score", [np.nan, 0])
def test_a_failed_candidate_is_never_chosen(search_class, error_score):
    options = {"scoring": "neg_mean_absolute_error", "error_score": error_score, "refit": simplest_within("alpha")}
    assert search_class(Ridge(), {"alpha": [-1, 0.01, 10]}, **options).fit(X, y).best_params_ == {"alpha": 0.01}


class NeedsFirstRow(BaseEstimator):
    def __init__(self, size=0):
        self.size = size

    def fit(self, X, y):
        if self.size == 0 and X[0, 0] != 0:
            raise ValueError("no first row")
        return self

    def score(self, X, y):
        return -1.0


@pytest.mark.filterwarnings("ignore")
def test_nor_one_that_failed_on_a_single_fold():
    search = GridSearchCV(NeedsFirstRow(), {"size": [0, 1]}, error_score=0, refit=simplest_within("size"), cv=KFold(3))
    assert search.fit(np.arange(9)[:, None], np.arange(9)).best_params_ == {"size": 1}


def both_metrics(model, X, y):
    return {"r2": model.score(X, y), "mae": -mean_absolute_error(y, model.predict(X))}


@pytest.mark.parametrize("scoring", [{"r2": "r2", "mae": "neg_mean_absolute_error"}, both_metrics])
def test_one_of_several_metrics_decides_and_scores(scoring):
    search = GridSearchCV(Ridge(), ALPHAS, scoring=scoring, refit=simplest_within("alpha", "high", metric="mae"))
    search.fit(X[:300], y[:300])
    assert search.best_score_ == search.cv_results_["mean_test_mae"][search.best_index_]
    expected = -mean_absolute_error(y[300:], search.predict(X[300:]))
    assert search.score(X[300:], y[300:]) == search.assess(X[300:], y[300:], n_resamples=5).score == expected


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        (simplest_within("alhpa"), {}, r"Use one of \['alpha'\]"),
        (simplest_within("alpha"), {"cv": holdout()}, "Give it a tolerance"),
        (simplest_within("alpha"), {"scoring": ["r2", "neg_max_error"]}, "metric='r2'"),
        (simplest_within("alpha", metric="f1"), {}, "only one"),
    ],
)
def test_a_rule_that_cannot_work_fails_before_the_search(rule, options, message):
    search = GridSearchCV(Ridge(), ALPHAS, refit=rule, **options)
    with pytest.raises(ValueError, match=message):
        search.fit(*load_iris(return_X_y=True))
    assert not hasattr(search, "cv_results_")


@pytest.mark.parametrize("options", [{"prefer": "small"}, {"tolerance": -1}, {"tolerance": np.nan}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        simplest_within("C", **options)
