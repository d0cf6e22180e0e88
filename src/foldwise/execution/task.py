"""The work that an executor hands out, and how it hears of the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from foldwise.execution.fit_results import FitResult
from foldwise.execution.slicing import Split
from foldwise.planning import Plan


@dataclass(frozen=True)
class Batch:
    """Candidates to evaluate on splits."""

    plan: Plan
    splits: Sequence[Split]
    seed: int


@dataclass(frozen=True)
class Task:
    """Some of a batch's candidates on one fold. Any subset gives the same scores; larger ones share more."""

    fold: int
    candidates: Sequence[int]
    callbacks: Mapping[int, tuple[Any, Any]] = field(default_factory=dict)
    """By candidate: the search and scikit-learn's callback context, if callbacks are attached."""
    alone: bool = False
    """Whether each candidate gets an ordinary fit, so that a crash or a delay is surely its own."""

    def part(self, candidates: Sequence[int]) -> "Task":
        callbacks = {index: self.callbacks[index] for index in candidates} if self.callbacks else {}
        return Task(self.fold, candidates, callbacks, self.alone)


class Listener(Protocol):
    def started(self, fold: int, candidates: Sequence[int]) -> None:
        """A fit that serves these candidates begins."""

    def finished(self, fold: int, candidate: int, result: FitResult) -> None: ...


@dataclass
class Collector:
    """A listener that keeps the results of one task, by candidate."""

    results: dict[int, FitResult] = field(default_factory=dict)

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        pass

    def finished(self, fold: int, candidate: int, result: FitResult) -> None:
        self.results[candidate] = result
