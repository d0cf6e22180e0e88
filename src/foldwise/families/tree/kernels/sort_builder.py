"""Grow one tree, with every sum in scikit-learn's order, into the arrays that its own trees are made of.

Follows `DepthFirstTreeBuilder` and `BestFirstTreeBuilder` in sklearn/tree/_tree.pyx (1.9).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.tree import (
    DRAWS_MISSING_SIDE_FIRST,
    NODE_DTYPE,
    SUMS_MISSING_APART,
    TREE_LEAF,
    TREE_UNDEFINED,
    Limits,
)
from foldwise.families.tree.kernels import criterion as criteria
from foldwise.families.tree.kernels import feature_sampler as sampling
from foldwise.families.tree.kernels import missing_apart
from foldwise.families.tree.kernels.criterion import Criterion
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE, DrawState, FeatureSampler
from foldwise.families.tree.kernels.impurity import EPSILON, impurity_improvement
from foldwise.families.tree.kernels.missing_apart import MissingApart, new_missing_apart
from foldwise.families.tree.kernels.ranks import Features
from foldwise.families.tree.kernels.sorting import Sorter, copy_items, new_sorter
from foldwise.families.tree.kernels.splitter import (
    NodeSamples,
    SplitRecord,
    best_split,
    partition_samples,
    random_split,
)
from foldwise.jit.decorators import compact_jit, compact_step
from foldwise.jit.heap import heap_pop, heap_push

# A node that is yet to be made: its range of the keys, and what its parent hands down.
_STACK_RECORD = np.dtype(
    [(name, np.int64) for name in ("start", "end", "depth", "n_constant_features", "parent")]
    + [("is_left", np.bool_), ("impurity", np.float64)],
    align=True,
)
_COUNTS = np.dtype([(name, np.int64) for name in ("stack", "nodes", "leaves", "depth")])


class NodeArrays(NamedTuple):
    nodes: np.ndarray
    values: np.ndarray  # [node, class]
    improvements: np.ndarray
    records: np.ndarray  # those of each node's two children, the left first, and then the root's


class BuilderState(NamedTuple):
    """How far a tree has grown. Nodes are not part of it: later growth only renews the links of existing ones."""

    keys: np.ndarray  # the sample's rows, node by node
    sampler: FeatureSampler
    stack: np.ndarray  # of positions in `records`
    counts: np.ndarray


class SortBuffers(NamedTuple):
    """Everything that growing reads and writes, made once for all trees. One thread may use it."""

    features: Features
    is_random: bool
    criterion: Criterion
    sorter: Sorter
    tree: NodeArrays
    frontier: np.ndarray
    state: BuilderState
    checkpoint: BuilderState
    apart: MissingApart | None  # numba leaves out the code for it, where a function's argument is None
    draws_side_first: bool = DRAWS_MISSING_SIDE_FIRST


def new_buffers(features: Features, is_random: bool, n_classes: int, criterion: str) -> SortBuffers:
    n_features, n_rows = features.columns.shape
    nodes, records = np.zeros(2 * n_rows, NODE_DTYPE), np.zeros(4 * n_rows + 1, _STACK_RECORD)
    return SortBuffers(
        features,
        is_random,
        criteria.new_criterion(n_rows, n_classes, criterion),
        new_sorter(n_rows),
        NodeArrays(nodes, np.zeros((len(nodes), n_classes)), np.zeros(len(nodes)), records),
        frontier=np.zeros(n_rows + 1, np.int64),
        state=_new_state(n_rows, n_features),
        checkpoint=_new_state(n_rows, n_features),
        apart=new_missing_apart(features.columns, n_classes) if SUMS_MISSING_APART else None,
    )


def _new_state(n_rows: int, n_features: int) -> BuilderState:
    keys, stack = np.zeros(n_rows, np.int64), np.zeros(n_rows + 1, np.int64)
    return BuilderState(keys, sampling.new_sampler(n_features), stack, np.zeros(1, _COUNTS))


@compact_jit
def build_tree(
    buffers: SortBuffers, limits: Limits, tightest: Limits, min_weight_leaf: float, seed: int, resumes: bool
) -> tuple[int, int]:
    """Grow `buffers.tree` on the targets and weights in `buffers.criterion`. Return its node count and depth.

    A `max_leaf_nodes` of 0 means depth first. Such trees, if they differ only in `max_depth` and `min_samples_split`,
    are the same until the first node that the `tightest` limits do not search. That is little more than the
    leftmost path, but it has the largest nodes. So a checkpoint is kept there, from which the next tree `resumes`.
    """
    tree, state, checkpoint, counts = buffers.tree, buffers.state, buffers.checkpoint, buffers.state.counts[0]
    if resumes and checkpoint.counts[0].stack:
        _copy_state(checkpoint, state)
    else:
        checkpoint.counts[0].stack = 0
        _push_root(state, buffers.criterion.sample_weight, tree.records, seed)
    n_frontier = 0
    while counts.stack:
        record, node_id = tree.records[state.stack[counts.stack - 1]], counts.nodes
        if checkpoint.counts[0].stack == 0 and _may_diverge(record, limits, tightest):
            _copy_state(state, checkpoint)
        _add_split_node(buffers, limits, min_weight_leaf, record, node_id)
        counts.stack, counts.nodes, counts.depth = counts.stack - 1, node_id + 1, max(counts.depth, record.depth)
        if limits.max_leaf_nodes:
            n_frontier = heap_push(buffers.frontier, n_frontier, tree.improvements, node_id)
            if counts.stack or counts.leaves == limits.max_leaf_nodes:
                continue
            node_id, n_frontier = heap_pop(buffers.frontier, n_frontier, tree.improvements)
            while n_frontier and tree.nodes[node_id].feature == TREE_UNDEFINED:
                node_id, n_frontier = heap_pop(buffers.frontier, n_frontier, tree.improvements)
        if tree.nodes[node_id].feature != TREE_UNDEFINED:
            state.stack[counts.stack], state.stack[counts.stack + 1] = 2 * node_id + 1, 2 * node_id
            counts.stack, counts.leaves = counts.stack + 2, counts.leaves + 1
    return counts.nodes, counts.depth


@compact_step
def _push_root(state: BuilderState, sample_weight: np.ndarray, records: np.ndarray, seed: int) -> None:
    n_rows, counts = 0, state.counts[0]
    for row in range(len(sample_weight)):
        state.keys[n_rows] = row
        n_rows += sample_weight[row] != 0.0
    records[-1].end, records[-1].impurity, state.stack[0] = n_rows, math.inf, len(records) - 1
    counts.stack, counts.nodes, counts.leaves, counts.depth = 1, 0, 1, 0
    sampling.reset_sampler(state.sampler, seed)


@compact_step
def _may_diverge(record: Any, limits: Limits, tightest: Limits) -> bool:
    """Whether some trees may search a node that others leave alone."""
    n_rows = record.end - record.start
    some_stop = record.depth >= tightest.max_depth or n_rows < tightest.min_samples_split
    return some_stop and n_rows >= 2 * limits.min_samples_leaf and not record.impurity <= EPSILON


@compact_step
def _copy_state(source: BuilderState, target: BuilderState) -> None:
    target.counts[0] = source.counts[0]
    copy_items(source.keys, target.keys)
    copy_items(source.stack[: source.counts[0].stack], target.stack)
    copy_items(source.sampler.features, target.sampler.features)
    copy_items(source.sampler.constant_features, target.sampler.constant_features)
    copy_items(source.sampler.rand_r_state, target.sampler.rand_r_state)


@compact_step
def _add_split_node(buffers: SortBuffers, limits: Limits, min_weight_leaf: float, record: Any, node_id: int) -> None:
    """Add a leaf. If it can be split, give it a feature, a threshold and its children's records."""
    tree, criterion, keys = buffers.tree, buffers.criterion, buffers.state.keys[record.start : record.end]
    weight, squares = criteria.criterion_init(criterion, keys), criteria.sum_squares(criterion, keys)
    if node_id == 0:
        record.impurity = criteria.impurity_of(criterion.kind, criterion.sum_total, squares, weight)
    _add_leaf(tree, node_id, record, criterion.sum_total, weight)
    is_small = len(keys) < limits.min_samples_split or weight < 2 * min_weight_leaf
    if is_small or record.depth >= limits.max_depth or record.impurity <= EPSILON:
        return
    samples = NodeSamples(keys, weight, limits.min_samples_leaf, min_weight_leaf, buffers.features.feature_threshold)
    feature, split, is_partitioned, n_constants = _node_split(
        buffers, samples, record.n_constant_features, limits.max_features
    )
    if feature == NO_FEATURE:
        return
    left, right = _divide(buffers, buffers.apart, samples, squares, feature, split, is_partitioned)
    improvement = impurity_improvement(tree.nodes[0].weighted_n_node_samples, (weight, record.impurity), left, right)
    if improvement + EPSILON < limits.min_impurity_decrease:
        return
    node, tree.improvements[node_id] = tree.nodes[node_id], improvement
    node.feature, node.threshold, node.missing_go_to_left = feature, split.threshold, split.missing_go_to_left
    first, second, pos = tree.records[2 * node_id], tree.records[2 * node_id + 1], record.start + split.n_left
    first.start, first.end, first.impurity, first.is_left = record.start, pos, left[1], True
    second.start, second.end, second.impurity, second.is_left = pos, record.end, right[1], False
    first.parent = second.parent = node_id
    first.depth = second.depth = record.depth + 1
    first.n_constant_features = second.n_constant_features = 0 if limits.max_leaf_nodes else n_constants


@compact_step
def _add_leaf(tree: NodeArrays, node_id: int, record: Any, sum_total: np.ndarray, weight: float) -> None:
    node, tree.improvements[node_id] = tree.nodes[node_id], 0.0
    node.left_child = node.right_child = TREE_LEAF
    node.feature = node.threshold = TREE_UNDEFINED
    node.missing_go_to_left = False
    node.impurity, node.n_node_samples, node.weighted_n_node_samples = (
        record.impurity,
        record.end - record.start,
        weight,
    )
    for label in range(len(sum_total)):
        tree.values[node_id, label] = sum_total[label] / weight
    if record.is_left:
        tree.nodes[record.parent].left_child = node_id
    elif node_id:
        tree.nodes[record.parent].right_child = node_id


@compact_step
def _node_split(
    buffers: SortBuffers, samples: NodeSamples, n_constants: int, max_features: int
) -> tuple[int, SplitRecord, bool, int]:
    """The best feature drawn, its split, whether the rows are partitioned by it, and how many features are constant."""
    sampler = buffers.state.sampler
    best, best_feature, feature = SplitRecord(-math.inf, 0.0, False, 0), NO_FEATURE, NO_FEATURE
    draws = DrawState(n_constants, 0, 0, len(sampler.features))
    while True:
        draws, f_j = sampling.draw_feature(sampler, draws, max_features)
        if f_j == NO_FEATURE:
            break
        feature = sampler.features[f_j]
        split, is_constant = _try_feature(buffers, buffers.apart, samples, feature)
        draws = sampling.mark_feature(sampler, draws, f_j, is_constant)
        if split.proxy_improvement > best.proxy_improvement:
            best, best_feature = split, feature
    return best_feature, best, buffers.is_random and feature == best_feature, sampling.finish_draws(sampler, draws)


@compact_step
def _try_feature(
    buffers: SortBuffers, apart: MissingApart | None, samples: NodeSamples, feature: int
) -> tuple[SplitRecord, bool]:
    features, criterion, sorter = buffers.features, buffers.criterion, buffers.sorter
    if buffers.is_random:
        values, sampler = features.columns[feature], buffers.state.sampler
        if apart is not None and apart.in_feature[feature]:
            return missing_apart.random_split(samples, values, criterion, sorter, sampler, apart)
        return random_split(samples, values, criterion, sorter, sampler, buffers.draws_side_first)
    levels = features.levels[features.starts[feature] : features.starts[feature + 1]]
    if apart is not None and apart.in_feature[feature]:
        return missing_apart.best_split(samples, features.ranks[feature], levels, criterion, sorter, apart)
    return best_split(samples, features.ranks[feature], levels, criterion, sorter)


@compact_step
def _divide(
    buffers: SortBuffers,
    apart: MissingApart | None,
    samples: NodeSamples,
    squares: float,
    feature: int,
    split: SplitRecord,
    is_partitioned: bool,
) -> tuple[tuple[float, float], tuple[float, float]]:
    """Put the rows that go left first. Return the weight and the impurity of each side."""
    values = buffers.features.columns[feature]
    if apart is not None and apart.in_feature[feature]:
        return missing_apart.divide(samples, values, buffers.criterion, squares, split, is_partitioned, apart)
    if not is_partitioned:
        partition_samples(samples.keys, values, split.threshold, split.missing_go_to_left, buffers.sorter)
    return criteria.children_impurity(buffers.criterion, samples.keys, samples.weight, squares, split.n_left)
