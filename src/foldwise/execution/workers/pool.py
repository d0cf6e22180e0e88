"""Worker processes, and the while for which idle ones are kept warm.

loky starts them: a fresh interpreter, so no thread of OpenMP is inherited, and without importing
`__main__`, so scripts need no guard. Its executors are not used, as they end all workers when one dies.
"""

import atexit
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil
from joblib.externals.loky.backend.process import LokyProcess

from foldwise.compat.threads import fork_safe_lock
from foldwise.execution.workers.main import TaskOrder, serve
from foldwise.execution.workers.messages import Message

_KEEP_WARM_SECONDS = 300.0  # as long as joblib keeps scikit-learn's
_SECONDS_TO_EXIT = 1.0

_lock = fork_safe_lock()  # for the idle workers, and for multiprocessing's own list of children
_idle: dict["WorkerProcess", threading.Timer] = {}


class Death(NamedTuple):
    how: str
    """The rest of a sentence that starts "The worker"."""
    signal_name: str = ""


class WorkerProcess:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.has_started = False
        self.death = Death("stopped answering")
        self.connection, far_end = multiprocessing.Pipe()
        self._owner, self._is_unwanted = os.getpid(), False
        self._process: psutil.Process | None = None
        # Linux kills the worker when the thread that started it ends, so this one lives as long.
        self._parent_thread = threading.Thread(target=self._start_and_reap, args=(far_end,), daemon=True)
        self._parent_thread.start()

    @property
    def has_ended(self) -> bool:
        """The connection may not show it, as a child of the worker may hold it open."""
        return not self._parent_thread.is_alive()

    def send(self, order: TaskOrder | None) -> None:
        with suppress(OSError):  # it has died, which `receive` will show
            if self._owner == os.getpid():
                self.connection.send(order)

    def receive(self) -> list[Message] | None:
        """None if it has died."""
        try:
            pickled = self.connection.recv_bytes()
        except (EOFError, OSError):
            return None
        self.has_started = True
        return pickle.loads(pickled)

    def kill(self) -> None:
        """End it, with any processes that its estimator has started."""
        with _lock, suppress(psutil.Error):
            self._is_unwanted = True
            if self._process is not None and self._owner == os.getpid():
                for member in (self._process, *self._process.children(recursive=True)):
                    with suppress(psutil.Error):
                        member.kill()

    def wait_for_exit(self) -> None:
        self._parent_thread.join(_SECONDS_TO_EXIT)

    def keep_warm(self, seconds: float) -> None:
        self.send(None)
        with _lock:
            timer = _idle[self] = threading.Timer(seconds, self._expire)
            timer.daemon = True
            timer.start()

    def _expire(self) -> None:
        with _lock:
            if _idle.get(self) is threading.current_thread():
                del _idle[self]
                self.kill()

    def _start_and_reap(self, far_end: Connection) -> None:
        if hasattr(signal, "pthread_sigmask"):  # inherited, so Ctrl-C does not break the worker's imports
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        process = LokyProcess(target=serve, args=(far_end, self._owner), daemon=True, env=dict(self.variables))
        try:
            with far_end, _lock:
                if self._is_unwanted:
                    return
                _start_as_non_daemon(process)
                self._process = psutil.Process(process.pid)
            process.join()
            self.death = _describe_exit(process.exitcode)
        except Exception as error:
            self.death = Death(f"could not be started: {type(error).__name__}: {error}")


def take_warm(variables: Mapping[str, str]) -> WorkerProcess | None:
    """An idle worker that would do what a new one does. Any other that is met is ended."""
    with _lock:
        while _idle:
            worker, timer = _idle.popitem()
            timer.cancel()
            if worker.variables == variables and not worker.has_ended:
                return worker
            worker.kill()
    return None


def end_all(busy: Sequence[WorkerProcess] = ()) -> None:
    """These workers, and all idle ones."""
    with _lock:
        workers = [*busy, *_idle]
        while _idle:
            _idle.popitem()[1].cancel()
    for worker in workers:
        worker.kill()
    for worker in workers:
        worker.wait_for_exit()


def keep_warm_seconds() -> float:
    setting = os.environ.get("FOLDWISE_KEEP_WORKERS") or _KEEP_WARM_SECONDS
    with suppress(ValueError):
        if float(setting) >= 0:
            return min(float(setting), threading.TIMEOUT_MAX)
    raise ValueError(f"FOLDWISE_KEEP_WORKERS is {setting!r}. Set it to a number of seconds, such as 0, or unset it.")


def _start_as_non_daemon(process: LokyProcess) -> None:
    """A daemon, such as a Dask worker, may have no children lest they be orphaned. Ours never are."""
    me = multiprocessing.current_process()
    was_daemon, me.daemon = me.daemon, False
    try:
        process.start()
    finally:
        me.daemon = was_daemon
    # At its exit, a forked child would end all that multiprocessing lists.
    multiprocessing.process._children.discard(process)  # type: ignore[attr-defined]


def _describe_exit(code: int | None) -> Death:
    if code is None or code >= 0:
        return Death(f"exited with code {code}")
    name = {number.value: number.name for number in signal.Signals}.get(-code, "a signal")
    hint = ", which is how the system ends a process when memory runs out" if name == "SIGKILL" else ""
    return Death(f"was killed by {name} (signal {-code}){hint}", name)


atexit.register(end_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
