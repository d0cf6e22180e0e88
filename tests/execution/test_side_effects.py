"""Running in parallel changes no result, and leaves the calling process as it was."""

import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from execution.subjects import Actor, X, signatures, split_scores, wait_until, y
from sklearn import model_selection
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info, threadpool_limits

from foldwise import GridSearchCV

WIDE = make_classification(120, 200, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "scoring", "backend"),
    [
        (BaggingRegressor(Ridge(), n_estimators=9, n_jobs=-1, random_state=0), None, "threading"),
        (BaggingClassifier(LinearSVC(max_iter=20), n_estimators=4, n_jobs=2, random_state=0), "roc_auc", "sequential"),
    ],
)
def test_an_estimators_own_n_jobs_keeps_its_effect(estimator, scoring, backend):
    options = {"cv": 3, "scoring": scoring, "refit": False}
    with joblib.parallel_config(backend=backend):
        expected = model_selection.GridSearchCV(estimator, {}, **options).fit(*WIDE)
    search = GridSearchCV(estimator, {}, n_jobs=2, fit_timeout=600, **options).fit(*WIDE)
    assert split_scores(search) == split_scores(expected)


def test_an_inner_loop_meant_for_processes_works_on_copies():
    def scorer(*_):
        copied, shared = [], []
        joblib.Parallel(2)(joblib.delayed(list.append)(copied, 0) for _ in range(3))
        joblib.Parallel(2, prefer="threads")(joblib.delayed(list.append)(shared, 0) for _ in range(3))
        return 10 * len(copied) + len(shared)

    assert GridSearchCV(Actor(), {}, cv=2, n_jobs=2, scoring=scorer).fit(X, y).best_score_ == 3


@pytest.mark.parametrize("asked", [None, -1, -2, 5])
def test_n_jobs_means_in_a_worker_what_it_means_here(asked):
    scorer = lambda *_: joblib.effective_n_jobs(asked)  # noqa: E731
    with joblib.parallel_config(n_jobs=2):
        assert GridSearchCV(Actor(), {}, cv=2, scoring=scorer).fit(X, y).best_score_ == scorer()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [CalibratedClassifierCV(cv=2), Actor()], ids=["hidden liblinear", "unknown"])
def test_only_what_is_known_to_be_safe_runs_in_threads(estimator):
    class Refusing(joblib.parallel.ThreadingBackend):
        def submit(self, *arguments, **options):
            raise AssertionError("a fit was sent to a thread")

    with joblib.parallel_config(backend=Refusing(nesting_level=0)):
        assert not GridSearchCV(estimator, {}, cv=2, n_jobs=2).fit(*WIDE).failures_


def test_a_time_budget_never_breaks_into_a_fit(tmp_path):
    release, ends = threading.Event(), []

    def scorer(*_):
        for _ in range(60):
            release.wait(0.01)
        ends.append(threading.current_thread())
        return 0.0

    search = GridSearchCV(Actor(log=tmp_path / "log"), {}, cv=3, scoring=scorer, time_budget=0.3)
    with warnings.catch_warnings(action="ignore"), pytest.raises(ValueError, match="time_budget"):
        search.fit(X, y)
    wait_until(lambda: ends and not ends[0].is_alive(), seconds=20)
    assert len(ends) == len(signatures(tmp_path / "log")) == 1


def test_searches_in_several_threads_leave_no_hook_filter_or_limit():
    def state():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return warnings.showwarning, warnings._showwarnmsg, list(warnings.filters), pools

    def search(_):
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2, n_jobs=2, time_budget=600).fit(*WIDE)

    search(None)
    interval = sys.getswitchinterval()
    with threadpool_limits(os.cpu_count(), "blas"), ThreadPoolExecutor(4) as threads:
        before = state()
        sys.setswitchinterval(1e-4)
        try:
            list(threads.map(search, range(12)))
        finally:
            sys.setswitchinterval(interval)
        assert state() == before


def test_a_hook_saved_by_another_thread_during_a_search_is_not_put_back():
    block, hook = warnings.catch_warnings(), warnings.showwarning
    entered = []

    def scorer(*_):
        entered.append(entered or block.__enter__())
        return 0.0

    filters = list(warnings.filters)
    GridSearchCV(Actor(), {}, cv=2, scoring=scorer).fit(X, y)
    block.__exit__(None, None, None)
    assert (warnings.showwarning, warnings.filters) == (hook, filters)


def test_an_estimator_can_record_its_own_warnings():
    def scorer(*_):
        with warnings.catch_warnings(record=True, action="always") as heard:
            warnings.warn("mine", stacklevel=1)
        return len(heard)

    assert np.all(GridSearchCV(Actor(), {}, cv=2, scoring=scorer).fit(X, y).cv_results_["mean_test_score"] == 1)
