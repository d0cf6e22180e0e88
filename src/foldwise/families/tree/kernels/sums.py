"""Sums over a node's rows, each added in the order and from the side that scikit-learn adds it."""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.compact import step
from foldwise.families.tree.kernels.impurity import CRITERIA, SQUARED_ERROR, class_impurity, merit, variance
from foldwise.families.tree.kernels.sorting import ROW
from foldwise.jit.intrinsics import unsigned


class Sums(NamedTuple):
    """The class weights, or the weighted sum of the targets, of a node and of the two sides of a cut."""

    criterion: int
    y: np.ndarray
    weights: np.ndarray
    whole: np.ndarray
    left: np.ndarray
    right: np.ndarray


def new_sums(n_rows: int, n_classes: int, criterion: str) -> Sums:
    return Sums(CRITERIA[criterion], np.zeros(n_rows), np.zeros(n_rows), *np.zeros((3, n_classes)))


@step
def sum_whole(sums: Sums, keys: np.ndarray) -> float:
    """Fill in `sums.whole`, and return the node's weight."""
    for label in range(len(sums.whole)):
        sums.whole[label] = 0.0
    return _add(sums, sums.whole, 0.0, keys, 0, len(keys), 1)


@step
def move_cut(sums: Sums, keys: np.ndarray, weight: float, left_weight: float, old: int, new: int) -> float:
    """Update both sides for a cut that moves right, and return the left's weight.

    Where fewer rows remain than were passed, the left is the whole less those that remain.
    """
    from_the_end = new - old > len(keys) - new
    if from_the_end or old == 0:
        for label in range(len(sums.left)):
            sums.left[label] = sums.whole[label] if from_the_end else 0.0
    if from_the_end:
        left_weight = _add(sums, sums.left, weight, keys, len(keys) - 1, new - 1, -1)
    else:
        left_weight = _add(sums, sums.left, left_weight, keys, old, new, 1)
    for label in range(len(sums.left)):
        sums.right[label] = sums.whole[label] - sums.left[label]
    return left_weight


@step
def _add(sums: Sums, totals: np.ndarray, weight: float, keys: np.ndarray, first: int, stop: int, sign: int) -> float:
    """Add rows walking forwards (sign 1), or take them away walking backwards (sign -1)."""
    total = totals[0]
    for place in range(first, stop, sign):
        row = keys[unsigned(place)] & ROW
        row_weight = sign * sums.weights[row]
        weight += row_weight
        if sums.criterion == SQUARED_ERROR:
            total += row_weight * sums.y[row]
        else:
            totals[unsigned(int(sums.y[row]))] += row_weight
    if sums.criterion == SQUARED_ERROR:
        totals[0] = total
    return weight


@step
def cut_merit(sums: Sums, weight: float, left_weight: float, min_leaf_weight: float) -> float:
    if left_weight < min_leaf_weight or weight - left_weight < min_leaf_weight:
        return -math.inf
    return merit(sums.criterion, sums.left, left_weight, sums.right, weight - left_weight)


@step
def sum_squares(sums: Sums, keys: np.ndarray) -> float:
    squares = 0.0
    if sums.criterion == SQUARED_ERROR:
        for key in keys:
            squares += sums.weights[key & ROW] * sums.y[key & ROW] * sums.y[key & ROW]
    return squares


@step
def impurity_of(criterion: int, totals: np.ndarray, squares: float, weight: float) -> float:
    if criterion == SQUARED_ERROR:
        return variance(totals[0], squares, weight)
    return class_impurity(criterion, totals, weight)
