"""The life of a worker process: it follows the caller's orders until it is killed."""

import ctypes
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NamedTuple

import psutil

from foldwise.execution.executors.events import TICK_SECONDS, Done, Outbox, perform, portable
from foldwise.execution.executors.shared_memory import Parcel, unpack
from foldwise.execution.executors.snapshot import forget_modules
from foldwise.execution.executors.worker_config import WorkerConfig
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch, Task

_PR_SET_PDEATHSIG = 1


class Briefing(NamedTuple):
    """The start of a search."""

    parcel: Parcel
    """The job and the caller's habits."""
    memory: int
    import_path: Sequence[str]
    folder: str
    variables: Mapping[str, str]
    modules: Mapping[str, int]
    """The user's that the caller has loaded."""


class Order(NamedTuple):
    unit: Task
    batch: Parcel | None
    """None for the batch of the last order."""
    is_watched: bool
    """Whether the caller must know at every moment which fit is running."""
    thread_ceiling: int | None


class Dismissal(NamedTuple):
    """The end of a search."""


class Booted(NamedTuple):
    """The worker's first message."""


def serve(connection: Connection, parent: int) -> None:
    _die_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the caller decides
    multiprocessing.current_process().daemon = False  # so that estimators may start processes
    outbox = Outbox(connection.send_bytes)
    threading.Thread(target=_tend, args=(outbox, psutil.Process(parent)), daemon=True).start()
    gc.freeze()  # the libraries are here to stay, and need not be searched for garbage
    service = _Service(outbox)
    with suppress(EOFError, ConnectionError):
        outbox.send(Booted())
        while True:
            service.obey(connection.recv_bytes())


def _die_with(parent: int) -> None:
    """On Linux the kernel sees to it, which works even while native code holds the GIL."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    if os.name == "posix" and os.getppid() != parent:
        os._exit(1)


def _tend(outbox: Outbox, parent: psutil.Process) -> None:
    with suppress(OSError):
        while os.getppid() == parent.pid if os.name == "posix" else parent.is_running():
            time.sleep(TICK_SECONDS)
            outbox.flush()
    os._exit(1)


class _Search:
    """What a worker keeps between the orders of one search."""

    def __init__(self, briefing: Briefing) -> None:
        _move_in(briefing)
        job, habits = briefing.parcel.open()
        self.habits: WorkerConfig = habits
        self.runner = Runner(job, briefing.memory)
        self.batch: Batch


class _Service:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._search: _Search | None = None
        self._modules: Mapping[str, int] = {}

    def obey(self, message: bytes) -> None:
        try:
            match unpack(message):
                case Briefing() as briefing:
                    forget_modules(self._modules, briefing.modules)
                    self._modules = briefing.modules
                    self._search = _Search(briefing)
                case Order() as order:
                    self._outbox.send(self._carry_out(order))
                case Dismissal():
                    self._search = None
                    gc.collect()
        except (Exception, KeyboardInterrupt) as error:
            self._outbox.send(portable(error))
        except SystemExit as exit:  # threads that the estimator started must not keep the process alive
            os._exit(exit.code if isinstance(exit.code, int) else int(exit.code is not None))

    def _carry_out(self, order: Order) -> Done:
        if (search := self._search) is None:
            raise RuntimeError("This worker could not open the search.")
        if order.batch is not None:
            search.batch = order.batch.open()
        send = self._outbox.send if order.is_watched else self._outbox.add
        try:
            with search.habits.in_process(order.thread_ceiling):
                return perform(search.runner, search.batch, order.unit, send)
        finally:
            _flush_output()


def _move_in(briefing: Briefing) -> None:
    """A warm worker may have been started before the caller changed these."""
    sys.path[:] = briefing.import_path
    importlib.invalidate_caches()
    with suppress(OSError):
        os.chdir(briefing.folder)
    for name in os.environ.keys() - briefing.variables.keys():
        del os.environ[name]
    os.environ.update(briefing.variables)


def _flush_output() -> None:
    """What estimators have printed would be lost when the worker is killed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
