"""The arrays that serve one tree after another."""

from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.criterion import Criterion, new_criterion
from foldwise.families.tree.kernels.feature_sampler import FeatureSampler, new_sampler
from foldwise.families.tree.kernels.ranks import Features
from foldwise.families.tree.kernels.sorting import Sorter, new_sorter

# A node on the path from the root.
RECORD = np.dtype(
    [
        *[(name, "i8") for name in ("node_id", "is_right", "start", "pos", "end", "is_replayed")],
        *[(name, "i8") for name in ("feature", "n_drawn", "n_constant_features")],
        # From sums in any order. `error` bounds the rounding in a proxy, and `weight_error` that in a weight.
        *[(name, "f8") for name in ("weight", "weighted_impurity", "error", "weight_error", "threshold")],
        # The proxy without a split, the two best, and the one above which a feature may turn out the best.
        *[(name, "f8") for name in ("unsplit_proxy", "best_proxy", "second_proxy", "contender_proxy")],
        # As the library computes them, after a replay.
        *[(name, "f8") for name in ("exact_weight", "impurity", "impurity_left", "impurity_right", "improvement")],
    ]
)
# A feature that a node has drawn, with its best proxy.
DRAW = np.dtype([("proxy", "f8"), *[(name, "i8") for name in ("feature", "all_equal", "all_distinct", "must_sort")]])
# A place between two of a feature's values, with the sums of the samples above it.
GAP = np.dtype([("weight", "f8"), ("sum_right", "f8"), ("n_right", "i8")])


class PresortedParams(NamedTuple):
    n_classes: int  # 0 for regression
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_impurity_decrease: float
    feature_threshold: float
    exact_leaves: bool  # whether leaves need their values: most losses replace them, and AdaBoost wants one class
    is_friedman: bool  # friedman_mse ranks splits as squared error does, but rounds and scales its gains otherwise


class PresortedPartitioner(NamedTuple):
    """A column leaves out the samples that have its minimum, so dummies and counts are as cheap as they are sparse."""

    samples: np.ndarray  # each node's, at `start:end`
    sorted_samples: np.ndarray  # column after column, each from its largest value down
    sorted_values: np.ndarray
    spans: np.ndarray  # [depth, side, feature] -> where a node's part of the column starts and ends
    minima: np.ndarray
    spare_samples: np.ndarray
    spare_values: np.ndarray
    goes_right: np.ndarray


class UnorderedSums(NamedTuple):
    sample_weight: np.ndarray
    weighted_y: np.ndarray  # what each sample adds to its class's sum, or to the only sum of a regression
    labels: np.ndarray
    sum_total: np.ndarray
    sum_right: np.ndarray
    gaps: np.ndarray
    class_steps: np.ndarray  # [gap, class] -> the weight since the gap before. All zero between scans


class ReplayState(NamedTuple):
    path: np.ndarray
    draws: np.ndarray  # [depth, position]
    samples: np.ndarray  # each node's, at `start:end`, in the library's order as far as that has been replayed
    features: Features
    criterion: Criterion
    sorter: Sorter


def allocate(
    features: Features, n_sorted: int, params: PresortedParams
) -> tuple[PresortedPartitioner, UnorderedSums, FeatureSampler, ReplayState]:
    (n_features, n_samples), n_depths, n_sums = features.ranks.shape, params.max_depth + 1, max(params.n_classes, 1)
    samples, spare_samples, labels = np.zeros((3, n_samples), np.uint32)
    columns = np.empty(n_sorted, np.uint32), np.empty(n_sorted, np.float32)
    spans, minima = np.zeros((n_depths, 2, n_features, 2), np.int64), features.levels[features.starts[:-1]]
    spares = spare_samples, np.zeros(n_samples, np.float32), np.zeros(n_samples, np.uint8)
    criterion = new_criterion(n_samples, n_sums, "gini" if params.n_classes else "squared_error")
    (sum_total, sum_right), gaps = np.zeros((2, n_sums)), np.zeros(features.most_levels + 1, GAP)
    class_steps = np.zeros((len(gaps), params.n_classes))
    path, draws = np.zeros(n_depths, RECORD), np.zeros((n_depths, n_features), DRAW)
    return (
        PresortedPartitioner(samples, *columns, spans, minima, *spares),
        UnorderedSums(criterion.sample_weight, np.zeros(n_samples), labels, sum_total, sum_right, gaps, class_steps),
        new_sampler(n_features),
        ReplayState(path, draws, np.zeros(n_samples, np.int64), features, criterion, new_sorter(n_samples)),
    )
