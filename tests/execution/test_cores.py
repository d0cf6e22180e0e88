"""Searches on several cores. The tests share one warm pool, but for the last few."""

import importlib.util
import os
import pickle
import sys
import threading
import warnings
from contextlib import nullcontext

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import sklearn
from execution.subjects import Actor, X, grid, is_gone, signatures, split_scores, wait_until, workers_of, y
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso, Ridge, TheilSenRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_info

from foldwise import GridSearchCV
from foldwise.execution import evaluator
from foldwise.execution.workers import pool

DATA = make_classification(200, 8, flip_y=0.2, random_state=0)
SEARCHES = {
    "forest": (RandomForestClassifier(random_state=0), {"n_estimators": [3, 6], "max_features": [1, 2, "auto"]}),
    "svm": (make_pipeline(StandardScaler(), SVC()), {"svc__C": [0.1, 1, 10], "svc__gamma": [0.1, 1]}),
    "liblinear": (LinearSVC(dual=True, max_iter=20, random_state=0), {"C": [0.1, 1, 10]}),
}


def in_workers(look, data=(X, y), estimator=None, **options):
    """What `look()` returns in the workers, as the scores of two folds."""
    scorer = lambda *_: look()  # noqa: E731
    search = GridSearchCV(estimator or Actor(), {}, cv=2, n_jobs=2, scoring=scorer, refit=False, **options).fit(*data)
    return {score for (score,) in split_scores(search).values()}


def reference(name):
    return split_scores(model_selection.GridSearchCV(*SEARCHES[name], cv=3).fit(*DATA))


def test_user_code_runs_in_workers_that_stay_warm_for_the_next_search():
    first = in_workers(os.getpid)
    pids = {worker.pid for worker in workers_of()}
    assert first <= pids
    assert in_workers(os.getpid) <= pids


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("where", ["processes", "a thread", "threading backend"])
def test_scores_are_scikit_learns_wherever_they_are_computed(name, where):
    options = {"processes": {"n_jobs": 2, "fit_timeout": 600}, "a thread": {"time_budget": 600}}
    with joblib.parallel_config(backend="threading" if where == "threading backend" else "loky"):
        search = GridSearchCV(*SEARCHES[name], cv=3, **options.get(where, {"n_jobs": 2})).fit(*DATA)
    np.testing.assert_equal(split_scores(search), reference(name))


def test_an_unseeded_forest_follows_the_global_seed_for_any_n_jobs():
    scores = []
    for n_jobs in (1, 2):
        np.random.seed(0)
        search = GridSearchCV(RandomForestClassifier(), {"n_estimators": [2, 4]}, cv=3, n_jobs=n_jobs)
        scores.append(split_scores(search.fit(*DATA)))
    assert scores[0] == scores[1]


@pytest.mark.parametrize(
    ("estimator", "space", "n_rows", "is_small"),
    [
        (make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 10_000]}, 200, True),
        (RandomForestClassifier(2, random_state=123_456), {}, 200, True),
        (Ridge(), {}, 4000, False),
        (TheilSenRegressor(max_subpopulation=1e12), {}, 200, False),
        (RandomForestClassifier(2), {"max_leaf_nodes": [2, 10**10]}, 200, False),
        (make_pipeline(PolynomialFeatures(), Ridge()), {}, 200, False),
        (Pipeline([("model", Ridge())]), {"model": [Ridge(), MLPRegressor()]}, 200, False),
        (Actor(), {}, 200, False),
    ],
)
def test_only_a_small_search_starts_in_the_caller(estimator, space, n_rows, is_small, monkeypatch):
    def refuse(_):
        raise InterruptedError

    monkeypatch.setattr(evaluator, "_SECONDS_BEFORE_WORKERS", np.inf)
    monkeypatch.setattr(pool, "take_warm", lambda _: None)
    monkeypatch.setattr(pool, "WorkerProcess", refuse)
    monkeypatch.setattr(pool, "end_all", lambda _: None)
    with nullcontext() if is_small else pytest.raises(InterruptedError):
        assert GridSearchCV(estimator, space, n_jobs=64).fit(*make_classification(n_rows, random_state=0)).best_score_


def test_a_pre_dispatch_of_one_still_keeps_the_fits_out_of_the_caller():
    assert os.getpid() not in in_workers(os.getpid, pre_dispatch=1)


def test_a_small_search_that_lasts_moves_to_the_workers(monkeypatch):
    in_workers(os.getpid)
    sent, send, take_warm, refusals = [], pool.WorkerProcess.send, pool.take_warm, [None, None]
    monkeypatch.setattr(evaluator, "_SECONDS_BEFORE_WORKERS", np.inf)
    monkeypatch.setattr(pool, "take_warm", lambda variables: refusals.pop() if refusals else take_warm(variables))
    monkeypatch.setattr(pool.WorkerProcess, "send", lambda to, order: sent.append(order) or send(to, order))
    assert split_scores(GridSearchCV(*SEARCHES["svm"], cv=3, n_jobs=2).fit(*DATA)) == reference("svm")
    assert 0 < sum(len(order.task.contents.candidates) for order in sent if order) < 18


def test_pandas_options_reach_the_workers_and_do_not_stay():
    def look():
        return pd.get_option("mode.chained_assignment") == "raise"

    with pd.option_context("mode.chained_assignment", "raise"):
        assert in_workers(lambda: float(look())) == {1}
    assert in_workers(lambda: float(look())) == {0}


def test_workers_adopt_the_callers_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("A_SETTING", "7")
    monkeypatch.chdir(tmp_path)

    def look():
        here = os.getcwd() == str(tmp_path) and np.geterr()["under"] == "warn"
        return here * (sklearn.get_config()["working_memory"] + int(os.environ["A_SETTING"]))

    with sklearn.config_context(working_memory=100), np.errstate(under="warn"):
        assert in_workers(look) == {107}


def test_a_repeated_warning_is_shown_once_with_a_count():
    with pytest.warns(FutureWarning, match="asked to.*4 fits") as shown:
        GridSearchCV(Actor(), grid("warn", "warn"), cv=2, n_jobs=2, refit=False).fit(X, y)
    assert len(shown) == 1


def test_a_warning_that_the_caller_makes_an_error_fails_the_fit():
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "asked", FutureWarning)
        search = GridSearchCV(Actor(), grid(None, "warn"), cv=2, n_jobs=2).fit(X, y)
    assert {failure.message for failure in search.failures_} == {"FutureWarning: asked to"}


def test_all_levels_share_one_budget_of_threads():
    def most_threads():
        inner = joblib.Parallel(64)(joblib.delayed(threading.get_ident)() for _ in range(200))
        own = len(set(inner)), int(os.environ["OMP_THREAD_LIMIT"])
        return max(*own, *(library["num_threads"] for library in threadpool_info()))

    assert in_workers(most_threads) == {max(joblib.cpu_count() // 2, 1)}


def test_a_booster_fitted_in_the_parent_does_not_hang_the_workers():
    xgboost = pytest.importorskip("xgboost")
    booster = xgboost.XGBClassifier(n_estimators=3, n_jobs=2).fit(*DATA)
    expected = split_scores(model_selection.GridSearchCV(booster, {"max_depth": [1, 2]}, cv=2).fit(*DATA))
    for _ in range(2):
        assert split_scores(GridSearchCV(booster, {"max_depth": [1, 2]}, cv=2, n_jobs=2).fit(*DATA)) == expected


PLUGIN = """
from sklearn.dummy import DummyRegressor

def answer():
    return 42

class Plugin(DummyRegressor):
    def score(self, X, y):
        return answer()
"""


@pytest.mark.parametrize("name", ["no_package.plugin", "this"], ids=["no such module", "another module"])
def test_code_that_a_worker_could_not_import_goes_by_value(name, tmp_path, monkeypatch):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    spec = importlib.util.spec_from_file_location(name, tmp_path / "plugin.py")
    monkeypatch.setitem(sys.modules, name, plugin := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(plugin)
    assert GridSearchCV(plugin.Plugin(), {}, cv=2, n_jobs=2).fit(X, y).best_score_ == 42
    assert in_workers(lambda: plugin.answer()) == {42}
    assert not cloudpickle.list_registry_pickle_by_value()


def test_a_large_parameter_is_not_sent_again_for_every_fit(monkeypatch):
    sent, send = [], pool.WorkerProcess.send
    monkeypatch.setattr(pool.WorkerProcess, "send", lambda to, message: sent.append(message) or send(to, message))
    estimator = Actor(ballast=np.ones(250_000))
    search = GridSearchCV(estimator, {"value": np.arange(40.0)}, n_jobs=2).fit(X, y)
    assert search.best_score_ == 39
    assert sum(len(pickle.dumps(message)) for message in sent) < estimator.ballast.nbytes / 4


def test_a_worker_holds_one_fold_at_a_time_and_no_copy_of_the_table():
    def private_megabytes():
        memory = psutil.Process().memory_info()
        return (memory.rss - getattr(memory, "shared", 0)) / 1e6

    table = np.ones((6_250, 1_001))[:, :-1]  # 50 MB
    idle = max(in_workers(private_megabytes))
    search = GridSearchCV(Actor(), {}, cv=10, n_jobs=2, scoring=lambda *_: private_megabytes(), refit=False)
    search.fit(table, np.zeros(len(table)))
    assert max(split_scores(search).values())[0] - idle < 90


@pytest.mark.parametrize(
    "kind", [np.asfortranarray, pd.DataFrame, sparse.csr_array, lambda table: table[:, ::2], np.ndarray.tolist]
)
def test_large_data_arrives_as_it_left(kind):
    table = np.random.default_rng(0).normal(size=(3000, 30))
    data, space = (kind(table), table[:, 0] + table[:, 1] ** 2), {"alpha": [1, 100]}
    ours = GridSearchCV(Ridge(), space, cv=2, n_jobs=2).fit(*data)
    assert split_scores(ours) == split_scores(model_selection.GridSearchCV(Ridge(), space, cv=2).fit(*data))


def test_a_search_within_a_worker_can_have_n_jobs_too():
    def nested():
        return GridSearchCV(Actor(), grid(None, None), cv=2, n_jobs=2).fit(X, y).best_score_

    assert in_workers(nested) == {1}


def test_other_joblib_backends_are_used():
    class Counting(joblib.parallel.ThreadingBackend):
        n_calls = 0

        def submit(self, *arguments, **options):
            Counting.n_calls += 1
            return super().submit(*arguments, **options)

    with (
        joblib.parallel_config(backend=Counting(nesting_level=0)),
        pytest.warns(ConvergenceWarning, match="not converge"),
    ):
        search = GridSearchCV(Lasso(1e-9, max_iter=1), {}, cv=2, n_jobs=2, refit=False).fit(*DATA)
    assert Counting.n_calls > 1
    assert search.best_score_ > 0


def test_idle_workers_end_after_a_while(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KEEP_WORKERS", "0.5")
    pids = in_workers(os.getpid)
    wait_until(lambda: all(is_gone(int(pid)) for pid in pids), seconds=20)


def test_an_error_arrives_as_itself_and_ends_the_workers(tmp_path):
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid("raise"), cv=2, n_jobs=2, error_score="raise")
    with pytest.raises(KeyError, match="asked to") as raised:
        search.fit(X, y)
    assert "in act" in str(raised.value.__cause__)
    assert all(is_gone(pid) for pid, _ in signatures(tmp_path / "log"))


class Locked:
    def __init__(self):
        self.lock = threading.Lock()

    def __deepcopy__(self, memo):
        return self

    def __call__(self, model, X, y):
        return 0.0


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"estimator": make_pipeline(Actor(ballast=Locked()))}, r"estimator.steps\[0\]\[1\].ballast \(Locked\)"),
        ({"param_grid": {"ballast": [None, Locked()]}}, "a candidate's value of ballast"),
        ({"scoring": Locked()}, "the scorer"),
    ],
)
def test_what_cannot_be_pickled_is_named(options, name):
    search = GridSearchCV(Actor(), {}, cv=2, n_jobs=2).set_params(**options)
    with pytest.raises(pickle.PicklingError, match=f"Cannot send {name}"):
        search.fit(X, y)


@pytest.mark.parametrize("name", ["FOLDWISE_MEMORY", "FOLDWISE_KEEP_WORKERS"])
def test_a_bad_setting_is_named(name, monkeypatch):
    monkeypatch.setenv(name, "plenty")
    with pytest.raises(ValueError, match=f"{name} is 'plenty'"):
        GridSearchCV(Actor(), {}, cv=2, n_jobs=2).fit(X, y)
