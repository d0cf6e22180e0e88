"""Splits by a feature with missing values, up to scikit-learn 1.8: those rows stay last, and are summed apart.

Follows _splitter.pyx, _partitioner.pyx and _criterion.pyx in sklearn/tree (1.6 and 1.8), with their oversights.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.compat.tree import MISSING_VALUES_MENDED
from foldwise.families.tree.kernels import criterion as criteria
from foldwise.families.tree.kernels.criterion import Criterion, add_rows, allowed_proxy
from foldwise.families.tree.kernels.feature_sampler import FeatureSampler
from foldwise.families.tree.kernels.impurity import are_apart, threshold_between
from foldwise.families.tree.kernels.sorting import ROW, ROW_BITS, Sorter
from foldwise.families.tree.kernels.splitter import (
    NodeSamples,
    SplitRecord,
    can_split,
    partition_samples,
    rand_uniform,
    sort_by,
)
from foldwise.jit.decorators import compact_step
from foldwise.jit.random import our_rand_r


class MissingApart(NamedTuple):
    in_feature: np.ndarray  # whether any row of the table lacks the feature
    sum_missing: np.ndarray
    is_mended: bool


class Missing(NamedTuple):
    """A node's rows that lack one feature."""

    n_rows: int
    weight: float
    sums: np.ndarray


def new_missing_apart(columns: np.ndarray, n_classes: int) -> MissingApart:
    return MissingApart(np.isnan(columns).any(axis=1), np.zeros(n_classes), MISSING_VALUES_MENDED)


@compact_step
def best_split(
    node: NodeSamples, ranks: np.ndarray, levels: np.ndarray, criterion: Criterion, sorter: Sorter, apart: MissingApart
) -> tuple[SplitRecord, bool]:
    keys, best = node.keys, SplitRecord(-math.inf, 0.0, False, 0)
    n_present = sort_by(keys, ranks, levels, sorter)
    missing = _init_missing(criterion, keys, n_present, apart)
    lowest, highest = levels[keys[0] >> ROW_BITS], levels[keys[n_present - 1] >> ROW_BITS]
    if _is_constant(node, lowest, highest, missing.n_rows, apart):
        return best, True
    for search in range(3 if missing.n_rows else 1):  # missing values go right, then left, then right alone
        missing_left, previous, left_weight = search == 1, 0, 0.0
        for pos in range(n_present if search == 2 else 1, n_present + (search == 2)):
            n_left = pos + missing.n_rows * missing_left
            if min(n_left, len(keys) - n_left) >= node.min_samples_leaf and can_split(node, levels, pos):
                left_weight, previous = _update(criterion, node, missing, missing_left, left_weight, previous, pos), pos
                proxy = allowed_proxy(criterion, node.weight, left_weight, node.min_weight_leaf)
                if proxy > best.proxy_improvement:
                    threshold = threshold_between(levels[keys[pos - 1] >> ROW_BITS], levels[keys[pos] >> ROW_BITS])
                    side = missing_left if missing.n_rows else 2 * n_left > len(keys)
                    best = SplitRecord(proxy, threshold, side, n_left)
    return best, False


@compact_step
def random_split(
    node: NodeSamples,
    values: np.ndarray,
    criterion: Criterion,
    sorter: Sorter,
    sampler: FeatureSampler,
    apart: MissingApart,
) -> tuple[SplitRecord, bool]:
    keys = node.keys
    lowest, highest, n_present = _find_min_max(keys, values)
    missing = _init_missing(criterion, keys, n_present, apart)
    if _is_constant(node, lowest, highest, missing.n_rows, apart):
        return SplitRecord(-math.inf, 0.0, False, 0), True
    threshold = rand_uniform(lowest, highest, sampler)
    missing_left = missing.n_rows > 0 and our_rand_r(sampler.rand_r_state) % 2 == 1
    pos, proxy = partition_samples(keys[:n_present], values, threshold, False, sorter), -math.inf
    n_left = pos + missing.n_rows * missing_left
    if min(n_left, len(keys) - n_left) >= node.min_samples_leaf:
        left_weight = _update(criterion, node, missing, missing_left, 0.0, 0, pos)
        proxy = allowed_proxy(criterion, node.weight, left_weight, node.min_weight_leaf)
    return SplitRecord(proxy, threshold, missing_left if missing.n_rows else 2 * n_left > len(keys), n_left), False


@compact_step
def divide(
    node: NodeSamples,
    values: np.ndarray,
    criterion: Criterion,
    squares: float,
    split: SplitRecord,
    is_partitioned: bool,
    apart: MissingApart,
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Put the rows that go left first. Return the weight and the impurity of each side."""
    keys, n_present = node.keys, 0
    for key in keys:
        n_present += not math.isnan(values[key & ROW])
    if not is_partitioned:
        _partition_samples_final(keys, values, split.threshold, n_present, apart)
    missing = _init_missing(criterion, keys, n_present, apart)
    n_shifted = missing.n_rows * split.missing_go_to_left
    pos = split.n_left - n_shifted
    left_weight = _update(criterion, node, missing, split.missing_go_to_left, 0.0, 0, pos)
    left_squares = criteria.sum_squares(criterion, keys[:pos])
    left_squares = criteria.add_squares(criterion, left_squares, keys[len(keys) - n_shifted :])
    for moved in range(n_shifted):
        keys[pos + moved], keys[-1 - moved] = keys[-1 - moved], keys[pos + moved]
    return criteria.side_impurities(criterion, node.weight, squares, left_weight, left_squares)


@compact_step
def _is_constant(node: NodeSamples, lowest: float, highest: float, n_missing: int, apart: MissingApart) -> bool:
    varies = are_apart(lowest, highest, node.feature_threshold) or (apart.is_mended and n_missing > 0)
    return n_missing == len(node.keys) or not varies


@compact_step
def _init_missing(criterion: Criterion, keys: np.ndarray, n_present: int, apart: MissingApart) -> Missing:
    for label in range(len(apart.sum_missing)):
        apart.sum_missing[label] = 0.0
    weight = add_rows(criterion, apart.sum_missing, 0.0, keys, n_present, len(keys), 1)
    return Missing(len(keys) - n_present, weight, apart.sum_missing)


@compact_step
def _update(
    criterion: Criterion, node: NodeSamples, missing: Missing, go_left: bool, left_weight: float, old: int, new: int
) -> float:
    """As `criterion_update`, for a split that moves among the rows that have a value."""
    n_present, total, left = len(node.keys) - missing.n_rows, criterion.sum_total, criterion.sum_left
    if new - old > n_present - new:
        for label in range(len(left)):
            left[label] = total[label] if go_left else total[label] - missing.sums[label]
        left_weight = node.weight if go_left else node.weight - missing.weight
        first, stop, sign = n_present - 1, new - 1, -1
    else:
        if old == 0:
            for label in range(len(left)):
                left[label] = missing.sums[label] if go_left else 0.0
            left_weight = missing.weight if go_left else 0.0
        first, stop, sign = old, new, 1
    left_weight = add_rows(criterion, left, left_weight, node.keys, first, stop, sign)
    for label in range(len(left)):
        criterion.sum_right[label] = total[label] - left[label]
    return left_weight


@compact_step
def _find_min_max(keys: np.ndarray, values: np.ndarray) -> tuple[float, float, int]:
    """Move missing values last, and count the others. A value that is the lowest so far is never the highest."""
    lowest, highest, place, end = np.float32(math.inf), np.float32(-math.inf), 0, len(keys)
    while place < end:
        value = values[keys[place] & ROW]
        if math.isnan(values[keys[end - 1] & ROW]):
            end -= 1
        elif math.isnan(value):
            keys[place], keys[end - 1] = keys[end - 1], keys[place]
        else:
            lowest, highest = min(value, lowest), highest if value < lowest else max(value, highest)
            place += 1
    return lowest, highest, end  # type: ignore[return-value]


@compact_step
def _partition_samples_final(
    keys: np.ndarray, values: np.ndarray, threshold: float, n_present: int, apart: MissingApart
) -> None:
    """Until it was mended, it never looked at the row where its two ends meet, which may lack a value."""
    place, last, partition_end = 0, len(keys) - 1, n_present - 1
    while place < partition_end + apart.is_mended:
        if math.isnan(values[keys[last] & ROW]):
            last -= 1
            continue
        if math.isnan(values[keys[place] & ROW]):
            keys[place], keys[last] = keys[last], keys[place]
            last -= 1
        if values[keys[place] & ROW] <= threshold:
            place += 1
        else:
            keys[place], keys[partition_end] = keys[partition_end], keys[place]
            partition_end -= 1
