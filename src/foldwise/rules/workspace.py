"""What the rules keep from fold to fold within one worker, and their way to the gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, Any, TypeVar

from foldwise.rules.base import Fit, Needs
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.refusals import Decline, Refusal
from foldwise.rules.shortcuts import Shortcut, gate

if TYPE_CHECKING:
    from foldwise.rules.fold import Fold

Cache = TypeVar("Cache")


@dataclass
class Workspace:
    """One for each search and worker. Only that worker's thread uses it."""

    needs: Needs
    n_folds: int
    account: MemoryAccount
    transform_each: Callable[[Sequence[Any], Fold], Iterator[tuple[int, Fit]]] = lambda *_: iter(())
    """Fits unfitted transformers or pipelines of them on a fold, sharing all that rules can."""
    counts: FitCounts = field(default_factory=FitCounts)
    _caches: dict[type, Any] = field(default_factory=dict)
    _requests: Counter[tuple[Shortcut, Hashable]] = field(default_factory=Counter)
    _data_checks: dict[tuple[Shortcut, Hashable], Refusal | None] = field(default_factory=dict)
    _gate_seconds: float = 0.0

    @property
    def memory(self) -> int:
        """The bytes that a rule may still spend on what it shares. Past that, it shares less."""
        return self.account.available

    def cache(self, cls: type[Cache]) -> Cache:
        """The one instance of `cls`, made on first use. It must not carry test rows' content into training."""
        if cls not in self._caches:
            self._caches[cls] = cls()
        return self._caches[cls]

    def stopwatch(self) -> Callable[[], float]:
        """Gives the seconds since this call, less those spent on compiling and checking, which are no fit's."""
        start = perf_counter() - self._gate_seconds
        return lambda: perf_counter() - self._gate_seconds - start

    def require(self, shortcut: Shortcut, *case: Hashable, seconds_saved: float = 0.0, key: Hashable = None) -> None:
        """Raise `Decline` unless the gate lets the shortcut through for this case of its self-check.

        For a kernel, `seconds_saved` estimates the gain on one fold for the candidates that `key` stands for.
        They come again in every fold, so their first request speaks for all folds.
        """
        is_first = self._requests[shortcut, key] % self.n_folds == 0
        self._requests[shortcut, key] += 1
        start = perf_counter()
        refusal = gate(shortcut, case, seconds_saved * self.n_folds if is_first else 0.0)
        self._gate_seconds += perf_counter() - start
        if refusal is not None:
            raise Decline(refusal)
        self.counts.shortcuts[shortcut.name] += 1

    def allows(self, shortcut: Shortcut, *case: Hashable, seconds_saved: float = 0.0, key: Hashable = None) -> bool:
        """As `require`, for a rule that has another way to go on. A refusal is recorded."""
        with self.trying(shortcut):
            self.require(shortcut, *case, seconds_saved=seconds_saved, key=key)
            return True
        return False

    @contextmanager
    def trying(self, shortcut: Shortcut, *, was_allowed: bool = False) -> Iterator[None]:
        """A `Decline` ends the block. The shortcut then counts as skipped, even if the gate had let it through."""
        n_earlier_uses = self.counts.shortcuts[shortcut.name] - was_allowed
        try:
            yield
        except Decline as decline:
            self.counts.shortcuts -= Counter({shortcut.name: self.counts.shortcuts[shortcut.name] - n_earlier_uses})
            self.skip(shortcut, decline)

    def require_match(self, shortcut: Shortcut, key: Hashable, matches: Callable[[], bool]) -> None:
        """Raise `Decline` unless `matches` finds the library's result on the user's data.

        It runs once for each key, and every time for the key None.
        """
        if key is None or (shortcut, key) not in self._data_checks:
            start = perf_counter()
            is_match = matches()
            self._gate_seconds += perf_counter() - start
            self._data_checks[shortcut, key] = None if is_match else shortcut.mismatch("on this data")
        if (refusal := self._data_checks[shortcut, key]) is not None:
            raise Decline(refusal)

    def skip(self, shortcut: Shortcut, error: Exception) -> None:
        """Record why the rule goes on without a shortcut. Any error but `Decline` counts as a crash."""
        self.counts.count_skipped(Refusal.of(shortcut.name, error))
