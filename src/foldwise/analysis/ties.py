"""How the best candidate compares with the rest: its ties, its lead, and whether its neighbours do as well."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from foldwise.analysis.axes import Axis, unboxed
from foldwise.analysis.ranges import means_no_limit
from foldwise.analysis.table import ScoreTable

LEVEL = 0.95
Shape = Literal["plateau", "spike", "unknown"]

_SAMPLES_PER_PARAMETER = 10
_NEIGHBOURS_PER_PARAMETER = 2


@dataclass(frozen=True)
class Lead:
    """The leader against the best candidate whose scores are not a copy of its own."""

    runner_up: int
    margin: float
    is_clear: bool
    n_leaders: int
    """How many candidates share the best mean."""


def critical_t(n_splits: int) -> float:
    """The two-sided critical value for a mean over this many folds."""
    return float(stdtrit(n_splits - 1, (1 + LEVEL) / 2))


def find_ties(table: ScoreTable) -> list[int]:
    """The finalists not distinguishable from the best, best first and including it.

    Each is compared with the best by a two-sided paired t test on the folds, with Nadeau and
    Bengio's (2003) corrected variance. That ignores that the best was selected, so the result is no
    confidence set. With one split there is no test, and only equal scores tie.
    """
    rows, gaps = _behind_the_leader(table)
    allowance = table.rounding
    if table.n_splits > 1 and len(rows):
        variance = (table.scores[rows[0]] - table.scores[rows]).var(axis=1, ddof=1)
        error = np.sqrt(variance * table.folds.variance_factor(table.n_splits))
        allowance += critical_t(table.n_splits) * error
    return rows[gaps <= allowance].tolist()


def near_best(table: ScoreTable, distance: float) -> list[int]:
    """The finalists whose mean is within `distance` of the best, best first and including it."""
    if not distance >= 0:
        raise ValueError(f"distance must be zero or more, in the metric's own units, got {distance!r}.")
    rows, gaps = _behind_the_leader(table)
    return rows[gaps <= distance + table.rounding].tolist()


def find_lead(table: ScoreTable, ties: list[int]) -> Lead | None:
    """None where all finalists score alike on every fold."""
    rows, gaps = _behind_the_leader(table)
    differs = np.flatnonzero((table.scores[rows] != table.scores[rows[:1]]).any(axis=1))
    if not len(differs):
        return None
    runner_up, margin = int(rows[differs[0]]), float(gaps[differs[0]])
    margin = margin if margin > table.rounding else 0.0
    return Lead(runner_up, margin, runner_up not in ties, n_leaders=int((gaps <= table.rounding).sum()))


def _behind_the_leader(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    rows = table.ranking[: len(table.finalists)]
    return rows, table.means[rows[:1]] - table.means[rows]


def find_shape(table: ScoreTable, ties: list[int]) -> Shape:
    """A "plateau" if a neighbour of the best is as good, a "spike" if the score falls away on all sides.

    A neighbour is one step away along a numeric parameter or, among scattered samples, one of the
    nearest. It is as good if it ties, or lies within a standard error. The shape is "unknown" with
    no neighbours, on a slope towards an edge, and where one split cannot measure noise.
    """
    if (best := table.leader) is None:
        return "unknown"
    rows = table.relatives(best, table.finalists)
    axes = [axis for axis in table.axes if axis.varies(rows)]
    lines = [line for axis in axes if len(line := _line_through(best, axis, axes, rows))]
    if lines:
        # A parameter that changes nothing says nothing about the shape, unless all are like that.
        lines = [line for line in lines if np.ptp(table.scores[line], axis=0).any()] or lines
        sides = [line[np.abs(np.arange(len(line)) - np.argmax(line == best)) == 1] for line in lines]
        neighbours, surrounded = np.concatenate(sides), any(len(pair) == 2 for pair in sides)
    else:
        neighbours, surrounded = _nearest(best, axes, rows)
    is_close = table.means[best] - table.means[neighbours] <= table.standard_error
    if (is_close | np.isin(neighbours, ties)).any():
        return "plateau"
    return "spike" if surrounded and table.n_splits > 1 else "unknown"


def _positions(axis: Axis, rows: np.ndarray) -> np.ndarray:
    """The candidates' places along the axis. No limit comes last; other words have no place."""
    places = [
        np.inf if means_no_limit(axis.name, unboxed(value)) else code if code < axis.n_numbers else np.nan
        for code, value in enumerate(axis.values)
    ]
    return np.array(places, dtype=float)[axis.codes[rows]]


def _line_through(best: int, axis: Axis, axes: list[Axis], rows: np.ndarray) -> np.ndarray:
    """The best and those that differ from it only along the axis, in order. Empty if there are none."""
    for other in axes:
        if other is not axis:
            rows = rows[other.codes[rows] == other.codes[best]]
    rows = rows[(rows == best) | (axis.codes[rows] != axis.codes[best])]
    positions = _positions(axis, rows)
    line = rows[np.argsort(positions)][: np.count_nonzero(~np.isnan(positions))]
    return line if axis.is_ordered and best in line and len(line) > 1 else line[:0]


def _nearest(best: int, axes: list[Axis], rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """The samples nearest to the best by rank, and whether they lie on both sides of it."""
    ordered = [axis for axis in axes if axis.is_ordered and np.isfinite(axis.numbers[best])]
    if not ordered or len(rows) < _SAMPLES_PER_PARAMETER * len(ordered):
        return rows[:0], False
    rows = rows[rows != best]
    offsets = np.array([(axis.codes[rows] - axis.codes[best]) / len(axis.values) for axis in ordered])
    mismatches = sum(axis.codes[rows] != axis.codes[best] for axis in axes if axis not in ordered)
    nearest = np.argsort((offsets**2).sum(axis=0) + mismatches)[: _NEIGHBOURS_PER_PARAMETER * len(ordered)]
    around = (offsets[:, nearest] < 0).any(axis=1) & (offsets[:, nearest] > 0).any(axis=1)
    return rows[nearest], bool(around.any())
