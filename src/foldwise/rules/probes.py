"""A self-check for a rule of your own."""

from collections.abc import Callable
from functools import cache

from foldwise.rules.refusals import Decline
from foldwise.rules.shortcuts import Shortcut, gate


def require(probe: Callable[[], bool], what: str) -> None:
    """Decline unless `probe`, run once in each process, finds that `what` matches the library."""
    if (refusal := gate(_as_shortcut(probe, what))) is not None:
        raise Decline(refusal)


@cache
def _as_shortcut(probe: Callable[[], bool], what: str) -> Shortcut:
    return Shortcut(what, probe, releases=())
