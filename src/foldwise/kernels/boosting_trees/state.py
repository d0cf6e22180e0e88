"""The data that the growth of one tree works on."""

from typing import Any, NamedTuple

import numpy as np

EPSILON = float(np.finfo(np.float64).eps)
LEAST_GAP = np.float32(1e-7)  # values no further apart than this are never separated
NO_FEATURE = -2

# How far the library's own arithmetic has been followed in a node.
UNTOUCHED, SUMMED, SPLIT = range(3)

FRAME = np.dtype(
    [
        *[(name, "i8") for name in ("node", "is_right", "start", "middle", "stop", "progress")],
        *[(name, "i8") for name in ("feature", "n_drawn", "n_constant")],
        # Sums in any order, and the scores that they lead to. `slack` bounds the rounding in a score.
        *[(name, "f8") for name in ("weight", "unsplit", "scatter", "slack", "faint")],
        *[(name, "f8") for name in ("threshold", "best", "runner_up", "contention")],
        # As the library computes them, once `progress` allows.
        *[(name, "f8") for name in ("true_weight", "true_squares", "impurity", "improvement")],
        *[(name, "f8") for name in ("left_impurity", "right_impurity")],
    ]
)
DRAW = np.dtype([("score", "f8"), *[(name, "i8") for name in ("feature", "all_equal", "all_distinct", "must_sort")]])


class Columns(NamedTuple):
    """Each column's values from the largest down, without those that equal its minimum.

    Leaving those out makes dummies and counts as cheap as they are sparse.
    """

    by_feature: np.ndarray
    minima: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    values: np.ndarray


class Task(NamedTuple):
    n_classes: int
    """0 for regression."""
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_impurity_decrease: float
    needs_means: bool
    """Whether the values of a regression tree's leaves matter. Most losses replace them."""


class Work(NamedTuple):
    """Buffers that serve tree after tree. Those with a row for each depth describe the current path."""

    y: np.ndarray
    weights: np.ndarray
    amounts: np.ndarray
    """What each row adds to its class's sum, or to the only sum of a regression."""
    slots: np.ndarray
    path: np.ndarray
    draws: np.ndarray
    spans: np.ndarray
    """By depth, side and feature: where a node's entries start and stop in `rows` and `values`."""
    rows: np.ndarray
    values: np.ndarray
    members: np.ndarray
    """Each node's rows, at `start:stop`."""
    order: np.ndarray
    """The same rows, in the library's order as far as it has been replayed."""
    keys: np.ndarray
    spare_rows: np.ndarray
    goes_right: np.ndarray
    features: np.ndarray
    constants: np.ndarray
    totals: np.ndarray
    true_totals: np.ndarray
    side_totals: np.ndarray
    random: np.ndarray
    ranges: np.ndarray


def presort(X: np.ndarray) -> Columns:
    by_feature = np.array(X.T, order="C")
    minima = by_feature.min(axis=1)
    rows = []
    for column, minimum in zip(by_feature, minima, strict=True):
        above = np.flatnonzero(column > minimum).astype(np.uint32)
        rows.append(above[np.argsort(-column[above])])
    values = [column[own] for column, own in zip(by_feature, rows, strict=True)]
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return Columns(by_feature, minima, starts, np.concatenate(rows), np.concatenate(values))


def allocate(columns: Columns, task: Task) -> Work:
    n_features, n_rows = columns.by_feature.shape
    depths, n_sums = task.max_depth + 1, max(task.n_classes, 1)

    def per_row(dtype: Any) -> np.ndarray:
        return np.zeros(n_rows, dtype)

    return Work(
        y=per_row(np.float64),
        weights=per_row(np.float64),
        amounts=per_row(np.float64),
        slots=per_row(np.uint32),
        path=np.zeros(depths, FRAME),
        draws=np.zeros((depths, n_features), DRAW),
        spans=np.zeros((depths, 2, n_features, 2), np.int64),
        rows=np.empty_like(columns.rows),
        values=np.empty_like(columns.values),
        members=per_row(np.uint32),
        order=per_row(np.uint32),
        keys=per_row(np.float32),
        spare_rows=per_row(np.uint32),
        goes_right=per_row(np.uint8),
        features=np.zeros(n_features, np.int64),
        constants=np.zeros(n_features, np.int64),
        totals=np.zeros(n_sums),
        true_totals=np.zeros((depths, n_sums)),
        side_totals=np.zeros(n_sums),
        random=np.zeros(1, np.uint32),
        ranges=np.zeros((130, 3), np.int64),
    )
