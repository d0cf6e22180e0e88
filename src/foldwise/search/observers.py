"""How `foldwise run` hears of the searches that a script makes."""

from collections.abc import Callable
from typing import NamedTuple

from foldwise.rules.fit_counts import FitCounts


class SearchSummary(NamedTuple):
    name: str
    """Of the search's class, or of the function."""
    estimator: str
    n_fits: int
    """Candidates times folds."""
    work: FitCounts


observers: list[Callable[[SearchSummary], None]] = []


def notify(summary: SearchSummary) -> None:
    for observer in observers:
        observer(summary)
