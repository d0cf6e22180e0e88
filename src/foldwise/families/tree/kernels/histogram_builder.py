"""Grow one tree for each of many candidates on one sample, where all sums are whole numbers.

Each is the tree of `DepthFirstTreeBuilder` in sklearn/tree/_tree.pyx (1.9). Only the last can be written out.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from foldwise.compat.tree import TREE_LEAF, TREE_UNDEFINED
from foldwise.families.tree.kernels import feature_sampler as sampling
from foldwise.families.tree.kernels import memo as memos
from foldwise.families.tree.kernels.cuts import Cuts, FeatureScan, SmallestLeaf, accumulate, find_best, new_cuts
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE, DrawState, FeatureSampler
from foldwise.families.tree.kernels.histogram import IntTargets, LevelHistogram, enter_node, fill, new_histogram, unpack
from foldwise.families.tree.kernels.impurity import CRITERIA, ENTROPY, EPSILON, impurity_improvement
from foldwise.families.tree.kernels.memo import NO_NODE, ROOT, Memo, TalliedSplit
from foldwise.families.tree.kernels.ranks import Features, PackedRanks
from foldwise.jit.decorators import compact_jit, compact_step

CANDIDATE = np.dtype(
    [(name, np.int64) for name in ("max_depth", "min_samples_split", "min_samples_leaf", "max_features")]
    + [("min_impurity_decrease", np.float64)]
)


class HistogramBuffers(NamedTuple):
    """Everything that growing reads and writes, made once for all trees. One thread may use it."""

    features: Features
    packed: PackedRanks
    queries: np.ndarray  # [feature, row] -> value, or infinity for a missing one
    targets: IntTargets
    histogram: LevelHistogram
    cuts: Cuts
    memo: Memo
    sampler: FeatureSampler
    stack: np.ndarray  # of nodes, each with its number of inherited constants, or its parent


def new_targets(y: np.ndarray, n_classes: int, criterion: str, total_weight: int) -> IntTargets:
    weight_shift = len(y).bit_length()
    weights = np.arange(total_weight + 1.0 if CRITERIA[criterion] == ENTROPY else 0.0)
    return IntTargets(
        CRITERIA[criterion],
        n_classes,
        weight_shift,
        weight_shift + total_weight.bit_length(),
        y.astype(np.int32),
        np.zeros(len(y), np.int64),
        xlogy(weights, weights),
        np.zeros(n_classes, np.uint32),
    )


def new_buffers(
    features: Features, packed: PackedRanks, queries: np.ndarray, targets: IntTargets, n_candidates: int, memory: int
) -> HistogramBuffers:
    n_features, n_rows = features.columns.shape
    return HistogramBuffers(
        features,
        packed,
        queries,
        targets,
        new_histogram(n_rows, features.most_levels, targets.n_classes),
        new_cuts(features.most_levels, targets.n_classes, features.feature_threshold),
        memos.new_memo((n_features, n_rows), queries.shape[1], targets.n_classes, n_candidates, memory),
        sampling.new_sampler(n_features),
        np.zeros((n_rows + 1, 2), np.int64),
    )


@compact_jit
def build_trees(
    buffers: HistogramBuffers,
    weights: np.ndarray,
    seed: int,
    min_weight_leaf: float,
    candidates: np.ndarray,
    predictions: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Fill in `predictions[candidate, query, class]`, and the share of the work that each would have alone.

    Candidates share most in ascending order of `min_samples_leaf`.
    """
    memo = buffers.memo
    _init_root(memo, buffers.targets, weights)
    memo.counts[0].rows_scanned = len(weights)
    for index in range(len(candidates)):
        if index == 0 or memo.counts[0].nodes + 2 * memo.nodes[ROOT].end > len(memo.nodes):
            memos.forget(memo)
        sampling.reset_sampler(buffers.sampler, seed)
        leaf = SmallestLeaf(candidates[index].min_samples_leaf, min_weight_leaf)
        shares[index] = len(weights) + _build_tree(buffers, candidates[index], leaf, predictions[index])
    for index in range(len(candidates)):
        shares[index] /= memo.counts[0].rows_scanned


@compact_jit
def write_tree(
    buffers: HistogramBuffers, min_impurity_decrease: float, nodes: np.ndarray, values: np.ndarray
) -> tuple[int, int]:
    """After `build_trees` for one candidate, fill in scikit-learn's zeroed arrays. Return the node count and depth."""
    memo, targets, stack = buffers.memo, buffers.targets, buffers.stack
    stack[0, 0], stack[0, 1] = ROOT, TREE_UNDEFINED
    n_stacked, n_nodes, depth = 1, 0, 0
    while n_stacked:
        n_stacked -= 1
        node, written = memo.nodes[stack[n_stacked, 0]], nodes[n_nodes]
        if stack[n_stacked, 1] != TREE_UNDEFINED:
            nodes[stack[n_stacked, 1]].right_child = n_nodes
        weight, pair = memos.sum_node(memo, targets, node), node.first_pair
        written.impurity, written.weighted_n_node_samples = node.impurity, weight
        written.n_node_samples = node.end - node.start
        for label in range(targets.n_classes):
            values[n_nodes, label] = memo.sums[label] / weight
        if _is_leaf(memo.nodes, targets, node, pair, min_impurity_decrease):
            written.left_child = written.right_child = TREE_LEAF
            written.feature = written.threshold = TREE_UNDEFINED
        else:
            left, written.left_child = memo.nodes[pair], n_nodes + 1
            written.feature, written.threshold = left.feature, left.threshold
            written.missing_go_to_left = left.missing_left
            stack[n_stacked, 0], stack[n_stacked, 1] = pair + 1, n_nodes
            stack[n_stacked + 1, 0], stack[n_stacked + 1, 1] = pair, TREE_UNDEFINED
            n_stacked += 2
        n_nodes, depth = n_nodes + 1, max(depth, node.depth)
    return n_nodes, depth


@compact_step
def _init_root(memo: Memo, targets: IntTargets, weights: np.ndarray) -> None:
    n_rows = tally = 0
    for row in range(len(weights)):
        weight = int(weights[row])
        total = weight * targets.y[row] if targets.n_classes <= 2 else 0
        targets.tallies[row] = (weight > 0) + (weight << targets.weight_shift) + (total << targets.sum_shift)
        tally += targets.tallies[row]
        memo.rows[n_rows] = row
        n_rows += weight > 0
    root = memo.nodes[ROOT]
    root.end, root.query_end, root.tally = n_rows, len(memo.query_rows), tally
    root.impurity = memos.impurity_of(memo, targets, root)


@compact_step
def _build_tree(buffers: HistogramBuffers, candidate: Any, leaf: SmallestLeaf, predictions: np.ndarray) -> int:
    """Walk one candidate's tree, depth first. Return how many rows it would have scanned alone."""
    memo, targets, stack = buffers.memo, buffers.targets, buffers.stack
    stack[0, 0], stack[0, 1] = ROOT, 0
    n_stacked, rows_scanned = 1, 0
    while n_stacked:
        n_stacked -= 1
        node_id, constants = stack[n_stacked, 0], stack[n_stacked, 1]
        node, pair = memo.nodes[node_id], NO_NODE
        if _may_split(targets, node, candidate, leaf):
            split, constants = _node_split(buffers, node_id, constants, candidate.max_features, leaf)
            rows_scanned += (node.end - node.start) * candidate.max_features
            if split.feature != NO_FEATURE:
                pair = memos.children(memo, targets, buffers.features, buffers.queries, node, split)
        if _is_leaf(memo.nodes, targets, node, pair, candidate.min_impurity_decrease):
            _predict(memo, targets, node, predictions)
            continue
        for child in (pair + 1, pair):
            stack[n_stacked, 0], stack[n_stacked, 1] = child, constants
            n_stacked += 1
    return rows_scanned


@compact_step
def _may_split(targets: IntTargets, node: Any, candidate: Any, leaf: SmallestLeaf) -> bool:
    count, weight, _ = unpack(targets, node.tally)
    is_large = (count >= candidate.min_samples_split) & (weight >= 2 * leaf.weight)
    return is_large & (node.depth < candidate.max_depth) & (node.impurity > EPSILON)


@compact_step
def _node_split(
    buffers: HistogramBuffers, node_id: int, constants: int, max_features: int, leaf: SmallestLeaf
) -> tuple[TalliedSplit, int]:
    """The best split by the features drawn, and how many features are now known to be constant."""
    sampler, memo, targets = buffers.sampler, buffers.memo, buffers.targets
    node = memo.nodes[node_id]
    rows = memo.rows[node.start : node.end]
    best, best_proxy = TalliedSplit(NO_FEATURE, 0.0, False, 0, 0), -math.inf
    draws, n_present = DrawState(constants, 0, 0, len(sampler.features)), -1
    while True:
        draws, f_j = sampling.draw_feature(sampler, draws, max_features)
        if f_j == NO_FEATURE:
            return best, sampling.finish_draws(sampler, draws)
        feature = sampler.features[f_j]
        key = node_id * len(sampler.features) + feature
        slot, is_known = memos.split_slot(memo, key, len(rows))
        found = memo.splits[slot]
        if not is_known or not _still_best(targets, found, leaf.rows):
            found.key = key
            if n_present < 0:  # the node's first scan
                enter_node(buffers.histogram, targets, rows)
                n_present = memos.number_classes(memo, targets, node) if targets.n_classes > 2 else 0
            _scan(buffers, rows, feature, n_present, leaf, found)
        draws = sampling.mark_feature(sampler, draws, f_j, found.is_constant)
        if found.proxy > best_proxy:
            best = TalliedSplit(feature, found.threshold, found.missing_left, found.left, found.last_rank)
            best_proxy = found.proxy


@compact_step
def _scan(
    buffers: HistogramBuffers, rows: np.ndarray, feature: int, n_present: int, leaf: SmallestLeaf, split: Any
) -> None:
    features = buffers.features
    levels = features.levels[features.starts[feature] : features.starts[feature + 1]]
    occupied, slots = fill(buffers.histogram, buffers.targets, features, buffers.packed, feature, rows)
    whole = accumulate(buffers.cuts, buffers.histogram, levels, occupied, slots, n_present)
    find_best(split, buffers.cuts, buffers.targets, FeatureScan(levels, occupied, whole, n_present), leaf)
    split.n_rows, split.min_samples_leaf = len(rows), leaf.rows
    buffers.memo.counts[0].rows_scanned += len(rows)


@compact_step
def _still_best(targets: IntTargets, found: Any, min_samples_leaf: int) -> bool:
    """The best of some cuts is also the best of any fewer that include it."""
    n_left = unpack(targets, found.left)[0]
    is_allowed = min(n_left, found.n_rows - n_left) >= min_samples_leaf
    return (found.min_samples_leaf <= min_samples_leaf) & (is_allowed | (found.proxy == -math.inf))


@compact_step
def _is_leaf(nodes: np.ndarray, targets: IntTargets, node: Any, pair: int, min_impurity_decrease: float) -> bool:
    return pair == NO_NODE or _improvement(nodes, targets, node, pair) + EPSILON < min_impurity_decrease


@compact_step
def _improvement(nodes: np.ndarray, targets: IntTargets, node: Any, pair: int) -> float:
    left, right = nodes[pair], nodes[pair + 1]
    return impurity_improvement(
        float(unpack(targets, nodes[ROOT].tally)[1]),
        (float(unpack(targets, node.tally)[1]), node.impurity),
        (float(unpack(targets, left.tally)[1]), left.impurity),
        (float(unpack(targets, right.tally)[1]), right.impurity),
    )


@compact_step
def _predict(memo: Memo, targets: IntTargets, leaf: Any, predictions: np.ndarray) -> None:
    if leaf.query_start == leaf.query_end:
        return
    weight = memos.sum_node(memo, targets, leaf)
    for label in range(targets.n_classes):
        value = memo.sums[label] / weight
        for row in memo.query_rows[leaf.query_start : leaf.query_end]:
            predictions[row, label] = value
