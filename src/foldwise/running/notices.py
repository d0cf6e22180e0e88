"""Collect the warnings of fits, so that each can be tied to its candidates and shown once.

Python keeps one set of warning filters and one hook for all threads. So the hook is installed by the
first thread that needs it, removed by the last, and hands each warning to the thread that raised it.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from foldwise.running.outcomes import Notice

_lock = threading.Lock()
_installation = ExitStack()
_n_listening = 0
_trays: list[tuple[int, list[Notice]]] = []
_thread = threading.local()


@contextmanager
def collecting_notices() -> Iterator[Callable[[], tuple[Notice, ...]]]:
    """Gives a function that takes the warnings raised since its last call. The user's filters apply."""
    tray: list[Notice] = []
    entry = threading.get_ident(), tray

    def take() -> tuple[Notice, ...]:
        notices = tuple(dict.fromkeys(tray))
        tray.clear()
        return notices

    with ExitStack() as stack:
        if not getattr(_thread, "is_guest", False):
            stack.enter_context(listening())
        _trays.append(entry)
        try:
            yield take
        finally:
            with _lock:
                del _trays[next(place for place, other in enumerate(_trays) if other is entry)]


@contextmanager
def listening(filters: Sequence[Any] | None = None) -> Iterator[None]:
    """Keep the hook installed. `filters`, from another process, replace this one's meanwhile."""
    global _n_listening
    with _lock:
        if not _n_listening:
            _install(filters)
        _n_listening += 1
    try:
        yield
    finally:
        with _lock:
            _n_listening -= 1
            if not _n_listening:
                _installation.close()


def rely_on_host() -> None:
    """For a thread that may be abandoned in a fit, and so must not be the one to remove the hook."""
    _thread.is_guest = True


def _install(filters: Sequence[Any] | None) -> None:
    _installation.enter_context(warnings.catch_warnings())
    if filters is not None:
        warnings.resetwarnings()
        warnings.filters.extend(filters)  # type: ignore[attr-defined]
    warnings.simplefilter("always", append=True)
    show = warnings.showwarning

    def deliver(message: Any, category: type[Warning], filename: str, lineno: int, *rest: Any) -> None:
        if (tray := _own_tray()) is None:
            show(message, category, filename, lineno, *rest)
        else:
            tray.append(Notice(category, str(message), filename, lineno))

    warnings.showwarning = deliver  # type: ignore[assignment]


def _own_tray() -> list[Notice] | None:
    """A thread that has none was started by an estimator, unless it is the main thread."""
    me, latest_first = threading.get_ident(), _trays[::-1]
    for owner, tray in latest_first:
        if owner == me:
            return tray
    return latest_first[0][1] if latest_first and me != threading.main_thread().ident else None
