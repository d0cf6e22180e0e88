"""Proof at run time: code that mirrors a library's internals is first compared with that library."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from joblib import parallel_config

from foldwise.compat.config import default_config
from foldwise.rules.base import Decline

_is_probing = ContextVar("is_probing", default=False)


def require(probe: Callable[[], bool], what: str) -> None:
    """Decline unless `probe`, run once in each process, finds that `what` matches the library."""
    if not passes(probe):
        raise Decline(f"{what} does not match the installed library")


@cache
def passes(probe: Callable[[], bool]) -> bool:
    """The verdict outlives the search that asks first, so none of that search's settings apply."""
    with default_config(), parallel_config("sequential"), np.errstate(all="ignore"), _ignoring_own_warnings():
        try:
            return bool(probe())
        except Exception:  # a private name that has moved is a mismatch like any other
            return False


class _MatchesWhileProbing(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_probing.get()


class _ProbeWarning(Warning, metaclass=_MatchesWhileProbing):
    """As a filter's category, it stands for every warning of a thread that runs a probe."""


@contextmanager
def _ignoring_own_warnings() -> Iterator[None]:
    """`catch_warnings` would also silence the fits in other threads, even those that a filter should fail."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, _ProbeWarning, None, 0))
    token = _is_probing.set(True)
    try:
        yield
    finally:
        _is_probing.reset(token)
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(entry)
