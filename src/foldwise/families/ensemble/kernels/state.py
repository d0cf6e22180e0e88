"""The data that the growth of one tree works on."""

from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.criterion import Criterion, new_criterion
from foldwise.families.tree.kernels.feature_sampler import FeatureSampler, new_sampler
from foldwise.families.tree.kernels.ranks import Features, rank_features
from foldwise.families.tree.kernels.sorting import Sorter, new_sorter

# A node on the path from the root.
FRAME = np.dtype(
    [
        *[(name, "i8") for name in ("node", "is_right", "start", "middle", "stop", "is_replayed")],
        *[(name, "i8") for name in ("feature", "n_drawn", "n_constant")],
        # Sums in any order, and the scores that they lead to. `slack` bounds the rounding in a score.
        *[(name, "f8") for name in ("weight", "unsplit", "scatter", "slack", "faint")],
        *[(name, "f8") for name in ("threshold", "best", "runner_up", "contention")],
        # As the library computes them, after a replay.
        *[(name, "f8") for name in ("true_weight", "impurity", "left_impurity", "right_impurity")],
        ("improvement", "f8"),
    ]
)
# A feature that a node has looked at.
DRAW = np.dtype([("score", "f8"), *[(name, "i8") for name in ("feature", "all_equal", "all_distinct", "must_sort")]])
# A place between two of a feature's values, with the sums of the rows above it.
GAP = np.dtype([("weight", "f8"), ("amount", "f8"), ("n_right", "i8")])


class Entries(NamedTuple):
    """Each column's values from the largest down, without those that equal its minimum.

    Leaving those out makes dummies and counts as cheap as they are sparse.
    """

    rows: np.ndarray
    values: np.ndarray
    minima: np.ndarray
    spans: np.ndarray
    """By depth, side and feature: where a node's entries start and stop."""


class Columns(NamedTuple):
    features: Features
    entries: Entries


class TreeInput(NamedTuple):
    n_classes: int
    """0 for regression."""
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_impurity_decrease: float
    needs_means: bool
    """Whether the values of a regression tree's leaves matter. Most losses replace them."""


class Targets(NamedTuple):
    """What the search adds up."""

    weights: np.ndarray
    amounts: np.ndarray
    """What each row adds to its class's sum, or to the only sum of a regression."""
    slots: np.ndarray
    totals: np.ndarray
    side_totals: np.ndarray
    gaps: np.ndarray
    class_steps: np.ndarray
    """For each gap, the weight of each class since the gap before. All zero between scans."""


class Replay(NamedTuple):
    path: np.ndarray
    draws: np.ndarray
    keys: np.ndarray
    """Each node's rows, at `start:stop`, in the library's order as far as it has been replayed."""
    features: Features
    sums: Criterion
    sorter: Sorter


class Spare(NamedTuple):
    rows: np.ndarray
    values: np.ndarray
    goes_right: np.ndarray


class Buffers(NamedTuple):
    """Buffers that serve tree after tree."""

    replay: Replay
    targets: Targets
    root_entries: Entries
    entries: Entries
    members: np.ndarray
    """Each node's rows, at `start:stop`."""
    sampler: FeatureSampler
    spare: Spare


def presort(X: np.ndarray) -> Columns:
    features = rank_features(X)
    rows = [_descending(ranks) for ranks in features.ranks]
    values = [column[own] for column, own in zip(features.columns, rows, strict=True)]
    bounds = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    spans = np.column_stack([bounds[:-1], bounds[1:]])[np.newaxis, np.newaxis]
    minima = features.levels[features.starts[:-1]]
    return Columns(features, Entries(np.concatenate(rows), np.concatenate(values), minima, spans))


def _descending(ranks: np.ndarray) -> np.ndarray:
    above = np.flatnonzero(ranks).astype(np.uint32)
    return above[np.argsort(~ranks[above])]


def allocate(columns: Columns, task: TreeInput) -> Buffers:
    (n_features, n_rows), root = columns.features.ranks.shape, columns.entries
    depths, n_sums = task.max_depth + 1, max(task.n_classes, 1)
    sums = new_criterion(n_rows, n_sums, "gini" if task.n_classes else "squared_error")
    path, draws = np.zeros(depths, FRAME), np.zeros((depths, n_features), DRAW)
    spans = np.zeros((depths, 2, n_features, 2), np.int64)
    gaps = np.zeros(columns.features.most_levels + 1, GAP)
    class_steps = np.zeros((len(gaps), task.n_classes))
    return Buffers(
        Replay(path, draws, np.zeros(n_rows, np.int64), columns.features, sums, new_sorter(n_rows)),
        Targets(
            sums.sample_weight,
            np.zeros(n_rows),
            np.zeros(n_rows, np.uint32),
            np.zeros(n_sums),
            np.zeros(n_sums),
            gaps,
            class_steps,
        ),
        root,
        Entries(np.empty_like(root.rows), np.empty_like(root.values), root.minima, spans),
        np.zeros(n_rows, np.uint32),
        new_sampler(n_features),
        Spare(np.zeros(n_rows, np.uint32), np.zeros(n_rows, np.float32), np.zeros(n_rows, np.uint8)),
    )
