"""For the rules that do not go through the gate yet."""

from collections.abc import Callable, Hashable
from threading import get_ident
from types import ModuleType
from typing import TypeVar

import numpy as np

from foldwise.families.self_checks import fold_of
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes
from foldwise.utils.blueprint import Blueprint

T = TypeVar("T")


def kernel_for(
    name: str, fold: Fold, leader: Blueprint, seconds_saved: float, *probes: Callable[[], bool]
) -> ModuleType | None:
    kernel = fold.workspace.kernel(name, leader.key, seconds_saved)
    return kernel if kernel is not None and all(map(passes, probes)) else None


def kept(fold: Fold, what: str, key: Hashable, make: Callable[[], T]) -> T:
    """`make()`, or its last result if that was for the same key and the same data.

    A thread keeps one item for each `what`.
    """
    data = (fold.X, fold.y, *fold.queries, *fold.fit_params.values())
    identity = key, tuple(fold.fit_params), tuple(map(id, data))
    memo, slot = fold.workspace.memo, (__name__, what, get_ident())
    if slot not in memo or memo[slot][0] != identity:
        memo.pop(slot, None)  # free the old item before making the new
        memo[slot] = identity, make(), data  # holding the data keeps its ids from being reused
    item: T = memo[slot][1]
    return item


def self_check_fold(n_classes: int) -> Fold:
    X = np.random.default_rng(0).normal(size=(300, 5))
    return fold_of(X, np.arange(len(X)) % 7 % n_classes, X[::5] + 0.1)
