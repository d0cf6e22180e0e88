"""The table on which the boosters' self-checks run."""

from dataclasses import replace

import numpy as np

from foldwise.families.self_checks import small_fold
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount


def self_check_fold(n_classes: int) -> Fold:
    """A fold with memory for a kernel and enough rows for long sums to be split in halves."""
    small = small_fold()
    X = np.random.default_rng(0).normal(size=(300, 5))
    y = np.arange(len(X)) % 7 % n_classes
    return Fold(X, y, (X[::5] + 0.1,), {}, replace(small.workspace, account=MemoryAccount(2**26)))
