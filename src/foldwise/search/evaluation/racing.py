"""Take a batch through its folds one at a time, and drop the hopeless candidates on the way."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import stdtrit

from foldwise.analysis.folds import row_positions
from foldwise.analysis.reading import metric_named_by
from foldwise.execution import Batch
from foldwise.planning import Plan
from foldwise.search.results.results import SearchResults
from foldwise.search.results.selection import SimplestWithin

_FEWEST_CHUNKS = 8

SharedFit = list[int]
"""Rows of the results that share one fit, so that dropping only some of them would save nothing."""
_FEWEST_FOLDS, _FEWEST_ROWS = 2, 50
_UNEQUAL_FOLDS = 1.5  # the largest training set against the smallest
_LEVEL = 0.9
_ROUNDING = 1e-12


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
        folds = running_order([len(row_positions(split.train)) for split in batch.splits])
        stops = list(checkpoints([len(row_positions(batch.splits[fold].test)) for fold in folds]))
        groups = [[rows[index] for index in group] for group in _shared_fits(batch.plan)]
        with suppress(_OutOfTime):
            for chunk in _chunks(groups) if in_chunks else [groups]:
                while not self._run_chunk(chunk, folds, stops):
                    self._reinstate(self._scored_groups(chunk))
            if not self._complete():  # as when all fail on one fold: only the whole table can tell what wins
                self._reinstate(groups)
                self._fill(folds, groups)

    def _run_chunk(self, groups: list[SharedFit], folds: list[int], stops: list[int]) -> bool:
        """False if a leader has failed later, which leaves no grounds for having dropped its rivals."""
        rivals, leaders = self._complete(), set()
        running = self._scored_groups(groups)
        for n_seen in stops:
            if len(running) + len(rivals) < 2:
                break
            self._fill(folds[:n_seen], running)
            rows = self._scored(chain(rivals, *running))
            worse, ahead = self._compare(rows, folds[:n_seen])
            leaders |= ahead
            running = self._eliminate(running, set(rows) - worse)
        self._fill(folds, running)
        return len(self._scored(leaders)) == len(leaders)

    def _compare(self, rows: list[int], folds: list[int]) -> tuple[set[int], set[int]]:
        """Those who trail by every metric that may decide, and the leaders whom they trail."""
        # A score of +inf wins, and no test can compare it.
        rows = [row for row in rows if not any(math.inf in fit.test.values() for fit in self._results.rows[row] if fit)]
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

    def _scored(self, rows: Iterable[int]) -> list[int]:
        """Those with a score on every fold that they have been through."""
        metrics = self._metrics()
        return [row for row in rows if self._results.is_scored(row, metrics)]

    def _scored_groups(self, groups: list[SharedFit]) -> list[SharedFit]:
        return [group for group in groups if self._scored(group)]

    def _complete(self) -> list[int]:
        return self._scored(row for row in range(len(self._results)) if not self._results.n_missing(row))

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


def running_order(train_sizes: Sequence[int]) -> list[int]:
    """The folds, the most informative first.

    The first windows of a time series are short, and would drop the models that need more rows.
    Neighbouring folds of sorted rows are alike, so otherwise the order jumps about: 0, 4, 2, 1, 3.
    """
    folds = range(len(train_sizes))
    if max(train_sizes) > _UNEQUAL_FOLDS * min(train_sizes):
        return sorted(folds, key=lambda fold: -train_sizes[fold])
    return sorted(folds, key=lambda fold: f"{fold:032b}"[::-1])


def checkpoints(test_sizes: Sequence[int]) -> Iterator[int]:
    """After how many folds to test: from two folds and 50 rows on, and then whenever a tenth more are in."""
    n_folds = max(int(np.searchsorted(np.cumsum(test_sizes), _FEWEST_ROWS)) + 1, _FEWEST_FOLDS)
    while n_folds < len(test_sizes):
        yield n_folds
        n_folds += max(n_folds // 10, 1)


def find_worse(scores: np.ndarray, leader: int, margin: float = 0.0) -> np.ndarray:
    """Which rows of a candidates-by-folds table trail the `leader` row by more than `margin`.

    This is a one-sided paired t test at 10%. A few folds say little about a variance, and accuracies
    often differ by the same amount on all of them, so each pair's variance is moderated towards the
    median pair's, which counts as one more fold. The test is repeated after each fold and the leader
    was selected, so 10% is no error rate: a race can drop the candidate that would have won narrowly.
    """
    gaps = scores[leader] - scores
    differs = gaps.any(axis=1)
    if not differs.any():
        return differs
    n_folds, variances = scores.shape[1], gaps.var(axis=1, ddof=1)
    borrowed = int(np.count_nonzero(differs) > 1)
    freedom = n_folds - 1 + borrowed
    moderated = ((n_folds - 1) * variances + borrowed * np.median(variances[differs])) / freedom
    allowance = stdtrit(freedom, _LEVEL) * np.sqrt(moderated / n_folds)
    return gaps.mean(axis=1) > margin + allowance + _ROUNDING * np.abs(scores[leader]).max()
