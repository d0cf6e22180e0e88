"""How the fits of a search were really made: `record_["work"]`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from foldwise.rules.refusals import Cause, Refusal

_COUNTERS = ("ordinary", "shared", "declined", "shortcuts", "skipped", "crashes", "mismatches")


@dataclass
class FitCounts:
    ordinary: Counter[str] = field(default_factory=Counter)
    """By class: calls of the estimator's own `fit`."""
    shared: Counter[str] = field(default_factory=Counter)
    """By class: fits that a rule served."""
    declined: Counter[str] = field(default_factory=Counter)
    """By reason: ordinary fits that ran in place of shared ones."""
    shortcuts: Counter[str] = field(default_factory=Counter)
    """By name: how often a shortcut, such as a kernel, was used."""
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason: how often a rule did without a shortcut, and shared what it could."""
    crashes: Counter[str] = field(default_factory=Counter)
    """Those of the reasons above that are errors in a rule."""
    mismatches: Counter[str] = field(default_factory=Counter)
    """Those that are a self-check's finding of a difference."""
    refusals: dict[Refusal, None] = field(default_factory=dict, init=False, repr=False)
    """All distinct reasons, in order. Workers send them along, since only the caller's log is read."""

    def count_declined(self, refusal: Refusal) -> None:
        self._count(refusal, self.declined)

    def count_skipped(self, refusal: Refusal) -> None:
        self._count(refusal, self.skipped)

    def _count(self, refusal: Refusal, counter: Counter[str]) -> None:
        counter[str(refusal)] += 1
        self.refusals[refusal] = None
        if refusal.cause is Cause.CRASH:
            self.crashes[str(refusal)] += 1
        elif refusal.cause is Cause.MISMATCH:
            self.mismatches[str(refusal)] += 1

    def take(self) -> FitCounts:
        """The counts so far. These start again from nothing."""
        taken = FitCounts()
        taken.__dict__, self.__dict__ = self.__dict__, taken.__dict__
        return taken

    def add(self, task_counts: FitCounts) -> None:
        """Add one task's counts to those of the search, and log the reasons that are new to it."""
        for name in _COUNTERS:
            getattr(self, name).update(getattr(task_counts, name))
        for refusal in task_counts.refusals:
            if refusal not in self.refusals:
                self.refusals[refusal] = None
                refusal.log()

    def as_record(self) -> dict[str, dict[str, int]]:
        return {name: dict(getattr(self, name)) for name in _COUNTERS}
