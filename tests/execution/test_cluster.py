"""A real Dask scheduler and real worker processes, on loopback."""

import os
import threading

import joblib
import numpy as np
import pytest
from execution.subjects import Actor, X, grid, signatures, split_scores, wait_until, y
from execution.test_callers_code import assert_workers_agree, change_everything, project  # noqa: F401
from sklearn import model_selection
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.svm import LinearSVC

from foldwise import GridSearchCV

distributed = pytest.importorskip("distributed")
pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="the estimators send POSIX signals"),
    pytest.mark.filterwarnings("ignore"),
]
DATA = make_classification(200, 8, flip_y=0.2, random_state=0)


@pytest.fixture(scope="module")
def cluster_client():
    no_web_pages = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": no_web_pages, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(cluster_client):
    cluster_client.wait_for_workers(2)
    with joblib.parallel_config(backend="dask", client=cluster_client):
        yield cluster_client


@pytest.mark.parametrize(
    ("estimator", "space"),
    [
        (RandomForestClassifier(random_state=0), {"n_estimators": [3, 6], "max_features": [1, 2, "auto"]}),
        (LinearSVC(dual=True, max_iter=20, random_state=0), {"C": [0.1, 1, 10]}),
    ],
)
def test_the_cluster_gives_scikit_learns_scores(client, estimator, space):
    search = GridSearchCV(estimator, space, cv=3).fit(*DATA)
    with joblib.parallel_config(backend="sequential"):
        expected = model_selection.GridSearchCV(estimator, space, cv=3).fit(*DATA)
    np.testing.assert_equal(split_scores(search), split_scores(expected))


def test_the_cluster_runs_the_callers_code_in_the_callers_surroundings(client, project, monkeypatch):  # noqa: F811
    assert_workers_agree(project)
    change_everything(project, monkeypatch)
    assert_workers_agree(project)
    assert set(client.run(os.getenv, "AT_FIT").values()) == {None}


def test_data_is_scattered_once_and_nothing_is_left_on_the_cluster(client, monkeypatch, tmp_path):
    scattered, scatter = [], client.scatter
    monkeypatch.setattr(client, "scatter", lambda data, **options: scattered.append(data) or scatter(data, **options))
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid(*[0.05] * 5, "warn"), cv=4, refit=False)
    with pytest.warns(FutureWarning, match="asked to.*4 fits"):
        search.fit(np.ones((12, 10_000)), y)
    assert len(scattered) == 2, "the job and the batch"
    assert len(signatures(tmp_path / "log")) == 24
    assert {pid for pid, _ in signatures(tmp_path / "log")} == set(client.run(os.getpid).values())
    wait_until(lambda: not any(client.has_what().values()), seconds=20)


def test_the_store_works_from_the_client(client, tmp_path):
    for _ in range(2):
        search = GridSearchCV(Actor(), grid(None, None), cv=2, store=tmp_path / "study.db").fit(X, y)
    assert search.record_["from_store"] == 4


def test_an_error_arrives_as_itself(client):
    with pytest.raises(KeyError, match="asked to"):
        GridSearchCV(Actor(), grid(None, "raise"), cv=2, error_score="raise").fit(X, y)


def test_a_stuck_fit_is_killed_and_the_dask_worker_is_not(client):
    before = client.run(os.getpid)
    split = [(np.arange(8), np.arange(8, 12))]
    search = GridSearchCV(Actor(), grid("hold the GIL", None), cv=split, fit_timeout=1).fit(X, y)
    assert [(failure.candidate, failure.stage) for failure in search.failures_] == [(0, "timeout")]
    assert client.run(os.getpid) == before


def test_a_lost_workers_units_run_again(client, tmp_path):
    def kill_a_worker():
        wait_until(lambda: len(signatures(tmp_path / "log")) > 4)
        os.kill(signatures(tmp_path / "log")[-1][0], 9)

    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid(*[0.2] * 6), cv=3, refit=False).fit(X, y)
    killer.join()
    assert search.failures_ == []
    assert list(search.cv_results_["mean_test_score"]) == list(range(6))
    assert len(signatures(tmp_path / "log")) > 18


def test_a_candidate_that_kills_workers_is_failed_by_name(client, tmp_path):
    split = [(np.arange(8), np.arange(8, 12))]
    search = GridSearchCV(Actor(log=tmp_path / "log"), grid(None, "segfault", None), cv=split).fit(X, y)
    assert [(failure.candidate, failure.stage) for failure in search.failures_] == [(1, "crash")]
    assert "SIGSEGV" in search.failures_[0].message
    assert search.best_index_ == 2
    assert sum(value == 1 for _, value in signatures(tmp_path / "log")) <= 3, "two Dask workers, then a child"
