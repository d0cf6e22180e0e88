"""Sequential minimal optimisation, taking the very steps that libsvm takes.

The method is that of Chang and Lin, "LIBSVM: A Library for Support Vector Machines", with the choice
of pairs by Fan, Chen and Lin (2005). Here it is stated in signed coefficients, which changes no bit
and lets all fits read one kernel matrix.
"""

import math
from enum import IntEnum

import numpy as np

from foldwise.families.svm.kernels.gram import Gram, Shelf, fill_block
from foldwise.families.svm.kernels.state import (
    ACTIVE,
    ALPHA,
    BOUND,
    BOUNDED_PULL,
    DIAGONAL,
    FALL_BAR,
    FIRST_SLOPE,
    N_FIELDS,
    REVIVED,
    RISE_BAR,
    SIGN,
    SLOPE,
    STEPS,
    STEPS_TO_SHRINK,
    VISITS,
    State,
    is_free,
    set_alpha,
    shrinking_period,
)
from foldwise.families.svm.kernels.sweeps import N_SCRATCH_ROWS, best_partner, curvature, steepest, update_slopes
from foldwise.jit.decorators import jit, step


class FitResult(IntEnum):
    CONVERGED = 0
    OUT_OF_STEPS = 1
    BEFORE_BOUND = 2
    UNFINISHED = 3
    """This call has visited `max_visits` columns."""


@jit
def optimise(
    state: State,
    gram: Gram,
    blocks: tuple[int, int],
    tolerance: float,
    shrinking: bool,
    max_steps: int,
    stop_before_bound: bool,
    max_visits: int,
) -> int:
    """Take `state` further, and return an `Outcome`. Its rows lie in the two `blocks` of the matrix.

    Bounds only matter from the step that reaches one. So a run that stops before that step is also
    the beginning of the run for any larger bounds.
    """
    (table, rows, counts), values, ready = state, gram.values, gram.ready
    scratch = np.empty((N_SCRATCH_ROWS, len(rows)))
    last_visit = counts[VISITS] + max_visits
    riser = steepest(table, counts[ACTIVE])
    while counts[STEPS] != max_steps:
        if counts[VISITS] > last_visit:
            return FitResult.UNFINISHED.value
        faller = -1
        if riser >= 0:
            if not (ready[rows[riser], blocks[0]] and ready[rows[riser], blocks[1]]):
                _fill_row(gram, rows[riser], blocks)
            faller = best_partner(table, rows[: counts[ACTIVE]], values, scratch, riser, tolerance)
        if faller < 0:
            if counts[ACTIVE] == len(rows):
                return FitResult.CONVERGED.value
            _activate_all(table, rows, counts, values)
            riser, counts[STEPS_TO_SHRINK] = steepest(table, counts[ACTIVE]), 1
            continue
        if not (ready[rows[faller], blocks[0]] and ready[rows[faller], blocks[1]]):
            _fill_row(gram, rows[faller], blocks)
        similarity = values.storage[values.places[rows[riser]], rows[faller]]
        alphas = _best_alphas(table, riser, faller, similarity)
        if stop_before_bound and not (0 <= alphas[0] < table[BOUND, riser] and 0 <= alphas[1] < table[BOUND, faller]):
            return FitResult.BEFORE_BOUND.value
        changes = _move(table, rows, values, riser, alphas[0]), _move(table, rows, values, faller, alphas[1])
        riser = update_slopes(table, rows[: counts[ACTIVE]], values, scratch, (riser, faller), changes)
        counts[STEPS] += 1
        counts[VISITS] += counts[ACTIVE]
        counts[STEPS_TO_SHRINK] -= 1
        if shrinking and counts[STEPS_TO_SHRINK] == 0 and counts[STEPS] != max_steps:
            _shrink(table, rows, counts, values, tolerance)
            riser = steepest(table, counts[ACTIVE])
    return FitResult.OUT_OF_STEPS.value


@jit
def _fill_row(gram: Gram, row: int, blocks: tuple[int, int]) -> None:
    for block in blocks:
        fill_block(gram, row, block)


@step
def _best_alphas(table: np.ndarray, riser: int, faller: int, similarity: float) -> tuple[float, float]:
    """The pair's optimum along the line that keeps the coefficients' sum, within the bounds."""
    gap = table[SLOPE, riser] - table[SLOPE, faller]
    move = gap / curvature(table[DIAGONAL, riser], table[DIAGONAL, faller], similarity)
    old_first, old_second = table[ALPHA, riser], table[ALPHA, faller]
    first, second = old_first + table[SIGN, riser] * move, old_second - table[SIGN, faller] * move
    bounds = table[BOUND, riser], table[BOUND, faller]
    if table[SIGN, riser] == table[SIGN, faller]:
        return _clip_keeping_sum(first, second, old_first + old_second, bounds)
    return _clip_keeping_difference(first, second, old_first - old_second, bounds)


@step
def _clip_keeping_sum(first: float, second: float, total: float, bounds: tuple[float, float]) -> tuple[float, float]:
    first, second = _limit_share(first, second, total, bounds[0])
    second, first = _limit_share(second, first, total, bounds[1])
    return first, second


@step
def _limit_share(own: float, other: float, total: float, bound: float) -> tuple[float, float]:
    """An alpha can take no more than its bound, and no more than there is."""
    most, is_over = (bound, own > bound) if total > bound else (total, other < 0)
    return (most, total - most) if is_over else (own, other)


@step
def _clip_keeping_difference(
    first: float, second: float, lead: float, bounds: tuple[float, float]
) -> tuple[float, float]:
    if (second if lead > 0 else first) < 0:
        first, second = (lead, 0.0) if lead > 0 else (0.0, -lead)
    if lead > bounds[0] - bounds[1]:
        return (bounds[0], bounds[0] - lead) if first > bounds[0] else (first, second)
    return (bounds[1] + lead, bounds[1]) if second > bounds[1] else (first, second)


@step
def _move(table: np.ndarray, rows: np.ndarray, values: Shelf, moved: int, alpha: float) -> float:
    """Set one alpha, and return the change in its coefficient."""
    old, bound, sign = table[ALPHA, moved], table[BOUND, moved], table[SIGN, moved]
    set_alpha(table, moved, alpha)
    if (alpha >= bound) != (old >= bound):
        change = sign * bound if alpha >= bound else -sign * bound
        similarities = values.storage[values.places[rows[moved]]]
        for column in range(len(rows)):
            table[BOUNDED_PULL, column] -= change * similarities[rows[column]]
    return sign * (alpha - old)


@step
def _activate_all(table: np.ndarray, rows: np.ndarray, counts: np.ndarray, values: Shelf) -> None:
    """Take back the columns that were set aside. Their slopes are stale, so work them out anew."""
    n_active, counts[ACTIVE] = counts[ACTIVE], len(rows)
    for column in range(n_active, len(rows)):
        table[SLOPE, column] = table[BOUNDED_PULL, column] + table[FIRST_SLOPE, column]
    for free in range(n_active):
        if is_free(table, free):
            coefficient = table[SIGN, free] * table[ALPHA, free]
            similarities = values.storage[values.places[rows[free]]]
            for column in range(n_active, len(rows)):
                table[SLOPE, column] -= coefficient * similarities[rows[column]]


@step
def _shrink(table: np.ndarray, rows: np.ndarray, counts: np.ndarray, values: Shelf, tolerance: float) -> None:
    """Set aside the columns that are stuck. Once, near the end, all get another chance first."""
    top, bottom = _slope_range(table, counts[ACTIVE])
    if not counts[REVIVED] and top - bottom <= tolerance * 10:
        counts[REVIVED] = 1
        _activate_all(table, rows, counts, values)
    column, end = 0, counts[ACTIVE]
    while column < end:
        if _is_stuck(table, column, top, bottom):
            end -= 1
            while end > column and _is_stuck(table, end, top, bottom):
                end -= 1
            rows[column], rows[end] = rows[end], rows[column]
            for field in range(N_FIELDS):
                table[field, column], table[field, end] = table[field, end], table[field, column]
        column += 1
    counts[ACTIVE], counts[STEPS_TO_SHRINK] = end, shrinking_period(len(rows))


@step
def _slope_range(table: np.ndarray, n_active: int) -> tuple[float, float]:
    """The highest slope among the columns that can rise, and the lowest among those that can fall."""
    top, bottom = -math.inf, math.inf
    for column in range(n_active):
        rising = table[SLOPE, column] - table[RISE_BAR, column]
        falling = table[SLOPE, column] + table[FALL_BAR, column]
        top = rising if rising > top else top
        bottom = falling if falling < bottom else bottom
    return top, bottom


@step
def _is_stuck(table: np.ndarray, column: int, top: float, bottom: float) -> bool:
    """Whether it can move only one way, and no partner would make that pay."""
    if table[RISE_BAR, column] != 0:
        return table[SLOPE, column] > top
    return table[FALL_BAR, column] != 0 and table[SLOPE, column] < bottom
