"""Whether the best score stands alone, or its neighbours in the space do about as well."""

from typing import Literal

import numpy as np

from foldwise.analysis.axes import Axis, unboxed
from foldwise.analysis.ranges import means_no_limit
from foldwise.analysis.table import ScoreTable

Shape = Literal["plateau", "spike", "unknown"]

_SAMPLES_PER_PARAMETER = 10
_NEIGHBOURS_PER_PARAMETER = 2


def find_shape(table: ScoreTable, ties: list[int]) -> Shape:
    """ "plateau" if a neighbour of the best is as good, "spike" if the score falls away on all sides.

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
        sides = [_beside(best, line) for line in lines]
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


def _beside(best: int, line: np.ndarray) -> np.ndarray:
    return line[np.abs(np.arange(len(line)) - np.argmax(line == best)) == 1]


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
