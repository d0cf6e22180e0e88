"""The store's part in nested cross-validation."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from foldwise.searches._inputs import Inputs
from foldwise.searches._journal import Journal
from foldwise.store import Store, StoredBatch, StoreError


class _UnlistedStore(Store):
    """Keeps a search's scores but not its table, so that `load_search` passes over it."""

    def save_batch(self, search: int, batch: StoredBatch) -> None:
        pass


@contextmanager
def inner_journal_of(search: Any, inputs: Inputs) -> Iterator[Journal | None]:
    if search.store is None:
        yield None
        return
    with _UnlistedStore(search.store) as store:
        journal = Journal(store, inputs, search.fit_timeout)
        try:
            with journal.replaying_draws():
                yield journal
        finally:
            with suppress(StoreError):  # the scores are committed, and an earlier error is the one to see
                journal.close(None)
