"""What all ensembles that grow round by round share: the longest fit holds every shorter one."""

import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf
from numbers import Integral
from threading import get_ident
from time import perf_counter
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from foldwise import kernels
from foldwise.basics.blueprint import Blueprint
from foldwise.rules.base import Decline, Fit, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.mirrors import small_fold

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    """One fit, which can answer for any smaller number of rounds."""

    respond: Callable[[int, str, int], Any]
    """`respond(rounds, method, query)`. It is quickest when asked for rising numbers of rounds."""
    classes: Any = None
    extents: Callable[[int], Mapping[str, float]] | None = None
    """How close the trees of the first rounds came to each of the rule's `limits`."""


class RoundsRule(Rule):
    """Serves all numbers of rounds, and all limits that no tree reaches, from one fit."""

    rounds = "n_estimators"
    free: tuple[str, ...] = ("n_estimators",)
    limits: tuple[str, ...] = ()
    """Parameters that cap the size of a tree."""

    def run(self, blueprint: Blueprint, fold: Fold) -> Run:
        raise NotImplementedError

    def count(self, blueprint: Blueprint) -> int:
        return int(blueprint[self.rounds])

    def limit(self, blueprint: Blueprint, name: str) -> float:
        """A limit as a number. Zero stands for a value that must not be compared with others."""
        return inf if blueprint[name] is None else blueprint[name]

    def group(self, blueprint: Blueprint) -> Hashable:
        return blueprint.key_without(self.rounds, *self.limits)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        waiting = dict(sorted(enumerate(group), key=lambda member: self._precedence(member[1])))
        while waiting:
            leader = next(iter(waiting.values()))
            start = perf_counter()
            run = self._attempt(leader, fold)
            seconds_per_round = (perf_counter() - start) / self.count(leader)
            for position in self._followers(leader, run, waiting):
                rounds = self.count(waiting.pop(position))
                if run is not None:
                    yield position, Fit(partial(run.respond, rounds), seconds_per_round * rounds, run.classes)

    def _precedence(self, blueprint: Blueprint) -> tuple[float, ...]:
        """Small trees first, since they are cheap and may show that larger limits are idle."""
        return *(self.limit(blueprint, name) for name in self.limits), -self.count(blueprint)

    def _attempt(self, leader: Blueprint, fold: Fold) -> Run | None:
        try:
            return self.run(leader, fold)
        except Decline:
            raise
        except Exception:  # ordinary fits will raise it for the user; other limits may still be valid
            return None

    def _followers(self, leader: Blueprint, run: Run | None, waiting: Mapping[int, Blueprint]) -> list[int]:
        """The members that the leader's run holds, fewest rounds first."""
        extents = cache(run.extents) if run and run.extents else None
        longest = self.count(leader)

        def is_idle(name: str, member: Blueprint) -> bool:
            # Strictly below: a node at the limit is not searched, which shifts later random draws.
            # The first round nearly always settles it, and is far cheaper to inspect.
            tightest = min(self.limit(leader, name), self.limit(member, name))
            return extents is not None and all(extents(n)[name] < tightest for n in (1, longest))

        followers = (
            position
            for position, member in waiting.items()
            if self.count(member) <= longest
            and all(is_idle(name, member) for name in leader.differences(member) - {self.rounds})
        )
        return sorted(followers, key=lambda position: self.count(waiting[position]))


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) > 0


@dataclass
class RunningScores:
    """A booster's raw scores on some rows. A later number of rounds costs only the trees in between."""

    start: np.ndarray
    add: Callable[[np.ndarray, slice], None]
    rounds: int = 0
    total: np.ndarray | None = None

    def after(self, rounds: int) -> np.ndarray:
        if self.total is None or rounds < self.rounds:
            self.total, self.rounds = self.start.copy(order="K"), 0
        self.add(self.total, slice(self.rounds, rounds))
        self.rounds = rounds
        return self.total.copy(order="K")


def kept(fold: Fold, what: str, key: Hashable, make: Callable[[], T]) -> T:
    """`make()`, or its last result if that was for the same key and the same data.

    This carries bins and matrices from one group to the next. A thread keeps one item for each `what`.
    """
    data = (fold.X, fold.y, *fold.queries, *fold.fit_params.values())
    identity = key, tuple(fold.fit_params), tuple(map(id, data))
    memo, slot = fold.workspace.memo, (__name__, what, get_ident())
    if slot not in memo or memo[slot][0] != identity:
        memo.pop(slot, None)  # free the old item before making the new
        memo[slot] = identity, make(), data  # holding the data keeps its ids from being reused
    item: T = memo[slot][1]
    return item


def with_arrays(fold: Fold) -> Fold:
    """The fold with arrays for its DataFrames of plain numbers, whose checks can cost more than a small fit.

    Only for estimators that refer to no column by name, and whose sums do not depend on memory layout.
    """
    return kept(fold, "arrays", None, partial(_as_arrays, fold))


def _as_arrays(fold: Fold) -> Fold:
    frames = (fold.X, *fold.queries)
    if not all(_is_plain_frame(frame) and frame.columns.equals(fold.X.columns) for frame in frames):
        return fold
    X, *queries = (frame.to_numpy(np.result_type(np.float32, *frame.dtypes)) for frame in frames)
    return replace(fold, X=X, queries=tuple(queries))


def _is_plain_frame(X: Any) -> bool:
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or not X.columns.is_unique:
        return False
    if {type(name) for name in X.columns} not in ({str}, {int}):
        return False
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8 for dtype in X.dtypes):
        return False
    # Longer integers would round twice on their way through double to single precision.
    integers = [X[name].to_numpy() for name, dtype in X.dtypes.items() if dtype.kind in "iu"]
    return all(np.abs(column, dtype=np.float64).max(initial=0) < 2**53 for column in integers)


def roomy_fold(n_classes: int) -> Fold:
    """A probe's fold, with memory for a kernel and enough rows for long sums to be split in halves."""
    small = small_fold()
    X = np.random.default_rng(0).normal(size=(300, 5))
    y = np.arange(len(X)) % 7 % n_classes
    return Fold(X, y, (X[::5] + 0.1,), {}, replace(small.workspace, memory=2**26))


def kernel_for(name: str, fold: Fold, leader: Blueprint, seconds_saved: float) -> ModuleType | None:
    """A kernel, once the distinct runs met so far, which recur in every fold, would repay loading it."""
    counted = fold.workspace.memo.setdefault((__name__, name), set())
    is_new = leader.key not in counted
    counted.add(leader.key)
    return kernels.load(name, seconds_saved * fold.workspace.n_folds if is_new else 0.0)
