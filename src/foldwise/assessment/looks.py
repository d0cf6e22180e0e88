"""Count the looks at a test set, on the search and in its store."""

import warnings
from pathlib import Path
from typing import Any

from foldwise.store import Store, fingerprint

_WHAT_MAKES_A_SEARCH = ("method", "estimator", "space", "scoring", "refit", "data", "n_candidates")


def count_look(search: Any, test_set: str) -> tuple[int, int]:
    """Add a look. Return how many there have been at this test set, and by how many different searches."""
    record = search.record_
    this = fingerprint([record.get(part) for part in _WHAT_MAKES_A_SEARCH], record["choice"]["params"])
    remembered = vars(search).setdefault("_looks", {}).setdefault(test_set, [])
    remembered.append(this)
    stored = _add_to_store(getattr(search, "store", None), test_set, this)
    return max(len(remembered), len(stored)), len({*remembered, *stored})


def _add_to_store(path: Any, test_set: str, search: str) -> list[str]:
    if path is None:
        return []
    if not Path(path).expanduser().is_file():
        warnings.warn(f"The store {path} is not there, so only this search's own looks are counted.", stacklevel=2)
        return []
    with Store(path) as store:
        return store.add_look(test_set, search)
