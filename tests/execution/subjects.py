"""Estimators that misbehave on request, in a module that workers can import."""

import ctypes
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import psutil
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin

from foldwise.rules import Fit, Rule

X = np.arange(24.0).reshape(12, 2)
y = np.arange(12.0)


def act(deed):
    match deed:
        case "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            sys.exit(3)
        case "sleep":
            time.sleep(60)
        case "hold the GIL":
            ctypes.PyDLL(None).sleep(60)
        case "raise":
            raise KeyError("asked to")
        case "warn":
            warnings.warn("asked to", FutureWarning, stacklevel=1)
        case float():
            time.sleep(deed)


class Actor(RegressorMixin, BaseEstimator):
    """Scores `value`. It acts, and signs the log, on the folds only."""

    def __init__(self, value=0.0, deed=None, log=None, ballast=None):
        self.value, self.deed, self.log, self.ballast = value, deed, log, ballast

    def fit(self, X, y):
        if self.log:
            with open(self.log, "a") as log:
                print(os.getpid(), self.value, file=log)
        act(self.deed)
        self.is_fitted_ = True
        return self

    def score(self, X, y):
        return self.value


class Prelude(TransformerMixin, BaseEstimator):
    def __init__(self, deed=None):
        self.deed = deed

    def fit(self, X, y):
        act(self.deed)
        self.is_fitted_ = True
        return self

    def transform(self, X):
        return X


class Level(RegressorMixin, BaseEstimator):
    def __init__(self, value=0.0, shared_deed=None):
        self.value, self.shared_deed = value, shared_deed

    def fit(self, X, y):
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


class LevelRule(Rule):
    estimators = (Level,)
    shares = "nothing, in truth"
    free = ("value",)

    def fit(self, group, fold):
        act(group[0]["shared_deed"])
        for place, blueprint in enumerate(group):
            yield place, Fit(lambda _, i, value=blueprint["value"]: np.full(len(fold.queries[i]), value), 0.0)


def grid(*deeds):
    """One candidate for each deed. Later ones score higher."""
    return [{"value": [float(value)], "deed": [deed]} for value, deed in enumerate(deeds)]


def signatures(log):
    """Who fitted what: pairs of a process id and a candidate's value."""
    lines = Path(log).read_text().splitlines() if Path(log).exists() else []
    return [(int(pid), float(value)) for pid, value in map(str.split, lines)]


def workers_of(pid=None):
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        try:
            if "LokyProcess" in " ".join(child.cmdline()):
                found.append(child)
        except psutil.Error:
            continue
    return found


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def split_scores(search):
    return {key: list(column) for key, column in search.cv_results_.items() if key.startswith("split")}
