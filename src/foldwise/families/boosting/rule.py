"""The longest fit holds every shorter one, and a limit that no tree reaches changes nothing."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from foldwise.rules import Blueprint, Decline, Fit, Fold, Rule


@dataclass(frozen=True)
class StagedFit:
    """One fit, which can answer for any smaller number of rounds."""

    respond: Callable[[int, str, int], Any]
    """`respond(rounds, method, query)`. It is quickest when asked for rising numbers of rounds."""
    classes: Any = None
    tree_sizes: Callable[[int], Mapping[str, float]] | None = None
    """For each of the rule's `limits`, the largest value that a tree of the first rounds reached."""


class RoundsRule(Rule):
    """Serves all numbers of rounds, and all limits that no tree reaches, from one fit."""

    rounds = "n_estimators"
    free: tuple[str, ...] = ("n_estimators",)
    thread_safe = True
    limits: tuple[str, ...] = ()
    """Parameters that cap the size of a tree."""

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        """Fit the blueprint. The result will be asked only about the numbers of rounds in `counts`."""
        raise NotImplementedError

    def count(self, blueprint: Blueprint) -> int:
        return int(blueprint[self.rounds])

    def limit(self, blueprint: Blueprint, name: str) -> float:
        """A limit as a number. Zero stands for a value that must not be compared with others."""
        return inf if blueprint[name] is None else blueprint[name]

    def group(self, blueprint: Blueprint) -> Hashable:
        return blueprint.key_without(self.rounds, *self.limits)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        waiting = dict(sorted(enumerate(group), key=lambda member: self._precedence(member[1])))
        counts = frozenset(map(self.count, group))
        while waiting:
            first, fitted = next(iter(waiting.items()))
            elapsed = fold.workspace.stopwatch()
            try:
                staged = self.fit_staged(fitted, fold, counts)
            except Decline:
                raise
            except Exception as error:  # other limits, or fewer rounds, may still be valid
                del waiting[first]
                yield first, error
                continue
            seconds_per_round = elapsed() / self.count(fitted)
            for position in self._served_by(fitted, staged, waiting):
                rounds = self.count(waiting.pop(position))
                yield position, Fit(partial(staged.respond, rounds), seconds_per_round * rounds, staged.classes)

    def _precedence(self, blueprint: Blueprint) -> tuple[float, ...]:
        """Small trees first, since they are cheap and may show that larger limits are never reached."""
        return *(self.limit(blueprint, name) for name in self.limits), -self.count(blueprint)

    def _served_by(self, fitted: Blueprint, staged: StagedFit, waiting: Mapping[int, Blueprint]) -> list[int]:
        """The members that would grow the first trees of this fit, fewest rounds first."""
        tree_sizes = staged.tree_sizes and cache(staged.tree_sizes)
        longest = self.count(fitted)

        def is_unreached(name: str, member: Blueprint) -> bool:
            # Strictly below: a node at the limit is not searched, which shifts later random draws.
            # The first round nearly always settles it, and is far cheaper to inspect.
            tightest = min(self.limit(fitted, name), self.limit(member, name))
            return tree_sizes is not None and all(tree_sizes(n)[name] < tightest for n in (1, longest))

        served = (
            position
            for position, member in waiting.items()
            if self.count(member) <= longest
            and all(is_unreached(name, member) for name in fitted.differences(member) - {self.rounds})
        )
        return sorted(served, key=lambda position: self.count(waiting[position]))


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
