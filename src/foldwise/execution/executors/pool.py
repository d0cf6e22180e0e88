"""Worker processes, and the few seconds for which idle ones are kept warm.

loky starts them: a fresh interpreter, so no thread of OpenMP is inherited, and without importing
`__main__`, so scripts need no guard. Its executors are not used, as they end all workers when one dies.
"""

import atexit
import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psutil
from joblib.externals.loky.backend.process import LokyProcess

from foldwise.execution.executors.events import Died, Event, portable
from foldwise.execution.executors.shared_memory import pack_whole
from foldwise.execution.executors.worker_main import Booted, Dismissal, serve

KEEP_WARM_SECONDS = 30.0
_POLL_SECONDS = 0.25

_lock = threading.RLock()  # for the idle list, and for multiprocessing's own list of children
_idle: list["Process"] = []


class Process:
    """One worker process. A thread starts it, reads its messages and in the end reaps it."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.is_booted = False
        self.death: Died | None = None
        self.deliver: Callable[..., None] = _discard
        self._expiry = float("inf")
        self._is_doomed = False
        self._parent = os.getpid()
        self._connection, far_end = multiprocessing.Pipe()
        self._process = LokyProcess(target=serve, args=(far_end, os.getpid()), daemon=True, env=dict(variables))
        self._keeper = threading.Thread(target=self._keep, args=(far_end,), name="foldwise-keeper", daemon=True)
        self._keeper.start()

    def send(self, message: object) -> None:
        with suppress(OSError):  # it has died, which its keeper will report
            if self._parent == os.getpid():
                self._connection.send_bytes(pack_whole(message))

    def kill(self) -> None:
        """End it, with any processes that its estimator has started."""
        with _lock:
            self._is_doomed = True
            if self._parent != os.getpid() or self._process.pid is None or self._process.exitcode is not None:
                return
            with suppress(psutil.Error):
                root = psutil.Process(self._process.pid)
                for member in (root, *root.children(recursive=True)):
                    with suppress(psutil.Error):
                        member.kill()

    def wait(self, seconds: float) -> None:
        self._keeper.join(seconds)

    def retire(self) -> None:
        """Keep it for the next search, for a while."""
        self.deliver = _discard
        self.send(Dismissal())
        with _lock:
            self._expiry = time.monotonic() + keep_warm_seconds()
            _idle.append(self)

    def _keep(self, far_end: Any) -> None:
        # Linux kills the worker when the thread that started it ends, so this one lives as long.
        try:
            self._launch(far_end)
            self._listen()
            self._process.join(_POLL_SECONDS)  # let it finish dying in its own way
            self.kill()
            self._process.join()
            death = Died(_describe_exit(self._process.exitcode))
        except Exception as error:
            death = Died(f"could not be started: {type(error).__name__}: {error}")
        with _lock:
            self.death = death
            if self in _idle:
                _idle.remove(self)
        self.deliver(death)
        self.deliver = _discard

    def _launch(self, far_end: Any) -> None:
        if hasattr(signal, "pthread_sigmask"):  # inherited, so Ctrl-C does not break the worker's imports
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        with far_end, _lock, _allowed_children():
            if self._is_doomed:
                raise RuntimeError("it was no longer needed")
            self._process.start()
            # At its exit, a forked child would end all that multiprocessing lists.
            multiprocessing.process._children.discard(self._process)  # type: ignore[attr-defined]

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                if self._connection.poll(_POLL_SECONDS):
                    self._receive(self._connection.recv_bytes())
                elif not self._process.is_alive():  # a child of its own may hold the pipe open
                    return
                elif time.monotonic() > self._expiry:
                    self._expire()

    def _receive(self, message: bytes) -> None:
        try:
            events = pickle.loads(message)
        except Exception as error:
            events = [portable(error)]
        if isinstance(events[0], Booted):
            self.is_booted, events = True, []
        self.deliver(*events)

    def _expire(self) -> None:
        with _lock:
            if self in _idle and time.monotonic() > self._expiry:
                _idle.remove(self)
                self.kill()


def n_warm() -> int:
    return len(_idle)


def take_warm(variables: Mapping[str, str], most: int) -> list[Process]:
    """Idle workers that would do what new ones do. Any others are ended."""
    with _lock:
        for process in [process for process in _idle if process.variables != variables]:
            _idle.remove(process)
            process.kill()
        taken, _idle[:] = _idle[:most], _idle[most:]
    return taken


def end(processes: list[Process]) -> None:
    for process in processes:
        process.kill()
    deadline = time.monotonic() + 1.0
    for process in processes:
        process.wait(max(deadline - time.monotonic(), 0.0))


def end_idle() -> None:
    with _lock:
        processes, _idle[:] = _idle[:], []
    end(processes)


def keep_warm_seconds() -> float:
    setting = os.environ.get("FOLDWISE_KEEP_WORKERS") or KEEP_WARM_SECONDS
    with suppress(ValueError):
        if float(setting) >= 0:
            return float(setting)
    raise ValueError(f"FOLDWISE_KEEP_WORKERS is {setting!r}. Set it to a number of seconds, such as 0, or unset it.")


@contextmanager
def _allowed_children() -> Iterator[None]:
    """A daemon, such as a Dask worker, may have no children lest they be orphaned. Ours never are."""
    me = multiprocessing.current_process()
    was_daemon, me.daemon = me.daemon, False
    try:
        yield
    finally:
        me.daemon = was_daemon


def _describe_exit(code: int | None) -> str:
    if code is None or code >= 0:
        return f"exited with code {code}"
    try:
        name = signal.Signals(-code).name
    except ValueError:
        name = "a signal"
    hint = ", which is how the system ends a process when memory runs out" if name == "SIGKILL" else ""
    return f"was killed by {name} (signal {-code}){hint}"


def _discard(*events: Event) -> None:
    pass


def _forget_parents_workers() -> None:
    global _lock
    _lock = threading.RLock()
    _idle.clear()


atexit.register(end_idle)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_parents_workers)
