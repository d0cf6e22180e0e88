"""The memory that one worker may spend on shared intermediates."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from scipy import sparse

from foldwise.rules.refusals import Decline

SMALL_BYTES = 2**26
"""What a rule may keep without asking what time it saves: a fraction of what the libraries take to load."""

_BYTES_PER_VALUE = 16  # an ordinary search holds the data, a fold's rows and a converted copy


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


def modest_memory(X: Any, memory: int) -> int:
    """As much of `memory` as keeps a search on `X` within twice the peak of ordinary fits.

    For sharing whose gain does not grow with its size, such as an answer for each of many classes.
    """
    n_values = X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", ()))
    return min(memory, SMALL_BYTES + _BYTES_PER_VALUE * int(n_values))
