"""A worker that is a thread of the calling process. It costs nothing to start, but cannot be killed."""

import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from foldwise.execution.executors.events import Done, Event, Inbox, Raised, TaskMessage, perform
from foldwise.execution.fit_warnings import rely_on_host
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch


class _Stopped(BaseException):
    """Unwinds a unit that is no longer wanted. The thread raises it itself, between two fits."""


class ThreadWorker:
    def __init__(self, runner: Runner, inbox: Inbox, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self.name = object()
        self.is_stopped = False
        self.batch: Batch
        self._runner, self._inbox, self._setting = runner, inbox, setting
        self._tasks: queue.SimpleQueue[TaskMessage | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="foldwise-worker", daemon=True)
        self._thread.start()

    def start(self, task: TaskMessage) -> None:
        self._tasks.put(task)

    def stop(self) -> None:
        """The thread ends when its present fit does."""
        self.is_stopped = True
        self._tasks.put(None)

    def dismiss(self) -> None:
        if not self.is_stopped:
            self._runner.release()
            self._tasks.put(None)

    def wait(self, seconds: float | None) -> None:
        self._thread.join(seconds)

    def _serve(self) -> None:
        rely_on_host()
        try:
            while task := self._tasks.get():
                self._inbox.post(self, self._attempt(task))
        except _Stopped:
            pass

    def _attempt(self, task: TaskMessage) -> Done | Raised:
        try:
            with self._setting():
                return perform(self._runner, self.batch, task.unit, self._post)
        except _Stopped:
            raise
        except BaseException as error:
            return Raised(error)

    def _post(self, event: Event) -> None:
        if self.is_stopped:
            raise _Stopped
        self._inbox.post(self, event)
