"""Build the trees of round after round on the same rows: with the kernel, or else with scikit-learn's builder."""

import math
from collections.abc import Hashable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.ensemble import GradientBoostingClassifier

from foldwise.compat.ensemble import GRADIENT_CRITERIA, Build, fit_gradient_booster, gradient_criterion
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.tree import FEATURE_THRESHOLD, NODE_DTYPE, Drawn, Limits, TreeBuilder
from foldwise.families.boosting import reused
from foldwise.families.self_checks import are_identical, fold_of, small_fold
from foldwise.families.tree.kernels.ranks import Features, rank_features
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.rules.memory import modest_memory
from foldwise.rules.shortcuts import Shortcut

KERNEL_MODULE = "foldwise.families.ensemble.kernels"
_MAX_DEPTH = 64
_MAX_COLUMNS_PER_DRAW = 20  # the kernel keeps all columns in order, while the library sorts only those that it draws
_SORTED_BYTES, _BUFFER_BYTES = 20, 12  # for each value of X
_CRITERIA = ("gini", *GRADIENT_CRITERIA)
_SMALLEST, _LARGEST = 1e-30, 1e30  # within these, the products by which the kernel compares splits stay in range


class SortedColumns(NamedTuple):
    """Each column's samples and values from the largest down, without those that equal its minimum."""

    features: Features
    samples: np.ndarray
    values: np.ndarray
    spans: np.ndarray  # feature -> start and end

    @classmethod
    def of(cls, X: np.ndarray, fold: Fold) -> "SortedColumns":
        with fold.workspace.account.reserve(_SORTED_BYTES * X.size):
            features = rank_features(X)
        above_minimum = (np.flatnonzero(ranks).astype(np.uint32) for ranks in features.ranks)
        samples = [own[np.argsort(~ranks[own])] for ranks, own in zip(features.ranks, above_minimum, strict=True)]
        values = [column[own] for column, own in zip(features.columns, samples, strict=True)]
        ends = np.cumsum([0, *map(len, samples)])
        return cls(features, np.concatenate(samples), np.concatenate(values), np.column_stack([ends[:-1], ends[1:]]))


class RoundBuilder:
    """Builds one fit's trees with scikit-learn's builder. `n_classes` is 0 for regression."""

    def __init__(self, X: Any, limits: Limits, criterion: str, n_classes: int = 0) -> None:
        self.X, self.limits, self.criterion, self.n_classes = X, limits, criterion, n_classes
        self.tree_builder = TreeBuilder(X, [n_classes or 1], criterion)

    def build(self, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        if weights is not None and not weights.any():
            raise ValueError("All rows of this round have zero weight.")
        weights = None if weights is None else np.array(weights, dtype=np.float64)
        return self.tree_builder.build(self.limits, np.ascontiguousarray(y, dtype=np.float64), weights, Drawn(seed))


class PresortedBuilder:
    """Builds the trees of a `RoundBuilder` with the kernel. They predict alike, but hold no statistics."""

    def __init__(self, library: RoundBuilder, fold: Fold, key: Hashable, exact_leaves: bool) -> None:
        """`key` tells apart the ways in which the builder's `X` can come from the fold."""
        X, limits, kernel = library.X, library.limits, import_module(KERNEL_MODULE)
        if sparse.issparse(X) or library.criterion not in _CRITERIA:
            raise Decline("it grows trees only on dense data, by gini or squared error")
        if limits.max_leaf_nodes or limits.ccp_alpha or limits.min_weight_fraction_leaf:
            raise Decline("it does not cover max_leaf_nodes, ccp_alpha or min_weight_fraction_leaf")
        if limits.max_depth > _MAX_DEPTH or X.shape[1] > _MAX_COLUMNS_PER_DRAW * limits.max_features:
            raise Decline("it would not pay for very deep trees, or for a very small max_features")
        if (class_bytes := 8 * library.n_classes * len(X)) > modest_memory(X, fold.workspace.memory):
            raise Decline("it would take too much memory for so many classes")
        self._library, self._build_tree = library, kernel.build_tree
        self._reservation = fold.workspace.account.reserve(_BUFFER_BYTES * X.size + class_bytes)
        self._columns = reused(fold, "sorted columns", key, lambda: SortedColumns.of(X, fold), _SORTED_BYTES)
        is_friedman = library.criterion == "friedman_mse"
        self._params = kernel.PresortedParams(
            library.n_classes, *limits[:5], FEATURE_THRESHOLD, exact_leaves, is_friedman
        )
        self._buffers = kernel.allocate(self._columns.features, len(self._columns.samples), self._params)
        max_nodes = 2 * min(len(X), 2**limits.max_depth)
        self._nodes, self._values = np.zeros(max_nodes, NODE_DTYPE), np.zeros((max_nodes, 1, library.n_classes or 1))

    def build(self, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        if weights is None or not self._is_in_range(y, weights):
            return self._library.build(y, weights, seed)
        (partitioner, _, _, state), columns = self._buffers, self._columns
        partitioner.sorted_samples[:], partitioner.sorted_values[:] = columns.samples, columns.values
        partitioner.spans[0, 0], state.criterion.y[:], state.criterion.sample_weight[:] = columns.spans, y, weights
        n_nodes, depth = self._build_tree(*self._buffers, self._params, int(seed), self._nodes, self._values)
        return self._library.tree_builder.assemble(self._nodes[:n_nodes], self._values[:n_nodes], depth)

    def _is_in_range(self, y: np.ndarray, weights: np.ndarray) -> bool:
        # Friedman's criterion takes a node's weight to the fourth power, so light nodes would underflow.
        if self._params.is_friedman and weights[weights < _SMALLEST].any():
            return False
        return weights.min() >= 0 and _SMALLEST < weights.max() < _LARGEST and np.abs(y).max() < _LARGEST


def splits(tree: Any) -> list[np.ndarray]:
    return [tree.feature, tree.threshold[tree.feature >= 0]]


def kernel_matches(criterion: str) -> bool:
    """Deep trees on tied columns, twin columns and tiny gaps, where rounding decides many a split."""
    random = np.random.default_rng(0)
    X = (random.integers(5, size=(120, 5)) * [0.1, 0.3, 0.7, 1, 4e-8]).astype(np.float32)
    X[:, 3] = -X[:, 0]
    weights = random.random(120) * (random.random(120) < 0.9)
    if criterion == "gini":
        return _trees_match(X, random.integers(3, size=120), weights, criterion, n_classes=3, n_trees=10)
    y = random.normal(size=120)
    # With each row twice and opposite targets no split gains anything, so rounding decides whether it is made.
    opposed = np.tile(X[:20], (2, 1)), np.r_[y[:20], -y[:20]] * 1000, np.tile(weights[:20], 2)
    return _trees_match(X, y, weights, criterion) and _trees_match(*opposed, criterion, n_trees=12) and _leaves_match()


def _trees_match(X: Any, y: Any, weights: Any, criterion: str, n_classes: int = 0, n_trees: int = 1) -> bool:
    library = RoundBuilder(X, Limits(12, 2, 1, 4, 0.0, 0.0, None, 0.0), criterion, n_classes)
    presorted = PresortedBuilder(library, fold_of(X, y), None, exact_leaves=True)
    return all(
        are_identical(*(_numbers(builder.build(y, weights, seed)) for builder in (presorted, library)))
        for seed in range(1, n_trees + 1)
    )


def _numbers(tree: Any) -> list[np.ndarray]:
    is_leaf = tree.feature < 0
    return [*splits(tree), tree.value[is_leaf], tree.impurity[is_leaf], tree.weighted_n_node_samples[is_leaf]]


def _leaves_match() -> bool:
    """Newton steps, in leaves that are large enough for NumPy to sum them in halves."""
    data = small_fold(3, n_rows=400, n_features=2, sample_weight=np.linspace(0.1, 1, 400)).fit_arguments()
    ours, theirs = (GradientBoostingClassifier(n_estimators=2, max_depth=2, random_state=0) for _ in range(2))
    params = ours.get_params()
    builder = RoundBuilder(data[0].astype(np.float32), Limits.of(params, data[0].shape), gradient_criterion(params))
    fit_gradient_booster(ours, data, lambda _: builder.build, import_module(KERNEL_MODULE).newton_steps)
    theirs.fit(*data[:2], **data[2])
    return are_identical(*([tree.tree_.value for tree in model.estimators_.flat] for model in (ours, theirs)))


KERNEL = Shortcut(
    "the presorted tree kernel",
    kernel_matches,
    tuple((name,) for name in _CRITERIA),
    kernel=KERNEL_MODULE,
    releases=(SKLEARN_RELEASES,),
)


def allows_kernel(blueprint: Blueprint, fold: Fold, criterion: str) -> bool:
    seconds_saved = blueprint["n_estimators"] * (3e-4 + 3e-8 * math.prod(getattr(fold.X, "shape", ())))
    return fold.workspace.allows(KERNEL, criterion, seconds_saved=seconds_saved, key=blueprint.key)


def presorted_if_possible(library: RoundBuilder, fold: Fold, key: Hashable = None, exact_leaves: bool = False) -> Build:
    """Call it after `allows_kernel`. The kernel's first tree in a search is compared with the library's."""

    def build(presorted: PresortedBuilder, *arguments: Any) -> Any:
        tree = presorted.build(*arguments)
        fold.workspace.require_match(
            KERNEL, library.criterion, lambda: are_identical(splits(tree), splits(library.build(*arguments)))
        )
        return tree

    with fold.workspace.trying(KERNEL, was_allowed=True):
        return partial(build, PresortedBuilder(library, fold, key, exact_leaves))
    return library.build
