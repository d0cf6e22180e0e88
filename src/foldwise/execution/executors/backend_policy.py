"""How many threads of the caller, and how many processes, should be at a search right now.

A new process takes over a second to import scikit-learn. So library code starts at once in a thread,
processes join if the work lasts, and they take over if it lasts long. Code that might crash, or that
must be stopped on time, runs in processes from the start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, process_time

from foldwise.execution.workload import Workload

# Seconds of work after which:
WARM_PROCESSES_JOIN = 0.03
MORE_THREADS_JOIN = 0.15
NEW_PROCESSES_JOIN = 0.3
THREADS_LEAVE = 30.0
SMALL_SEARCHES_ADD_UP = 1.5

_FEW_FITS = 200
_SECONDS_FOR_A_STOPPED_FIT = 2.0
_MOST_THREADS = 4  # more only wait for the GIL
_TRIAL_SECONDS = 0.75
_BUSY_ENOUGH = 0.75  # of a core, for each thread
_HUGE_BYTES = 2**27  # a fit on so much data might be killed for memory


class Staffing:
    _seconds_unaided = 0.0
    """In this process, over all searches, since processes last helped."""

    def __init__(self, size: int, *, must_be_killable: bool, has_deadline: bool = False) -> None:
        self.size, self._must_be_killable, self._has_deadline = size, must_be_killable, has_deadline
        self._seconds_before = 0.0
        self._trial_began: tuple[float, float] | None = None
        self._threads_pay: bool | None = None
        self.is_aided = False

    @contextmanager
    def working_on(self, traits: Workload) -> Iterator[None]:
        self._traits, self._start = traits, monotonic()
        try:
            yield
        finally:
            seconds = monotonic() - self._start
            self._seconds_before += seconds
            self._trial_began = None
            Staffing._seconds_unaided = 0.0 if self.is_aided else Staffing._seconds_unaided + seconds

    @property
    def expects_trouble(self) -> bool:
        return self._must_be_killable or (self.size > 1 and self._traits.has_user_code)

    @property
    def needs_processes(self) -> bool:
        traits = self._traits
        if self.expects_trouble:
            return True
        if self.size == 1:  # the user's code may rely on the state of this process
            return self._has_deadline and traits.may_stay_native and not traits.has_user_code
        # OpenMP threads spin while they wait for each other, so a team on all cores crawls beside any other work.
        return traits.may_stay_native or traits.data_bytes > _HUGE_BYTES or traits.sets_own_threads

    @property
    def patience(self) -> float | None:
        """The seconds to wait for a stopped thread's fit. A library's fit ends, but the user's may be stuck."""
        return _SECONDS_FOR_A_STOPPED_FIT if self._traits.has_user_code else None

    @property
    def welcomes_warm_processes(self) -> bool:
        return self.needs_processes or (self.size > 1 and self._age > WARM_PROCESSES_JOIN)

    def is_trifle(self, guessed_fits: int) -> bool:
        """Whether the rest will probably be over before even a thread could repay its start."""
        is_small = guessed_fits <= _FEW_FITS and self._traits.has_tiny_data and self._age < MORE_THREADS_JOIN
        return is_small and not (self._has_deadline or self.expects_trouble or self._traits.may_stay_native)

    def n_processes(self) -> int:
        """As many as are worth starting."""
        if self.needs_processes:
            return self.size
        if self.size == 1 or (self._age < NEW_PROCESSES_JOIN and self._seconds_unaided < SMALL_SEARCHES_ADD_UP):
            return 0
        if self._age > THREADS_LEAVE:
            return self.size
        return self.size - self._most_threads()

    def n_threads(self) -> int:
        """As many as may work while there are too few processes."""
        if self.needs_processes:
            return 0
        return 1 if self._age < MORE_THREADS_JOIN else self._most_threads()

    def watch_threads(self, n_busy: int) -> None:
        """Small fits hold the GIL for most of their time, which shows in the processor time used."""
        if n_busy < 2 or self._threads_pay is not None:
            return
        began = self._trial_began = self._trial_began or (monotonic(), process_time())
        if (seconds := monotonic() - began[0]) > _TRIAL_SECONDS:
            self._threads_pay = process_time() - began[1] > _BUSY_ENOUGH * n_busy * seconds

    @property
    def _age(self) -> float:
        return self._seconds_before + monotonic() - self._start

    def _most_threads(self) -> int:
        if self.size == 1 or self._threads_pay is False:
            return 1
        return min(self.size, _MOST_THREADS) if self._traits.gains_from_threads else 1
