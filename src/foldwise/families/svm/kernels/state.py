"""All that the optimiser knows at one moment. It is three arrays, so that a run can be forked."""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.svm.kernels.gram import Gram, self_similarity
from foldwise.jit.decorators import jit, step

# The rows of `State.table`. A variable's coefficient is SIGN * ALPHA, with 0 <= ALPHA <= BOUND.
ALPHA, SIGN, BOUND = 0, 1, 2
SLOPE = 3  # how fast the objective improves as the coefficient rises
FIRST_SLOPE = 4  # the slope while all coefficients are zero
BOUNDED_PULL = 5  # what the variables at their upper bound add to the slope
RISE_BAR, FALL_BAR = 6, 7  # infinite if the coefficient cannot move that way, else zero: it saves a branch
DIAGONAL = 8
VARIABLE = 9  # the column's number at the start
N_FIELDS = 10

# The items of `State.counts`.
ACTIVE, STEPS, STEPS_TO_SHRINK, REVIVED, VISITS = range(5)


class State(NamedTuple):
    table: np.ndarray
    """A column for each variable. Shrinking moves those that it sets aside behind the active ones."""
    rows: np.ndarray
    """Each column's row in the kernel matrix."""
    counts: np.ndarray


@step
def shrinking_period(n_variables: int) -> int:
    return 1000 if n_variables > 1000 else n_variables


@step
def set_alpha(table: np.ndarray, column: int, alpha: float) -> None:
    table[ALPHA, column] = alpha
    at_bound = alpha >= table[BOUND, column]
    growth_bar = math.inf if at_bound else 0.0
    decline_bar = math.inf if alpha <= 0 else 0.0
    positive = table[SIGN, column] > 0
    table[RISE_BAR, column] = growth_bar if positive else decline_bar
    table[FALL_BAR, column] = decline_bar if positive else growth_bar


@step
def is_free(table: np.ndarray, column: int) -> bool:
    return table[RISE_BAR, column] + table[FALL_BAR, column] == 0


@jit
def start(gram: Gram, rows: np.ndarray, signs: np.ndarray, slopes: np.ndarray) -> State:
    """All coefficients at zero, and no bounds yet."""
    table, counts = np.zeros((N_FIELDS, len(rows))), np.zeros(VISITS + 1, np.int64)
    own_rows = np.empty(len(rows), np.uint32)
    for column in range(len(rows)):
        own_rows[column] = rows[column]
        table[SIGN, column], table[BOUND, column], table[VARIABLE, column] = signs[column], math.inf, column
        table[SLOPE, column] = table[FIRST_SLOPE, column] = slopes[column]
        table[DIAGONAL, column] = self_similarity(gram.formula, gram.norms[rows[column]])
        set_alpha(table, column, 0.0)
    counts[ACTIVE], counts[STEPS_TO_SHRINK] = len(rows), shrinking_period(len(rows))
    return State(table, own_rows, counts)


@jit
def set_bounds(table: np.ndarray, bounds: np.ndarray) -> None:
    """Give each variable a new bound. No alpha may be at its old one, nor reach the new one."""
    for column in range(len(bounds)):
        table[BOUND, column] = bounds[int(table[VARIABLE, column])]


@jit
def solution(state: State) -> tuple[np.ndarray, float, int]:
    """The coefficients in their first order, the intercept, and how many columns all steps visited."""
    table = state.table
    coefficients = np.empty(table.shape[1])
    for column in range(len(coefficients)):
        coefficients[int(table[VARIABLE, column])] = table[SIGN, column] * table[ALPHA, column]
    return coefficients, _intercept(table, state.counts[ACTIVE]), state.counts[VISITS]


@step
def _intercept(table: np.ndarray, n_active: int) -> float:
    """The mean slope of the free variables, or else the middle of the range that the others leave."""
    total, n_free, floor, ceiling = 0.0, 0, -math.inf, math.inf
    for column in range(n_active):
        slope = table[SLOPE, column]
        if is_free(table, column):
            total += slope
            n_free += 1
        elif table[RISE_BAR, column] == 0:
            floor = slope if slope > floor else floor
        else:
            ceiling = slope if slope < ceiling else ceiling
    return total / n_free if n_free else (floor + ceiling) / 2
