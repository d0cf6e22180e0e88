"""Three ways to grow one sample's tree for each of several sets of limits."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.tree import NODE_DTYPE, Drawn, Limits, TreeBuilder
from foldwise.families.tree.family import Family
from foldwise.families.tree.kernels.ranks import as_columns, unranked_features
from foldwise.families.tree.reuse import predict_with_reuse, unshared
from foldwise.families.tree.samples import Sample
from foldwise.families.tree.table import dense
from foldwise.rules.allowance import modest_memory


class Grown(NamedTuple):
    predictions: np.ndarray  # [limits, row of the queries, output, class]
    seconds: np.ndarray  # what each tree would have cost alone


Grow = Callable[[Sample, Sequence[Limits]], Grown]
"""Serves one thread. The limits come in the order of `sharing_order`."""
Grower = Callable[[Family, int], Grow]
"""Takes the bytes that it may spend on sharing."""


def sharing_order(limits: Limits) -> tuple[float, ...]:
    """Trees that may serve others go first: those with small leaves, and then those with loose limits."""
    return *unshared(limits), -(limits.max_leaf_nodes or 0), -limits.max_depth, limits.min_samples_split


def counted(kernel: ModuleType, family: Family, memory: int) -> Grow:
    """All trees in one call of the kernel that shares split searches."""
    table, total_weight = family.table, family.whole_total
    targets = kernel.new_targets(table.y[:, 0], table.n_classes[0], family.criterion, total_weight)
    queries = as_columns(np.nan_to_num(dense(table.queries), nan=np.inf))
    bench = kernel.new_bench(table.features, queries, targets, len(family.trees_by_limits), memory)

    @lru_cache(maxsize=1)
    def records(limits: Sequence[Limits]) -> np.ndarray:
        fields = attrgetter(*kernel.CANDIDATE.names)
        return np.array([fields(each) for each in limits], kernel.CANDIDATE)

    def grow(sample: Sample, limits: Sequence[Limits]) -> Grown:
        start, (predictions, shares) = perf_counter(), _empty(family, limits)
        leaf_weight = limits[0].min_leaf_weight(len(table.y), sample.weights)
        by_class = predictions.reshape(len(limits), -1, table.n_classes[0])
        kernel.grow_trees(bench, sample.weights, sample.seed, leaf_weight, records(limits), by_class, shares)
        return Grown(predictions, shares * (perf_counter() - start))

    return grow


def ordered(kernel: ModuleType, family: Family, memory: int) -> Grow:
    """Tree by tree, with the kernel that follows scikit-learn's order of rows."""
    table, builder = family.table, _builder(family)
    features = unranked_features(table.X) if family.splitter == "random" else table.features
    bench = kernel.new_bench(features, table.n_classes[0], family.criterion, NODE_DTYPE)
    bench.sums.y[:] = table.y[:, 0]
    last_sample, last_kind = None, None

    def build(sample: Sample, limits: Limits) -> Any:
        nonlocal last_sample, last_kind
        kind = unshared(limits) if limits.max_leaf_nodes is None else None
        follows = sample is last_sample and kind is not None and kind == last_kind
        last_sample, last_kind = sample, kind
        bench.sums.sample_weight[:] = sample.weights
        settings = _ordered_settings(kernel, family, limits, limits.min_leaf_weight(len(table.y), sample.weights))
        n_nodes, depth = kernel.grow_tree(bench, settings, sample.seed, follows)
        return builder.assemble(bench.tree.nodes[:n_nodes], bench.tree.values[:n_nodes], depth)

    return _one_by_one(family, builder, build, memory)


def _ordered_settings(kernel: ModuleType, family: Family, limits: Limits, min_leaf_weight: float) -> Any:
    return kernel.Settings(
        is_random=family.splitter == "random",
        max_depth=limits.max_depth,
        min_samples_split=limits.min_samples_split,
        min_samples_leaf=limits.min_samples_leaf,
        max_features=limits.max_features,
        max_leaf_nodes=int(limits.max_leaf_nodes or kernel.ANY_NUMBER_OF_LEAVES),
        min_impurity_decrease=limits.min_impurity_decrease,
        min_leaf_weight=min_leaf_weight,
        least_max_depth=family.tightest.max_depth,
        greatest_min_samples_split=family.tightest.min_samples_split,
    )


def direct(family: Family, memory: int) -> Grow:
    """Tree by tree, with scikit-learn's own builder."""
    builder, y = _builder(family), family.table.y
    return _one_by_one(
        family, builder, lambda sample, limits: builder.build(limits, y, sample.weights, Drawn(sample.seed)), memory
    )


def _one_by_one(family: Family, builder: TreeBuilder, build: Callable[[Sample, Limits], Any], memory: int) -> Grow:
    room = modest_memory(family.table.X, memory)

    def grow(sample: Sample, limits: Sequence[Limits]) -> Grown:
        grown = _empty(family, limits)
        trees = predict_with_reuse(partial(build, sample), builder.prune, limits, family.table.queries, room)
        for index, (predictions, seconds) in enumerate(trees):
            grown.predictions[index] = predictions.reshape(grown.predictions.shape[1:])
            grown.seconds[index] = seconds
        return grown

    return grow


def _builder(family: Family) -> TreeBuilder:
    return TreeBuilder(family.table.X, family.table.n_classes, family.criterion, family.splitter)


def _empty(family: Family, limits: Sequence[Limits]) -> Grown:
    return Grown(np.empty((len(limits), *family.table.prediction_shape)), np.empty(len(limits)))
