"""Signs of trouble in the winner's scores: one bad fold, or a gap to the training score."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from foldwise.analysis.table import ScoreTable

_FALSE_ALARMS = 0.025
_FEWEST_ROWS = 10
_NOTABLE_DROP = 0.1
_NOTABLE_RATIO = 0.5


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


def _matters(table: ScoreTable, shortfall: Shortfall) -> bool:
    has_unit_scale = table.metric.is_share or table.metric.is_explained_share
    ratio = _NOTABLE_RATIO if table.metric.is_loss or shortfall.expected < 0 else _NOTABLE_DROP
    least = _NOTABLE_DROP if has_unit_scale else ratio * abs(shortfall.expected)
    return shortfall.expected - shortfall.score > least + table.rounding
