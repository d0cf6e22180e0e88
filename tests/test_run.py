"""`foldwise run script.py` against `python script.py`."""

import subprocess
import sys

import pytest

from foldwise.cli.script.summary import Summary
from foldwise.rules.fit_counts import FitCounts
from foldwise.search.observers import SearchSummary

SURROUNDINGS = """
import atexit, pickle, sys
import neighbour

class Own:
    pass

print(__name__, __file__, __spec__, sys.argv, sys.path, "numpy" in sys.modules)
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Own()))) is Own))
"""
SEARCHING = """
import os, pickle
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_halving_search_cv
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_val_score

class Process(BaseEstimator):
    def fit(self, X, y):
        return self
    def score(self, X, y):
        return os.getpid()

X, y = [[0], [1], [2], [4]], [0, 1, 2, 3]
GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2).fit(X, y)
for _ in range(3):
    cross_val_score(Process(), X, y, cv=2)
search = GridSearchCV(Process(), {}, cv=2, fit_timeout=200).fit(X, y)
assert search.best_score_ != os.getpid()
assert type(pickle.loads(pickle.dumps(search)).best_estimator_) is Process
assert HalvingGridSearchCV.__module__ == "foldwise"
"""


def run(folder, *command):
    return subprocess.run([sys.executable, *command], cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("ending", ["", "sys.exit(7)", "raise EOFError('gone')", "raise KeyboardInterrupt", "not ("])
def test_a_script_cannot_tell_the_difference(ending, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "neighbour.py").touch()
    (tmp_path / "code" / "script.py").write_text(SURROUNDINGS + ending)
    arguments = "code/script.py", "--help", "--", "-x", "two words"
    theirs, ours = run(tmp_path, *arguments), run(tmp_path, "-m", "foldwise", "run", *arguments)
    assert (ours.returncode, ours.stdout) == (theirs.returncode, theirs.stdout)
    *errors, summary = ours.stderr.splitlines()
    assert errors == theirs.stderr.splitlines()
    assert summary.startswith("foldwise: no search")


def test_searches_are_ours_reach_workers_and_are_summed_up(tmp_path):
    (tmp_path / "script.py").write_text(SEARCHING)
    done = run(tmp_path, "-m", "foldwise", "run", "script.py")
    assert done.stderr.splitlines() == [
        "foldwise: GridSearchCV(Ridge): 4 fits. Shared: Ridge 4. Ordinary: none.",
        "foldwise: cross_val_score(Process), 3 times: 6 fits. Shared: none. Ordinary: Process 6.",
        "foldwise:   declined for Process: no rule serves it, and one candidate has nothing to share",
        "foldwise: GridSearchCV(Process): 2 fits. Shared: none. Ordinary: Process 2.",
    ]
    assert done.returncode == 0


def test_a_missing_script_is_one_message(tmp_path):
    done = run(tmp_path, "-m", "foldwise", "run", "absent.py")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert "cannot open absent.py" in done.stderr


def test_the_summary_stays_short(capsys):
    summary = Summary()
    for number in range(25):
        summary.add(SearchSummary("GridSearchCV", f"Model{number}", 5, FitCounts()))
    summary.show()
    assert capsys.readouterr().err.splitlines()[10:] == ["foldwise: and 15 more."]
