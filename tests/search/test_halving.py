"""Halving gives scikit-learn's rounds and results, but never lets a failure advance."""

import json
import pickle

import numpy as np
import pytest
from adaptive_checks import ROWS, Scripted, always, assert_same_search, run_out_of_time, watch_progress
from scipy import stats
from sklearn import model_selection
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import foldwise
from foldwise import HalvingGridSearchCV, load_search, nested_cv, simplest_within

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
X, y = (part[:240] for part in load_breast_cancer(return_X_y=True))
NEIGHBOURS = KNeighborsClassifier(), {"n_neighbors": range(1, 10), "p": [1, 2]}
NINE = {"value": [-value for value in range(1, 10)]}
SIZES = (
    *("n_resources_", "n_candidates_", "n_remaining_candidates_", "min_resources_", "max_resources_"),
    *("n_iterations_", "n_possible_iterations_", "n_required_iterations_", "best_score_"),
)


def all_rounds(search):
    """From scikit-learn 1.10 on, `cv_results_` has only the last."""
    return getattr(search, "all_cv_results_", search.cv_results_)


def values_in_round(search, number):
    return sorted(all_rounds(search)["param_value"][all_rounds(search)["iter"] == number])


@pytest.mark.parametrize(
    ("name", "problem", "options"),
    [
        ("HalvingGridSearchCV", NEIGHBOURS, {}),
        ("HalvingGridSearchCV", NEIGHBOURS, {"random_state": None, "factor": 2.5, "aggressive_elimination": True}),
        ("HalvingGridSearchCV", (KNeighborsClassifier(), {"n_neighbors": [*range(1, 17), 99]}), {"error_score": 0}),
        ("HalvingRandomSearchCV", (SVC(), {"C": stats.loguniform(0.1, 100)}), {"scoring": "roc_auc"}),
        (
            "HalvingRandomSearchCV",
            (RandomForestClassifier(random_state=0), {"max_features": stats.uniform(0.1, 0.5)}),
            {"resource": "n_estimators", "max_resources": 4, "factor": 2},
        ),
    ],
)
def test_the_results_are_scikit_learns(name, problem, options):
    searches = []
    for library in (model_selection, foldwise):
        np.random.seed(0)
        searches.append(getattr(library, name)(*problem, **{"cv": 3, "random_state": 0} | options).fit(X, y))
    theirs, ours = searches
    assert_same_search(ours, theirs)
    assert isinstance(ours, type(theirs))
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in ("iter", "n_resources", "mean_train_score", "rank_test_score"):
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    assert [getattr(ours, size) for size in SIZES] == [getattr(theirs, size) for size in SIZES]
    assert ours.record_["work"]["shared"]


@pytest.mark.parametrize("error_score", [np.nan, 0])
@pytest.mark.parametrize(("n_sound", "advancing"), [(5, [-3, -2, -1]), (2, [-2, -1])])
def test_a_failed_candidate_never_advances(error_score, n_sound, advancing):
    grid = [{"value": NINE["value"][:n_sound]}, {"value": NINE["value"][n_sound:], "fails": [always]}]
    search = HalvingGridSearchCV(Scripted(), grid, cv=2, error_score=error_score).fit(*ROWS)
    assert values_in_round(search, 1) == advancing
    assert search.n_candidates_[1] == len(advancing)
    assert search.best_params_ == {"value": -1}


def test_a_finalist_that_fails_does_not_win():
    grid = [{"value": [-2, -3, -4]}, {"value": [-1], "fails": [lambda rows: len(rows) > 30]}]
    search = HalvingGridSearchCV(Scripted(), grid, cv=2, error_score=0).fit(*ROWS)
    assert values_in_round(search, 1) == [-2, -1]
    assert search.best_params_ == {"value": -2}


def test_a_round_too_small_for_any_score_stops_only_the_failures():
    def needs_rows(model, X, y):
        return model.value if len(X) > 20 else np.nan

    grid = [{"value": [1, 2]}, {"value": [3, 4], "fails": [always]}]
    search = HalvingGridSearchCV(Scripted(), grid, cv=2, scoring=needs_rows).fit(*ROWS)
    assert values_in_round(search, 1) == [1, 2]
    assert search.best_score_ == 2


@pytest.mark.parametrize(("n_outcomes", "sizes", "winning_round"), [(5, [9], 0), (21, [9, 3], 0), (25, [9, 3, 1], 1)])
def test_the_last_complete_round_decides_when_time_runs_out(monkeypatch, n_outcomes, sizes, winning_round):
    run_out_of_time(monkeypatch, n_outcomes)
    with pytest.warns(UserWarning, match="time_budget"):
        search = HalvingGridSearchCV(Scripted(), NINE, cv=2, time_budget=1).fit(*ROWS)
    assert (search.n_candidates_, search.n_iterations_, len(search.n_resources_)) == (sizes, len(sizes), len(sizes))
    assert search.cv_results_["iter"][search.best_index_] == winning_round
    assert search.best_params_ == {"value": -1}
    assert search.report().scores.leader == search.record_["choice"]["index"]


def test_an_unseeded_search_resumes_on_the_same_subsamples(tmp_path, monkeypatch):
    def search(**options):
        space = {"value": stats.uniform()}
        options |= {"n_candidates": 9, "cv": 2, "store": tmp_path / "s.db"}
        return foldwise.HalvingRandomSearchCV(Scripted(), space, **options).fit(*ROWS)

    with monkeypatch.context() as patch:
        run_out_of_time(patch, 21)
        search(time_budget=1)
    resumed, again = search(), search()
    assert (resumed.record_["from_store"], again.record_["from_store"]) == (21, 26)
    assert_same_search(resumed, again)
    stored = load_search(tmp_path / "s.db")
    assert stored.report().scores.leader == resumed.record_["choice"]["index"]
    np.testing.assert_equal(stored.splits_, resumed.splits_)


@pytest.mark.parametrize("options", [{}, {"resource": "size", "max_resources": 9}])
def test_the_plan_knows_the_rounds_and_changes_nothing(options):
    search = HalvingGridSearchCV(Scripted(), NINE, cv=2, random_state=np.random.RandomState(0), **options)
    before = pickle.dumps(search)
    plan = search.plan(*ROWS)
    assert plan.estimate() > 0
    assert pickle.dumps(search) == before
    search.fit(*ROWS)
    assert [each[:2] for each in plan.rounds] == list(zip(search.n_candidates_, search.n_resources_, strict=True))
    assert (plan.n_candidates, plan.n_fits) == (9, 13 * 2 + 1)
    assert f"round 1: 3 candidates with {search.resource}={search.n_resources_[1]}" in str(plan)


def test_the_splits_report_and_record_are_of_the_whole_search(monkeypatch):
    totals = watch_progress(monkeypatch)
    search = HalvingGridSearchCV(*NEIGHBOURS, cv=3, random_state=0).fit(X, y)
    np.testing.assert_equal(search.splits_, list(model_selection.StratifiedKFold(3).split(X, y)))
    assert set(totals) == {3 * sum(search.n_candidates_)}
    rounds = all_rounds(search)["iter"]
    assert list(rounds[search.report().scores.ranking]) == sorted(rounds)[::-1]
    assert json.loads(json.dumps(search.record_))["method"] == "halving"
    assert nested_cv(search, X, y, cv=2).mean > 0.7


def test_the_simplest_rule_chooses_among_the_finalists():
    rule = simplest_within("value", tolerance=100)
    search = HalvingGridSearchCV(Scripted(), {"value": range(6)}, cv=2, refit=rule).fit(*ROWS)
    assert search.best_params_ == {"value": 4}


def test_each_fit_gets_its_rounds_rows():
    sizes = []
    search = HalvingGridSearchCV(Scripted(fails=lambda rows: sizes.append(len(rows))), NINE, cv=2, refit=False)
    assert sizes == [amount // 2 for amount in all_rounds(search.fit(*ROWS))["n_resources"] for _ in range(2)]


def test_several_metrics_are_refused():
    with pytest.raises(ValueError, match="Halving needs one metric"):
        HalvingGridSearchCV(Scripted(), NINE, cv=2, scoring=lambda *_: {"a": 1, "b": 2}).fit(*ROWS)
