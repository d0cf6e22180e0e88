"""Tasks one after another, in the calling process."""

import queue
import threading
from collections.abc import Callable
from functools import cached_property

from foldwise.execution.executors.base import Executor, SearchSetup
from foldwise.execution.fit_warnings import listening, mark_as_background_thread
from foldwise.execution.resources import ThreadShare, memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import RunningTask, Scheduler
from foldwise.execution.workers.config import WorkerConfig
from foldwise.execution.workers.messages import POLL_SECONDS, Message, RemoteListener, TaskUnwanted, run_task

_SECONDS_FOR_A_STOPPED_FIT = 2.0  # a library's fit ends, but the user's may be stuck


class SerialExecutor(Executor):
    def __init__(self, setup: SearchSetup) -> None:
        super().__init__(setup)
        self.n_workers, self._runner = 1, Runner(setup.job, memory_budget())

    def run(self, scheduler: Scheduler, until: Callable[[], bool] = lambda: False) -> None:
        while scheduler.goes_on() and not until() and (running := scheduler.take(self)):
            self._run_one(scheduler, running)

    def close(self, is_clean: bool) -> None:
        self._runner.release()

    def _run_one(self, scheduler: Scheduler, running: RunningTask) -> None:
        run_task(self._runner, scheduler.batch, running.task, running)


class ThreadExecutor(SerialExecutor):
    """In a background thread, so that the search can end while a fit is still running.

    The thread is never broken into. Once it is unwanted, it stops itself at the start or end of a fit.
    """

    def _run_one(self, scheduler: Scheduler, running: RunningTask) -> None:
        messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        is_unwanted = threading.Event()
        share, config = self._callers_settings

        def send(message: Message) -> None:
            if is_unwanted.is_set():
                raise TaskUnwanted
            messages.put(message)

        def work() -> None:
            mark_as_background_thread()
            try:
                with share.limit_openmp(), config.in_thread(thread_share=None):
                    run_task(self._runner, scheduler.batch, running.task, RemoteListener(send))
            except BaseException as error:
                messages.put(Message("raised", (error,)))

        thread = threading.Thread(target=work, name="foldwise-worker", daemon=True)
        with listening():
            try:
                thread.start()
                while self in scheduler.running and scheduler.goes_on():
                    thread.join(POLL_SECONDS)
                    for _ in range(messages.qsize()):
                        messages.get().deliver(running)
            finally:
                is_unwanted.set()
            if not scheduler.workload.is_thread_safe:  # the fit might share a random generator with the refit
                thread.join(_SECONDS_FOR_A_STOPPED_FIT if scheduler.workload.has_user_code else None)

    @cached_property
    def _callers_settings(self) -> tuple[ThreadShare, WorkerConfig]:
        return ThreadShare.for_one_of(1), WorkerConfig.of_caller()
