"""Build the trees of round after round on the same rows, by the fastest exact means at hand."""

import math
from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.compat.ensemble import TREE_NODE, assemble_tree
from foldwise.compat.tree import Drawn, Limits, TreeBuilder
from foldwise.families.boosting import kept, kernel_for
from foldwise.jit.loading import MODULES
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint

KERNEL = "boosting_trees"
_DEEPEST = 64
# The kernel keeps all columns in order, while the library sorts only those that it draws.
_MOST_COLUMNS_PER_DRAW = 20
_BYTES_PER_VALUE = 32
# Within this range, the products by which the kernel compares splits neither overflow nor vanish.
_SMALLEST, _LARGEST = 1e-50, 1e50


def tree_kernel(fold: Fold, leader: Blueprint, *further_probes: Callable[[], bool]) -> ModuleType | None:
    seconds_per_tree = 3e-4 + 3e-8 * math.prod(getattr(fold.X, "shape", ()))
    return kernel_for(KERNEL, fold, leader, seconds_per_tree * leader["n_estimators"], _kernel_matches, *further_probes)


class Presorted:
    """One training set's sorted columns, which all candidates share."""

    def __init__(self, kernel: ModuleType, X: np.ndarray) -> None:
        self.kernel = kernel
        self.columns = kernel.presort(X)
        self.agrees: bool | None = None
        """Whether the kernel's first tree on these rows was the library's."""

    @classmethod
    def of(cls, kernel: Any, X: Any, limits: Limits, fold: Fold, key: Any) -> "Presorted | None":
        """`key` tells apart the ways in which `X` can come from the fold."""
        if kernel is None or sparse.issparse(X) or X.size * _BYTES_PER_VALUE > fold.workspace.memory:
            return None
        if limits.max_leaf_nodes or limits.ccp_alpha or limits.min_weight_fraction_leaf:
            return None
        if limits.max_depth > _DEEPEST or X.shape[1] > _MOST_COLUMNS_PER_DRAW * limits.max_features:
            return None
        return kept(fold, "columns", key, partial(cls, kernel, X))


class RoundBuilder:
    """Builds one fit's trees. They predict as scikit-learn's do, but hold no statistics."""

    def __init__(
        self,
        X: Any,
        limits: Limits,
        criterion: str,
        presorted: Presorted | None,
        *,
        n_classes: int = 0,
        needs_means: bool = True,
    ) -> None:
        self._X, self._limits = X, limits
        self._library = TreeBuilder(X, [n_classes or 1], criterion)
        self._presorted = presorted if criterion in ("gini", "squared_error") else None
        if self._presorted:
            kernel = self._presorted.kernel
            self._task = kernel.TreeInput(n_classes, *limits[:5], needs_means)
            self._work = kernel.allocate(self._presorted.columns, self._task)
            most_nodes = 2 * min(len(X), 2**limits.max_depth)
            self._nodes, self._values = np.zeros(most_nodes, TREE_NODE), np.zeros((most_nodes, 1, n_classes or 1))

    def build(self, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        presorted = self._presorted
        if presorted is None or presorted.agrees is False or weights is None or not _is_tame(y, weights):
            return self._by_library(y, weights, seed)
        tree = self._by_kernel(presorted, y, weights, seed)
        if presorted.agrees is None:
            real = self._by_library(y, weights, seed)
            presorted.agrees = _same_splits(tree, real)
            return real
        return tree

    def _by_library(self, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        if weights is not None and not weights.any():
            raise ValueError("All rows of this round have zero weight.")
        weights = None if weights is None else np.array(weights, dtype=np.float64)
        return self._library.build(self._limits, np.ascontiguousarray(y, dtype=np.float64), weights, Drawn(seed))

    def _by_kernel(self, presorted: Presorted, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        work, nodes, values = self._work, self._nodes, self._values
        work.replay.sums.y[:], work.replay.sums.sample_weight[:] = y, weights
        n_nodes, depth = presorted.kernel.grow(work, self._task, int(seed), nodes, values)
        return assemble_tree(self._X.shape[1], nodes[:n_nodes], values[:n_nodes], depth)


def _is_tame(y: np.ndarray, weights: np.ndarray) -> bool:
    return bool(np.abs(y).max() < _LARGEST and weights.min() >= 0 and _SMALLEST < weights.max() < _LARGEST)


def _same_splits(ours: Any, theirs: Any) -> bool:
    inner = theirs.feature >= 0
    return np.array_equal(ours.feature, theirs.feature) and (ours.threshold == theirs.threshold)[inner].all()


def _kernel_matches() -> bool:
    """Deep trees on tied columns, twin columns and tiny gaps, where rounding decides many a split."""
    random = np.random.default_rng(0)
    X = (random.integers(5, size=(120, 5)) * [1, 1, 1, 1, 4e-8]).astype(np.float32)
    X[:, 3] = -X[:, 0]
    presorted = Presorted(import_module(MODULES[KERNEL]), X)
    presorted.agrees = True
    limits, weights = Limits(12, 2, 1, 4, 0.0, 0.0, None, 0.0), random.random(len(X))
    for criterion, n_classes, y in (
        ("squared_error", 0, random.normal(size=len(X))),
        ("gini", 3, random.integers(3, size=len(X))),
    ):
        ours, theirs = (
            RoundBuilder(X, limits, criterion, columns, n_classes=n_classes).build(y, weights, 7)
            for columns in (presorted, None)
        )
        answers = [tree.predict(X).argmax(axis=1) if n_classes else tree.predict(X) for tree in (ours, theirs)]
        if not (_same_splits(ours, theirs) and np.array_equal(*answers)):
            return False
    return True
