"""Three ways to grow one sample's tree for each of several sets of limits."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.tree import NODE_DTYPE, UNLIMITED, Drawn, Limits, TreeBuilder
from foldwise.families.tree.data import dense
from foldwise.families.tree.group import TreeGroup, TreeSample
from foldwise.families.tree.kernels.ranks import as_columns, unranked_features
from foldwise.rules.memory import modest_memory

_PURE = np.finfo(np.float64).eps

_TREES_KEPT = 8
_SHALLOW_DEPTH = 3
_VALUES_FOR_SHALLOW_CHECK = 200_000  # of larger data, each node tries only some features


@dataclass
class UnprunedTree:
    """A whole tree, which may serve other limits than those that it was grown with."""

    limits: Limits
    tree: Any
    queries: Any
    seconds: float

    def serves(self, other: Limits) -> bool:
        """Whether the other limits would search the same nodes. Even a search that fails moves later draws."""
        own = self.limits
        return (
            split_limits(own) == split_limits(other)
            and (own.max_depth == other.max_depth or self.tree.max_depth < other.max_depth < own.max_depth)
            and self._has_leaves_for(other)
            and (
                own.min_samples_split == other.min_samples_split
                or own.min_samples_split < other.min_samples_split <= self._smallest_searched
            )
        )

    def leaves(self, max_leaf_nodes: int | None) -> np.ndarray:
        """Of the queries. A tree grown best first numbers its nodes as it goes, so each smaller one is a prefix."""
        nodes = self._leaves
        if max_leaf_nodes is not None:
            while (is_beyond := nodes >= 2 * int(max_leaf_nodes) - 1).any():
                nodes = np.where(is_beyond, self._parents[nodes], nodes)
        return nodes

    def _has_leaves_for(self, other: Limits) -> bool:
        own, wanted = self.limits.max_leaf_nodes, other.max_leaf_nodes
        if own is None or wanted is None or own == wanted:
            return own == wanted
        return wanted < own and (not other.ccp_alpha or self.tree.node_count < 2 * wanted)

    @cached_property
    def _leaves(self) -> np.ndarray:
        return self.tree.apply(self.queries)

    @cached_property
    def _parents(self) -> np.ndarray:
        parents, inner = np.zeros(self.tree.node_count, np.intp), np.flatnonzero(self.tree.children_left > 0)
        parents[self.tree.children_left[inner]] = parents[self.tree.children_right[inner]] = inner
        return parents

    @cached_property
    def _smallest_searched(self) -> int:
        """At most the size of the smallest node that was searched."""
        sizes = self.tree.n_node_samples
        may_have_been = (sizes >= self.limits.min_samples_split) & ~(self.tree.impurity <= _PURE)
        return int(sizes.min(where=may_have_been, initial=UNLIMITED))


def split_limits(limits: Limits) -> tuple[float, ...]:
    """The limits that can change the split of any node, the root included."""
    return limits.min_samples_leaf, limits.max_features, limits.min_impurity_decrease


def sharing_order(limits: Limits) -> tuple[float, ...]:
    """Trees that may serve others go first: those with small leaves, and then those with loose limits."""
    return *split_limits(limits), -(limits.max_leaf_nodes or 0), -limits.max_depth, limits.min_samples_split


def shallow_limits(limits: Limits, n_rows: int) -> Limits:
    """Those of a tree that is cheap enough to grow twice, for a comparison with the library."""
    n_features = min(limits.max_features, max(2, _VALUES_FOR_SHALLOW_CHECK // n_rows))
    return limits._replace(max_depth=min(limits.max_depth, _SHALLOW_DEPTH), max_features=n_features)


class TreePredictions(NamedTuple):
    values: np.ndarray  # [limits, row of the queries, output, class]
    seconds: np.ndarray  # what each tree would have cost alone


class Grower(ABC):
    """Serves one thread, and may spend `memory` bytes on sharing."""

    def __init__(self, group: TreeGroup, memory: int) -> None:
        self.group, self.data = group, group.data

    @cached_property
    def _builder(self) -> TreeBuilder:
        return TreeBuilder(self.data.X, self.data.n_classes, self.group.criterion, self.group.splitter)

    @abstractmethod
    def build(self, sample: TreeSample, limits: Limits) -> Any:
        """What the estimator's `tree_` would be. Only the library's builder applies `ccp_alpha`."""

    @abstractmethod
    def grow(self, sample: TreeSample, wanted: Sequence[Limits]) -> TreePredictions:
        """The limits come in `sharing_order`."""

    def _new_predictions(self, n_trees: int) -> TreePredictions:
        return TreePredictions(np.empty((n_trees, *self.data.prediction_shape)), np.empty(n_trees))


class LibraryGrower(Grower):
    """Tree by tree, with scikit-learn's own builder. A recent tree serves all the limits that it can."""

    def __init__(self, group: TreeGroup, memory: int) -> None:
        super().__init__(group, memory)
        self._memory = modest_memory(self.data.X, memory)

    def build(self, sample: TreeSample, limits: Limits) -> Any:
        return self._builder.build(limits, self.data.y, sample.weights, Drawn(sample.seed))

    def grow(self, sample: TreeSample, wanted: Sequence[Limits]) -> TreePredictions:
        predictions, queries = self._new_predictions(len(wanted)), self.data.queries
        recent: deque[UnprunedTree] = deque(maxlen=_TREES_KEPT)
        for index, limits in enumerate(wanted):
            source = next((kept for kept in recent if kept.serves(limits)), None)
            if source is None:
                while sum(kept.tree.value.nbytes for kept in recent) > self._memory:
                    recent.pop()
                start = perf_counter()
                tree = self.build(sample, limits._replace(ccp_alpha=0.0) if limits.ccp_alpha else limits)
                recent.appendleft(source := UnprunedTree(limits, tree, queries, perf_counter() - start))
            tree = self._builder.prune(source.tree, limits.ccp_alpha)
            leaves = tree.apply(queries) if limits.ccp_alpha else source.leaves(limits.max_leaf_nodes)
            tree.value.take(leaves, axis=0, out=predictions.values[index], mode="clip")  # "raise" would copy
            predictions.seconds[index] = source.seconds
        return predictions


class SortGrower(LibraryGrower):
    """Tree by tree, with the kernel that follows scikit-learn's order of rows."""

    def __init__(self, group: TreeGroup, memory: int) -> None:
        from foldwise.families.tree.kernels import sort_builder

        super().__init__(group, memory)
        is_random = group.splitter == "random"
        features = unranked_features(self.data.X) if is_random else self.data.features
        self._buffers = sort_builder.new_buffers(features, is_random, self.data.n_classes[0], group.criterion)
        self._buffers.criterion.y[:] = self.data.y[:, 0]
        self._build_tree, self._tightest = sort_builder.build_tree, _as_numbers(group.tightest)
        self._last: tuple[TreeSample | None, object] = None, None

    def build(self, sample: TreeSample, limits: Limits) -> Any:
        buffers, key = self._buffers, (split_limits(limits), limits.max_leaf_nodes)
        resumes = limits.max_leaf_nodes is None and self._last[0] is sample and self._last[1] == key
        self._last = sample, key
        buffers.criterion.sample_weight[:] = sample.weights
        min_weight_leaf = limits.min_leaf_weight(len(sample.weights), sample.weights)
        n_nodes, depth = self._build_tree(
            buffers, _as_numbers(limits), self._tightest, min_weight_leaf, sample.seed, resumes
        )
        nodes, values = buffers.tree.nodes[:n_nodes], buffers.tree.values[:n_nodes]
        return self._builder.assemble(nodes, values, depth, is_best_first=limits.max_leaf_nodes is not None)


def _as_numbers(limits: Limits) -> Limits:
    """With the same types for any parameters, so that the kernel is compiled once."""
    return limits._replace(max_leaf_nodes=int(limits.max_leaf_nodes or 0), min_weight_fraction_leaf=0.0)


class HistogramGrower(Grower):
    """All of a sample's trees in one call of the kernel in which they reuse each other's splits."""

    def __init__(self, group: TreeGroup, memory: int) -> None:
        from foldwise.families.tree.kernels import histogram_builder as kernel

        super().__init__(group, memory)
        data, total_weight = self.data, group.whole_total
        assert total_weight is not None
        targets = kernel.new_targets(data.y[:, 0], data.n_classes[0], group.criterion, total_weight)
        queries = as_columns(np.nan_to_num(dense(data.queries), nan=np.inf))
        n_candidates = len(group.trees_by_limits)
        self.buffers = kernel.new_buffers(data.features, data.packed_ranks, queries, targets, n_candidates, memory)
        self._kernel, self._candidates = kernel, np.empty(0, kernel.CANDIDATE)
        self._wanted: Sequence[Limits] = ()

    def build(self, sample: TreeSample, limits: Limits) -> Any:
        self.grow(sample, [limits])
        most_nodes = self.buffers.memo.counts[0]["nodes"]
        nodes, values = np.zeros(most_nodes, NODE_DTYPE), np.empty((most_nodes, self.data.n_classes[0]))
        n_nodes, depth = self._kernel.write_tree(self.buffers, limits.min_impurity_decrease, nodes, values)
        return self._builder.assemble(nodes[:n_nodes], values[:n_nodes], depth)

    def grow(self, sample: TreeSample, wanted: Sequence[Limits]) -> TreePredictions:
        start, (values, shares) = perf_counter(), self._new_predictions(len(wanted))
        if wanted is not self._wanted:
            fields = attrgetter(*self._kernel.CANDIDATE.names or ())
            self._wanted, self._candidates = wanted, np.array(list(map(fields, wanted)), self._kernel.CANDIDATE)
        weights, seed = sample
        min_weight_leaf = wanted[0].min_leaf_weight(len(weights), weights)
        by_class = values.reshape(*values.shape[:2], self.data.n_classes[0])
        self._kernel.build_trees(self.buffers, weights, seed, min_weight_leaf, self._candidates, by_class, shares)
        return TreePredictions(values, shares * (perf_counter() - start))
