"""Sums over a node's rows, in the order and from the side that sklearn/tree/_criterion.pyx (1.9) adds them."""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels import impurity
from foldwise.families.tree.kernels.impurity import CRITERIA, SQUARED_ERROR
from foldwise.families.tree.kernels.sorting import ROW
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned


class Criterion(NamedTuple):
    """The class weights, or the weighted sum of the targets, of a node and of the two sides of a split."""

    kind: int
    y: np.ndarray
    sample_weight: np.ndarray
    sum_total: np.ndarray
    sum_left: np.ndarray
    sum_right: np.ndarray


def new_criterion(n_rows: int, n_classes: int, criterion: str) -> Criterion:
    return Criterion(CRITERIA[criterion], np.zeros(n_rows), np.zeros(n_rows), *np.zeros((3, n_classes)))


@compact_step
def criterion_init(criterion: Criterion, keys: np.ndarray) -> float:
    """Fill in `sum_total`, and return the node's weight."""
    for label in range(len(criterion.sum_total)):
        criterion.sum_total[label] = 0.0
    return add_rows(criterion, criterion.sum_total, 0.0, keys, 0, len(keys), 1)


@compact_step
def criterion_update(
    criterion: Criterion, keys: np.ndarray, weight: float, left_weight: float, old: int, new: int
) -> float:
    """Update both sides for a split that moves right, and return the left's weight.

    Where fewer rows remain than were passed, the left is the whole less those that remain.
    """
    from_the_end = new - old > len(keys) - new
    if from_the_end or old == 0:
        for label in range(len(criterion.sum_left)):
            criterion.sum_left[label] = criterion.sum_total[label] if from_the_end else 0.0
    if from_the_end:
        left_weight = add_rows(criterion, criterion.sum_left, weight, keys, len(keys) - 1, new - 1, -1)
    else:
        left_weight = add_rows(criterion, criterion.sum_left, left_weight, keys, old, new, 1)
    for label in range(len(criterion.sum_left)):
        criterion.sum_right[label] = criterion.sum_total[label] - criterion.sum_left[label]
    return left_weight


@compact_step
def add_rows(
    criterion: Criterion, totals: np.ndarray, weight: float, keys: np.ndarray, first: int, stop: int, sign: int
) -> float:
    """Add rows walking forwards (sign 1), or take them away walking backwards (sign -1)."""
    total = totals[0]
    for place in range(first, stop, sign):
        row = keys[unsigned(place)] & ROW
        row_weight = sign * criterion.sample_weight[row]
        weight += row_weight
        if criterion.kind == SQUARED_ERROR:
            total += row_weight * criterion.y[row]
        else:
            totals[unsigned(int(criterion.y[row]))] += row_weight
    if criterion.kind == SQUARED_ERROR:
        totals[0] = total
    return weight


@compact_step
def allowed_proxy(criterion: Criterion, weight: float, left_weight: float, min_weight_leaf: float) -> float:
    """The proxy improvement, unless a side is too light."""
    if left_weight < min_weight_leaf or weight - left_weight < min_weight_leaf:
        return -math.inf
    return impurity.proxy_improvement(
        criterion.kind, criterion.sum_left, left_weight, criterion.sum_right, weight - left_weight
    )


@compact_step
def sum_squares(criterion: Criterion, keys: np.ndarray) -> float:
    return add_squares(criterion, 0.0, keys)


@compact_step
def add_squares(criterion: Criterion, squares: float, keys: np.ndarray) -> float:
    if criterion.kind == SQUARED_ERROR:
        for key in keys:
            squares += criterion.sample_weight[key & ROW] * criterion.y[key & ROW] * criterion.y[key & ROW]
    return squares


@compact_step
def impurity_of(kind: int, totals: np.ndarray, squares: float, weight: float) -> float:
    if kind == SQUARED_ERROR:
        return impurity.variance(totals[0], squares, weight)
    return impurity.class_impurity(kind, totals, weight)


@compact_step
def children_impurity(
    criterion: Criterion, keys: np.ndarray, weight: float, squares: float, n_left: int
) -> tuple[tuple[float, float], tuple[float, float]]:
    """The weight and the impurity of each side of a divided node."""
    left_weight = criterion_update(criterion, keys, weight, 0.0, 0, n_left)
    return side_impurities(criterion, weight, squares, left_weight, sum_squares(criterion, keys[:n_left]))


@compact_step
def side_impurities(
    criterion: Criterion, weight: float, squares: float, left_weight: float, left_squares: float
) -> tuple[tuple[float, float], tuple[float, float]]:
    right_weight = weight - left_weight
    return (
        (left_weight, impurity_of(criterion.kind, criterion.sum_left, left_squares, left_weight)),
        (right_weight, impurity_of(criterion.kind, criterion.sum_right, squares - left_squares, right_weight)),
    )
