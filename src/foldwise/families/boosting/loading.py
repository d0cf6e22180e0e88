"""When a booster gets its kernel."""

from collections.abc import Callable
from dataclasses import replace
from threading import get_ident
from time import perf_counter
from types import ModuleType

import numpy as np

from foldwise.families.self_checks import small_fold
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.probes import passes
from foldwise.utils.blueprint import Blueprint


def roomy_fold(n_classes: int) -> Fold:
    """A probe's fold, with memory for a kernel and enough rows for long sums to be split in halves."""
    small = small_fold()
    X = np.random.default_rng(0).normal(size=(300, 5))
    y = np.arange(len(X)) % 7 % n_classes
    return Fold(X, y, (X[::5] + 0.1,), {}, replace(small.workspace, account=MemoryAccount(2**26)))


def kernel_for(
    name: str, fold: Fold, leader: Blueprint, seconds_saved: float, *probes: Callable[[], bool]
) -> ModuleType | None:
    """A kernel that passes its probes, once the runs met so far, which recur in every fold, would repay it."""
    start, memo = perf_counter(), fold.workspace.memo
    kernel = fold.workspace.kernel(name, leader.key, seconds_saved)
    is_sound = kernel is not None and all(map(passes, probes))
    memo[__name__, get_ident()] = loading_seconds(fold) + perf_counter() - start
    return kernel if is_sound else None


def loading_seconds(fold: Fold) -> float:
    """This thread's time so far on loading, compiling and probing, which no candidate should be charged."""
    return float(fold.workspace.memo.get((__name__, get_ident()), 0.0))
