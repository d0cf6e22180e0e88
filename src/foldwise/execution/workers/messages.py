"""How a worker reports: each message is a call of one method of the caller's `RunningTask`."""

import pickle
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from traceback import format_exception
from typing import Literal, NamedTuple

from foldwise.execution.fit_results import FitResult
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import RunningTask
from foldwise.execution.task import Batch, Task
from foldwise.execution.workers.pickling import dump
from foldwise.rules.fit_counts import FitCounts

POLL_SECONDS = 0.05
"""The longest that a message waits to be passed on, and the precision of the time limits."""


class TaskUnwanted(BaseException):
    """Unwinds a task in a thread. The thread raises it itself, between two fits."""


class Message(NamedTuple):
    method: Literal["began", "started", "finished", "done", "raised", "crashed"]
    arguments: tuple[object, ...] = ()

    def deliver(self, running: RunningTask) -> None:
        getattr(running, self.method)(*self.arguments)

    @classmethod
    def of_error(cls, error: BaseException) -> "Message":
        """In a form that another process is sure to be able to read."""
        traceback = "".join(format_exception(error))
        try:
            pickle.loads(dump(error)[0])
        except Exception:  # such as a constructor that does not take the error's own `args`
            error = RuntimeError(f"{type(error).__name__}: {error}")
        return cls("raised", (error, traceback))


@dataclass(frozen=True)
class RemoteListener:
    """Stands for the `RunningTask` in another thread or process."""

    send: Callable[[Message], None]

    def began(self) -> None:
        self.send(Message("began"))

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        self.send(Message("started", (fold, candidates)))

    def finished(self, fold: int, candidate: int, result: FitResult) -> None:
        self.send(Message("finished", (fold, candidate, result)))

    def done(self, counts: FitCounts, seconds: float) -> None:
        self.send(Message("done", (counts, seconds)))


def run_task(runner: Runner, batch: Batch, task: Task, listener: RunningTask | RemoteListener) -> None:
    listener.began()
    start = perf_counter()
    counts = runner.run(batch, task, listener)
    listener.done(counts, perf_counter() - start)


class Outbox:
    """Transmits messages together, as one for every result would take as long as a small fit."""

    def __init__(self, transmit: Callable[[bytes], None]) -> None:
        self._transmit, self._lock = transmit, threading.Lock()
        self._messages: deque[Message] = deque()

    def send(self, message: Message, at_once: bool = False) -> None:
        self._messages.append(message)
        if at_once or message.method not in ("started", "finished"):
            self.flush()

    def flush(self) -> None:
        with self._lock:
            if messages := [self._messages.popleft() for _ in range(len(self._messages))]:
                self._transmit(dump(messages)[0])
