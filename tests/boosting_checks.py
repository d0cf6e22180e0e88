"""Data and spies for the tests of the boosting and bagging rules."""

import numpy as np
import pytest

from foldwise.families.boosting import RoundsRule


def table(n_classes=0, n_rows=120, seed=0):
    """Continuous, rounded, binary, twin, rare and constant columns: every source of ties."""
    random = np.random.default_rng(seed)
    normal, flag = random.normal(size=(4, n_rows)), random.integers(2, size=n_rows)
    rare = normal[2] * (random.random(n_rows) < 0.1)
    X = np.column_stack([normal[0], normal[1].round(1), flag, 1 - flag, rare, np.ones(n_rows)])
    y = X[:, 0] + X[:, 1] * flag + normal[3] / 2
    return X, (y.argsort().argsort() * n_classes // n_rows if n_classes else y)


def weights(n_rows=120):
    return {"sample_weight": np.random.default_rng(1).random(n_rows) * (np.arange(n_rows) % 7 > 0)}


def with_gaps(X):
    gaps = np.random.default_rng(2).random(X.shape) < 0.15
    gaps[:, ::2] = False
    return np.where(gaps, np.nan, X)


def calls(monkeypatch, owner, name):
    """A list that gets the result of each call of `owner.name`."""
    results, original = [], getattr(owner, name)

    def recording(*args, **kwargs):
        result = original(*args, **kwargs)
        results.append(result)
        return result

    monkeypatch.setattr(owner, name, recording)
    return results


@pytest.fixture
def runs(monkeypatch):
    """The long fits that were made."""
    return calls(monkeypatch, RoundsRule, "_served_by")


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")


def all_shared(work):
    return bool(work.shared) and not work.ordinary
