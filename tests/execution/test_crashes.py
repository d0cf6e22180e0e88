"""Crashes and time limits, with real processes and real signals."""

import os
import threading
from concurrent.futures.process import BrokenProcessPool

import numpy as np
import pytest
from execution.subjects import (
    Actor,
    Level,
    LevelRule,
    Prelude,
    X,
    grid,
    is_gone,
    signatures,
    split_scores,
    wait_until,
    y,
)
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

from foldwise import GridSearchCV
from foldwise.rules.registry import register, unregister

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="the estimators send POSIX signals"),
    pytest.mark.filterwarnings("ignore:One or more of the test scores"),
]
ONE_SPLIT = [(np.arange(8), np.arange(8, 12))]


def causes(search):
    return {(failure.candidate, failure.fold): (failure.stage, failure.message) for failure in search.failures_}


@pytest.fixture
def level_rule():
    register(rule := LevelRule())
    yield
    unregister(rule)


def test_candidates_that_end_their_process_fail_alone_and_by_name(tmp_path):
    deeds = [None, None, "segfault", None, None, None, "exit", None, None, None]
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid(*deeds), cv=ONE_SPLIT, n_jobs=2, refit=False)
    with pytest.warns(FitFailedWarning, match="2 fits failed"):
        search.fit(X, y)
    assert causes(search) == {
        (2, 0): ("crash", "The worker was killed by SIGSEGV (signal 11)."),
        (6, 0): ("crash", "The worker exited with code 3."),
    }
    expected = [np.nan if deed else value for value, deed in enumerate(deeds)]
    np.testing.assert_array_equal(search.cv_results_["mean_test_score"], expected)
    fitted = sorted(value for _, value in signatures(tmp_path / "log"))
    assert fitted == sorted([*range(10), 2, 6]), "the culprits get a second try, and nobody else needs one"
    assert all(is_gone(pid) for pid, _ in signatures(tmp_path / "log"))


def test_a_crash_in_the_very_first_fit_of_a_small_search_of_a_library_spares_the_caller(monkeypatch):
    fit = Ridge.fit
    monkeypatch.setattr(Ridge, "fit", lambda self, *data: os._exit(7) if self.alpha == 1 else fit(self, *data))
    search = GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=ONE_SPLIT, n_jobs=2, share=False)
    with pytest.warns(FitFailedWarning):
        search.fit(X, y)
    assert causes(search) == {(0, 0): ("crash", "The worker exited with code 7.")}


def test_a_crash_raises_under_error_score_raise():
    search = GridSearchCV(Actor(), grid("kill"), cv=ONE_SPLIT, n_jobs=2, error_score="raise")
    with pytest.raises(BrokenProcessPool, match="SIGKILL.*memory.*'deed': 'kill'"):
        search.fit(X, y)


def test_a_worker_killed_from_outside_costs_no_result(tmp_path):
    def kill_a_worker():
        wait_until(lambda: signatures(tmp_path / "log"))
        os.kill(signatures(tmp_path / "log")[0][0], 9)

    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid(0.3, 0.3), cv=2, n_jobs=2, refit=False).fit(X, y)
    killer.join()
    assert search.failures_ == []
    assert list(search.cv_results_["mean_test_score"]) == [0, 1]


def test_a_stuck_fit_is_killed_even_in_native_code_with_one_job(tmp_path):
    space = grid(None, None, "hold the GIL", None, None)
    search = GridSearchCV(Actor(log=tmp_path / "log"), space, cv=ONE_SPLIT, fit_timeout=1, refit=False)
    with pytest.warns(FitFailedWarning, match="fit_timeout=1 "):
        search.fit(X, y)
    assert causes(search) == {(2, 0): ("timeout", "The fit timed out after fit_timeout=1 seconds.")}
    assert search.best_index_ == 4
    assert sorted(value for _, value in signatures(tmp_path / "log")) == [0, 1, 2, 3, 4]
    assert all(is_gone(pid) for pid, _ in signatures(tmp_path / "log"))


def test_a_stuck_leading_step_fails_only_the_candidates_beneath_it():
    pipeline = Pipeline([("prelude", Prelude()), ("actor", Actor())])
    search = GridSearchCV(pipeline, {"prelude__deed": ["sleep", None]}, cv=ONE_SPLIT, n_jobs=2, fit_timeout=0.7)
    with pytest.warns(FitFailedWarning):
        search.fit(X, y)
    assert [(failure.candidate, failure.stage) for failure in search.failures_] == [(0, "timeout")]


def test_shared_work_that_overruns_or_crashes_is_retried_before_anyone_is_blamed(level_rule):
    space = {"value": [1.0, 9.0], "shared_deed": ["sleep", "segfault", None]}
    options = {"cv": ONE_SPLIT, "scoring": "neg_mean_absolute_error"}
    search = GridSearchCV(Level(), space, n_jobs=2, fit_timeout=1, **options).fit(X, y)
    assert search.failures_ == []
    assert split_scores(search) == split_scores(GridSearchCV(Level(), space, share=False, **options).fit(X, y))
    assert search.record_["work"]["shared"] == {"Level": 2}, "the user's rule has reached the workers"
    assert search.record_["work"]["ordinary"] == {"Level": 4}


@pytest.mark.filterwarnings("ignore:.*time_budget")
def test_a_time_budget_is_not_held_up_by_a_stuck_fit_and_the_best_complete_candidate_wins():
    search = GridSearchCV(Actor(), grid(0.05, 0.05, "sleep", None), cv=3, time_budget=1, refit=False).fit(X, y)
    assert search.best_index_ == 1
    assert search.record_["unfinished"] == [2, 3]
    assert search.failures_ == []


@pytest.mark.filterwarnings("ignore:.*time_budget")
def test_under_a_time_budget_candidates_that_share_a_step_complete_early():
    pipeline = Pipeline([("prelude", Prelude()), ("actor", Actor(deed=0.02))])
    search = GridSearchCV(pipeline, {"actor__value": np.arange(200.0)}, time_budget=1.5, refit=False).fit(X, y)
    assert 0 < len(search.record_["unfinished"]) < 200
    assert search.best_index_ == min(search.record_["unfinished"]) - 1
