"""The longest fit holds every shorter one, and a limit that no tree reaches changes nothing."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np

from foldwise.families.boosting.loading import loading_seconds
from foldwise.rules.base import Fit, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint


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
    thread_safe = True
    limits: tuple[str, ...] = ()
    """Parameters that cap the size of a tree."""

    def run(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> Run:
        """Fit the blueprint. The run will be asked only about the numbers of rounds in `counts`."""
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
        counts = frozenset(map(self.count, group))
        while waiting:
            leader = next(iter(waiting.values()))
            start = perf_counter() - loading_seconds(fold)
            run = self._attempt(leader, fold, counts)
            seconds_per_round = (perf_counter() - loading_seconds(fold) - start) / self.count(leader)
            for position in self._followers(leader, run, waiting):
                rounds = self.count(waiting.pop(position))
                if run is not None:
                    yield position, Fit(partial(run.respond, rounds), seconds_per_round * rounds, run.classes)

    def _precedence(self, blueprint: Blueprint) -> tuple[float, ...]:
        """Small trees first, since they are cheap and may show that larger limits are idle."""
        return *(self.limit(blueprint, name) for name in self.limits), -self.count(blueprint)

    def _attempt(self, leader: Blueprint, fold: Fold, counts: Collection[int]) -> Run | None:
        try:
            return self.run(leader, fold, counts)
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
