"""Proof at run time: code that mirrors a library's internals is first compared with that library."""

import warnings
from collections.abc import Callable
from functools import cache

from foldwise.rules.base import Decline


def require(probe: Callable[[], bool], what: str) -> None:
    """Decline unless `probe`, run once in each process, finds that `what` matches the library."""
    if not passes(probe):
        raise Decline(f"{what} does not match the installed library")


@cache
def passes(probe: Callable[[], bool]) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return bool(probe())
        except Exception:  # a private name that has moved is a mismatch like any other
            return False
