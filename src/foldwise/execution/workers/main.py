"""The life of a worker process: it runs the caller's tasks until it is killed."""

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

from foldwise.execution.runner import Runner
from foldwise.execution.workers.messages import POLL_SECONDS, Message, Outbox, RemoteListener, run_task
from foldwise.execution.workers.payload import Payload
from foldwise.execution.workers.snapshot import forget_modules

_PR_SET_PDEATHSIG = 1


class SearchStart(NamedTuple):
    job: Payload
    """With the `WorkerConfig`."""
    memory: int
    import_path: Sequence[str]
    folder: str
    variables: Mapping[str, str]
    modules: Mapping[str, int]
    """The user's that the caller has loaded."""


class TaskOrder(NamedTuple):
    task: Payload
    start: SearchStart | None
    """Given with the worker's first task of a search."""
    batch: Payload | None
    """Given with its first task of a batch."""
    reports_at_once: bool
    """Whether the caller must know at every moment which fit is running."""
    thread_share: int | None


def serve(connection: Connection, parent: int) -> None:
    """Each order is a `TaskOrder`, or None at the end of a search."""
    if sys.platform == "linux":  # the kernel's signal works even while native code holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group; the caller decides
    multiprocessing.current_process().daemon = False  # so that estimators may start processes
    outbox = Outbox(connection.send_bytes)
    threading.Thread(target=_flush_until_orphaned, args=(outbox, parent), daemon=True).start()
    gc.freeze()  # the libraries are here to stay, and need not be searched for garbage
    modules: dict[str, int] = {}
    with suppress(EOFError, ConnectionError):
        connection.send([])  # no messages, which says that it has started
        while True:
            try:
                _serve_one_search(connection, outbox, modules)
            except SystemExit as exit:  # threads that the estimator started must not keep the process alive
                os._exit(exit.code if isinstance(exit.code, int) else int(exit.code is not None))
            gc.collect()


def _serve_one_search(connection: Connection, outbox: Outbox, modules: dict[str, int]) -> None:
    def send(message: Message) -> None:
        if message.method == "done":
            _flush_output()
        outbox.send(message, order.reports_at_once)

    while order := connection.recv():
        try:
            if order.start:
                _adopt_surroundings(order.start, modules)
                job, config = order.start.job.contents
                runner = Runner(job, order.start.memory)
            if order.batch:
                batch = order.batch.contents
            with config.in_process(order.thread_share):
                run_task(runner, batch, order.task.contents, RemoteListener(send))
        except (Exception, KeyboardInterrupt) as error:
            _flush_output()
            outbox.send(Message.of_error(error))


def _adopt_surroundings(start: SearchStart, modules: dict[str, int]) -> None:
    """A warm worker may have been started before the caller changed these. `modules` are the last search's."""
    forget_modules(modules, start.modules)
    modules.clear()
    modules.update(start.modules)
    sys.path[:] = start.import_path
    importlib.invalidate_caches()
    with suppress(OSError):
        os.chdir(start.folder)
    for name in os.environ.keys() - start.variables.keys():
        del os.environ[name]
    os.environ.update(start.variables)


def _flush_until_orphaned(outbox: Outbox, parent_id: int) -> None:
    with suppress(OSError, psutil.Error):
        parent = psutil.Process(parent_id)
        while os.getppid() == parent_id if os.name == "posix" else parent.is_running():
            time.sleep(POLL_SECONDS)
            outbox.flush()
    os._exit(1)


def _flush_output() -> None:
    """What estimators have printed would be lost when the worker is killed."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
