"""What runs on a Dask worker."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple

import distributed

from foldwise.execution.executors.backend_policy import Staffing
from foldwise.execution.executors.dispatch import Dispatcher
from foldwise.execution.executors.events import (
    Began,
    Died,
    Done,
    Event,
    Outbox,
    Reporter,
    Started,
    TaskMessage,
    perform,
    portable,
)
from foldwise.execution.executors.joblib import hosted
from foldwise.execution.executors.pickling import dump
from foldwise.execution.executors.processes import LocalCrew
from foldwise.execution.executors.shared_memory import Cargo, unpack
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import Pace, Schedule
from foldwise.execution.task import Batch
from foldwise.execution.workload import Workload
from foldwise.rules.fit_counts import FitCounts

_REPORT_SECONDS = 0.1
_SHARE_OF_LIMIT = 0.25


class Errand(NamedTuple):
    task: TaskMessage
    topic: str
    """Names the search's stream of events, and the flag that is set for as long as it runs."""
    ticket: int
    seat: int
    is_thread_safe: bool
    has_user_code: bool
    is_guarded: bool
    """Whether to fit in a child process, which can die or be killed with no harm to the cluster."""
    fit_timeout: float | None


class _Unwanted(BaseException):
    """The search is over. Dask cannot end a running task, so the task ends itself."""


def run_errand(job: Cargo, batch: Cargo, pickled_errand: bytes) -> bytes:
    """Returns all of the unit's events, as those reported on the way may arrive after the result."""
    events: list[Event] = []
    try:
        errand: Errand = unpack(pickled_errand)
        with _reporting(errand, events) as send:
            last: Event = (_guard if errand.is_guarded else _fit_here)(job, batch.open(), errand, send)
    except (Exception, KeyboardInterrupt, _Unwanted) as error:
        last = portable(error)
    except SystemExit as exit:
        last = Died(f"exited with code {exit.code}")
    return dump([*events, last])[0]


def _fit_here(cargo: Cargo, batch: Batch, errand: Errand, send: Callable[[Event], None]) -> Done:
    job, habits = cargo.open()
    if errand.seat not in cargo.runners:
        cargo.runners[errand.seat] = Runner(job, _memory_for_one_thread())
    with hosted(habits, 1, errand.is_thread_safe):
        return perform(cargo.runners[errand.seat], batch, errand.task.unit, send)


def _guard(cargo: Cargo, batch: Batch, errand: Errand, send: Callable[[Event], None]) -> Done:
    job, habits = cargo.open()
    start, work, is_clean = perf_counter(), FitCounts(), False
    send(Began())
    crew = LocalCrew(job, habits, Staffing(1, must_be_killable=True))
    nothing_else = Schedule(batch.plan, [], Pace(1, stint=0.0))
    dispatcher = Dispatcher(job, batch, nothing_else, crew, Reporter(send), work, errand.fit_timeout)
    dispatcher.retries.append(errand.task)
    try:
        with crew.working_on(batch, Workload(job, batch.plan)):
            dispatcher.run()
        is_clean = True
    finally:
        crew.close(is_clean)
    return Done(work, perf_counter() - start)


def _memory_for_one_thread() -> int:
    worker = distributed.get_worker()
    budget, limit = memory_budget(), worker.memory_manager.memory_limit
    if limit and not os.environ.get("FOLDWISE_MEMORY"):
        budget = min(budget, int(limit * _SHARE_OF_LIMIT))
    return budget // worker.state.nthreads


@contextmanager
def _reporting(errand: Errand, events: list[Event]) -> Iterator[Callable[[Event], None]]:
    """A function that keeps events, while a thread streams them to the client."""
    # The client's `log_event` waits for the scheduler. The worker's does not, so a crash would lose the event.
    client = distributed.get_client()
    outbox = Outbox(lambda message: client.log_event(errand.topic, [errand.ticket, message]))
    is_wanted = distributed.Event(errand.topic, client=client)
    over, unwanted = threading.Event(), threading.Event()

    def stream() -> None:
        while not over.wait(_REPORT_SECONDS):
            outbox.flush()
            if not is_wanted.is_set():
                unwanted.set()
                return

    def send(event: Event) -> None:
        if unwanted.is_set():
            raise _Unwanted
        events.append(event)
        outbox.add(event)
        if errand.has_user_code and isinstance(event, Started):  # it may be the last word
            outbox.flush()

    threading.Thread(target=stream, name="foldwise-reporter", daemon=True).start()
    try:
        yield send
    finally:
        over.set()
