"""What `DaskExecutor` runs on a Dask worker."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import distributed

from foldwise.execution.executors.base import SearchSetup
from foldwise.execution.executors.processes import ProcessExecutor
from foldwise.execution.resources import SHARE_OF_MEMORY, memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import Scheduler
from foldwise.execution.task import Batch, Task
from foldwise.execution.task_queue import TaskQueue
from foldwise.execution.workers.messages import POLL_SECONDS, Message, Outbox, RemoteListener, TaskUnwanted, run_task
from foldwise.execution.workers.payload import Payload
from foldwise.execution.workers.pickling import dump
from foldwise.execution.workload import Workload
from foldwise.rules.fit_counts import FitCounts

_runners: WeakKeyDictionary[Payload, dict[int, Runner]] = WeakKeyDictionary()
"""By job and thread, for as long as Dask keeps the job."""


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
    """Returns all of the task's messages, as those streamed on the way may arrive after the result."""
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
