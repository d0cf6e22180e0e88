"""scikit-learn's tree builder, without the validation that `fit` repeats for every tree.

To fit many trees on one `X`::

    builder = TreeBuilder(X, n_classes=[1], criterion="squared_error")  # X: validated float32, dense or CSC
    limits = Limits.of(estimator.get_params(), X.shape)
    tree = builder.build(limits, y, sample_weight, random_state)  # what `estimator.tree_` would be
    tree.predict(queries), tree.apply(queries)  # float32, dense or CSR

Nothing here checks its input, and a caller's self-check must compare it with a real fit.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.tree import _classes, _tree, _utils

from foldwise.compat.releases import SINCE_1_8, SINCE_1_9, SINCE_1_10

UNLIMITED = 2**31 - 1
NODE_DTYPE = _tree.NODE_DTYPE
TREE_LEAF, TREE_UNDEFINED = -1, -2
_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0

# Kernels take these as arguments: their compiled code outlives an upgrade of scikit-learn.
FEATURE_THRESHOLD = np.float32(1e-7 if SINCE_1_8 else 0)
"""Closer values are not parted. Before 1.8, it was declared in a header, and so never set."""
SORTS_BY_INSERTION = SINCE_1_9
"""Whether the sort leaves fewer than 16 rows to a stable insertion sort."""
SUMS_MISSING_APART = not SINCE_1_9
MISSING_VALUES_MENDED = SINCE_1_8
"""Whether missing values make a feature vary, and all end up on their own side of a split."""
DRAWS_MISSING_SIDE_FIRST = SINCE_1_10
"""Whether an extra tree draws the side for missing values before the threshold."""
BOOTSTRAPS_BY_WEIGHT = SINCE_1_9
"""Whether a forest draws rows in proportion to their weights. Else it multiplies the weights by the counts."""


class Limits(NamedTuple):
    """A tree's parameters with shares and names turned into counts, so that equal trees have equal limits."""

    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_impurity_decrease: float
    min_weight_fraction_leaf: float
    max_leaf_nodes: int | None
    ccp_alpha: float

    @classmethod
    def of(cls, params: Mapping[str, Any], shape: tuple[int, int]) -> "Limits":
        """From the parameters of a tree, a forest or gradient boosting, and the training data's shape."""
        n_rows, n_features = shape
        leaf = _row_count(params["min_samples_leaf"], n_rows)
        return cls(
            UNLIMITED if params["max_depth"] is None else int(params["max_depth"]),
            max(_row_count(params["min_samples_split"], n_rows), 2 * leaf),
            leaf,
            min(max(_feature_count(params["max_features"], n_features), 1), n_features),
            float(params["min_impurity_decrease"]),
            params["min_weight_fraction_leaf"],
            params["max_leaf_nodes"],
            float(params["ccp_alpha"]),
        )

    def min_leaf_weight(self, n_rows: int, sample_weight: np.ndarray | None) -> float:
        if not self.min_weight_fraction_leaf:
            return 0.0
        return float(self.min_weight_fraction_leaf * (n_rows if sample_weight is None else sample_weight.sum()))


def _row_count(value: Any, n_rows: int) -> int:
    return int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)


def _feature_count(value: Any, n_features: int) -> int:
    if value is None:
        return n_features
    if isinstance(value, str):
        return int({"sqrt": np.sqrt, "log2": np.log2}[value](n_features))
    return int(value if isinstance(value, Integral) else value * n_features)


class Drawn(NamedTuple):
    """Stands in for a RandomState whose one draw is known, since seeding one costs as much as a small tree."""

    value: int

    def randint(self, low: int, high: int) -> int:
        return self.value


class TreeBuilder:
    """Builds the `tree_` of trees that have `X`, the kind of target, criterion and splitter in common.

    `n_classes` has an item for each output: 1 for regression.
    """

    def __init__(self, X: Any, n_classes: Sequence[int], criterion: str, splitter: str = "best") -> None:
        self._X = X
        self._n_classes = np.array(n_classes, dtype=np.intp)
        self._criterion = criterion
        self._splitter = (_classes.SPARSE_SPLITTERS if sparse.issparse(X) else _classes.DENSE_SPLITTERS)[splitter]
        self._has_missing = None if sparse.issparse(X) else missing_values_mask(X)

    def build(self, limits: Limits, y: np.ndarray, sample_weight: np.ndarray | None, random_state: Any) -> Any:
        """Build one tree. It takes one draw from `random_state`, a RandomState or `Drawn`.

        `y` (class numbers, for a classifier) and `sample_weight` are contiguous float64.
        """
        leaf, leaf_weight = limits.min_samples_leaf, limits.min_leaf_weight(len(y), sample_weight)
        splitter = self._splitter(self._new_criterion(), limits.max_features, leaf, leaf_weight, random_state, None)
        common = splitter, limits.min_samples_split, leaf, leaf_weight, limits.max_depth
        if limits.max_leaf_nodes is None:
            builder = _tree.DepthFirstTreeBuilder(*common, limits.min_impurity_decrease)
        else:
            builder = _tree.BestFirstTreeBuilder(*common, limits.max_leaf_nodes, limits.min_impurity_decrease)
        tree = self._new_tree()
        builder.build(tree, self._X, y.reshape(len(y), -1), sample_weight, self._has_missing)
        return self.prune(tree, limits.ccp_alpha)

    def prune(self, tree: Any, ccp_alpha: float) -> Any:
        """What an unpruned tree would be with this `ccp_alpha`."""
        if ccp_alpha == 0:
            return tree
        pruned = self._new_tree()
        _tree._build_pruned_tree_ccp(pruned, tree, ccp_alpha)
        return pruned

    def assemble(self, nodes: np.ndarray, values: np.ndarray, depth: int, is_best_first: bool = False) -> Any:
        """A tree with a copy of these `NODE_DTYPE` records and their values."""
        tree, values = self._new_tree(), values.reshape(len(nodes), len(self._n_classes), -1)
        if SINCE_1_10:
            nodes["split_kind"] = np.where(nodes["feature"] == TREE_UNDEFINED, _SPLIT_LEAF, _SPLIT_NUMERIC)
        if is_best_first:  # some leaves were waiting to be split
            is_leaf = nodes["left_child"] == TREE_LEAF
            nodes["feature"][is_leaf] = nodes["threshold"][is_leaf] = TREE_UNDEFINED
        tree.__setstate__({"max_depth": depth, "node_count": len(nodes), "nodes": nodes, "values": values})
        return tree

    def _new_criterion(self) -> Any:
        if self._criterion in _classes.CRITERIA_CLF:
            return _classes.CRITERIA_CLF[self._criterion](len(self._n_classes), self._n_classes)
        return _classes.CRITERIA_REG[self._criterion](len(self._n_classes), self._X.shape[0])

    def _new_tree(self) -> Any:
        return empty_tree(self._X.shape[1], self._n_classes)


def missing_values_mask(X: np.ndarray) -> np.ndarray:
    """The features in which trees look for missing values. Before 1.9, each row added at most one to them."""
    return np.asarray(np.isnan(X).any(axis=0) if SINCE_1_9 else _utils._any_isnan_axis0(X))


def empty_tree(n_features: int, n_classes: np.ndarray) -> Any:
    """A `tree_` without nodes, whose features are all numeric."""
    n_categories = [np.full(n_features, -1, np.intp)] if SINCE_1_10 else []
    return _tree.Tree(n_features, n_classes, len(n_classes), *n_categories)


def forest_class_weights(forest: Any, y: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray | None:
    """Each row's class weight, as this forest would find it from a 2-d `y`. The forest is spent."""
    forest.n_outputs_ = y.shape[1]
    return forest._validate_y_class_weight(y, *[sample_weight] * SINCE_1_9)[1]


def bootstrap_size(n_rows: int, max_samples: Any, weights: np.ndarray | None) -> int:
    from sklearn.ensemble._forest import _get_n_samples_bootstrap  # a lone tree needs no ensembles

    return int(_get_n_samples_bootstrap(n_rows, max_samples, *[weights] * SINCE_1_9))
