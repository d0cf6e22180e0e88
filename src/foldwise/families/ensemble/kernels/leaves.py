"""The values that gradient boosting gives to the leaves of a classifier's tree."""

import numpy as np

from foldwise.families.boosting.kernels.sums import pairwise_sum
from foldwise.jit.decorators import jit

_LEAST_CURVATURE = 1e-150


@jit
def newton_steps(leaves: np.ndarray, in_bag: np.ndarray, terms: np.ndarray, factor: float, steps: np.ndarray) -> None:
    """For each leaf, `factor` times the mean slope over the mean curvature, rounded as by `np.average`.

    `leaves` holds each row's leaf. `terms` holds each row's weight, slope and curvature.
    """
    weights, slopes, curvatures = terms[0], terms[1], terms[2]
    ends = np.empty(len(steps) + 1, np.int64)
    for node in range(len(ends)):
        ends[node] = 0
    for row in range(len(leaves)):
        ends[leaves[row] + 1] += in_bag[row]
    for node in range(len(steps)):
        ends[node + 1] += ends[node]
    by_leaf = np.empty((3, len(leaves)))
    for row in range(len(leaves)):
        if in_bag[row]:
            i, weight = ends[leaves[row]], weights[row]
            by_leaf[0, i], by_leaf[1, i], by_leaf[2, i] = weight, slopes[row] * weight, curvatures[row] * weight
            ends[leaves[row]] += 1
    for node in range(len(steps)):
        start, stop = ends[node - 1] if node else 0, ends[node]
        if start < stop:
            weight = pairwise_sum(by_leaf[0, start:stop])
            slope = pairwise_sum(by_leaf[1, start:stop]) / weight * factor
            curvature = pairwise_sum(by_leaf[2, start:stop]) / weight
            steps[node] = 0.0 if abs(curvature) < _LEAST_CURVATURE else slope / curvature
