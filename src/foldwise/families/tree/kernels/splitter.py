"""Try one feature on a node, leaving the node's rows in the order that scikit-learn would leave them.

Follows `node_split_best` and `node_split_random` in sklearn/tree/_splitter.pyx, and _partitioner.pyx (1.9).
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels import impurity
from foldwise.families.tree.kernels.criterion import Criterion, allowed_proxy, criterion_update
from foldwise.families.tree.kernels.feature_sampler import FeatureSampler
from foldwise.families.tree.kernels.impurity import SQUARED_ERROR, are_apart, goes_left, threshold_between
from foldwise.families.tree.kernels.sorting import ROW, ROW_BITS, Sorter, copy_items, partition_3way, sort_into
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import select, unsigned
from foldwise.jit.random import RAND_R_MAX, our_rand_r


class SplitRecord(NamedTuple):
    proxy_improvement: float
    threshold: float
    missing_go_to_left: bool
    n_left: int


class NodeSamples(NamedTuple):
    keys: np.ndarray
    weight: float
    min_samples_leaf: int
    min_weight_leaf: float
    feature_threshold: float


@compact_step
def best_split(
    node: NodeSamples, ranks: np.ndarray, levels: np.ndarray, criterion: Criterion, sorter: Sorter
) -> tuple[SplitRecord, bool]:
    """A feature's best split, and whether the feature is constant."""
    keys, best = node.keys, SplitRecord(-math.inf, 0.0, False, 0)
    n_present = sort_by(keys, ranks, levels, sorter)
    n_missing = len(keys) - n_present
    if n_present == 0 or not are_apart(
        levels[keys[0] >> ROW_BITS], levels[keys[-1] >> ROW_BITS], node.feature_threshold
    ):
        return best, True
    first, last = 1, n_present
    for missing_left in range(1 + (n_missing > 0)):
        if missing_left:
            _rotate(keys, n_present, sorter.buffers[0])
            first, last = n_missing + 1, len(keys)
        first, last = max(first, node.min_samples_leaf), min(last, len(keys) - node.min_samples_leaf)
        if criterion.kind == SQUARED_ERROR:
            proxy, n_left = _scan_targets(node, levels, criterion, first, last)
        else:
            proxy, n_left = _scan_classes(node, levels, criterion, first, last)
        if proxy > best.proxy_improvement:
            threshold = threshold_between(levels[keys[n_left - 1] >> ROW_BITS], levels[keys[n_left] >> ROW_BITS])
            best = SplitRecord(proxy, threshold, missing_left == 1 if n_missing else 2 * n_left > len(keys), n_left)
    return best, False


@compact_step
def sort_by(keys: np.ndarray, ranks: np.ndarray, levels: np.ndarray, sorter: Sorter) -> int:
    """Sort with missing values last, and return how many rows have a value."""
    unsorted, n_present = sorter.buffers[0], len(keys)
    for place in range(len(keys)):
        row = keys[place] & ROW
        unsorted[place] = np.int64(ranks[row]) << ROW_BITS | row
    if math.isnan(levels[-1]):
        n_present = _move_missing_last(unsorted[: len(keys)], (len(levels) - 1) << ROW_BITS)
        copy_items(unsorted[n_present : len(keys)], keys[n_present:])
    sort_into(keys[:n_present], sorter)
    return n_present


@compact_step
def _move_missing_last(keys: np.ndarray, missing: int) -> int:
    """Each missing value, from the front, changes places with the last value that is present."""
    place, end = 0, len(keys)
    while place < end:
        if keys[end - 1] >= missing:
            end -= 1
        elif keys[place] >= missing:
            keys[place], keys[end - 1] = keys[end - 1], keys[place]
        else:
            place += 1
    return end


@compact_step
def _rotate(keys: np.ndarray, new_first: int, spare: np.ndarray) -> None:
    copy_items(keys, spare)
    for place in range(len(keys)):
        keys[place - new_first] = spare[place]


@compact_step
def can_split(node: NodeSamples, levels: np.ndarray, n_left: int) -> bool:
    below, above = node.keys[unsigned(n_left - 1)] >> ROW_BITS, node.keys[unsigned(n_left)] >> ROW_BITS
    return are_apart(levels[unsigned(below)], levels[unsigned(above)], node.feature_threshold)


@compact_step
def _scan_classes(
    node: NodeSamples, levels: np.ndarray, criterion: Criterion, first: int, last: int
) -> tuple[float, int]:
    """The best of the splits that leave from `first` to `last` rows on the left: its proxy, and that number."""
    best_proxy, best, previous, left_weight = -math.inf, 0, 0, 0.0
    for n_left in range(first, last + 1):
        if can_split(node, levels, n_left):
            left_weight, previous = (
                criterion_update(criterion, node.keys, node.weight, left_weight, previous, n_left),
                n_left,
            )
            proxy = allowed_proxy(criterion, node.weight, left_weight, node.min_weight_leaf)
            if proxy > best_proxy:
                best_proxy, best = proxy, n_left
    return best_proxy, best


@compact_step
def _scan_targets(
    node: NodeSamples, levels: np.ndarray, criterion: Criterion, first: int, last: int
) -> tuple[float, int]:
    """As `_scan_classes`. Here a proxy improvement costs less than a mispredicted branch, so every row gets one."""
    keys, whole = node.keys, criterion.sum_total[0]
    best_proxy, best, previous, left, left_weight = -math.inf, 0, 0, 0.0, 0.0
    for n_left in range(1, last + 1):
        row = keys[n_left - 1] & ROW
        left, left_weight = (
            left + criterion.sample_weight[row] * criterion.y[row],
            left_weight + criterion.sample_weight[row],
        )
        is_split = (n_left >= first) & can_split(node, levels, n_left)
        if select(is_split, n_left - previous, 0) > len(keys) - n_left:
            left_weight = criterion_update(criterion, keys, node.weight, left_weight, previous, n_left)
            left = criterion.sum_left[0]
        previous = select(is_split, n_left, previous)
        right_weight = node.weight - left_weight
        proxy = impurity.mse_proxy_improvement(left, left_weight, whole - left, right_weight)
        is_allowed = is_split & (min(left_weight, right_weight) >= node.min_weight_leaf)
        proxy = select(is_allowed, proxy, -math.inf)
        best = select(proxy > best_proxy, n_left, best)
        best_proxy = proxy if proxy > best_proxy else best_proxy
    return best_proxy, best


@compact_step
def random_split(
    node: NodeSamples,
    values: np.ndarray,
    criterion: Criterion,
    sorter: Sorter,
    sampler: FeatureSampler,
    side_first: bool,
) -> tuple[SplitRecord, bool]:
    """The split that an extra tree draws for a feature, and whether the feature is constant."""
    keys = node.keys
    lowest, highest, n_missing = _extremes(keys, values)
    if n_missing == len(keys) or (n_missing == 0 and not are_apart(lowest, highest, node.feature_threshold)):
        return SplitRecord(-math.inf, 0.0, False, 0), True
    missing_left = n_missing > 0 and side_first and our_rand_r(sampler.rand_r_state) % 2 == 1
    threshold = rand_uniform(lowest, highest, sampler)
    if n_missing > 0 and not side_first:
        missing_left = our_rand_r(sampler.rand_r_state) % 2 == 1
    n_left, proxy = partition_samples(keys, values, threshold, missing_left, sorter), -math.inf
    if min(n_left, len(keys) - n_left) >= node.min_samples_leaf:
        left_weight = criterion_update(criterion, keys, node.weight, 0.0, 0, n_left)
        proxy = allowed_proxy(criterion, node.weight, left_weight, node.min_weight_leaf)
    return SplitRecord(proxy, threshold, missing_left if n_missing else 2 * n_left > len(keys), n_left), False


@compact_step
def rand_uniform(lowest: float, highest: float, sampler: FeatureSampler) -> float:
    """A threshold other than `highest`."""
    threshold = (np.float64(highest) - np.float64(lowest)) * our_rand_r(sampler.rand_r_state) / RAND_R_MAX + lowest
    return np.float64(lowest) if threshold == highest else threshold


@compact_step
def _extremes(keys: np.ndarray, values: np.ndarray) -> tuple[float, float, int]:
    """The lowest and the highest value present, and how many are missing."""
    lowest, highest, n_missing = np.float32(math.inf), np.float32(-math.inf), 0
    for key in keys:
        value = values[key & ROW]
        lowest = value if value < lowest else lowest
        highest = value if value > highest else highest
        n_missing += value != value
    return lowest, highest, n_missing  # type: ignore[return-value]


@compact_step
def partition_samples(
    keys: np.ndarray, values: np.ndarray, threshold: float, missing_left: bool, sorter: Sorter
) -> int:
    """Move the rows that go left to the front, and count them."""
    sided = sorter.buffers[0][: len(keys)]
    for place in range(len(keys)):
        row = keys[place] & ROW
        sided[place] = (not goes_left(values[row], threshold, missing_left)) << ROW_BITS | row
    return partition_3way(sided, keys, sorter.buffers[1], ROW + 1, ROW)[0]
