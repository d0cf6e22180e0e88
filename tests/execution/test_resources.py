import os
import sys
import threading
import tracemalloc
import warnings
from contextlib import ExitStack
from copy import copy

import numpy as np
import psutil
import pytest
from sklearn.dummy import DummyRegressor

from foldwise import GridSearchCV
from foldwise.execution import resources
from foldwise.execution.fit_warnings import collecting_warnings
from foldwise.execution.workers import payload


@pytest.mark.parametrize(("text", "size"), [("0", 0), ("1234", 1234), ("500MB", 500 * 2**20), ("1.5 GiB", 3 * 2**29)])
def test_the_memory_budget_can_be_set(text, size, monkeypatch):
    monkeypatch.setenv("FOLDWISE_MEMORY", text)
    assert resources.memory_budget() == size


@pytest.mark.parametrize(
    ("membership", "mount", "files"),
    [
        ("0::/job/step", "/ {} rw - cgroup2 none rw", {"job/memory.max": 5000, "job/cpu.max": "50 100"}),
        ("0::/job/step", "/ {} rw - cgroup2 none rw", {"job/memory.high": 5000, "job/step/cpu.max": "100 100"}),
        ("0::/../other", "/ {} rw - cgroup2 none rw", {"memory.max": 4000, "cpu.max": "1 1"}),
        (
            "3:pids:/\n4:cpu,memory:/pod/job/step",
            "/pod {} rw shared:1 - cgroup none rw,cpu,memory",
            {"job/memory.limit_in_bytes": 5000, "job/cpu.cfs_quota_us": 9, "job/cpu.cfs_period_us": 10},
        ),
    ],
    ids=["Slurm", "systemd", "container", "version 1"],
)
def test_the_limits_of_the_processs_own_cgroup_are_honoured(membership, mount, files, tmp_path, monkeypatch):
    monkeypatch.delenv("FOLDWISE_MEMORY", raising=False)
    monkeypatch.setattr(resources, "_PROC", tmp_path)
    (tmp_path / "job/step").mkdir(parents=True)
    system = {"cgroup": membership, "mountinfo": "30 20 0:26 " + mount.format(tmp_path)}
    usage = {"job/memory.stat": "anon 1000\nfile 3000", "job/step/memory.max": "max", "job/step/cpu.cfs_quota_us": -1}
    for name, text in (system | usage | files).items():
        (tmp_path / name).write_text(f"{text}\n")
    assert (resources.memory_budget(), resources.usable_cores()) == (1000, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_the_address_space_is_honoured(monkeypatch):
    monkeypatch.delenv("FOLDWISE_MEMORY", raising=False)
    limit = psutil.Process().memory_info().vms + 2**26
    monkeypatch.setattr("resource.getrlimit", lambda _: (limit, limit))
    assert resources.memory_budget() <= 2**25


@pytest.mark.parametrize("platform", [payload.sys.platform, "darwin"])
def test_a_payload_shares_large_arrays_and_leaves_no_file(platform, tmp_path, monkeypatch):
    monkeypatch.setattr(payload, "sys", type("sys", (), {"platform": platform}))
    monkeypatch.setenv("JOBLIB_TEMP_FOLDER", str(tmp_path))
    table = np.asfortranarray(np.arange(100_000.0).reshape(1000, 100))
    with ExitStack() as lifetime:
        sent = payload.Payload.mapped({"table": table}, lifetime)
        assert len(sent.pickles) < 1000
        copy(sent).contents["table"][:] = 0
        arrived = copy(sent).contents["table"]
    np.testing.assert_array_equal(arrived, table)
    assert arrived.flags.f_contiguous
    assert os.listdir(tmp_path) == []


def test_one_fold_is_alive_at_a_time_and_none_after_the_search(monkeypatch):
    monkeypatch.setattr(resources, "_WORTH_A_FULL_SWEEP", 0)
    table = np.random.default_rng(0).random((5000, 100))
    search = GridSearchCV(DummyRegressor(), {"strategy": ["mean", "median"]}, cv=3, refit=False)
    search.fit(table, table[:, 0])
    tracemalloc.start()
    try:
        search.fit(table, table[:, 0])
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < 0.5 * table.nbytes
    assert peak < 1.5 * table.nbytes


@pytest.mark.filterwarnings("always")
def test_each_thread_collects_its_own_warnings():
    together, heard, hook = threading.Barrier(2), {}, warnings.showwarning

    def fit(name):
        with collecting_warnings() as take:
            together.wait()
            warnings.warn(name, stacklevel=1)
            together.wait()
            heard[name] = [warning.message for warning in take()]

    threads = [threading.Thread(target=fit, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert heard == {"a": ["a"], "b": ["b"]}
    assert warnings.showwarning is hook
