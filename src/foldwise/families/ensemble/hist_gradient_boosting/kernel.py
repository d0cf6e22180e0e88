"""Grow the tree that scikit-learn's histogram boosters would, best split first.

Every sum is formed in the library's order: rows ascending within a bin, bins in turn within a feature,
and the larger child as its parent less its sibling. A histogram has a row for each bin of each feature,
and the columns gradient, hessian and count. Where all hessians are 1, the last two are one column.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.families.boosting.kernels.bins import add_pair, clear, falls_short, partition, signed, subtract
from foldwise.families.boosting.kernels.sums import pairwise_sum
from foldwise.families.tree.kernels.impurity import goes_left
from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import unsigned

_LEAST_HESSIAN = 1e-3
_NEVER_ZERO = 1e-15
_WELL_BELOW = 1 - 1e-10  # a margin far wider than rounding and _NEVER_ZERO

NODE = np.dtype(
    [
        *[(name, "f8") for name in ("value", "num_threshold", "gain", "gradient", "hessian")],
        *[(name, "f8") for name in ("left_gradient", "left_hessian")],
        *[(name, "i8") for name in ("feature_idx", "bin_threshold", "left", "right", "depth")],
        *[(name, "i8") for name in ("start", "stop", "histogram", "is_leaf", "missing_go_to_left")],
    ]
)


class Bins(NamedTuple):
    codes: np.ndarray
    """The bin of each row and feature. A feature's last bin is for missing values."""
    starts: np.ndarray
    """Where each feature's bins begin in a histogram."""
    has_missing: np.ndarray
    padded_length: int
    """The bins that scikit-learn keeps for each feature, used or not."""


class Limits(NamedTuple):
    leaves: int
    depth: int
    leaf_rows: int
    l2: float


def grow(
    bins: Bins, limits: Limits, gradients: np.ndarray, hessians: np.ndarray, pool: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes, and the rows in an order in which each node owns `start:stop`.

    `pool` has room for `limits.leaves` histograms.
    """
    nodes = np.zeros(2 * limits.leaves - 1, NODE)
    rows = np.arange(len(bins.codes), dtype=np.uint32)
    return nodes[: _grow(bins, limits, gradients, hessians, pool, nodes, rows)], rows


@jit
def _grow(bins: Bins, limits: Limits, gradients: Any, hessians: Any, pool: Any, nodes: Any, rows: np.ndarray) -> int:
    heap, spare_rows = np.empty(limits.leaves, np.int64), np.empty(len(rows), np.uint32)
    _fill(pool[0], bins, rows, gradients, hessians)
    _start_root(nodes[0], pool[0], bins)
    n_nodes, n_open, n_searched = 1, signed(0), 0
    while n_nodes < len(nodes):
        for index in range(n_searched, n_nodes):
            if _may_split(nodes[index], limits) and _search(nodes[index], pool, bins, limits):
                _rise(heap, nodes, n_open, index)
                n_open += 1
        if not n_open:
            break
        parent, left, right = nodes[_pop(heap, nodes, n_open)], nodes[n_nodes], nodes[n_nodes + 1]
        parent.left, parent.right, parent.is_leaf = n_nodes, n_nodes + 1, False
        n_open, n_searched, n_nodes = n_open - 1, n_nodes, n_nodes + 2
        _divide(parent, left, right, bins, rows, spare_rows, limits.l2)
        if n_nodes < len(nodes) and (_may_split(left, limits) or _may_split(right, limits)):
            small, large = (left, right) if _size(left) < _size(right) else (right, left)
            small.histogram, large.histogram = n_nodes // 2, parent.histogram
            _fill(pool[small.histogram], bins, rows[small.start : small.stop], gradients, hessians)
            subtract(pool[large.histogram], pool[small.histogram])
    return n_nodes


@jit
def _start_root(root: Any, histogram: np.ndarray, bins: Bins) -> None:
    root.stop, root.is_leaf = len(bins.codes), True
    padded, missing = np.empty((2, bins.padded_length)), signed(bins.starts[1]) - 1
    for column in range(2):
        for code in range(bins.padded_length):
            padded[column, code] = histogram[code, column] if code < missing else 0.0
        padded[column, -1] = histogram[missing, column]
    root.gradient, root.hessian = pairwise_sum(padded[0]), pairwise_sum(padded[1])


@step
def _size(node: Any) -> int:
    return node.stop - node.start


@step
def _may_split(node: Any, limits: Limits) -> bool:
    return node.depth < limits.depth and _size(node) >= 2 * limits.leaf_rows


@step
def _fill(histogram: np.ndarray, bins: Bins, rows: np.ndarray, gradients: Any, hessians: Any) -> None:
    codes, starts, cells = bins.codes, bins.starts, histogram.reshape(-1)
    clear(histogram)
    for row in rows:
        gradient = gradients[row]
        if histogram.shape[1] == 2:
            for feature in range(codes.shape[1]):
                add_pair(cells, 2 * signed(starts[feature] + codes[row, feature]), gradient, 1.0)
        else:
            hessian = hessians[row]
            for feature in range(codes.shape[1]):
                cell = 3 * signed(starts[feature] + codes[row, feature])
                add_pair(cells, cell, gradient, hessian)
                cells[unsigned(cell + 2)] += 1.0


@step
def _search(node: Any, pool: np.ndarray, bins: Bins, limits: Limits) -> bool:
    """Note the node's best split in it, if it has one. Of equals, the first found wins."""
    histogram, starts = pool[node.histogram], bins.starts
    for feature in range(len(bins.has_missing)):
        first, last = signed(starts[feature]), signed(starts[feature + 1]) - 2
        for missing_go_left in range(1 + bins.has_missing[feature]):
            origin = last if missing_go_left else first
            length = last - first + bins.has_missing[feature] - missing_go_left
            found = _scan(node, histogram, origin, length, missing_go_left, limits)
            if found >= 0:
                node.feature_idx, node.missing_go_to_left = feature, missing_go_left
                node.bin_threshold = found - first - missing_go_left
    return node.gain > 0


@step
def _scan(node: Any, histogram: np.ndarray, origin: int, length: int, backwards: int, limits: Limits) -> int:
    """Gather bins from one end, so that missing values stay at the other. The bin of a new best, or -1."""
    total_gradient, total_hessian, loss = node.gradient, node.hessian, node.gradient * node.value
    least_rows, most_rows = float(limits.leaf_rows), float(_size(node) - limits.leaf_rows)
    gradient = hessian = count = 0.0
    found, bar, count_column = -1, (node.gain - loss) * _WELL_BELOW, unsigned(histogram.shape[1] - 1)
    for offset in range(length):
        slot = unsigned(origin - offset if backwards else origin + offset)
        gradient += histogram[slot, 0]
        hessian += histogram[slot, 1]
        count += histogram[slot, count_column]
        other_gradient, other_hessian = total_gradient - gradient, total_hessian - hessian
        if count < least_rows:
            continue
        if count > most_rows:
            break
        if hessian < _LEAST_HESSIAN:
            continue
        if other_hessian < _LEAST_HESSIAN:
            break
        if falls_short((gradient, hessian + limits.l2), (other_gradient, other_hessian + limits.l2), bar):
            continue
        if _offer(node, gradient, hessian, backwards, limits.l2):
            found, bar = signed(slot), (node.gain - loss) * _WELL_BELOW
    return found


@step
def _offer(node: Any, gradient: float, hessian: float, is_right: int, l2: float) -> bool:
    """Take the split that has these sums on one side, if it beats the node's best."""
    near, far = (gradient, hessian), (node.gradient - gradient, node.hessian - hessian)
    left, right = (far, near) if is_right else (near, far)
    gain = node.gradient * node.value
    gain -= left[0] * _newton_step(left[0], left[1], l2)
    gain -= right[0] * _newton_step(right[0], right[1], l2)
    if not gain > node.gain:
        return False
    node.gain, node.left_gradient, node.left_hessian = gain, left[0], left[1]
    return True


@step
def _newton_step(gradient: float, hessian: float, l2: float) -> float:
    return -gradient / (hessian + l2 + _NEVER_ZERO)


@step
def _divide(parent: Any, left: Any, right: Any, bins: Bins, rows: Any, spare_rows: Any, l2: float) -> None:
    feature = parent.feature_idx
    missing = signed(bins.starts[feature + 1]) - signed(bins.starts[feature]) - 1
    extra_left = missing if parent.missing_go_to_left else -1
    own = rows[parent.start : parent.stop]
    middle = parent.start + partition(own, spare_rows, bins.codes[:, feature], parent.bin_threshold, extra_left)
    left.start, left.stop, right.start, right.stop = parent.start, middle, middle, parent.stop
    left.gradient, right.gradient = parent.left_gradient, parent.gradient - parent.left_gradient
    left.hessian, right.hessian = parent.left_hessian, parent.hessian - parent.left_hessian
    for child in (left, right):
        child.depth, child.is_leaf = parent.depth + 1, True
        child.value = _newton_step(child.gradient, child.hessian, l2)
    if not bins.has_missing[feature]:
        parent.missing_go_to_left = _size(left) > _size(right)


@step
def _rise(heap: np.ndarray, nodes: Any, hole: int, index: int) -> None:
    """`_rise` and `_pop` move items as Python's heapq does, which decides between equal gains."""
    while hole and nodes[index].gain > nodes[heap[(hole - 1) // 2]].gain:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = index


@step
def _pop(heap: np.ndarray, nodes: Any, size: int) -> int:
    best, last, hole = heap[0], size - 1, signed(0)
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        if child + 1 < last and not nodes[heap[child]].gain > nodes[heap[child + 1]].gain:
            child += 1
        heap[hole], hole = heap[child], child
    _rise(heap, nodes, hole, heap[last])
    return best


@jit
def predict(nodes: Any, X: np.ndarray) -> np.ndarray:
    """All rows descend a level at a time, so that no branch depends on the data."""
    places, values, depth = np.empty(len(X), np.uint32), np.empty(len(X)), 0
    for node in nodes:
        depth = max(depth, node.depth)
    for row in range(len(X)):
        places[row] = 0
    for _ in range(depth):
        for row in range(len(X)):
            node = nodes[places[row]]
            left = goes_left(X[row, unsigned(node.feature_idx)], node.num_threshold, node.missing_go_to_left != 0)
            places[row] = places[row] * node.is_leaf + (node.right - left) * (1 - node.is_leaf)
    for row in range(len(X)):
        values[row] = nodes[places[row]].value
    return values


@jit
def add_leaf_values(nodes: Any, rows: np.ndarray, raw_scores: np.ndarray) -> None:
    for node in nodes:
        if node.is_leaf:
            for row in rows[node.start : node.stop]:
                raw_scores[row] += node.value
