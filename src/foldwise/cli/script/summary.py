"""The lines with which `foldwise run` ends: each search, and what was shared or declined."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldwise.search.observers import SearchSummary

_MOST_SEARCHES = 10
_MOST_REASONS = 2  # for each


@dataclass
class _Total:
    """Of the searches of one kind on one class of estimator, of which a loop may make thousands."""

    n_searches: int = 0
    n_fits: int = 0
    shared: Counter[str] = field(default_factory=Counter)
    ordinary: Counter[str] = field(default_factory=Counter)
    declined: Counter[str] = field(default_factory=Counter)


class Summary:
    def __init__(self) -> None:
        self._totals: defaultdict[str, _Total] = defaultdict(_Total)

    def add(self, search: "SearchSummary") -> None:
        total = self._totals[f"{search.name}({search.estimator})"]
        total.n_searches += 1
        total.n_fits += search.n_fits
        total.shared += search.work.shared
        total.ordinary += search.work.ordinary
        total.declined += search.work.declined

    def show(self) -> None:
        with suppress(OSError, ValueError):  # the script or its reader may have closed it
            sys.stdout.flush()
        for line in self._lines():
            print(f"foldwise: {line}", file=sys.stderr)

    def _lines(self) -> Iterator[str]:
        if not self._totals:
            yield "no search or cross-validation from sklearn.model_selection ran in the script's own process."
        totals = list(self._totals.items())
        for title, total in totals[:_MOST_SEARCHES]:
            times = f", {total.n_searches:,} times" if total.n_searches > 1 else ""
            work = f"Shared: {_by_class(total.shared)}. Ordinary: {_by_class(total.ordinary)}."
            yield f"{title}{times}: {total.n_fits:,} fits. {work}"
            yield from (f"  declined for {reason}" for reason, _ in total.declined.most_common(_MOST_REASONS))
        if others := totals[_MOST_SEARCHES:]:
            yield f"and {sum(total.n_searches for _, total in others):,} more."


def _by_class(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items()) or "none"
