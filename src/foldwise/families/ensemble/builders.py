"""Build the trees of round after round on the same rows: with the kernel, or else with scikit-learn's builder."""

from collections.abc import Hashable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.compat.tree import NODE_DTYPE, Drawn, Limits, TreeBuilder
from foldwise.families.boosting import FoldCache
from foldwise.families.tree.kernels.ranks import Features, rank_features
from foldwise.rules import Decline, Fold
from foldwise.rules.memory import modest_memory

KERNEL_MODULE = "foldwise.families.ensemble.kernels"
_MAX_DEPTH = 64
_MAX_COLUMNS_PER_DRAW = 20  # the kernel keeps all columns in order, while the library sorts only those that it draws
_SORTED_BYTES, _BUFFER_BYTES = 20, 12  # for each value of X
_SMALLEST, _LARGEST = 1e-50, 1e50  # within these, the products by which the kernel compares splits stay in range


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


class _SortedColumnsCache(FoldCache[SortedColumns]):
    pass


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
        if sparse.issparse(X) or library.criterion not in ("gini", "squared_error"):
            raise Decline("it grows trees only on dense data, by gini or squared error")
        if limits.max_leaf_nodes or limits.ccp_alpha or limits.min_weight_fraction_leaf:
            raise Decline("it does not cover max_leaf_nodes, ccp_alpha or min_weight_fraction_leaf")
        if limits.max_depth > _MAX_DEPTH or X.shape[1] > _MAX_COLUMNS_PER_DRAW * limits.max_features:
            raise Decline("it would not pay for very deep trees, or for a very small max_features")
        if (class_bytes := 8 * library.n_classes * len(X)) > modest_memory(X, fold.workspace.memory):
            raise Decline("it would take too much memory for so many classes")
        self._library, self._build_tree = library, kernel.build_tree
        self._reservation = fold.workspace.account.reserve(_BUFFER_BYTES * X.size + class_bytes)
        self._columns = _SortedColumnsCache.get(fold, key, lambda: SortedColumns.of(X, fold), _SORTED_BYTES)
        self._params = kernel.PresortedParams(library.n_classes, *limits[:5], exact_leaves)
        self._buffers = kernel.allocate(self._columns.features, len(self._columns.samples), self._params)
        max_nodes = 2 * min(len(X), 2**limits.max_depth)
        self._nodes, self._values = np.zeros(max_nodes, NODE_DTYPE), np.zeros((max_nodes, 1, library.n_classes or 1))

    def build(self, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        is_in_range = weights is not None and weights.min() >= 0 and _SMALLEST < weights.max() < _LARGEST
        if not (is_in_range and np.abs(y).max() < _LARGEST):
            return self._library.build(y, weights, seed)
        (partitioner, _, _, state), columns = self._buffers, self._columns
        partitioner.sorted_samples[:], partitioner.sorted_values[:] = columns.samples, columns.values
        partitioner.spans[0, 0], state.criterion.y[:], state.criterion.sample_weight[:] = columns.spans, y, weights
        n_nodes, depth = self._build_tree(*self._buffers, self._params, int(seed), self._nodes, self._values)
        return self._library.tree_builder.assemble(self._nodes[:n_nodes], self._values[:n_nodes], depth)
