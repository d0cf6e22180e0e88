"""Criterion over a node's rows, each added in the order and from the side that scikit-learn adds it."""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.impurity import CRITERIA, SQUARED_ERROR, class_impurity, merit, variance
from foldwise.families.tree.kernels.sorting import ROW
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned


class Criterion(NamedTuple):
    """The class weights, or the weighted sum of the targets, of a node and of the two sides of a cut."""

    kind: int
    y: np.ndarray
    sample_weight: np.ndarray
    sum_total: np.ndarray
    sum_left: np.ndarray
    sum_right: np.ndarray


def new_criterion(n_rows: int, n_classes: int, criterion: str) -> Criterion:
    return Criterion(CRITERIA[criterion], np.zeros(n_rows), np.zeros(n_rows), *np.zeros((3, n_classes)))


@compact_step
def criterion_init(sums: Criterion, keys: np.ndarray) -> float:
    """Fill in `sums.sum_total`, and return the node's weight."""
    for label in range(len(sums.sum_total)):
        sums.sum_total[label] = 0.0
    return _add(sums, sums.sum_total, 0.0, keys, 0, len(keys), 1)


@compact_step
def criterion_update(sums: Criterion, keys: np.ndarray, weight: float, left_weight: float, old: int, new: int) -> float:
    """Update both sides for a cut that moves right, and return the left's weight.

    Where fewer rows remain than were passed, the left is the whole less those that remain.
    """
    from_the_end = new - old > len(keys) - new
    if from_the_end or old == 0:
        for label in range(len(sums.sum_left)):
            sums.sum_left[label] = sums.sum_total[label] if from_the_end else 0.0
    if from_the_end:
        left_weight = _add(sums, sums.sum_left, weight, keys, len(keys) - 1, new - 1, -1)
    else:
        left_weight = _add(sums, sums.sum_left, left_weight, keys, old, new, 1)
    for label in range(len(sums.sum_left)):
        sums.sum_right[label] = sums.sum_total[label] - sums.sum_left[label]
    return left_weight


@compact_step
def _add(
    sums: Criterion, totals: np.ndarray, weight: float, keys: np.ndarray, first: int, stop: int, sign: int
) -> float:
    """Add rows walking forwards (sign 1), or take them away walking backwards (sign -1)."""
    total = totals[0]
    for place in range(first, stop, sign):
        row = keys[unsigned(place)] & ROW
        row_weight = sign * sums.sample_weight[row]
        weight += row_weight
        if sums.kind == SQUARED_ERROR:
            total += row_weight * sums.y[row]
        else:
            totals[unsigned(int(sums.y[row]))] += row_weight
    if sums.kind == SQUARED_ERROR:
        totals[0] = total
    return weight


@compact_step
def cut_merit(sums: Criterion, weight: float, left_weight: float, min_leaf_weight: float) -> float:
    if left_weight < min_leaf_weight or weight - left_weight < min_leaf_weight:
        return -math.inf
    return merit(sums.kind, sums.sum_left, left_weight, sums.sum_right, weight - left_weight)


@compact_step
def sum_squares(sums: Criterion, keys: np.ndarray) -> float:
    squares = 0.0
    if sums.kind == SQUARED_ERROR:
        for key in keys:
            squares += sums.sample_weight[key & ROW] * sums.y[key & ROW] * sums.y[key & ROW]
    return squares


@compact_step
def impurity_of(criterion: int, totals: np.ndarray, squares: float, weight: float) -> float:
    if criterion == SQUARED_ERROR:
        return variance(totals[0], squares, weight)
    return class_impurity(criterion, totals, weight)
