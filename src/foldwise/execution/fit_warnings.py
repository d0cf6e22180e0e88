"""Collect the warnings of fits, so that each can be tied to its candidates and shown once.

Python keeps one set of warning filters and one hook for all threads. So the hook is installed by the
first thread that needs it, removed by the last, and hands each warning to the thread that raised it.

The hook is `warnings._showwarnmsg`, which calls `showwarning`. It is not `showwarning` itself, as any
thread's `catch_warnings` would save that, and put it back after we have removed it.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from foldwise.execution.fit_results import FitWarning

_internals: Any = warnings


def _destination() -> tuple[object, object]:
    """Where warnings go. It changes when an estimator records its own."""
    return warnings.showwarning, _internals._showwarnmsg_impl


@dataclass(eq=False)
class _Collection:
    thread: int = field(default_factory=threading.get_ident)
    destination: tuple[object, object] = field(default_factory=_destination)
    warned: list[FitWarning] = field(default_factory=list)

    def take(self) -> tuple[FitWarning, ...]:
        warned = tuple(dict.fromkeys(self.warned))
        self.warned.clear()
        return warned


_lock = threading.Lock()
_installation = ExitStack()
_listeners: list[int] = []
_collections: list[_Collection] = []
_thread = threading.local()


@contextmanager
def collecting_warnings() -> Iterator[Callable[[], tuple[FitWarning, ...]]]:
    """Gives a function that takes the warnings raised since its last call. The user's filters apply."""
    with ExitStack() as stack:
        if not getattr(_thread, "is_background", False):
            stack.enter_context(listening())
        _collections.append(collection := _Collection())
        stack.callback(_collections.remove, collection)
        _forget_shown_warnings()
        yield collection.take


@contextmanager
def listening(filters: Sequence[Any] | None = None) -> Iterator[None]:
    """Keep the hook installed. `filters`, from another process, replace this one's meanwhile.

    The last thread to leave restores the filters, which overlapping `catch_warnings` blocks mix up.
    """
    me = threading.get_ident()
    with _lock:
        if not _listeners:
            _install(filters)
        _listeners.append(me)
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(me)
            if not _listeners:
                _installation.close()


def mark_as_background_thread() -> None:
    """For a thread that may be abandoned in a fit, and so must not be the one to remove the hook."""
    _thread.is_background = True


def _install(filters: Sequence[Any] | None) -> None:
    _installation.enter_context(warnings.catch_warnings())
    if filters is not None:
        warnings.resetwarnings()
        _internals.filters.extend(filters)
    show = _internals._showwarnmsg

    def deliver(warning: warnings.WarningMessage) -> None:
        if (collection := _own_collection()) is None or collection.destination != _destination():
            show(warning)
        else:
            heard = FitWarning(warning.category, str(warning.message), warning.filename, warning.lineno)
            collection.warned.append(heard)
            _forget_shown_warnings()

    _installation.callback(setattr, warnings, "_showwarnmsg", show)
    _internals._showwarnmsg = deliver


def _forget_shown_warnings() -> None:
    """Python shows a warning once for each line, but every fit that raises it must be heard."""
    _internals._filters_mutated()


def _own_collection() -> _Collection | None:
    """A thread that has none was started by an estimator, unless it is the main thread or runs a search."""
    me, latest_first = threading.get_ident(), _collections[::-1]
    for collection in latest_first:
        if collection.thread == me:
            return collection
    is_estimators = me != threading.main_thread().ident and me not in _listeners
    return latest_first[0] if latest_first and is_estimators else None


def _forget_other_threads() -> None:
    global _lock
    _lock, me = threading.Lock(), threading.get_ident()
    _collections[:] = [collection for collection in _collections if collection.thread == me]
    _listeners[:] = [thread for thread in _listeners if thread == me]
    if not _listeners:
        _installation.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
