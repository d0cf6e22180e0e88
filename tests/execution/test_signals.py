"""Scripts that are interrupted or killed. None has a `__main__` guard."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from execution.subjects import is_gone, signatures, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="process groups, and the kernel's own clean-up")

PREAMBLE = """
import signal, sys
import numpy as np
from foldwise import GridSearchCV
from execution.subjects import *
signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@contextmanager
def script(folder, source):
    (folder / "script.py").write_text(PREAMBLE + source)
    (folder / "temp").mkdir()
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path]),
        "TMPDIR": str(folder / "temp"),
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-u", "script.py"], cwd=folder, env=variables, process_group=0, **pipes
    ) as run:
        try:
            yield run
        finally:
            with suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def n_stuck(folder):
    return sum(value == 2 for _, value in signatures(folder / "log"))


def test_ctrl_c_ends_the_workers_and_keeps_what_was_finished(tmp_path):
    source = """
search = GridSearchCV(Actor(log="log"), grid(0.25, 0.25, "hold the GIL"), cv=2, n_jobs=2)
try:
    search.fit(X, y)
except KeyboardInterrupt:
    print(search.cv_results_["mean_test_score"].tolist(), len(workers_of()))
"""
    with script(tmp_path, source) as run:
        wait_until(lambda: n_stuck(tmp_path) == 2)
        os.killpg(run.pid, signal.SIGINT)  # as a terminal does
        output, errors = run.communicate(timeout=30)
    assert (output, errors) == ("[0.0, 1.0, nan] 0\n", "")


def test_ctrl_c_is_heard_during_a_long_native_fit_with_one_job(tmp_path):
    source = """
from sklearn.svm import SVC
noise = np.random.default_rng(0).normal(size=(10_000, 4))
endless = SVC(kernel="linear", C=1e9, shrinking=False)
try:
    GridSearchCV(endless, {}, cv=2, share=False, verbose=10).fit(1000 * noise[:, 1:], noise[:, 0] > 0)
except KeyboardInterrupt:
    print("heard")
"""
    with script(tmp_path, source) as run:
        next(line for line in run.stdout if "START" in line)
        used = psutil.Process(run.pid).cpu_times
        before = used().user
        wait_until(lambda: used().user > before + 0.2)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=30) == ("heard\n", "")


def test_nothing_outlives_a_parent_that_gets_sigkill(tmp_path):
    source = """
big = np.zeros((12, 100_000))
GridSearchCV(Actor(2.0, "hold the GIL", "log"), {}, cv=2, n_jobs=2).fit(big, y)
"""
    with script(tmp_path, source) as run:
        wait_until(lambda: n_stuck(tmp_path) == 2)
        family = [child.pid for child in psutil.Process(run.pid).children(recursive=True)]
        run.kill()
        wait_until(lambda: all(map(is_gone, family)), seconds=20)
    assert len(family) >= 2
    assert list((tmp_path / "temp").iterdir()) == []


def test_a_script_with_its_own_classes_works_and_exits_without_workers(tmp_path):
    source = """
from sklearn.base import BaseEstimator

for factor in (2, 3):
    class Edited(BaseEstimator):
        def __init__(self, value=0):
            self.value = value
        def fit(self, X, y):
            self.result_ = self.value * factor
            return self

    scorer = lambda model, X, y: model.result_
    print(GridSearchCV(Edited(), {"value": [1, 5]}, cv=2, n_jobs=2, scoring=scorer).fit(X, y).best_score_)
print(*[worker.pid for worker in workers_of()])
"""
    with script(tmp_path, source) as run:
        output, errors = run.communicate(timeout=90)
        first, second, *pids = output.split() or [None, None]
        assert (first, second, errors) == ("10.0", "15.0", "")
        assert len(pids) == 2
        assert all(is_gone(int(pid)) for pid in pids)


def test_a_forked_child_can_search_and_leaves_its_parents_workers_alone(tmp_path):
    source = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
search = lambda: GridSearchCV(Actor(3.0), {}, cv=2, fit_timeout=600).fit(X, y).best_score_
alive = lambda: {worker.pid for worker in workers_of()}
search()
before = alive()
if not (child := os.fork()):
    sys.exit(int(search()))
print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), search(), len(before), alive() == before)
"""
    with script(tmp_path, source) as run:
        assert run.communicate(timeout=90) == ("3 3.0 1 True\n", "")
