"""Signs of trouble: one bad fold, a gap to the training score, and failures and warnings by their cause."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from foldwise.analysis.axes import ABSENT
from foldwise.analysis.table import Failure, ScoreTable

_FALSE_ALARMS = 0.025
_FEWEST_ROWS = 10
_NOTABLE_DROP = 0.1
_NOTABLE_RATIO = 0.5
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?")


@dataclass(frozen=True)
class Shortfall:
    """A score, and the better one that it falls short of."""

    score: float
    expected: float


def find_odd_fold(table: ScoreTable) -> tuple[int, Shortfall] | None:
    """The fold on which the winner does far worse than on the others, if there is one.

    It must lie outside the other folds' prediction interval, allowing for having picked the worst,
    and fall short by enough to matter: a few folds of a coarse metric often agree by chance.
    """
    rows = table.folds.test_rows or math.inf
    if table.winner is None or table.n_splits < 3 or rows < _FEWEST_ROWS:
        return None
    scores = table.scores[table.winner]
    fold = int(scores.argmin())
    others = np.delete(scores, fold)
    shortfall = Shortfall(float(scores[fold]), float(others.mean()))
    critical = stdtrit(len(others) - 1, 1 - _FALSE_ALARMS / table.n_splits)
    chance = critical * others.std(ddof=1) * math.sqrt(1 + 1 / len(others))
    if table.metric.is_share:
        chance = max(chance, 3 * math.sqrt(max(scores.mean() * (1 - scores.mean()), 0) / rows))
    is_odd = shortfall.expected - shortfall.score > chance and _matters(table, shortfall)
    return (fold, shortfall) if is_odd else None


def find_train_gap(table: ScoreTable) -> Shortfall | None:
    """The winner's validation score against its training score, where the gap is wide."""
    if table.winner is None or table.train_scores is None:
        return None
    gap = Shortfall(float(table.means[table.winner]), float(table.train_scores[table.winner]))
    return gap if gap.expected - gap.score > table.standard_error and _matters(table, gap) else None


def is_like_guessing(table: ScoreTable) -> bool:
    """Whether the winner leads a dummy by no more than a standard error, fold by fold where that is known."""
    if table.winner is None or table.baseline is None or table.is_upside_down:
        return False
    if table.metric.is_share and table.baseline == 1:  # as the recall of always saying yes is
        return False
    error = table.standard_error
    if table.baseline_scores is not None and table.n_splits > 1:
        gains = table.scores[table.winner] - np.asarray(table.baseline_scores)
        error = min(error, math.sqrt(gains.var(ddof=1) * table.folds.variance_factor(table.n_splits)))
    return bool(table.means[table.winner] - error <= table.baseline + table.rounding)


def find_blind_round(table: ScoreTable) -> int | None:
    """The first round of halving that dropped candidates though none had a score, or all had the same."""
    for number in range(int(table.rounds.max())):
        means = table.means[table.rounds == number]
        scored, n_kept = means[np.isfinite(means)], np.count_nonzero(table.rounds == number + 1)
        if n_kept < (len(scored) or len(means)) and not (len(scored) and np.ptp(scored) > table.rounding):
            return number
    return None


def _matters(table: ScoreTable, shortfall: Shortfall) -> bool:
    has_unit_scale = table.metric.is_share or table.metric.is_explained_share
    ratio = _NOTABLE_RATIO if table.metric.is_loss or shortfall.expected < 0 else _NOTABLE_DROP
    least = _NOTABLE_DROP if has_unit_scale else ratio * abs(shortfall.expected)
    return shortfall.expected - shortfall.score > least + table.rounding


@dataclass(frozen=True)
class FailureGroup:
    """One reason for failures or warnings."""

    message: str
    """The first such message. Empty where the search kept none."""
    candidates: list[int]
    settings: dict[str, Any]
    """The values that all these candidates have, and that set them apart from the rest."""
    stage: str
    step: str


def group_failures(table: ScoreTable) -> list[FailureGroup]:
    explained = {failure.candidate for failure in table.failures}
    failed = np.flatnonzero(table.status == "failed").tolist()
    return _by_cause(table, [*table.failures, *(Failure(row, "") for row in failed if row not in explained)])


def group_convergence_warnings(table: ScoreTable) -> list[FailureGroup]:
    warnings = (warning for warning in table.warnings if warning.category == "ConvergenceWarning")
    return _by_cause(table, (Failure(row, warning.message) for warning in warnings for row in warning.candidates))


def group_other_metric_failures(table: ScoreTable) -> FailureGroup | None:
    """All that went wrong with the further metrics alone."""
    failures = [failure for each in table.other_failures.values() for failure in each]
    return _group(table, next((each for each in failures if each.message), failures[0]), failures) if failures else None


def _by_cause(table: ScoreTable, failures: Iterable[Failure]) -> list[FailureGroup]:
    """The commonest first. Messages that differ only in their numbers have one cause."""
    causes: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in failures:
        causes[failure.stage, failure.step, _NUMBER.sub("", failure.message)].append(failure)
    return sorted((_group(table, same[0], same) for same in causes.values()), key=lambda group: -len(group.candidates))


def _group(table: ScoreTable, example: Failure, failures: list[Failure]) -> FailureGroup:
    rows = sorted({int(failure.candidate) for failure in failures})
    return FailureGroup(example.message, rows, _common_settings(table, rows), example.stage, example.step)


def _common_settings(table: ScoreTable, rows: list[int]) -> dict[str, Any]:
    """The one value that marks out exactly these candidates or, failing that, all that they share."""
    shared = {}
    for axis in table.axes:
        codes = np.unique(axis.codes[rows])
        if len(codes) == 1 and codes[0] != ABSENT and not (holders := axis.codes == codes[0]).all():
            shared[axis.name] = axis.values[codes[0]]
            if holders.sum() == len(rows) and len(axis.values) < len(table):
                return {axis.name: shared[axis.name]}
    return shared
