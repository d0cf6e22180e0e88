"""Collect the warnings of fits, so that each can be tied to its candidates and shown once."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from foldwise.running.outcomes import Notice


@contextmanager
def collecting_notices() -> Iterator[Callable[[], tuple[Notice, ...]]]:
    """Gives a function that takes the warnings raised since its last call. The user's filters apply."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", append=True)

        def take() -> tuple[Notice, ...]:
            notices = dict.fromkeys(Notice(w.category, str(w.message), w.filename, w.lineno) for w in caught)
            caught.clear()
            return tuple(notices)

        yield take
