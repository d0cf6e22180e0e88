"""A race drops hopeless candidates where that saves work, and changes no score."""

import numpy as np
import pytest
from adaptive_checks import Scripted, always, assert_same_search, run_out_of_time, splits_table, watch_progress
from joblib import parallel_config
from sklearn.datasets import load_breast_cancer
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from foldwise import GridSearchCV, RandomizedSearchCV, load_search, simplest_within
from foldwise.search.evaluation.racing import checkpoints, find_worse, running_order

X, y = (part[:300] for part in load_breast_cancer(return_X_y=True))
SVMS = SVC(), {"C": [0.01, 1, 100], "gamma": [1e-5, 1e-4, 1]}
ROWS = np.arange(300.0)[:, None], np.zeros(300)
VALUES = {"value": [0.1, 0.9, 0.5, 0.9001]}
may_fail = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")


def race(grid=VALUES, **options):
    return GridSearchCV(Scripted(), grid, **{"cv": 10, "race": True} | options).fit(*ROWS)


def without_row_75(rows):
    return 75 not in rows


@pytest.mark.filterwarnings("error")
def test_the_dropped_keep_their_scores_and_rank_last():
    full, raced = (GridSearchCV(*SVMS, cv=10, race=races).fit(X, y) for races in (False, True))
    dropped, scores, results = raced.record_["dropped"], splits_table(raced), raced.cv_results_
    ran = ~np.isnan(scores)
    assert dropped == np.flatnonzero(~ran.all(axis=1)).tolist()
    assert len(dropped) >= 5 and ran[:, [0, 8]].all()
    np.testing.assert_array_equal(scores[ran], splits_table(full)[ran])
    assert raced.record_["work"]["shared"]["SVC"] == ran.sum()
    assert (raced.best_index_, raced.best_score_) == (full.best_index_, full.best_score_)
    assert results.keys() == full.cv_results_.keys()
    assert set(results["rank_test_score"][dropped]) == {9 - len(dropped) + 1}
    assert (results["mean_fit_time"] > 0).all()
    assert raced.record_["unfinished"] == full.record_["dropped"] == raced.failures_ == []
    assert set(raced.report().scores.status[dropped]) == {"dropped"}


def test_a_randomized_search_races_too():
    search = RandomizedSearchCV(Scripted(), {"value": range(9)}, n_iter=5, race=True).fit(*ROWS)
    assert len(search.record_["dropped"]) == 4


def test_a_candidate_that_shares_a_survivors_fit_is_kept():
    model = Pipeline([("select", SelectKBest()), ("knn", KNeighborsClassifier())])
    search = GridSearchCV(model, {"select__k": [1, 30], "knn__n_neighbors": [5, 270]}, cv=10, race=True)
    noisy = np.column_stack([y + X[:, 4], 99 * np.random.default_rng(0).normal(size=(len(y), 29))])
    results = search.fit(noisy, y).cv_results_
    assert results["param_select__k"][search.record_["dropped"]].tolist() == [30, 30]
    assert results["mean_test_score"][2] < search.best_score_ - 0.1  # 270 neighbours are hopeless, but free


def test_workers_and_resuming_change_nothing(tmp_path, monkeypatch):
    whole, store = race(), tmp_path / "s.db"
    with parallel_config("threading"):
        assert_same_search(race(n_jobs=2), whole)
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="time_budget"):
        run_out_of_time(patch, 15)
        race(store=store, time_budget=1)
    resumed = race(store=store)
    assert_same_search(resumed, whole)
    assert resumed.record_["from_store"] > 0
    assert_same_search(race(store=store), whole)
    stored = load_search(store).record_
    assert (stored["dropped"], stored["unfinished"]) == (whole.record_["dropped"], [])


def test_a_full_store_does_not_change_who_is_dropped(tmp_path):
    race(race=False, store=tmp_path / "s.db")
    assert_same_search(race(store=tmp_path / "s.db"), race())


def test_some_are_complete_when_the_time_runs_out(monkeypatch):
    run_out_of_time(monkeypatch, 40)
    with pytest.warns(UserWarning, match="time_budget .* 2 of 30 candidates complete"):
        search = race({"value": [5, 50, *range(6, 34)]}, time_budget=1)
    assert search.best_params_ == {"value": 50}
    assert search.record_["dropped"] and set(search.record_["dropped"]).isdisjoint(search.record_["unfinished"])


@may_fail
@pytest.mark.parametrize("error_score", [np.nan, 5])
def test_those_dropped_by_a_leader_that_later_fails_come_back(monkeypatch, error_score):
    totals = watch_progress(monkeypatch)
    grid = [{"value": [0.1, 0.5]}, {"value": [0.9], "fails": [without_row_75, always]}]
    search = race(grid, error_score=error_score)
    assert search.best_params_ == {"value": 0.5}
    assert search.record_["unfinished"] == []
    assert np.isfinite(splits_table(search)[0]).sum() == 2
    assert totals[-1] == len(totals) - 1


@may_fail
def test_a_fold_on_which_all_fail_leaves_the_answer_of_the_full_search():
    grid = VALUES | {"fails": [without_row_75]}
    assert_same_search(race(grid, error_score=0), race(grid, error_score=0, race=False))


def test_the_progress_total_shrinks_to_the_work_done(monkeypatch):
    totals = watch_progress(monkeypatch)
    search = race()
    assert (totals[0], totals[-1]) == (40, np.isfinite(splits_table(search)).sum())


@pytest.mark.parametrize(("refit", "dropped"), [("up", [0, 1]), ("down", [1, 2]), (False, [1])])
def test_the_deciding_metric_decides_or_else_all_of_them(refit, dropped):
    scoring = {"up": lambda model, X, y: model.value, "down": lambda model, X, y: -model.value}
    assert race({"value": [1, 2, 3]}, scoring=scoring, refit=refit).record_["dropped"] == dropped


def test_a_refit_rule_gets_those_within_its_tolerance_and_no_dropped_one():
    assert race(refit=simplest_within("value", tolerance=0.5)).best_params_ == {"value": 0.5}
    with pytest.raises(ValueError, match="which the race had dropped"):
        race(refit=lambda results: 0)


def test_a_time_series_is_judged_on_its_longest_windows():
    assert np.isfinite(splits_table(race(cv=TimeSeriesSplit(5)))[0]).tolist() == [False, False, False, True, True]


def test_widening_races_against_the_earlier_winner():
    search = GridSearchCV(SVC(C=10), {"gamma": [1e-7, 1e-6, 1e-5, 1e-4]}, cv=10, race=True, widen=2).fit(X, y)
    assert search.best_index_ not in search.record_["dropped"] and search.record_["unfinished"] == []


def test_two_folds_leave_nothing_to_drop():
    assert race(cv=2).record_["dropped"] == []


def test_small_folds_are_judged_late_seldom_and_from_all_over_the_table():
    assert list(checkpoints([100] * 5)) == [2, 3, 4]
    stops = list(checkpoints([1] * 10_000))
    assert stops[0] == 50 and len(stops) < 60
    assert set(np.array(running_order([149] * 150)[:10]) // 50) == {0, 1, 2}


def test_equal_candidates_are_seldom_found_worse_and_copies_never():
    generator = np.random.default_rng(0)
    assert np.mean([find_worse(generator.normal(size=(20, 4)), leader=0) for _ in range(200)]) < 0.15
    assert not find_worse(np.tile([0.1, 0.7, 0.3], (4, 1)), leader=0).any()
