"""Kernel density estimates for many bandwidths in one walk through a k-d tree, with scikit-learn's bits.

The method is Gray and Moore's (2003): keep a floor under the density and the spread above it, in
logarithms, and tighten both node by node, nearest first. With no tolerance, the order of the nodes and
all distances are the same for every bandwidth. The sums of different bandwidths do not wait for each
other, so the processor overlaps them.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.kernels.jit import jit, step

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


@jit
def log_sums(tree: Tree, shape: Shape, queries: np.ndarray) -> np.ndarray:
    """For each query and bandwidth, the logarithm of the sum of all points' kernels, not normalised."""
    n_nodes, n_bandwidths = len(tree.starts), len(shape.bandwidths)
    floors, spreads = np.empty((len(queries), n_bandwidths)), np.empty(n_bandwidths)
    reach, heap, live = np.empty((n_nodes, 2)), np.empty(n_nodes, np.int64), np.empty(n_bandwidths, np.uint32)
    for row in range(len(queries)):
        _walk(tree, shape, queries[row], floors[row], spreads, reach, heap, live)
        for width in range(n_bandwidths):
            floors[row, width] = _add(floors[row, width], spreads[width] - math.log(2))
    return floors


@step
def _walk(
    tree: Tree,
    shape: Shape,
    query: np.ndarray,
    floors: np.ndarray,
    spreads: np.ndarray,
    reach: np.ndarray,
    heap: np.ndarray,
    live: np.ndarray,
) -> None:
    _measure(tree, 0, query, reach)
    for width in range(len(floors)):
        floors[width], ceiling = _bounds(tree, shape, reach, 0, width)
        spreads[width] = _subtract(ceiling, floors[width])
    n_waiting = _push(heap, 0, 0, reach)
    while n_waiting:
        unfinished = live[: _find_live(spreads, live)]
        if not len(unfinished):
            return
        node, n_waiting = _pop(heap, n_waiting, reach), n_waiting - 1
        for width in unfinished:
            floor, spread = _bounds(tree, shape, reach, node, width)
            floors[width] = _subtract(floors[width], floor)
            spreads[width] = _subtract(spreads[width], spread) if node else -math.inf
        if 2 * node + 1 >= len(tree.starts):
            _add_points(tree.points[tree.starts[node] : tree.stops[node]], shape, query, floors, unfinished)
            continue
        for child in range(2 * node + 1, 2 * node + 3):
            _measure(tree, child, query, reach)
            n_waiting = _push(heap, n_waiting, child, reach)
            for width in unfinished:
                floor, spread = _bounds(tree, shape, reach, child, width)
                floors[width], spreads[width] = _add(floors[width], floor), _add(spreads[width], spread)


@step
def _find_live(spreads: np.ndarray, live: np.ndarray) -> int:
    """A bandwidth is finished once its spread is gone, even if only by rounding."""
    n_live = 0
    for width in range(len(spreads)):
        live[n_live] = width
        n_live += spreads[width] > -math.inf
    return n_live


@step
def _add_points(points: np.ndarray, shape: Shape, query: np.ndarray, floors: np.ndarray, live: np.ndarray) -> None:
    for point in range(len(points)):
        squares = 0.0
        for feature in range(len(query)):
            difference = query[feature] - points[point, feature]
            squares += difference * difference
        distance = math.sqrt(squares)
        for width in live:
            floors[width] = _add(floors[width], _log_kernel(shape, width, distance))


@step
def _measure(tree: Tree, node: int, query: np.ndarray, reach: np.ndarray) -> None:
    """Note the distances to the nearest and the farthest spot in the node's box."""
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
