"""Tasks on the threads of a Dask cluster.

Each task is tied to one worker, so that Dask does not pass a fatal candidate from worker to worker, and so that the
worker can keep its fold. A candidate that has cost two workers is tried in a child process, which settles the matter.
"""

import os
import pickle
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic, perf_counter
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakKeyDictionary

import distributed
from joblib.parallel import get_active_backend

from foldwise.execution.executors.base import Executor, SearchSetup
from foldwise.execution.executors.processes import ProcessExecutor
from foldwise.execution.resources import SHARE_OF_MEMORY, memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import RunningTask, Scheduler
from foldwise.execution.task import Batch, Task
from foldwise.execution.task_queue import TaskQueue
from foldwise.execution.workers.messages import POLL_SECONDS, Message, Outbox, RemoteListener, TaskUnwanted, run_task
from foldwise.execution.workers.payload import Payload
from foldwise.execution.workers.pickling import dump
from foldwise.execution.workload import Workload
from foldwise.rules.fit_counts import FitCounts

_runners: WeakKeyDictionary[Payload, dict[int, Runner]] = WeakKeyDictionary()
"""By job and thread, for as long as Dask keeps the job."""

_SECONDS_WITHOUT_WORKERS = 120.0
_SECONDS_TO_FETCH = 30.0
_LOSSES_BEFORE_CHILD = 2


class ClusterOrder(NamedTuple):
    task: Task
    n_losses: float
    topic: str
    """Names the search's stream of messages, and the flag that is set for as long as it runs."""
    number: int
    thread: int
    is_thread_safe: bool
    has_user_code: bool
    in_child: bool
    """Whether to fit in a child process, which can die or be killed with no harm to the cluster."""
    fit_timeout: float | None


def run_on_worker(job: Payload, batch: Payload, order: Payload) -> bytes:
    """On a Dask worker. Returns all of the task's messages, as those streamed may arrive after the result."""
    messages: list[Message] = []
    try:
        with _streaming(order.contents, messages) as listener:
            (_run_in_child if order.contents.in_child else _run_here)(job, batch.contents, order.contents, listener)
    except SystemExit as exit:
        messages.append(Message("crashed", (f"exited with code {exit.code}",)))
    except BaseException as error:
        messages.append(Message.of_error(error))
    return dump(messages)[0]


def _run_here(payload: Payload, batch: Batch, order: ClusterOrder, listener: RemoteListener) -> None:
    job, config = payload.contents
    if order.thread not in (runners := _runners.setdefault(payload, {})):
        runners[order.thread] = Runner(job, _memory_for_one_thread())
    with config.on_host(1, order.is_thread_safe):
        run_task(runners[order.thread], batch, order.task, listener)


def _run_in_child(payload: Payload, batch: Batch, order: ClusterOrder, listener: RemoteListener) -> None:
    job, config = payload.contents
    start, is_clean = perf_counter(), False
    listener.began()
    scheduler = Scheduler(batch, Workload(job, batch.plan), TaskQueue(batch.plan, [], 1, 0.0), listener, FitCounts())
    scheduler.retries.append((order.task, order.n_losses))
    executor = ProcessExecutor(SearchSetup(job, 1, order.fit_timeout), config)
    try:
        executor.run(scheduler)
        is_clean = True
    finally:
        executor.close(is_clean)
    listener.done(scheduler.counts, perf_counter() - start)


def _memory_for_one_thread() -> int:
    worker = distributed.get_worker()
    budget, limit = memory_budget(), worker.memory_manager.memory_limit
    if limit and not os.environ.get("FOLDWISE_MEMORY"):
        budget = min(budget, int(limit * SHARE_OF_MEMORY))
    return budget // worker.state.nthreads


@contextmanager
def _streaming(order: ClusterOrder, messages: list[Message]) -> Iterator[RemoteListener]:
    """A listener that fills `messages`, while a thread streams them to the client."""
    # The client's `log_event` waits for Dask's scheduler. The worker's does not, so a crash would lose the message.
    client = distributed.get_client()
    outbox = Outbox(lambda pickled: client.log_event(order.topic, [order.number, pickled]))
    is_wanted = distributed.Event(order.topic, client=client)
    is_over = threading.Event()

    def stream() -> None:
        while not is_over.wait(2 * POLL_SECONDS) and is_wanted.is_set():
            outbox.flush()
        is_over.set()

    def send(message: Message) -> None:
        if is_over.is_set():
            raise TaskUnwanted  # Dask cannot end a running task
        messages.append(message)
        if message.method != "done":  # the task is done only when its result has arrived
            outbox.send(message, at_once=order.has_user_code and message.method == "started")

    threading.Thread(target=stream, name="foldwise-stream", daemon=True).start()
    try:
        yield RemoteListener(send)
    finally:
        is_over.set()


@dataclass
class _Submission:
    running: RunningTask
    address: str
    future: Any
    n_delivered: int = 0


class DaskExecutor(Executor):
    def __init__(self, setup: SearchSetup) -> None:
        super().__init__(setup)
        backend = get_active_backend()[0]
        self._client = backend.client
        self._options = backend.submit_kwargs | {"allow_other_workers": False}
        self._topic, self._numbers = f"foldwise-{uuid4().hex}", count()
        self._submitted: dict[int, _Submission] = {}
        self._payloads: dict[str, Payload] = {}
        self._scattered: dict[str, Any] = {}
        # A submission's number, with messages streamed from it, or with None once its future is done.
        self._arrivals: queue.SimpleQueue[tuple[int, bytes | None]] = queue.SimpleQueue()
        self._is_wanted = distributed.Event(self._topic, client=self._client)
        self._is_wanted.set()
        self._client.subscribe_topic(self._topic, lambda entry: self._arrivals.put(tuple(entry[1])))

    def run(self, scheduler: Scheduler) -> None:
        if "job" not in self._payloads:
            config = self.setup.config.for_host(scheduler.workload.has_user_code)
            self._payloads["job"] = Payload.of((self.setup.job, config))
        self._payloads["batch"] = Payload.of(scheduler.batch)
        self._scattered.pop("batch", None)
        last_seen = monotonic()
        while scheduler.goes_on():
            if threads := self._client.nthreads():
                last_seen = monotonic()
            elif monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
                raise TimeoutError(
                    f"The Dask cluster has had no worker for {_SECONDS_WITHOUT_WORKERS:g} seconds. Start workers and "
                    "search again; with `store`, the finished fits are kept."
                )
            for number in [number for number, sent in self._submitted.items() if sent.address not in threads]:
                self._lose(self._submitted.pop(number))
            # Every worker gets a task before any gets a second.
            for slot in sorted((thread, address) for address, n in threads.items() for thread in range(n)):
                if slot not in scheduler.running and (running := scheduler.take(slot)):
                    self._submit(scheduler, running, *slot)
            self._receive()

    def close(self, is_clean: bool) -> None:
        with suppress(Exception):  # with Dask's scheduler gone, there is nothing left to tidy
            self._is_wanted.clear()
            self._client.unsubscribe_topic(self._topic)
            self._client.cancel([*self._scattered.values(), *(sent.future for sent in self._submitted.values())])

    def _submit(self, scheduler: Scheduler, running: RunningTask, thread: int, address: str) -> None:
        number, workload, fit_timeout = next(self._numbers), scheduler.workload, self.setup.fit_timeout
        in_child = fit_timeout is not None or running.n_losses >= _LOSSES_BEFORE_CHILD
        how = workload.is_thread_safe, workload.has_user_code, in_child, fit_timeout
        order = ClusterOrder(running.task, running.n_losses, self._topic, number, thread, *how)
        try:
            arguments = self._scatter("job"), self._scatter("batch"), Payload.of(order)
        except OSError:  # a worker has gone while the data was being scattered
            running.crashed(f"at {address} was lost")
            return
        options = self._options | {"key": (self._topic, number), "workers": [address]}
        future = self._client.submit(run_on_worker, *arguments, **options)
        self._submitted[number] = _Submission(running, address, future)
        future.add_done_callback(lambda _: self._arrivals.put((number, None)))

    def _scatter(self, name: str) -> Any:
        """Once, and again only if every worker that held it has been lost."""
        future = self._scattered.get(name)
        if future is None or future.status != "finished":
            future = self._scattered[name] = self._client.scatter(self._payloads[name], hash=False, broadcast=True)
        return future

    def _receive(self) -> None:
        try:
            first = self._arrivals.get(timeout=POLL_SECONDS)
        except queue.Empty:
            return
        for number, streamed in [first, *(self._arrivals.get() for _ in range(self._arrivals.qsize()))]:
            if (sent := self._submitted.get(number)) is None:
                continue  # its result has overtaken its stream, or its worker was lost
            messages = self._last_messages(self._submitted.pop(number)) if streamed is None else pickle.loads(streamed)
            sent.n_delivered += len(messages)
            for message in messages:
                message.deliver(sent.running)

    def _last_messages(self, sent: _Submission) -> list[Message]:
        try:
            return pickle.loads(sent.future.result(timeout=_SECONDS_TO_FETCH))[sent.n_delivered :]
        except (distributed.KilledWorker, CancelledError, OSError):
            self._lose(sent)
            return []
        finally:
            sent.future.release()

    def _lose(self, sent: _Submission) -> None:
        sent.future.cancel()
        sent.running.crashed(f"at {sent.address} was lost", most_losses=_LOSSES_BEFORE_CHILD + 1)
