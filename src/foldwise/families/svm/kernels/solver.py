"""libsvm's `Solver`: sequential minimal optimisation, with the very same iterations.

The method is that of Chang and Lin, "LIBSVM: A Library for Support Vector Machines", with the working set
selection of Fan, Chen and Lin (2005). Here `G`, `G_BAR` and `P` hold libsvm's values times `-y`, and `Q` has
no signs. That changes no bit, and lets all pairs of classes read one kernel matrix.

The two passes of an iteration each come in two forms with one result. Over many variables several plain
loops are quickest, since they are vectorised. Over the few that a long run ends with, one loop is.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from foldwise.families.svm.kernels.argmax import BLOCK, LOWEST, last_argmax
from foldwise.families.svm.kernels.gram import RBF, Gram, get_Q, k_function
from foldwise.jit.decorators import jit, step

# The rows of `SolverState.table`. ACTIVE_SET is each variable's first position. NOT_UP and NOT_LOW take the place
# of `alpha_status`, and save a branch: they are zero for a member of I_up or I_low, and infinite otherwise.
ALPHA, Y, C, G, G_BAR, P, QD, ACTIVE_SET, NOT_UP, NOT_LOW = range(10)
# The items of `SolverState.counts`. VISITS is the sum of the active sizes of all iterations.
ACTIVE_SIZE, ITER, COUNTER, UNSHRINK, VISITS = range(5)
# What `solve` returns.
CONVERGED, MAX_ITER_REACHED, BEFORE_BOUND, PAUSED = range(4)

_TAU = 1e-12
_MANY = 2 * BLOCK


class SolverState(NamedTuple):
    """All that the solver knows at one moment, so that a run can be forked by copying these arrays."""

    table: np.ndarray
    """A column for each variable. Shrinking moves the inactive ones to the end."""
    rows: np.ndarray
    """Each variable's row in the kernel matrix."""
    counts: np.ndarray
    scratch: np.ndarray
    """`Q_i` and `Q_j` in the order of the variables, and the scores of which the largest is wanted."""


@jit
def initial_state(gram: Gram, rows: np.ndarray, y: np.ndarray, p: np.ndarray) -> SolverState:
    """All alphas at zero, and no bounds yet."""
    table, counts = np.zeros((NOT_LOW + 1, len(rows))), np.zeros(VISITS + 1, np.int64)
    for i, row in enumerate(rows):
        table[Y, i], table[C, i], table[ACTIVE_SET, i] = y[i], math.inf, i
        table[G, i] = table[P, i] = -y[i] * p[i]
        table[QD, i] = k_function(gram.function, 0.0 if gram.function.kernel_type == RBF else gram.x_square[row])
        _set_alpha(table, i, 0.0)
    counts[ACTIVE_SIZE], counts[COUNTER] = len(rows), min(len(rows), 1000)
    return SolverState(table, rows.astype(np.uint32), counts, np.empty((3, len(rows))))


@jit
def set_C(table: np.ndarray, bounds: np.ndarray) -> None:
    """Give each variable a new bound. No alpha may be at its old one, nor reach the new one."""
    for i in range(len(bounds)):
        table[C, i] = bounds[int(table[ACTIVE_SET, i])]


@partial(jit, _nrt=False)
def solve(
    state: SolverState,
    gram: Gram,
    blocks: tuple[int, int],
    eps: float,
    shrinking: bool,
    max_iter: int,
    stop_before_bound: bool,
    max_visits: int,
) -> int:
    """Take `state` further, and pause after `max_visits`. Its rows lie in the two `blocks` of the matrix.

    Bounds only matter from the iteration that reaches one. So a run that stops before that is also
    the beginning of the run for any larger bounds.
    """
    table, rows, counts, scratch = state
    last_visit = counts[VISITS] + max_visits
    i = _select_i(table, counts[ACTIVE_SIZE])
    while counts[ITER] != max_iter:
        if counts[VISITS] > last_visit:
            return PAUSED
        j, active_rows, Q_i = -1, rows[: counts[ACTIVE_SIZE]], gram.Q.storage[0]
        if i >= 0:
            Q_i = gram.Q.storage[get_Q(gram, rows[i], blocks, 0)]
            j = _select_j(table, active_rows, Q_i, scratch, i, eps)
        if j < 0:
            if counts[ACTIVE_SIZE] == len(rows):
                return CONVERGED
            _reconstruct_gradient(state, gram, blocks)
            i, counts[COUNTER] = _select_i(table, counts[ACTIVE_SIZE]), 1
            continue
        Q_j = gram.Q.storage[get_Q(gram, rows[j], blocks, 1)]
        alpha_i, alpha_j = _best_alphas(table, i, j, Q_i[rows[j]])
        if stop_before_bound and not (0 <= alpha_i < table[C, i] and 0 <= alpha_j < table[C, j]):
            return BEFORE_BOUND
        deltas = _update_alpha(table, rows, Q_i, i, alpha_i), _update_alpha(table, rows, Q_j, j, alpha_j)
        i = _update_G(table, active_rows, Q_i, Q_j, scratch, deltas)
        counts[ITER] += 1
        counts[VISITS] += counts[ACTIVE_SIZE]
        counts[COUNTER] -= 1
        if shrinking and counts[COUNTER] == 0 and counts[ITER] != max_iter:
            _do_shrinking(state, gram, blocks, eps)
            i = _select_i(table, counts[ACTIVE_SIZE])
    return MAX_ITER_REACHED


@step
def _select_i(table: np.ndarray, active_size: int) -> int:
    """The first half of `select_working_set`. It gives -1 if I_up is empty."""
    Gmax_idx, Gmax = -1, LOWEST
    for t in range(active_size):
        up = table[G, t] - table[NOT_UP, t]
        if up >= Gmax:
            Gmax_idx, Gmax = t, up
    return Gmax_idx


@step
def _select_j(table: np.ndarray, rows: np.ndarray, Q_i: np.ndarray, scratch: np.ndarray, i: int, eps: float) -> int:
    """The second half, among the variables with these rows. It gives -1 if they are optimal within `eps`."""
    gradient, not_low, diagonal = table[G], table[NOT_LOW], table[QD]
    Gmax, QD_i, n_violations = gradient[i], diagonal[i], 0
    if len(rows) < _MANY:
        Gmin_idx, largest_decrease = -1, 0.0
        for j in range(len(rows)):
            grad_diff = Gmax - (gradient[j] + not_low[j])
            n_violations += grad_diff >= eps
            decrease = grad_diff * abs(grad_diff) / _quad_coef(QD_i, diagonal[j], Q_i[rows[j]])
            if decrease >= largest_decrease:
                Gmin_idx, largest_decrease = j, decrease
        return Gmin_idx if n_violations else -1
    active_Q_i, decreases = scratch[0], scratch[2]
    _gather(Q_i, rows, active_Q_i)
    for j in range(len(rows)):
        grad_diff = Gmax - (gradient[j] + not_low[j])
        n_violations += grad_diff >= eps
        decreases[j] = grad_diff * abs(grad_diff) / _quad_coef(QD_i, diagonal[j], active_Q_i[j])
    return last_argmax(decreases, len(rows)) if n_violations else -1


@step
def _update_G(
    table: np.ndarray,
    rows: np.ndarray,
    Q_i: np.ndarray,
    Q_j: np.ndarray,
    scratch: np.ndarray,
    deltas: tuple[float, float],
) -> int:
    """Follow the changes in `y * alpha` of a working set, and return what `_select_i` then would."""
    gradient, not_up, (delta_i, delta_j) = table[G], table[NOT_UP], deltas
    if len(rows) < _MANY:
        Gmax_idx, Gmax = -1, LOWEST
        for k in range(len(rows)):
            gradient[k] -= Q_i[rows[k]] * delta_i + Q_j[rows[k]] * delta_j
            up = gradient[k] - not_up[k]
            if up >= Gmax:
                Gmax_idx, Gmax = k, up
        return Gmax_idx
    active_Q_i, active_Q_j, ups = scratch[0], scratch[1], scratch[2]  # `_select_j` has filled the first
    _gather(Q_j, rows, active_Q_j)
    for k in range(len(rows)):
        gradient[k] -= active_Q_i[k] * delta_i + active_Q_j[k] * delta_j
        ups[k] = gradient[k] - not_up[k]
    return last_argmax(ups, len(rows))


@step
def _gather(source: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(positions)):
        out[k] = source[positions[k]]


@step
def _quad_coef(QD_i: float, QD_j: float, Q_ij: float) -> float:
    quad_coef = QD_i + QD_j - 2.0 * Q_ij
    return quad_coef if quad_coef > 0 else _TAU


@step
def _best_alphas(table: np.ndarray, i: int, j: int, Q_ij: float) -> tuple[float, float]:
    """The working set's optimum along the line that keeps the sum of `y * alpha`, within the bounds."""
    delta = (table[G, i] - table[G, j]) / _quad_coef(table[QD, i], table[QD, j], Q_ij)
    alpha_i, alpha_j = table[ALPHA, i] + table[Y, i] * delta, table[ALPHA, j] - table[Y, j] * delta
    C_i, C_j = table[C, i], table[C, j]
    if table[Y, i] == table[Y, j]:
        total = table[ALPHA, i] + table[ALPHA, j]
        alpha_i, alpha_j = _clip_keeping_sum(alpha_i, alpha_j, total, C_i)
        alpha_j, alpha_i = _clip_keeping_sum(alpha_j, alpha_i, total, C_j)
        return alpha_i, alpha_j
    diff = table[ALPHA, i] - table[ALPHA, j]
    if (alpha_j if diff > 0 else alpha_i) < 0:
        alpha_i, alpha_j = (diff, 0.0) if diff > 0 else (0.0, -diff)
    if diff > C_i - C_j:
        return (C_i, C_i - diff) if alpha_i > C_i else (alpha_i, alpha_j)
    return (C_j + diff, C_j) if alpha_j > C_j else (alpha_i, alpha_j)


@step
def _clip_keeping_sum(alpha: float, other: float, total: float, bound: float) -> tuple[float, float]:
    """An alpha can take no more than its bound, and no more than the total."""
    most, is_over = (bound, alpha > bound) if total > bound else (total, other < 0)
    return (most, total - most) if is_over else (alpha, other)


@step
def _update_alpha(table: np.ndarray, rows: np.ndarray, Q_i: np.ndarray, i: int, alpha: float) -> float:
    """Set one alpha, keep `G_BAR` up to date, and return the change in `y * alpha`."""
    old_alpha, C_i, y_i = table[ALPHA, i], table[C, i], table[Y, i]
    _set_alpha(table, i, alpha)
    if (alpha >= C_i) != (old_alpha >= C_i):
        change = y_i * C_i if alpha >= C_i else -y_i * C_i
        for k in range(len(rows)):
            table[G_BAR, k] -= change * Q_i[rows[k]]
    return y_i * (alpha - old_alpha)


@step
def _set_alpha(table: np.ndarray, i: int, alpha: float) -> None:
    table[ALPHA, i] = alpha
    at_upper, at_lower = math.inf if alpha >= table[C, i] else 0.0, math.inf if alpha <= 0 else 0.0
    table[NOT_UP, i], table[NOT_LOW, i] = (at_upper, at_lower) if table[Y, i] > 0 else (at_lower, at_upper)


@step
def _is_free(table: np.ndarray, i: int) -> bool:
    return table[NOT_UP, i] + table[NOT_LOW, i] == 0


@step
def _reconstruct_gradient(state: SolverState, gram: Gram, blocks: tuple[int, int]) -> None:
    """Make all variables active again, and work out the gradient of those that were not."""
    table, rows, counts, _ = state
    active_size, counts[ACTIVE_SIZE] = counts[ACTIVE_SIZE], len(rows)
    for j in range(active_size, len(rows)):
        table[G, j] = table[G_BAR, j] + table[P, j]
    for i in range(active_size):
        if active_size < len(rows) and _is_free(table, i):
            coef, Q_i = table[Y, i] * table[ALPHA, i], gram.Q.storage[get_Q(gram, rows[i], blocks, 0)]
            for j in range(active_size, len(rows)):
                table[G, j] -= coef * Q_i[rows[j]]


@step
def _do_shrinking(state: SolverState, gram: Gram, blocks: tuple[int, int], eps: float) -> None:
    table, rows, counts, _ = state
    Gmax, Gmin = -math.inf, math.inf  # libsvm's Gmax1 and -Gmax2
    for i in range(counts[ACTIVE_SIZE]):
        Gmax, Gmin = max(Gmax, table[G, i] - table[NOT_UP, i]), min(Gmin, table[G, i] + table[NOT_LOW, i])
    if not counts[UNSHRINK] and Gmax - Gmin <= eps * 10:
        counts[UNSHRINK] = 1
        _reconstruct_gradient(state, gram, blocks)
    i, active_size = 0, counts[ACTIVE_SIZE]
    while i < active_size:
        if _be_shrunk(table, i, Gmax, Gmin):
            active_size -= 1
            while active_size > i and _be_shrunk(table, active_size, Gmax, Gmin):
                active_size -= 1
            rows[i], rows[active_size] = rows[active_size], rows[i]
            for field in range(NOT_LOW + 1):
                table[field, i], table[field, active_size] = table[field, active_size], table[field, i]
        i += 1
    counts[ACTIVE_SIZE], counts[COUNTER] = active_size, min(len(rows), 1000)


@step
def _be_shrunk(table: np.ndarray, i: int, Gmax: float, Gmin: float) -> bool:
    if table[NOT_UP, i] != 0:
        return table[G, i] > Gmax
    return table[NOT_LOW, i] != 0 and table[G, i] < Gmin


@jit
def solution(state: SolverState) -> tuple[np.ndarray, float, int]:
    """`y * alpha` in the variables' first order, the intercept, and the number of visits."""
    table, coef = state.table, np.empty(len(state.rows))
    for i in range(len(coef)):
        coef[int(table[ACTIVE_SET, i])] = table[Y, i] * table[ALPHA, i]
    return coef, -_calculate_rho(table, state.counts[ACTIVE_SIZE]), state.counts[VISITS]


@step
def _calculate_rho(table: np.ndarray, active_size: int) -> float:
    sum_free, nr_free, lb, ub = 0.0, 0, -math.inf, math.inf
    for i in range(active_size):
        yG = -table[G, i]
        if _is_free(table, i):
            sum_free += yG
            nr_free += 1
        elif table[NOT_UP, i] == 0:
            ub = min(ub, yG)
        else:
            lb = max(lb, yG)
    return sum_free / nr_free if nr_free else (ub + lb) / 2
