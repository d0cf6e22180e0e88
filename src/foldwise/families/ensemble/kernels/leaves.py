"""The leaves' values for log loss. Follows `_update_terminal_regions` in sklearn/ensemble/_gb.py (1.9)."""

import numpy as np

from foldwise.jit.decorators import jit
from foldwise.jit.sums import pairwise_sum

_LEAST_DENOMINATOR = 1e-150


@jit
def newton_steps(leaves: np.ndarray, in_bag: np.ndarray, terms: np.ndarray, factor: float, values: np.ndarray) -> None:
    """For each leaf, `factor` times the mean negative gradient over the mean hessian, rounded as by `np.average`.

    `leaves` holds each sample's leaf. `terms` holds the samples' weights, and their two weighted derivatives.
    """
    ends, by_leaf = np.zeros(len(values) + 1, np.int64), np.empty(terms.shape)
    for i in range(len(leaves)):
        ends[leaves[i] + 1] += in_bag[i]
    for node in range(len(values)):
        ends[node + 1] += ends[node]
    for i in range(len(leaves)):
        if in_bag[i]:
            p = ends[leaves[i]]
            by_leaf[0, p], by_leaf[1, p], by_leaf[2, p] = terms[0, i], terms[1, i], terms[2, i]
            ends[leaves[i]] += 1
    for node in range(len(values)):
        start, end = ends[node - 1] if node else 0, ends[node]
        if start < end:
            weight = pairwise_sum(by_leaf[0, start:end])
            numerator = pairwise_sum(by_leaf[1, start:end]) / weight * factor
            denominator = pairwise_sum(by_leaf[2, start:end]) / weight
            values[node] = 0.0 if abs(denominator) < _LEAST_DENOMINATOR else numerator / denominator
