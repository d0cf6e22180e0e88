"""What the curves show, apart from how they are drawn."""

from dataclasses import dataclass

import numpy as np

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import ABSENT, Axis, is_distribution
from foldwise.analysis.scales import is_logarithmic
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words
from foldwise.reporting.heatmaps import by_importance

_MOST_CURVES = 12
_MOST_LABELS = 12
_POINTS_FOR_SAMPLES = 8
_FEW_SAMPLES = 5


@dataclass(frozen=True)
class Curve:
    """The best candidate at each value of one parameter. Scores are as shown, so losses are positive."""

    name: str
    x: np.ndarray
    scores: np.ndarray
    """A row of fold scores for each point."""
    joined: int
    """How many of the points, from the first, are numbers that a line may join."""
    labels: list[str] | None
    """The name of each point, where `x` only counts them."""
    is_logarithmic: bool
    winner: int | None
    """The point that has the winner's value."""
    others: tuple[np.ndarray, np.ndarray] | None = None
    """For a parameter with many values: the value and the mean score of every candidate."""


def make_curves(analysis: Analysis) -> list[Curve]:
    """A curve for each choice between the grids of a union, and each parameter of the winner's grid."""
    table = analysis.table
    if table.winner is None:
        return []
    family = table.relatives(table.winner, table.survey)
    pairs = [(axis, table.survey) for axis in table.branches if axis.varies(table.survey)]
    pairs += [(axis, family) for axis in by_importance(analysis, family)]
    return [_curve(table, table.winner, axis, rows[axis.codes[rows] != ABSENT]) for axis, rows in pairs[:_MOST_CURVES]]


def _curve(table: ScoreTable, winner: int, axis: Axis, rows: np.ndarray) -> Curve:
    codes = np.unique(axis.codes[rows])
    has_many = len(codes) > (_FEW_SAMPLES if _is_drawn(table, axis) else _MOST_LABELS)
    is_numeric = has_many and codes[-1] < axis.n_numbers
    is_sampled = has_many and (len(codes) > len(rows) // 2 or not is_numeric)
    bins = axis.bins(rows, min(_POINTS_FOR_SAMPLES, len(codes) // 2) if is_sampled else 5 * _MOST_LABELS)
    best = np.array([_best(table, rows[bins == each]) for each in np.unique(bins)])
    best_codes = axis.codes[best]
    same_value = np.flatnonzero(axis.codes[rows] == axis.codes[winner])
    return Curve(
        name=words.value(axis.name),
        x=axis.numbers[best] if is_numeric else np.arange(len(best)),
        scores=table.metric.shown(table.scores[best]),
        joined=int((best_codes < axis.n_numbers).sum()) if axis.is_ordered else 0,
        labels=None if is_numeric else [words.value(axis.values[code]) for code in best_codes],
        is_logarithmic=is_numeric and _suits_log_axis(axis, codes),
        winner=int(np.searchsorted(np.unique(bins), bins[same_value[0]])) if len(same_value) else None,
        others=(axis.numbers[rows], table.metric.shown(table.means[rows])) if is_numeric else None,
    )


def _is_drawn(table: ScoreTable, axis: Axis) -> bool:
    return any(is_distribution(space[axis.name]) for space in table.spaces if axis.name in space)


def _best(table: ScoreTable, rows: np.ndarray) -> int:
    return int(rows[table.means[rows].argmax()])


def _suits_log_axis(axis: Axis, codes: np.ndarray) -> bool:
    values = [axis.values[code] for code in codes]
    return values[0] > 0 and values[-1] > 20 * values[0] and is_logarithmic(axis.name, values)
