"""Kernel density estimates for many bandwidths in one walk through a k-d tree, with scikit-learn's bits.

Follows `_kde_single_breadthfirst` and `NodeHeap` in sklearn/neighbors/_binary_tree.pxi.tp of scikit-learn 1.9.
The method is Gray and Moore's (2003): keep a lower bound of the density and the spread above it, in logarithms,
and tighten both node by node, nearest first. With no tolerance, the order of the nodes and all distances are
the same for every bandwidth. Their sums do not wait for each other, so they are vectorised.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.jit.decorators import jit, step
from foldwise.jit.fast_exp import LOG1P_LIMIT, MAX_RELATIVE_ERROR, fast_exp, fast_log1p

_NEGLIGIBLE = -38.0  # the logarithm of a number that leaves 1.0 as it is when added to it


class KDTreeArrays(NamedTuple):
    """The children of node i are 2i + 1 and 2i + 2."""

    points: np.ndarray
    """In the tree's order, so that each node holds a range of them."""
    idx_start: np.ndarray
    idx_end: np.ndarray
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    p: float
    """Always 2. A constant would let the compiler replace `pow`, which rounds otherwise."""


class DensityKernel(NamedTuple):
    is_gaussian: bool
    """If not, it is exponential."""
    bandwidths: np.ndarray


class _QueryState(NamedTuple):
    """Where one query's walk stands."""

    dist_bounds: np.ndarray
    """For each node, the distances to the nearest and the farthest spot in its box."""
    heap: np.ndarray
    # The rest have an item for each bandwidth.
    log_min: np.ndarray
    log_spread: np.ndarray
    is_active: np.ndarray
    terms: np.ndarray
    fast_sums: np.ndarray


@jit
def log_sums(tree: KDTreeArrays, kernel: DensityKernel, queries: np.ndarray) -> np.ndarray:
    """For each query and bandwidth, the logarithm of the sum of all points' kernels, not normalised."""
    n_nodes, n_h = len(tree.idx_start), len(kernel.bandwidths)
    sums, rows = np.empty((len(queries), n_h)), np.empty((4, n_h))
    dist_bounds, heap = np.empty((n_nodes, 2)), np.empty(n_nodes, np.int64)
    state = _QueryState(dist_bounds, heap, rows[0], rows[1], np.empty(n_h, np.bool_), rows[2], rows[3])
    for row in range(len(queries)):
        _kde_single_breadthfirst(tree, kernel, queries[row], state)
        for h in range(n_h):
            sums[row, h] = _logaddexp(state.log_min[h], state.log_spread[h] - math.log(2))
    return sums


@step
def _kde_single_breadthfirst(tree: KDTreeArrays, kernel: DensityKernel, query: np.ndarray, state: _QueryState) -> None:
    _min_max_dist(tree, 0, query, state.dist_bounds)
    for h in range(len(state.log_min)):
        state.log_min[h], upper = _node_log_bounds(tree, kernel, state.dist_bounds, 0, h)
        state.log_spread[h] = _logsubexp(upper, state.log_min[h])
    n_waiting = _push(state.heap, 0, 0, state.dist_bounds)
    while n_waiting:
        node, n_waiting = _pop(state.heap, n_waiting, state.dist_bounds), n_waiting - 1
        if not _subtract_bounds(tree, kernel, node, state):
            return
        if 2 * node + 1 >= len(tree.idx_start):
            _add_points(tree.points[tree.idx_start[node] : tree.idx_end[node]], kernel, query, state)
            continue
        for child in range(2 * node + 1, 2 * node + 3):
            _min_max_dist(tree, child, query, state.dist_bounds)
            _add_bounds(tree, kernel, child, state)
            n_waiting = _push(state.heap, n_waiting, child, state.dist_bounds)


@step
def _subtract_bounds(tree: KDTreeArrays, kernel: DensityKernel, node: int, state: _QueryState) -> int:
    """Take a node's bounds out of the global ones, and count the unfinished bandwidths.

    One is finished once its spread is gone, even if only by rounding.
    """
    n_active = 0
    for h in range(len(state.log_min)):
        state.is_active[h] = state.log_spread[h] > -math.inf
        if state.is_active[h]:
            lower, upper = _node_log_bounds(tree, kernel, state.dist_bounds, node, h)
            state.log_min[h] = _logsubexp(state.log_min[h], lower)
            state.log_spread[h] = _logsubexp(state.log_spread[h], upper) if node else -math.inf
            n_active += 1
    return n_active


@step
def _add_bounds(tree: KDTreeArrays, kernel: DensityKernel, node: int, state: _QueryState) -> None:
    for h in range(len(state.log_min)):
        if state.is_active[h]:
            lower, upper = _node_log_bounds(tree, kernel, state.dist_bounds, node, h)
            state.log_min[h] = _logaddexp(state.log_min[h], lower)
            state.log_spread[h] = _logaddexp(state.log_spread[h], upper)


@step
def _add_points(points: np.ndarray, kernel: DensityKernel, query: np.ndarray, state: _QueryState) -> None:
    log_min, terms, fast_sums = state.log_min, state.terms, state.fast_sums
    for point in range(len(points)):
        squares = 0.0
        for feature in range(len(query)):
            difference = query[feature] - points[point, feature]
            squares += difference * difference
        for h in range(len(log_min)):
            terms[h] = _compute_log_kernel(kernel, h, math.sqrt(squares))
        for h in range(len(log_min)):
            fast_sums[h] = _fast_logaddexp(log_min[h], terms[h])
        for h in range(len(log_min)):
            if state.is_active[h]:
                fast = fast_sums[h]
                log_min[h] = _logaddexp(log_min[h], terms[h]) if math.isnan(fast) else fast


@step
def _fast_logaddexp(total: float, term: float) -> float:
    """`_logaddexp` without the C library, for a small term whose sum is sure to round one way. Otherwise NaN."""
    gap = term - total
    ratio = fast_exp(gap if gap < 0 else 0.0)
    least, most = 1 + ratio * (1 - MAX_RELATIVE_ERROR), 1 + ratio * (1 + MAX_RELATIVE_ERROR)
    growth = fast_log1p(least - 1)
    low, high = total + growth * (1 - MAX_RELATIVE_ERROR), total + (growth * (1 + MAX_RELATIVE_ERROR) + (most - least))
    return low if (low == high) & (ratio < LOG1P_LIMIT) else math.nan


@step
def _min_max_dist(tree: KDTreeArrays, node: int, query: np.ndarray, dist_bounds: np.ndarray) -> None:
    nearest = farthest = 0.0
    for j in range(len(query)):
        d_lo, d_hi = tree.lower_bounds[node, j] - query[j], query[j] - tree.upper_bounds[node, j]
        nearest += math.pow(max(d_lo, d_hi, 0.0), tree.p)
        farthest += math.pow(max(abs(d_lo), abs(d_hi)), tree.p)
    dist_bounds[node, 0], dist_bounds[node, 1] = math.pow(nearest, 1 / tree.p), math.pow(farthest, 1 / tree.p)


@step
def _node_log_bounds(
    tree: KDTreeArrays, kernel: DensityKernel, dist_bounds: np.ndarray, node: int, h: int
) -> tuple[float, float]:
    """The least and the most that the node's points can add."""
    log_count = math.log(tree.idx_end[node] - tree.idx_start[node])
    dist_LB, dist_UB = dist_bounds[node, 0], dist_bounds[node, 1]
    return log_count + _compute_log_kernel(kernel, h, dist_UB), log_count + _compute_log_kernel(kernel, h, dist_LB)


@step
def _compute_log_kernel(kernel: DensityKernel, h: int, distance: float) -> float:
    bandwidth = kernel.bandwidths[h]
    if kernel.is_gaussian:
        return -0.5 * (distance * distance) / (bandwidth * bandwidth)
    return -distance / bandwidth


@step
def _logaddexp(first: float, second: float) -> float:
    """The sum of two numbers, all three as logarithms."""
    larger, smaller = (first, second) if first > second else (second, first)
    gap = smaller - larger
    return larger + math.log(1 + math.exp(gap)) if gap > _NEGLIGIBLE else larger


@step
def _logsubexp(whole: float, part: float) -> float:
    return whole + math.log(1 - math.exp(part - whole)) if whole > part else -math.inf


@step
def _push(heap: np.ndarray, size: int, node: int, dist_bounds: np.ndarray) -> int:
    """Add a node to a binary heap by nearness, and return the new size. It stays below its equals."""
    place = size
    while place and dist_bounds[heap[(place - 1) // 2], 0] > dist_bounds[node, 0]:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = node
    return size + 1


@step
def _pop(heap: np.ndarray, size: int, dist_bounds: np.ndarray) -> int:
    """Remove the nearest node. The last one sinks from the top, past its equals and by preference left."""
    nearest, sinking, place, child = heap[0], heap[size - 1], 0, 1
    while child < size - 1:
        child += child + 1 < size - 1 and dist_bounds[heap[child + 1], 0] < dist_bounds[heap[child], 0]
        if dist_bounds[heap[child], 0] > dist_bounds[sinking, 0]:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = sinking
    return nearest
