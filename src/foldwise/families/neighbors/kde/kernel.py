"""Kernel density estimates for many bandwidths in one walk through a k-d tree, with scikit-learn's bits.

The method is Gray and Moore's (2003): keep a floor under the density and the spread above it, in
logarithms, and tighten both node by node, nearest first. With no tolerance, the order of the nodes and
all distances are the same for every bandwidth. Their sums do not wait for each other, so
they are vectorised.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.jit.decorators import jit, step
from foldwise.jit.fast_exp import MAX_RELATIVE_ERROR, LOG1P_LIMIT, fast_exp, fast_log1p

_NEGLIGIBLE = -38.0  # the logarithm of a number that leaves 1.0 as it is when added to it


class Tree(NamedTuple):
    """The children of node i are 2i + 1 and 2i + 2."""

    points: np.ndarray
    """In the tree's order, so that each node holds a range of them."""
    starts: np.ndarray
    stops: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    power: float
    """Always 2. A constant would let the compiler replace `pow`, which rounds otherwise."""


class Shape(NamedTuple):
    is_gaussian: bool
    """If not, it is exponential."""
    bandwidths: np.ndarray


class _Walk(NamedTuple):
    """Where one query's walk stands."""

    reach: np.ndarray
    """For each node, the distances to the nearest and the farthest spot in its box."""
    heap: np.ndarray
    # The rest have an item for each bandwidth.
    floors: np.ndarray
    spreads: np.ndarray
    is_live: np.ndarray
    terms: np.ndarray
    guesses: np.ndarray


@jit
def log_sums(tree: Tree, shape: Shape, queries: np.ndarray) -> np.ndarray:
    """For each query and bandwidth, the logarithm of the sum of all points' kernels, not normalised."""
    n_nodes, n_widths = len(tree.starts), len(shape.bandwidths)
    sums, rows = np.empty((len(queries), n_widths)), np.empty((4, n_widths))
    reach, heap = np.empty((n_nodes, 2)), np.empty(n_nodes, np.int64)
    walk = _Walk(reach, heap, rows[0], rows[1], np.empty(n_widths, np.bool_), rows[2], rows[3])
    for row in range(len(queries)):
        _visit_all(tree, shape, queries[row], walk)
        for width in range(n_widths):
            sums[row, width] = _add(walk.floors[width], walk.spreads[width] - math.log(2))
    return sums


@step
def _visit_all(tree: Tree, shape: Shape, query: np.ndarray, walk: _Walk) -> None:
    _measure(tree, 0, query, walk.reach)
    for width in range(len(walk.floors)):
        walk.floors[width], ceiling = _bounds(tree, shape, walk.reach, 0, width)
        walk.spreads[width] = _subtract(ceiling, walk.floors[width])
    n_waiting = _push(walk.heap, 0, 0, walk.reach)
    while n_waiting:
        node, n_waiting = _pop(walk.heap, n_waiting, walk.reach), n_waiting - 1
        if not _withdraw_bounds(tree, shape, node, walk):
            return
        if 2 * node + 1 >= len(tree.starts):
            _add_points(tree.points[tree.starts[node] : tree.stops[node]], shape, query, walk)
            continue
        for child in range(2 * node + 1, 2 * node + 3):
            _measure(tree, child, query, walk.reach)
            _add_bounds(tree, shape, child, walk)
            n_waiting = _push(walk.heap, n_waiting, child, walk.reach)


@step
def _withdraw_bounds(tree: Tree, shape: Shape, node: int, walk: _Walk) -> int:
    """Return for how many bandwidths. One is finished once its spread is gone, even if only by rounding."""
    n_live = 0
    for width in range(len(walk.floors)):
        walk.is_live[width] = walk.spreads[width] > -math.inf
        if walk.is_live[width]:
            floor, spread = _bounds(tree, shape, walk.reach, node, width)
            walk.floors[width] = _subtract(walk.floors[width], floor)
            walk.spreads[width] = _subtract(walk.spreads[width], spread) if node else -math.inf
            n_live += 1
    return n_live


@step
def _add_bounds(tree: Tree, shape: Shape, node: int, walk: _Walk) -> None:
    for width in range(len(walk.floors)):
        if walk.is_live[width]:
            floor, spread = _bounds(tree, shape, walk.reach, node, width)
            walk.floors[width] = _add(walk.floors[width], floor)
            walk.spreads[width] = _add(walk.spreads[width], spread)


@step
def _add_points(points: np.ndarray, shape: Shape, query: np.ndarray, walk: _Walk) -> None:
    floors, terms, guesses = walk.floors, walk.terms, walk.guesses
    for point in range(len(points)):
        squares = 0.0
        for feature in range(len(query)):
            difference = query[feature] - points[point, feature]
            squares += difference * difference
        for width in range(len(floors)):
            terms[width] = _log_kernel(shape, width, math.sqrt(squares))
        for width in range(len(floors)):
            guesses[width] = _add_if_sure(floors[width], terms[width])
        for width in range(len(floors)):
            if walk.is_live[width]:
                guess = guesses[width]
                floors[width] = _add(floors[width], terms[width]) if math.isnan(guess) else guess


@step
def _add_if_sure(total: float, term: float) -> float:
    """`_add` without the C library, for a small term whose sum is sure to round one way. Otherwise NaN."""
    gap = term - total
    ratio = fast_exp(gap if gap < 0 else 0.0)
    least, most = 1 + ratio * (1 - MAX_RELATIVE_ERROR), 1 + ratio * (1 + MAX_RELATIVE_ERROR)
    growth = fast_log1p(least - 1)
    low, high = total + growth * (1 - MAX_RELATIVE_ERROR), total + (growth * (1 + MAX_RELATIVE_ERROR) + (most - least))
    return low if (low == high) & (ratio < LOG1P_LIMIT) else math.nan


@step
def _measure(tree: Tree, node: int, query: np.ndarray, reach: np.ndarray) -> None:
    nearest = farthest = 0.0
    for feature in range(len(query)):
        below, above = tree.lows[node, feature] - query[feature], query[feature] - tree.highs[node, feature]
        nearest += math.pow(max(below, above, 0.0), tree.power)
        farthest += math.pow(max(abs(below), abs(above)), tree.power)
    reach[node, 0], reach[node, 1] = math.pow(nearest, 1 / tree.power), math.pow(farthest, 1 / tree.power)


@step
def _bounds(tree: Tree, shape: Shape, reach: np.ndarray, node: int, width: int) -> tuple[float, float]:
    """The least and the most that the node's points can add."""
    log_count = math.log(tree.stops[node] - tree.starts[node])
    least, most = _log_kernel(shape, width, reach[node, 1]), _log_kernel(shape, width, reach[node, 0])
    return log_count + least, log_count + most


@step
def _log_kernel(shape: Shape, width: int, distance: float) -> float:
    bandwidth = shape.bandwidths[width]
    if shape.is_gaussian:
        return -0.5 * (distance * distance) / (bandwidth * bandwidth)
    return -distance / bandwidth


@step
def _add(first: float, second: float) -> float:
    """The sum of two numbers, all three as logarithms."""
    larger, smaller = (first, second) if first > second else (second, first)
    gap = smaller - larger
    return larger + math.log(1 + math.exp(gap)) if gap > _NEGLIGIBLE else larger


@step
def _subtract(whole: float, part: float) -> float:
    return whole + math.log(1 - math.exp(part - whole)) if whole > part else -math.inf


@step
def _push(heap: np.ndarray, size: int, node: int, reach: np.ndarray) -> int:
    """Add a node to a binary heap by nearness, and return the new size. It stays below its equals."""
    place = size
    while place and reach[heap[(place - 1) // 2], 0] > reach[node, 0]:
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = node
    return size + 1


@step
def _pop(heap: np.ndarray, size: int, reach: np.ndarray) -> int:
    """Remove the nearest node. The last one sinks from the top, past its equals and by preference left."""
    nearest, sinking, place, child = heap[0], heap[size - 1], 0, 1
    while child < size - 1:
        child += child + 1 < size - 1 and reach[heap[child + 1], 0] < reach[heap[child], 0]
        if reach[heap[child], 0] > reach[sinking, 0]:
            break
        heap[place], place, child = heap[child], child, 2 * child + 1
    heap[place] = sinking
    return nearest
