"""Gradient boosting's criterion up to 1.8. Follows `FriedmanMSE` in sklearn/tree/_criterion.pyx (1.8)."""

import numpy as np

from foldwise.families.tree.kernels.criterion import Criterion, criterion_update
from foldwise.families.tree.kernels.impurity import are_apart, threshold_between
from foldwise.families.tree.kernels.sorting import ROW
from foldwise.families.tree.kernels.splitter import NodeSamples
from foldwise.jit.decorators import compact_step


@compact_step
def best_friedman_split(node: NodeSamples, column: np.ndarray, criterion: Criterion) -> tuple[float, float]:
    """The best proxy improvement and its threshold, for a node that is sorted by `column`."""
    samples, weight, min_samples_leaf = node.keys, node.weight, node.min_samples_leaf
    best_proxy, threshold, previous, weight_left = -np.inf, 0.0, 0, 0.0
    for n_left in range(min_samples_leaf, len(samples) - min_samples_leaf + 1):
        below, above = column[samples[n_left - 1] & ROW], column[samples[n_left] & ROW]
        if are_apart(below, above, node.feature_threshold):
            weight_left, previous = criterion_update(criterion, samples, weight, weight_left, previous, n_left), n_left
            weight_right = weight - weight_left
            proxy = _squared_diff(criterion, weight_left, weight_right) / (weight_left * weight_right)
            if proxy > best_proxy and weight_left >= 0 and weight_right >= 0:
                best_proxy, threshold = proxy, threshold_between(below, above)
    return best_proxy, threshold


@compact_step
def friedman_improvement(criterion: Criterion, weight: float, weight_left: float) -> float:
    """What `min_impurity_decrease` is compared with. It is not divided by the root's weight."""
    weight_right = weight - weight_left
    return _squared_diff(criterion, weight_left, weight_right) / (weight_left * weight_right * weight)


@compact_step
def _squared_diff(criterion: Criterion, weight_left: float, weight_right: float) -> float:
    diff = weight_right * criterion.sum_left[0] - weight_left * criterion.sum_right[0]
    return diff * diff
