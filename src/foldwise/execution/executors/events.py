"""What passes between the caller and a worker, wherever that worker is."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from time import perf_counter
from traceback import format_exception
from typing import NamedTuple, Protocol

from foldwise.execution.executors.pickling import dump
from foldwise.execution.fit_results import FitResult
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch, Task
from foldwise.execution.workload import Workload
from foldwise.rules.fit_counts import FitCounts

TICK_SECONDS = 0.05
"""The longest that an event waits to be passed on."""


class TaskMessage(NamedTuple):
    unit: Task
    strikes: int = 0
    """How often a worker was lost, or stopped, while at this unit's one candidate."""


class Began(NamedTuple):
    """The worker has all that it needs, so time and crashes now count against the candidates."""


class Started(NamedTuple):
    candidates: Sequence[int]


class Finished(NamedTuple):
    candidate: int
    outcome: FitResult


class Done(NamedTuple):
    work: FitCounts
    seconds: float


class Raised(NamedTuple):
    error: BaseException
    traceback: str = ""
    """As text, if the error has left its process."""


class Died(NamedTuple):
    cause: str
    """The rest of a sentence that starts "The worker"."""


Event = Began | Started | Finished | Done | Raised | Died


class Worker(Protocol):
    @property
    def name(self) -> Hashable:
        """The same for as long as the worker keeps its slice of the data."""

    def start(self, task: TaskMessage) -> None:
        """Begin, and post the events to the crew's inbox."""

    def stop(self) -> None:
        """End the task by force, as far as that is possible."""


class Inbox:
    """Events from all workers, for the caller's thread."""

    def __init__(self) -> None:
        self._events: deque[tuple[Worker, Event]] = deque()
        self._bell = threading.Event()

    def post(self, worker: Worker, *events: Event) -> None:
        self._events.extend([(worker, event) for event in events])
        # Waking the caller for every outcome would take the time of a small fit from the workers.
        if not events or isinstance(events[-1], (Done, Raised, Died)):
            self._bell.set()

    def wait(self) -> None:
        self._bell.wait(TICK_SECONDS)
        self._bell.clear()

    def drain(self) -> Iterator[tuple[Worker, Event]]:
        for _ in range(len(self._events)):
            yield self._events.popleft()


class Crew(Protocol):
    """The workers of one search."""

    inbox: Inbox
    strikes_to_blame: int
    """A candidate that is lost with so many strikes against it has failed."""
    keeps_time: bool
    """Whether the workers enforce `fit_timeout` themselves."""

    @property
    def size(self) -> int: ...

    def working_on(self, batch: Batch, traits: Workload) -> AbstractContextManager[None]: ...

    def close(self, is_clean: bool) -> None: ...

    def idle(self, busy: Collection[Worker], demand: int) -> Iterator[Worker]:
        """Workers that can start now. The work that is left could occupy `demand` of them."""


@dataclass(frozen=True)
class Reporter:
    """A listener that turns what it hears into events."""

    send: Callable[[Event], None]

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        self.send(Started(candidates))

    def finished(self, fold: int, candidate: int, outcome: FitResult) -> None:
        self.send(Finished(candidate, outcome))


def perform(runner: Runner, batch: Batch, unit: Task, send: Callable[[Event], None]) -> Done:
    """Run a unit. Announcing its end is left to the worker, which knows when it is free again."""
    send(Began())
    start = perf_counter()
    work = runner.run(batch, unit, Reporter(send))
    return Done(work, perf_counter() - start)


def portable(error: BaseException) -> Raised:
    """An error in a form that another process is sure to be able to read."""
    traceback = "".join(format_exception(error))
    try:
        pickle.loads(dump(error)[0])
    except Exception:  # such as a constructor that does not take the error's own `args`
        error = RuntimeError(f"{type(error).__name__}: {error}")
    return Raised(error, traceback)


class Outbox:
    """Gathers a remote worker's events, and transmits them together."""

    def __init__(self, transmit: Callable[[bytes], None]) -> None:
        self._transmit = transmit
        self._events: deque[object] = deque()
        self._lock = threading.Lock()

    def add(self, event: object) -> None:
        self._events.append(event)
        if isinstance(event, Began):  # a crash before it is nobody's fault, so it cannot wait
            self.flush()

    def send(self, event: object) -> None:
        self._events.append(event)
        self.flush()

    def flush(self) -> None:
        with self._lock:
            if events := [self._events.popleft() for _ in range(len(self._events))]:
                self._transmit(dump(events)[0])
