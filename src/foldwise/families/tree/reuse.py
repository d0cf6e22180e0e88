"""When one whole tree serves other limits than those that it was grown with."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.compat.tree import UNLIMITED, Limits

_PURE = np.finfo(np.float64).eps


@dataclass
class UnprunedTree:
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
