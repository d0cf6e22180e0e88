"""Take a batch through its folds one at a time, and drop the hopeless candidates on the way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from foldwise.analysis.racing import checkpoints, find_worse, running_order
from foldwise.analysis.reading import metric_named_by
from foldwise.execution import Batch
from foldwise.planning import Plan
from foldwise.search.results.results import SearchResults
from foldwise.search.results.simplest import SimplestWithin

_FEWEST_CHUNKS = 8

SharedFit = list[int]
"""Rows of the results that share one fit, so that dropping only some of them would save nothing."""


class _OutOfTime(Exception):
    """The time budget has ended the race."""


class Race:
    """Each decision rests on scores alone, so workers and resuming do not change it.

    `evaluate(folds, rows)` gets those results, and is False if time ran out. `expect(n)` is told
    of each change in the number of results still to come.
    """

    def __init__(
        self,
        results: SearchResults,
        refit: Any,
        evaluate: Callable[[Sequence[int], Sequence[int]], bool],
        expect: Callable[[int], None],
    ) -> None:
        self._results, self._refit, self._evaluate, self._expect = results, refit, evaluate, expect

    def run(self, batch: Batch, rows: range, in_chunks: bool) -> None:
        """Race a batch's candidates against each other, and against the complete ones of earlier batches."""
        folds = running_order([_n_rows(split.train) for split in batch.splits])
        stops = list(checkpoints([_n_rows(batch.splits[fold].test) for fold in folds]))
        groups = [[rows[index] for index in group] for group in _shared_fits(batch.plan)]
        with suppress(_OutOfTime):
            for chunk in _chunks(groups) if in_chunks else [groups]:
                while not self._run_chunk(chunk, folds, stops):
                    self._reinstate(self._sound_groups(chunk))
            if not self._complete():  # as when all fail on one fold: only the whole table can tell what wins
                self._reinstate(groups)
                self._fill(folds, groups)

    def _run_chunk(self, groups: list[SharedFit], folds: list[int], stops: list[int]) -> bool:
        """False if a leader has failed later, which leaves no grounds for having dropped its rivals."""
        rivals, leaders = self._complete(), set()
        running = self._sound_groups(groups)
        for n_seen in stops:
            if len(running) + len(rivals) < 2:
                break
            self._fill(folds[:n_seen], running)
            rows = self._sound(chain(rivals, *running))
            worse, ahead = self._compare(rows, folds[:n_seen])
            leaders |= ahead
            running = self._eliminate(running, set(rows) - worse)
        self._fill(folds, running)
        return len(self._sound(leaders)) == len(leaders)

    def _compare(self, rows: list[int], folds: list[int]) -> tuple[set[int], set[int]]:
        """Those who trail by every metric that may decide, and the leaders whom they trail."""
        if not rows:
            return set(), set()
        is_worse, leaders = np.ones(len(rows), dtype=bool), set()
        for metric in self._metrics():
            scores = self._results.scores(metric, rows).take(folds, axis=1)
            leader = int(scores.mean(axis=1).argmax())
            margin = self._refit.margin(scores[leader]) if isinstance(self._refit, SimplestWithin) else 0.0
            is_worse &= find_worse(scores, leader, margin)
            leaders.add(rows[leader])
        return {row for row, trails in zip(rows, is_worse, strict=True) if trails}, leaders

    def _metrics(self) -> list[str]:
        named, metrics = metric_named_by(self._refit), self._results.metrics
        return [named] if named in metrics else metrics

    def _sound(self, rows: Iterable[int]) -> list[int]:
        """Those with a finite score on every fold that they have been through."""
        metrics = self._metrics()
        return [row for row in rows if self._results.is_sound(row, metrics)]

    def _sound_groups(self, groups: list[SharedFit]) -> list[SharedFit]:
        return [group for group in groups if self._sound(group)]

    def _complete(self) -> list[int]:
        return self._sound(row for row in range(len(self._results)) if not self._results.n_missing(row))

    def _fill(self, folds: list[int], groups: list[SharedFit]) -> None:
        if not self._evaluate(folds, sorted(chain(*groups))):
            raise _OutOfTime

    def _eliminate(self, groups: list[SharedFit], survivors: set[int]) -> list[SharedFit]:
        out = [row for group in groups if survivors.isdisjoint(group) for row in group if self._results.n_missing(row)]
        self._results.dropped.update(out)
        self._expect(-sum(map(self._results.n_missing, out)))
        return [group for group in groups if not survivors.isdisjoint(group)]

    def _reinstate(self, groups: list[SharedFit]) -> None:
        back = self._results.dropped.intersection(chain(*groups))
        self._results.dropped -= back
        self._expect(sum(map(self._results.n_missing, back)))


def _shared_fits(plan: Plan) -> list[list[int]]:
    """A leading step's free values do not make a group: each needs its own fit of the last step."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index in chain(*plan.submodel_groups()):
        *leading, last = plan.candidates[index].route
        groups[*leading, last.submodel_key].append(index)
    return list(groups.values())


def _chunks(groups: list[SharedFit]) -> Iterator[list[SharedFit]]:
    """Growing parts of the candidates. Against a time budget, some candidates must be complete early."""
    start, most = 0, max(len(groups) // _FEWEST_CHUNKS, 1)
    while start < len(groups):
        stop = start + min(start + 1, most)
        yield groups[start:stop]
        start = stop


def _n_rows(rows: np.ndarray) -> int:
    return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
