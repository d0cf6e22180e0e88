"""The passes over the rows. Candidates with one seed meet the rows in one order, so they go in step.

A lane's coefficients are its column of `weights` times its scale, so that the L2 penalty shrinks
them all with one multiplication. The L1 penalty is the cumulative one of Tsuruoka et al. (2009).
"""

import math
from typing import Any

import numpy as np
from numpy import uintp  # an unsigned index spares numba the check for a negative one

from foldwise.families.linear_model.kernels.lanes import end_epoch, respond_to_row, start
from foldwise.families.linear_model.kernels.quads import WIDTH, if_above, load, prefetch, spread, store
from foldwise.jit.decorators import jit, step

# The rows of the table through which the lanes' scalars and the vector loops talk.
N_SCALARS = 7
SCALE, L1_DUE, PRODUCT, STEP, SQUARES, MAGNITUDES, L1_SCALE = range(N_SCALARS)
_SMALLEST_SCALE = 1e-9
_ROWS_AHEAD, _VALUES_AHEAD, _LINE = 4, 32, 8  # a cache line holds 8 values


@jit
def shuffling(n_rows: int, seed: int) -> np.ndarray:
    """The permutation that is applied before every epoch: Fisher-Yates, driven by a 32-bit xorshift."""
    order, state = np.arange(n_rows), max(seed, 1)
    for position in range(n_rows - 1):
        state ^= (state << 13) & 0xFFFFFFFF
        state ^= state >> 17
        state ^= (state << 5) & 0xFFFFFFFF
        other = position + (state & 0x7FFFFFFF) % (n_rows - position)
        order[position], order[other] = order[other], order[position]
    return order


@jit
def run_epoch(rows: Any, order: np.ndarray, epoch: int, lanes: Any, tables: Any) -> bool:
    """Take the running lanes through the rows in the given order. False once none is left running.

    `rows` has the values, their columns (listed once for dense rows), where each row starts, the targets
    and the rows' weights. `tables` has the weights, the L1 penalty that each has paid, and the scalars.
    """
    values, columns, starts, y, row_weights = rows
    weights, l1_paid, scalars = tables
    if epoch == 0:
        for lane in range(WIDTH):
            start(lanes[lane])
    for position, row in enumerate(order):
        if position + 2 * _ROWS_AHEAD < len(order):
            _fetch_ahead(rows, order[position + _ROWS_AHEAD], order[position + 2 * _ROWS_AHEAD])
        first, end = starts[row], starts[row + 1]
        entries = first, end, first if len(columns) < len(values) else 0
        _multiply(values, columns, entries, weights, scalars)
        if _choose_steps(lanes, y[row], row_weights[row], 1.0 + epoch * len(order) + position, weights, scalars):
            _add(values, columns, entries, weights, scalars)
            _note_norms(lanes, scalars)
        if len(l1_paid):
            _truncate(columns, entries, weights, l1_paid, scalars)
    return _end_epoch(lanes, len(order), weights, scalars)


@step
def _fetch_ahead(rows: Any, near: int, far: int) -> None:
    """Shuffled rows would each wait for memory. Where a row starts is needed first, so is fetched first."""
    values, columns, starts, y, row_weights = rows
    prefetch(starts, far)
    prefetch(y, near)
    prefetch(row_weights, near)
    for entry in range(starts[near], min(starts[near + 1], starts[near] + _VALUES_AHEAD) + _LINE, _LINE):
        prefetch(values, entry)
    if len(columns) == len(values):
        prefetch(columns, starts[near])


@step
def _multiply(values: Any, columns: Any, entries: Any, weights: Any, scalars: Any) -> None:
    first, end, offset = entries
    product = spread(0.0)
    for entry in range(first, end):
        product = product + load(weights, columns[uintp(entry - offset)]) * spread(values[uintp(entry)])
    store(scalars, PRODUCT, product * load(scalars, SCALE))


@step
def _choose_steps(lanes: Any, y: float, row_weight: float, time: float, weights: Any, scalars: Any) -> bool:
    """Shrink each lane, move its intercept, and set its step along the row. False if all steps are zero."""
    any_step = False
    for index in range(WIDTH):
        lane, update = lanes[index], 0.0
        if lane.is_running:
            update = respond_to_row(lane, y, scalars[PRODUCT, index] + lane.intercept, row_weight, time)
            _shrink(lane, index, weights, scalars)
            lane.intercept += update * lane.intercept_rate
            scalars[L1_DUE, index] += lane.l1_ratio * lane.rate * lane.penalty
        # With a scale of zero, no weight is positive or negative, so the L1 penalty leaves the lane alone.
        scalars[L1_SCALE, index] = scalars[SCALE, index] if lane.is_running else 0.0
        scalars[STEP, index] = update / scalars[SCALE, index]
        lane.has_moved = update != 0
        any_step |= lane.has_moved
    return any_step


@step
def _shrink(lane: Any, index: int, weights: Any, scalars: Any) -> None:
    factor = max(0.0, 1.0 - (1.0 - lane.l1_ratio) * lane.rate * lane.penalty)
    lane.squared_norm *= factor * factor
    lane.l1_norm *= factor
    scalars[SCALE, index] *= factor
    if scalars[SCALE, index] < _SMALLEST_SCALE:
        for column in range(len(weights)):
            weights[column, index] *= scalars[SCALE, index]
        scalars[SCALE, index] = 1.0


@step
def _add(values: Any, columns: Any, entries: Any, weights: Any, scalars: Any) -> None:
    first, end, offset = entries
    stride, zero = load(scalars, STEP), spread(0.0)
    squares = magnitudes = zero
    for entry in range(first, end):
        column = columns[uintp(entry - offset)]
        weight = load(weights, column) + spread(values[uintp(entry)]) * stride
        store(weights, column, weight)
        squares = squares + weight * weight
        magnitudes = magnitudes + if_above(weight, zero - weight, weight, zero - weight)
    store(scalars, SQUARES, squares)
    store(scalars, MAGNITUDES, magnitudes)


@step
def _note_norms(lanes: Any, scalars: Any) -> None:
    """scikit-learn's stopping rule takes the norms over the columns of the last row that moved a lane."""
    for index in range(WIDTH):
        lane, scale = lanes[index], scalars[SCALE, index]
        if lane.has_moved:
            lane.squared_norm = scalars[SQUARES, index] * (scale * scale)
            lane.l1_norm = scalars[MAGNITUDES, index] * scale


@step
def _truncate(columns: Any, entries: Any, weights: Any, l1_paid: Any, scalars: Any) -> None:
    """Move the row's weights towards zero, never past it, by the L1 penalty that each still owes."""
    first, end, offset = entries
    scale, due, zero = load(scalars, L1_SCALE), load(scalars, L1_DUE), spread(0.0)
    for entry in range(first, end):
        column = columns[uintp(entry - offset)]
        weight, paid = load(weights, column), load(l1_paid, column)
        coef = scale * weight
        owed = if_above(coef, zero, due + paid, due - paid) / scale
        lowered, raised = weight - owed, weight + owed
        lowered, raised = if_above(lowered, zero, lowered, zero), if_above(zero, raised, raised, zero)
        truncated = if_above(coef, zero, lowered, if_above(zero, coef, raised, weight))
        store(weights, column, truncated)
        store(l1_paid, column, paid + scale * (truncated - weight))


@step
def _end_epoch(lanes: Any, n_rows: int, weights: Any, scalars: Any) -> bool:
    total = spread(0.0)  # finite only if every weight is
    for column in range(len(weights)):
        total = total + load(weights, column)
    store(scalars, PRODUCT, total)
    any_running = False
    for index in range(WIDTH):
        lane = lanes[index]
        if lane.is_running:
            lane.has_overflowed = not math.isfinite(scalars[PRODUCT, index] + lane.intercept + lane.objective)
            end_epoch(lane, n_rows)
            any_running |= lane.is_running
    return any_running
