"""The two passes over the active columns that each step makes. Among equals, the last column wins.

Each comes in two forms with one result. Over many columns, several plain loops are quickest, since they
are vectorised. Over the few that a long run ends with, one loop is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from foldwise.families.svm.kernels.gram import Shelf
from foldwise.families.svm.kernels.state import DIAGONAL, FALL_BAR, RISE_BAR, SLOPE
from foldwise.jit.decorators import step
from foldwise.jit.fast_exp import instruction

_BLOCK = 32
_MANY_COLUMNS = 2 * _BLOCK
_LEAST_CURVATURE = 1e-12
_LOWEST = -1e308

# The rows of a scratch table. `best_partner` leaves the riser's kernel values there for `update_slopes`.
_RISERS_VALUES, _FALLERS_VALUES, _SCORES = range(3)
N_SCRATCH_ROWS = 3


@step
def curvature(first_diagonal: float, second_diagonal: float, similarity: float) -> float:
    """Of the objective, along the line on which one coefficient rises as another falls."""
    exact = first_diagonal + second_diagonal - 2.0 * similarity
    return exact if exact > 0 else _LEAST_CURVATURE


@step
def steepest(table: np.ndarray, n_active: int) -> int:
    """The column whose rise helps most, or -1 if none can rise."""
    found, top = -1, _LOWEST
    for column in range(n_active):
        slope = table[SLOPE, column] - table[RISE_BAR, column]
        if slope >= top:
            found, top = column, slope
    return found


@step
def best_partner(
    table: np.ndarray, rows: np.ndarray, values: Shelf, scratch: np.ndarray, riser: int, tolerance: float
) -> int:
    """The column whose fall gains most with that rise, or -1 if all gaps in slope are tolerable.

    `rows` holds those of the active columns only.
    """
    risers_values = values.storage[values.places[rows[riser]]]
    if len(rows) < _MANY_COLUMNS:
        return _partner_among_few(table, rows, risers_values, riser, tolerance)
    _gather(risers_values, rows, scratch[_RISERS_VALUES])
    similarities, gains = scratch[_RISERS_VALUES], scratch[_SCORES]
    slopes, bars, diagonals = table[SLOPE], table[FALL_BAR], table[DIAGONAL]
    top, diagonal, n_wide_gaps = slopes[riser], diagonals[riser], 0
    for column in range(len(rows)):
        gap = top - (slopes[column] + bars[column])
        n_wide_gaps += gap >= tolerance
        gains[column] = gap * abs(gap) / curvature(diagonal, diagonals[column], similarities[column])
    return _last_largest(gains, len(rows)) if n_wide_gaps else -1


@step
def _partner_among_few(
    table: np.ndarray, rows: np.ndarray, risers_values: np.ndarray, riser: int, tolerance: float
) -> int:
    top, diagonal = table[SLOPE, riser], table[DIAGONAL, riser]
    partner, best_gain, widest_gap = -1, 0.0, 0.0
    for column in range(len(rows)):
        gap = top - (table[SLOPE, column] + table[FALL_BAR, column])
        widest_gap = gap if gap > widest_gap else widest_gap
        gain = gap * abs(gap) / curvature(diagonal, table[DIAGONAL, column], risers_values[rows[column]])
        if gain >= best_gain:
            partner, best_gain = column, gain
    return partner if widest_gap >= tolerance else -1


@step
def update_slopes(
    table: np.ndarray,
    rows: np.ndarray,
    values: Shelf,
    scratch: np.ndarray,
    pair: tuple[int, int],
    changes: tuple[float, float],
) -> int:
    """Follow the changes in a pair's coefficients, and return the next `steepest` column."""
    risers_values = values.storage[values.places[rows[pair[0]]]]
    fallers_values = values.storage[values.places[rows[pair[1]]]]
    if len(rows) < _MANY_COLUMNS:
        return _update_few(table, rows, risers_values, fallers_values, changes)
    _gather(fallers_values, rows, scratch[_FALLERS_VALUES])
    near_riser, near_faller, scores = scratch[_RISERS_VALUES], scratch[_FALLERS_VALUES], scratch[_SCORES]
    slopes, bars = table[SLOPE], table[RISE_BAR]
    for column in range(len(rows)):
        slopes[column] -= near_riser[column] * changes[0] + near_faller[column] * changes[1]
        scores[column] = slopes[column] - bars[column]
    return _last_largest(scores, len(rows))


@step
def _update_few(
    table: np.ndarray,
    rows: np.ndarray,
    risers_values: np.ndarray,
    fallers_values: np.ndarray,
    changes: tuple[float, float],
) -> int:
    found, top = -1, _LOWEST
    for column in range(len(rows)):
        row = rows[column]
        table[SLOPE, column] -= risers_values[row] * changes[0] + fallers_values[row] * changes[1]
        slope = table[SLOPE, column] - table[RISE_BAR, column]
        if slope >= top:
            found, top = column, slope
    return found


@step
def _gather(source: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(positions)):
        out[column] = source[positions[column]]


@step
def _last_largest(scores: np.ndarray, length: int) -> int:
    best_block, top = 0, _LOWEST
    tail = length - length % _BLOCK
    for block in range(0, tail, _BLOCK):
        largest = _largest_in_block(scores, block)
        if largest >= top:
            best_block, top = block, largest
    found = -1
    for start, stop in ((best_block, best_block + _BLOCK), (tail, length)):
        for column in range(start, stop):
            if scores[column] >= top:
                found, top = column, scores[column]
    return found


@instruction
def _largest_in_block(_: Any, scores: Any, start: Any) -> tuple[Any, Callable[..., Any]]:
    """The maximum of `scores[start : start + _BLOCK]`. LLVM vectorises one only if told that there is no NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), _BLOCK)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        block = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), align=8)
        maximum = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.DoubleType(), [vector]), f"llvm.vector.reduce.fmax.v{_BLOCK}f64"
        )
        return builder.call(maximum, [block], fastmath=("nnan", "nsz"))

    return types.float64(scores, start), generate
