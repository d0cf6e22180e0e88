"""Grow the tree that scikit-learn's histogram boosters would, best split first.

Follows grower.py, histogram.pyx and splitting.pyx in sklearn/ensemble/_hist_gradient_boosting (1.6 to 1.10).
Every sum is formed in the library's order: rows ascending within a bin, bins in turn within a feature,
and the larger child as its parent less its sibling. A histogram has a row for each bin of each feature,
and the columns gradient, hessian and count. Where all hessians are 1, the last two are one column.
"""

from typing import Any, NamedTuple

import numpy as np

from foldwise.families.boosting.kernels.bins import add_pair, clear, falls_short, subtract
from foldwise.families.tree.kernels.impurity import goes_left
from foldwise.jit.decorators import jit, step
from foldwise.jit.heap import heap_pop, heap_push
from foldwise.jit.intrinsics import signed, unsigned
from foldwise.jit.partition import partition
from foldwise.jit.sums import pairwise_sum

_MIN_HESSIAN_TO_SPLIT = 1e-3
_NEVER_ZERO = 1e-15
_UNROLLED = 4  # rows in each step of the library's loop. Those left over all go into the first histogram
_WELL_BELOW = 1 - 1e-10  # a margin far wider than rounding and _NEVER_ZERO

_PREDICTOR_FLOATS = ["value", "num_threshold", "gain"]
_PREDICTOR_INTS = ["feature_idx", "bin_threshold", "missing_go_to_left", "left", "right", "depth", "is_leaf"]
PREDICTOR_FIELDS = _PREDICTOR_FLOATS + _PREDICTOR_INTS
NODE = np.dtype(
    [(name, "f8") for name in (*_PREDICTOR_FLOATS, "sum_gradients", "sum_hessians", "gradient_left", "hessian_left")]
    + [(name, "i8") for name in (*_PREDICTOR_INTS, "start", "stop", "histogram")]
)


class BinnedFeatures(NamedTuple):
    codes: np.ndarray  # [row, feature] -> bin. A feature's last bin is for missing values
    starts: np.ndarray  # where each feature's bins begin in a histogram
    has_missing_values: np.ndarray
    n_bins: int  # that scikit-learn keeps for each feature, used or not


class GrowerParams(NamedTuple):
    max_depth: int
    min_samples_leaf: int
    l2_regularization: float
    # How the installed release orders its sums: see compat/ensemble.py.
    root_sums_histogram: bool
    interleaves_histograms: bool
    scans_missing_first: bool


@jit
def grow(
    bins: BinnedFeatures, params: GrowerParams, gradients: Any, hessians: Any, histograms: Any, nodes: Any, rows: Any
) -> int:
    """Fill in zeroed `nodes`, and count them. Each owns `rows[start:stop]`.

    There is a histogram for each leaf, and a last one that is all zeros between uses.
    """
    splittable, spare_rows = np.empty(len(histograms), np.int64), np.empty(len(rows), np.uint32)
    _build_histogram(histograms, signed(0), bins, rows, gradients, hessians, params)
    nodes[0].stop, nodes[0].is_leaf = len(rows), True
    if params.root_sums_histogram:
        _sum_bins(nodes[0], histograms[0], bins)
    else:
        _sum_rows(nodes[0], gradients, hessians)
    n_nodes, n_splittable, n_searched, gains = 1, signed(0), 0, np.empty(len(nodes))
    while n_nodes < len(nodes):
        for index in range(n_searched, n_nodes):
            if _may_split(nodes[index], params) and _find_node_split(nodes[index], histograms, bins, params):
                gains[index] = nodes[index].gain
                n_splittable = heap_push(splittable, n_splittable, gains, index)
        if not n_splittable:
            break
        index, n_splittable = heap_pop(splittable, n_splittable, gains)
        parent, left, right = nodes[index], nodes[n_nodes], nodes[n_nodes + 1]
        parent.left, parent.right, parent.is_leaf = n_nodes, n_nodes + 1, False
        n_searched, n_nodes = n_nodes, n_nodes + 2
        _split_next(parent, left, right, bins, rows, spare_rows, params.l2_regularization)
        if n_nodes < len(nodes) and (_may_split(left, params) or _may_split(right, params)):
            small, large = (left, right) if _n_samples(left) < _n_samples(right) else (right, left)
            small.histogram, large.histogram = n_nodes // 2, parent.histogram
            _build_histogram(
                histograms, small.histogram, bins, rows[small.start : small.stop], gradients, hessians, params
            )
            subtract(histograms[large.histogram], histograms[small.histogram])
    return n_nodes


@jit
def _sum_bins(root: Any, histogram: np.ndarray, bins: BinnedFeatures) -> None:
    padded, missing = np.empty((2, bins.n_bins)), signed(bins.starts[1]) - 1
    for column in range(2):
        for code in range(bins.n_bins):
            padded[column, code] = histogram[code, column] if code < missing else 0.0
        padded[column, -1] = histogram[missing, column]
    root.sum_gradients, root.sum_hessians = pairwise_sum(padded[0]), pairwise_sum(padded[1])


@step
def _sum_rows(root: Any, gradients: np.ndarray, hessians: np.ndarray) -> None:
    for row in range(len(gradients)):
        root.sum_gradients += gradients[row]
        root.sum_hessians += hessians[row] if len(hessians) > 1 else 1.0


@step
def _n_samples(node: Any) -> int:
    return node.stop - node.start


@step
def _may_split(node: Any, params: GrowerParams) -> bool:
    return node.depth < params.max_depth and _n_samples(node) >= 2 * params.min_samples_leaf


@step
def _build_histogram(
    histograms: Any, slot: int, bins: BinnedFeatures, rows: Any, gradients: Any, hessians: Any, params: GrowerParams
) -> None:
    codes, starts, cells, size = bins.codes, bins.starts, histograms.reshape(-1), histograms[0].size
    own, second = slot * size, len(cells) - size
    n_interleaved = len(rows) // _UNROLLED * _UNROLLED if params.interleaves_histograms else 0
    clear(histograms[slot])
    for position in range(len(rows)):
        row, first_cell = rows[position], second if position % 2 and position < n_interleaved else own
        gradient = gradients[row]
        if histograms.shape[2] == 2:
            for feature in range(codes.shape[1]):
                add_pair(cells, first_cell + 2 * signed(starts[feature] + codes[row, feature]), gradient, 1.0)
        else:
            hessian = hessians[row]
            for feature in range(codes.shape[1]):
                cell = first_cell + 3 * signed(starts[feature] + codes[row, feature])
                add_pair(cells, cell, gradient, hessian)
                cells[unsigned(cell + 2)] += 1.0
    if n_interleaved:
        _move_into(cells[own : own + size], cells[second:])


@step
def _move_into(totals: np.ndarray, parts: np.ndarray) -> None:
    for cell in range(len(totals)):
        totals[cell] += parts[cell]
        parts[cell] = 0.0


@step
def _find_node_split(node: Any, histograms: np.ndarray, bins: BinnedFeatures, params: GrowerParams) -> bool:
    """Note the node's best split in it, if it has one. Of equals, the first found wins."""
    histogram, starts, has_missing = histograms[node.histogram], bins.starts, bins.has_missing_values
    for feature in range(len(has_missing)):
        first, last = signed(starts[feature]), signed(starts[feature + 1]) - 2
        for missing_go_to_left in range(1 + has_missing[feature]):
            backwards = missing_go_to_left == 1 and not params.scans_missing_first
            gathered = last + 1 if missing_go_to_left and not backwards else -1
            length = last - first + has_missing[feature] - missing_go_to_left
            found = _find_best_bin(node, histogram, gathered, last if backwards else first, length, backwards, params)
            if found >= 0:
                node.feature_idx, node.missing_go_to_left = feature, missing_go_to_left
                node.bin_threshold = found - first - backwards
    return node.gain > 0


@step
def _find_best_bin(
    node: Any, histogram: Any, gathered: int, origin: int, length: int, backwards: bool, params: GrowerParams
) -> int:
    """Gather bins from one end, after the bin `gathered` unless that is -1. Returns the bin of a new best, or -1."""
    sum_gradients, sum_hessians, l2 = node.sum_gradients, node.sum_hessians, params.l2_regularization
    min_count, max_count = float(params.min_samples_leaf), float(_n_samples(node) - params.min_samples_leaf)
    gradient = hessian = count = 0.0
    loss, count_column = sum_gradients * node.value, unsigned(histogram.shape[1] - 1)
    if gathered >= 0:
        gradient, hessian, count = histogram[gathered, 0], histogram[gathered, 1], histogram[gathered, count_column]
    found, bound = -1, (node.gain - loss) * _WELL_BELOW
    for offset in range(length):
        bin_idx = unsigned(origin - offset if backwards else origin + offset)
        gradient += histogram[bin_idx, 0]
        hessian += histogram[bin_idx, 1]
        count += histogram[bin_idx, count_column]
        near, far = (gradient, hessian), (sum_gradients - gradient, sum_hessians - hessian)
        if count < min_count:
            continue
        if count > max_count:
            break
        if hessian < _MIN_HESSIAN_TO_SPLIT:
            continue
        if far[1] < _MIN_HESSIAN_TO_SPLIT:
            break
        if falls_short((gradient, hessian + l2), (far[0], far[1] + l2), bound):
            continue
        left, right = (far, near) if backwards else (near, far)
        gain = loss - left[0] * _node_value(left[0], left[1], l2) - right[0] * _node_value(right[0], right[1], l2)
        if gain > node.gain:
            node.gain, node.gradient_left, node.hessian_left = gain, left[0], left[1]
            found, bound = signed(bin_idx), (gain - loss) * _WELL_BELOW
    return found


@step
def _node_value(sum_gradients: float, sum_hessians: float, l2: float) -> float:
    return -sum_gradients / (sum_hessians + l2 + _NEVER_ZERO)


@step
def _split_next(parent: Any, left: Any, right: Any, bins: BinnedFeatures, rows: Any, spare: Any, l2: float) -> None:
    feature, own = parent.feature_idx, rows[parent.start : parent.stop]
    missing = signed(bins.starts[feature + 1]) - signed(bins.starts[feature]) - 1
    extra_left = missing if parent.missing_go_to_left else -1
    middle = parent.start + partition(own, spare, bins.codes[:, feature], parent.bin_threshold, extra_left)
    left.start, left.stop, right.start, right.stop = parent.start, middle, middle, parent.stop
    left.sum_gradients, right.sum_gradients = parent.gradient_left, parent.sum_gradients - parent.gradient_left
    left.sum_hessians, right.sum_hessians = parent.hessian_left, parent.sum_hessians - parent.hessian_left
    for child in (left, right):
        child.depth, child.is_leaf = parent.depth + 1, True
        child.value = _node_value(child.sum_gradients, child.sum_hessians, l2)
    if not bins.has_missing_values[feature]:
        parent.missing_go_to_left = _n_samples(left) > _n_samples(right)


@jit
def predict(nodes: Any, X: np.ndarray) -> np.ndarray:
    """All rows descend a level at a time, so that no branch depends on the data."""
    places, values, depth = np.zeros(len(X), np.uint32), np.empty(len(X)), 0
    for node in nodes:
        depth = max(depth, node.depth)
    for _ in range(depth):
        for row in range(len(X)):
            node = nodes[places[row]]
            left = goes_left(X[row, unsigned(node.feature_idx)], node.num_threshold, node.missing_go_to_left != 0)
            places[row] = places[row] * node.is_leaf + (node.right - left) * (1 - node.is_leaf)
    for row in range(len(X)):
        values[row] = nodes[places[row]].value
    return values


@jit
def update_raw_predictions(nodes: Any, rows: np.ndarray, raw_predictions: np.ndarray) -> None:
    for node in nodes:
        if node.is_leaf:
            for row in rows[node.start : node.stop]:
                raw_predictions[row] += node.value
