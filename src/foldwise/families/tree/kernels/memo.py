"""The nodes that any candidate has reached on the present sample, and the splits found in them.

A node is a path of splits from the root, so it stands for the same rows whoever reaches it, and keeps
serving after the candidates' random streams have parted. Its rows, and the query rows that reach it,
are fixed ranges of two arrays. A range is rearranged whenever a candidate splits it another way.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.families.tree.kernels.histogram import IntTargets, unpack
from foldwise.families.tree.kernels.impurity import SQUARED_ERROR, class_impurity, variance
from foldwise.families.tree.kernels.ranks import Features
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned
from foldwise.jit.partition import partition

ROOT = NO_NODE = 0  # the root is nobody's child
_TREES_KEPT = 8
_MOST_SPLITS = 2**21
_ROWS_WORTH_KEEPING = 64  # once half of the room for splits is used
_SPARE = 0  # the slot of a split that is not kept
_LARGEST_VALUE = float(np.finfo(np.float32).max)

# Children come in pairs, the right after the left. The left one says which split made them.
_NODE = np.dtype(
    [(name, np.int32) for name in ("start", "end", "query_start", "query_end", "depth", "feature")]
    + [(name, np.int32) for name in ("first_pair", "next_pair", "arranged_for")]
    + [("missing_left", np.bool_), ("threshold", np.float64), ("tally", np.int64), ("impurity", np.float64)],
    align=True,
)
# The best split of one node by one feature, among those that leave `min_samples_leaf` rows on each side.
_SPLIT = np.dtype(
    [(name, np.int64) for name in ("key", "left", "last_rank")]
    + [
        ("proxy", np.float64),
        ("threshold", np.float64),
        ("n_rows", np.int32),
        ("min_samples_leaf", np.int32),
    ]
    + [("missing_left", np.bool_), ("is_constant", np.bool_)],
    align=True,
)
_COUNTS = np.dtype([("nodes", np.int64), ("splits", np.int64), ("rows_scanned", np.int64)])


class Memo(NamedTuple):
    nodes: np.ndarray
    splits: np.ndarray  # in the order found, so that few miss the processor's cache
    slots: np.ndarray  # a key's lowest bits -> where its split may be
    counts: np.ndarray
    rows: np.ndarray
    query_rows: np.ndarray
    spare_rows: np.ndarray
    sums: np.ndarray


def new_memo(shape: tuple[int, int], n_queries: int, n_classes: int, n_candidates: int, memory: int) -> Memo:
    """A memo that holds one tree, and more as far as `memory` goes."""
    n_features, n_rows = shape
    trees = min(n_candidates, _TREES_KEPT, max(1, memory // (4 * n_rows * _NODE.itemsize)))
    room = min(2 * n_rows * n_features, _MOST_SPLITS, memory // (2 * _SPLIT.itemsize))
    n_splits = 2 ** room.bit_length() // 2 if n_candidates > 1 and room else 1
    return Memo(
        nodes=np.zeros(2 * n_rows * trees, _NODE),
        splits=np.zeros(n_splits, _SPLIT),
        slots=np.zeros(n_splits, np.uint32),
        counts=np.zeros(1, _COUNTS),
        rows=np.zeros(n_rows, np.uint32),
        query_rows=np.arange(n_queries, dtype=np.uint32),
        spare_rows=np.zeros(max(n_rows, n_queries), np.uint32),
        sums=np.zeros(n_classes),
    )


@compact_step
def forget(memo: Memo) -> None:
    """Keep only the root. Slots need no clearing, since what they point to is checked."""
    counts, root = memo.counts[0], memo.nodes[ROOT]
    counts.nodes = counts.splits = 1
    root.first_pair = root.arranged_for = NO_NODE


@compact_step
def split_slot(memo: Memo, key: int, n_rows: int) -> tuple[int, bool]:
    """Where the split with this key belongs, and whether it is there. Large nodes go before small ones."""
    counts, place = memo.counts[0], unsigned(key & (len(memo.slots) - 1))
    slot = np.int64(memo.slots[place])
    if _SPARE < slot < counts.splits:
        held = memo.splits[unsigned(slot)]
        if held.key == key:
            return int(slot), True
        if unsigned(held.key & (len(memo.slots) - 1)) == place:
            return _SPARE if held.n_rows > n_rows else int(slot), False
    if counts.splits >= len(memo.splits) >> (n_rows < _ROWS_WORTH_KEEPING):
        return _SPARE, False
    memo.slots[place] = counts.splits
    counts.splits += 1
    return counts.splits - 1, False


@compact_step
def sum_node(memo: Memo, targets: IntTargets, node: Any) -> float:
    """Put a node's class weights, or the sum of its targets, into `memo.sums`, and return its weight."""
    _, weight, total = unpack(targets, node.tally)
    if targets.n_classes <= 2:
        memo.sums[0] = weight - total
        memo.sums[-1] = total
        return float(weight)
    for label in range(targets.n_classes):
        memo.sums[label] = 0.0
    for row in memo.rows[node.start : node.end]:
        memo.sums[unsigned(targets.y[row])] += unpack(targets, targets.tallies[row])[1]
    return float(weight)


@compact_step
def number_classes(memo: Memo, targets: IntTargets, node: Any) -> int:
    """Number the classes that a node holds, in order, and count them. Deep nodes hold few of many."""
    sum_node(memo, targets, node)
    n_present = 0
    for label in range(targets.n_classes):
        targets.numbers[label] = n_present
        n_present += memo.sums[label] > 0
    return n_present


@compact_step
def impurity_of(memo: Memo, targets: IntTargets, node: Any) -> float:
    weight = sum_node(memo, targets, node)
    if targets.criterion != SQUARED_ERROR:
        return class_impurity(targets.criterion, memo.sums, weight)
    squares = 0
    for row in memo.rows[node.start : node.end]:
        squares += unpack(targets, targets.tallies[row])[2] * targets.y[row]
    return variance(memo.sums[0], float(squares), weight)


class TalliedSplit(NamedTuple):
    feature: int
    threshold: float
    missing_left: bool
    left: int  # the tally of the rows that go left
    last_rank: int  # the highest among them, missing values apart


@compact_step
def children(
    memo: Memo, targets: IntTargets, features: Features, queries: np.ndarray, node: Any, split: TalliedSplit
) -> int:
    """The left one of the nodes that a split makes, with the rows of both in their ranges."""
    pair = _known_pair(memo.nodes, node, split)
    if pair != NO_NODE and pair == node.arranged_for:
        return pair
    n_left = _divide_rows(memo, features, node, split)
    queries_left = _divide_queries(memo, queries[split.feature], node, split)
    if pair == NO_NODE:
        pair = _add_pair(memo, node, split, node.start + n_left, node.query_start + queries_left)
        for child in range(pair, pair + 2):
            memo.nodes[child].impurity = impurity_of(memo, targets, memo.nodes[child])
    node.arranged_for = pair
    memo.nodes[pair].arranged_for = memo.nodes[pair + 1].arranged_for = NO_NODE
    return pair


@compact_step
def _known_pair(nodes: np.ndarray, node: Any, split: TalliedSplit) -> int:
    pair = node.first_pair
    while pair != NO_NODE:
        left = nodes[pair]
        if (left.feature, left.threshold, left.missing_left) == (split.feature, split.threshold, split.missing_left):
            break
        pair = left.next_pair
    return int(pair)


@compact_step
def _add_pair(memo: Memo, parent: Any, split: TalliedSplit, middle: int, query_middle: int) -> int:
    pair = memo.counts[0].nodes
    memo.counts[0].nodes += 2
    left, right = memo.nodes[pair], memo.nodes[pair + 1]
    left.start, left.end, right.start, right.end = parent.start, middle, middle, parent.end
    left.query_start, left.query_end = parent.query_start, query_middle
    right.query_start, right.query_end = query_middle, parent.query_end
    left.tally, right.tally = split.left, parent.tally - split.left
    left.depth = right.depth = parent.depth + 1
    left.first_pair = right.first_pair = NO_NODE
    left.feature, left.threshold, left.missing_left = split.feature, split.threshold, split.missing_left
    left.next_pair, parent.first_pair = parent.first_pair, pair
    return pair


@compact_step
def _divide_rows(memo: Memo, features: Features, node: Any, split: TalliedSplit) -> int:
    start, end = features.starts[split.feature], features.starts[split.feature + 1]
    missing = end - start - 1 if split.missing_left & math.isnan(features.levels[end - 1]) else -1
    rows = memo.rows[node.start : node.end]
    return partition(rows, memo.spare_rows, features.ranks[split.feature], split.last_rank, missing)


@compact_step
def _divide_queries(memo: Memo, values: np.ndarray, node: Any, split: TalliedSplit) -> int:
    """Infinity stands for a missing value."""
    rows, missing = memo.query_rows[node.query_start : node.query_end], math.inf if split.missing_left else -math.inf
    return partition(rows, memo.spare_rows, values, min(split.threshold, _LARGEST_VALUE), missing)
