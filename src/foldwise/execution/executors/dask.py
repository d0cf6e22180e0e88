"""The threads of a Dask cluster as a crew.

Each task is tied to one worker, so that Dask does not pass a fatal candidate from worker to worker,
and so that the worker can keep its fold. When a worker is lost, the fits that it was running are tried
alone. One that is lost again is tried in a child process, whose fate settles the matter.
"""

import pickle
import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import count
from time import monotonic
from typing import Any
from uuid import uuid4

import distributed

from foldwise.execution.executors.dask_worker import Errand, run_errand
from foldwise.execution.executors.events import Died, Event, Inbox, Raised, TaskMessage, Worker
from foldwise.execution.executors.shared_memory import Cargo, pack_whole
from foldwise.execution.executors.worker_config import WorkerConfig
from foldwise.execution.task import Batch
from foldwise.execution.workload import Workload
from foldwise.planning import Job

_ROLL_CALL_SECONDS = 0.5
_SECONDS_WITHOUT_WORKERS = 120.0
_SECONDS_TO_FETCH = 30.0
_STRIKES_TO_GUARD = 2


class _Seat:
    """One thread of one Dask worker, for one task."""

    def __init__(self, crew: "ClusterCrew", address: str, place: int) -> None:
        self.name = address, place
        self._crew = crew
        self._future: Any = None
        self._lock = threading.Lock()
        self._n_heard = 0
        self._is_over = False

    def start(self, task: TaskMessage) -> None:
        try:
            self._future = self._crew.submit(self, task)
        except OSError:  # a worker has gone while the data was being scattered
            self.lose()
        else:
            self._future.add_done_callback(self._conclude)

    def stop(self) -> None:
        self._is_over = True
        with suppress(Exception):  # there may be no task yet, or no client any more
            self._future.cancel()

    def hear(self, events: list[Event]) -> None:
        with self._lock:
            if not self._is_over:
                self._n_heard += len(events)
                self._crew.inbox.post(self, *events)

    def lose(self) -> None:
        self._end(Died(f"at {self.name[0]} was lost"))
        self.stop()

    def _conclude(self, future: Any) -> None:
        try:
            *events, last = pickle.loads(future.result(timeout=_SECONDS_TO_FETCH))
        except (distributed.KilledWorker, CancelledError, OSError):
            self.lose()
        except Exception as error:
            self._end(Raised(error))
        else:
            self._end(last, events)
            future.release()

    def _end(self, last: Event, all_before: Sequence[Event] = ()) -> None:
        with self._lock:
            if not self._is_over:
                self._is_over = True
                self._crew.inbox.post(self, *all_before[self._n_heard :], last)


class ClusterCrew:
    strikes_to_blame = _STRIKES_TO_GUARD + 1
    keeps_time = True

    def __init__(self, job: Job, habits: WorkerConfig, backend: Any, fit_timeout: float | None) -> None:
        self.inbox = Inbox()
        self._client, self._fit_timeout = backend.client, fit_timeout
        self._options = {name: value for name, value in backend.submit_kwargs.items() if name != "workers"}
        self._topic, self._tickets = f"foldwise-{uuid4().hex}", count()
        self._seats: dict[int, _Seat] = {}
        self._cargo = {"job": Cargo.of((job, habits))}
        self._scattered: dict[str, Any] = {}
        self._batch: Batch | None = None
        self._threads: dict[str, int] = self._client.nthreads()
        self._last_roll_call = self._last_staffed = monotonic()
        self._is_wanted = distributed.Event(self._topic, client=self._client)
        self._is_wanted.set()
        self._client.subscribe_topic(self._topic, self._hear)

    @property
    def size(self) -> int:
        return max(sum(self._threads.values()), 1)

    @contextmanager
    def working_on(self, batch: Batch, traits: Workload) -> Iterator[None]:
        if batch is not self._batch:
            self._batch, self._cargo["batch"] = batch, Cargo.of(batch)
            self._scattered.pop("batch", None)
        self._traits = traits
        yield

    def close(self, is_clean: bool) -> None:
        with suppress(Exception):  # with the scheduler gone, there is nothing left to tidy
            self._is_wanted.clear()
            self._client.unsubscribe_topic(self._topic)
            self._client.cancel(list(self._scattered.values()))
        self._seats, self._scattered, self._cargo = {}, {}, {}

    def idle(self, busy: Collection[Worker], demand: int) -> Iterator[Worker]:
        self._seats = {ticket: seat for ticket, seat in self._seats.items() if seat in busy}
        if monotonic() - self._last_roll_call > _ROLL_CALL_SECONDS:
            self._call_the_roll()
        taken = {seat.name for seat in self._seats.values()}
        for place in range(max(self._threads.values(), default=0)):  # every worker before any second thread
            for address, n_threads in list(self._threads.items()):
                if place < n_threads and (address, place) not in taken:
                    yield _Seat(self, address, place)

    def submit(self, seat: _Seat, task: TaskMessage) -> Any:
        ticket, (address, place) = next(self._tickets), seat.name
        self._seats[ticket] = seat
        is_guarded = self._fit_timeout is not None or task.strikes >= _STRIKES_TO_GUARD
        traits = self._traits.is_thread_safe, self._traits.has_user_code
        errand = Errand(task, self._topic, ticket, place, *traits, is_guarded, self._fit_timeout)
        options = self._options | {"key": (self._topic, ticket), "workers": [address], "allow_other_workers": False}
        return self._client.submit(run_errand, self._ship("job"), self._ship("batch"), pack_whole(errand), **options)

    def _ship(self, name: str) -> Any:
        """Scattered once, and again only if every worker that held it has been lost."""
        future = self._scattered.get(name)
        if future is None or future.status != "finished":
            future = self._scattered[name] = self._client.scatter(self._cargo[name], hash=False, broadcast=True)
        return future

    def _hear(self, entry: tuple[float, Any]) -> None:
        ticket, message = entry[1]
        if seat := self._seats.get(ticket):
            seat.hear(pickle.loads(message))

    def _call_the_roll(self) -> None:
        self._threads = self._client.nthreads()
        self._last_roll_call = now = monotonic()
        for seat in self._seats.values():
            if seat.name[0] not in self._threads:
                seat.lose()
        if self._threads:
            self._last_staffed = now
        elif now - self._last_staffed > _SECONDS_WITHOUT_WORKERS:
            raise TimeoutError(
                f"The Dask cluster has had no worker for {_SECONDS_WITHOUT_WORKERS:g} seconds. Start workers and "
                "search again; with `store`, the finished fits are kept."
            )
