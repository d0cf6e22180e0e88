"""The memory that one worker may spend on shared intermediates."""

from __future__ import annotations

from dataclasses import dataclass
from weakref import WeakSet

from foldwise.rules.refusals import Decline


@dataclass(eq=False)
class Reservation:
    """Bytes set aside in an account. Keep it beside the data: they are given back when it is dropped.

    As a context manager, it gives them back on exit. For data that grows or shrinks, set `n_bytes`.
    """

    n_bytes: int

    def __enter__(self) -> Reservation:
        return self

    def __exit__(self, *_: object) -> None:
        self.n_bytes = 0


class MemoryAccount:
    """One budget for all rules, so that a pipeline's steps do not each spend the whole of it."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._reservations: WeakSet[Reservation] = WeakSet()

    @property
    def available(self) -> int:
        return max(self._budget - sum(reservation.n_bytes for reservation in self._reservations), 0)

    def reserve(self, n_bytes: int) -> Reservation:
        """Set bytes aside, or raise `Decline` if they are not available."""
        if n_bytes > self.available:
            raise Decline("it would take more memory than the budget allows (see FOLDWISE_MEMORY)")
        reservation = Reservation(n_bytes)
        self._reservations.add(reservation)
        return reservation
