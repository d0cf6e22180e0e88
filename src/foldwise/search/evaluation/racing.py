"""Take a batch through its folds one at a time, and drop the hopeless candidates on the way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from foldwise.analysis.racing import checkpoints, find_worse, running_order
from foldwise.assessment.refit_metric import metric_named_by
from foldwise.execution import Batch
from foldwise.planning import Plan
from foldwise.search.results.results import SearchResults
from foldwise.search.results.simplest import SimplestWithin

_FEWEST_HEATS = 8

Team = list[int]
"""Rows of the ledger that share one fit, so that dropping only some of them would save nothing."""


class OutOfTime(Exception):
    """The time budget has ended the race."""


class Race:
    """Each decision rests on scores alone, so workers and resuming do not change it.

    `run(folds, rows)` enters those outcomes in the ledger, or raises `OutOfTime`. `expect(n)` is told
    of each change in the number of outcomes still to come.
    """

    def __init__(
        self,
        ledger: SearchResults,
        refit: Any,
        run: Callable[[Sequence[int], Sequence[int]], None],
        expect: Callable[[int], None],
    ) -> None:
        self._ledger, self._refit, self._run, self._expect = ledger, refit, run, expect

    def hold(self, batch: Batch, rows: range, in_heats: bool) -> None:
        """Race a batch's candidates against each other, and against the complete ones of earlier batches."""
        folds = running_order([_n_rows(split.train) for split in batch.splits])
        stops = list(checkpoints([_n_rows(batch.splits[fold].test) for fold in folds]))
        teams = [[rows[index] for index in team] for team in _teams(batch.plan)]
        for heat in _heats(teams) if in_heats else [teams]:
            while not self._hold_heat(heat, folds, stops):
                self._reinstate(self._sound_teams(heat))
        if not self._finishers():  # as when all fail on one fold: only the whole table can tell what wins
            self._reinstate(teams)
            self._fill(folds, teams)

    def _hold_heat(self, teams: list[Team], folds: list[int], stops: list[int]) -> bool:
        """False if a leader has failed later, which leaves no grounds for having dropped its rivals."""
        rivals, leaders = self._finishers(), set()
        running = self._sound_teams(teams)
        for n_seen in stops:
            if len(running) + len(rivals) < 2:
                break
            self._fill(folds[:n_seen], running)
            field = self._sound(chain(rivals, *running))
            worse, ahead = self._judge(field, folds[:n_seen])
            leaders |= ahead
            running = self._eliminate(running, set(field) - worse)
        self._fill(folds, running)
        return len(self._sound(leaders)) == len(leaders)

    def _judge(self, field: list[int], folds: list[int]) -> tuple[set[int], set[int]]:
        """Those who trail by every metric that may decide, and the leaders whom they trail."""
        if not field:
            return set(), set()
        is_worse, leaders = np.ones(len(field), dtype=bool), set()
        for metric in self._metrics():
            scores = np.array([[self._ledger.score(row, fold, metric) for fold in folds] for row in field])
            leader = int(scores.mean(axis=1).argmax())
            margin = self._refit.margin(scores[leader]) if isinstance(self._refit, SimplestWithin) else 0.0
            is_worse &= find_worse(scores, leader, margin)
            leaders.add(field[leader])
        return {row for row, trails in zip(field, is_worse, strict=True) if trails}, leaders

    def _metrics(self) -> list[str]:
        named, metrics = metric_named_by(self._refit), self._ledger.metrics
        return [named] if named in metrics else metrics

    def _sound(self, rows: Iterable[int]) -> list[int]:
        """Those with a finite score on every fold that they have been through."""
        metrics = self._metrics()
        return [row for row in rows if self._ledger.is_sound(row, metrics)]

    def _sound_teams(self, teams: list[Team]) -> list[Team]:
        return [team for team in teams if self._sound(team)]

    def _finishers(self) -> list[int]:
        return self._sound(row for row in range(len(self._ledger.rows)) if not self._ledger.n_missing(row))

    def _fill(self, folds: list[int], teams: list[Team]) -> None:
        self._run(folds, sorted(chain(*teams)))

    def _eliminate(self, teams: list[Team], hopefuls: set[int]) -> list[Team]:
        out = [row for team in teams if hopefuls.isdisjoint(team) for row in team if self._ledger.n_missing(row)]
        self._ledger.dropped.update(out)
        self._expect(-sum(map(self._ledger.n_missing, out)))
        return [team for team in teams if not hopefuls.isdisjoint(team)]

    def _reinstate(self, teams: list[Team]) -> None:
        back = self._ledger.dropped.intersection(chain(*teams))
        self._ledger.dropped -= back
        self._expect(sum(map(self._ledger.n_missing, back)))


def _teams(plan: Plan) -> list[list[int]]:
    """A leading step's free values do not make a team: each needs its own fit of the last step."""
    teams: defaultdict[Hashable, list[int]] = defaultdict(list)
    for index in chain(*plan.submodel_groups()):
        *leading, last = plan.candidates[index].route
        teams[*leading, last.submodel_key].append(index)
    return list(teams.values())


def _heats(teams: list[Team]) -> Iterator[list[Team]]:
    """Growing parts of the field. Against a time budget, some candidates must be complete early."""
    start, most = 0, max(len(teams) // _FEWEST_HEATS, 1)
    while start < len(teams):
        stop = start + min(start + 1, most)
        yield teams[start:stop]
        start = stop


def _n_rows(rows: np.ndarray) -> int:
    return int(np.count_nonzero(rows)) if rows.dtype == bool else len(rows)
