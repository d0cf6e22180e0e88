"""Grow one tree, with every sum in scikit-learn's order, into the arrays that its own trees are made of."""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.families.tree.kernels.criterion import (
    Criterion,
    criterion_init,
    criterion_update,
    impurity_of,
    new_criterion,
    sum_squares,
)
from foldwise.families.tree.kernels.feature_sampler import (
    NO_FEATURE,
    DrawState,
    draw_feature,
    finish_draws,
    mark_feature,
    reset_sampler,
)
from foldwise.families.tree.kernels.impurity import EPSILON, impurity_improvement
from foldwise.families.tree.kernels.progress import Progress, copy_progress, new_progress
from foldwise.families.tree.kernels.ranks import Features
from foldwise.families.tree.kernels.sorting import Sorter, new_sorter
from foldwise.families.tree.kernels.splitter import NodeSamples, SplitRecord, best_split, partition_samples, random_cut
from foldwise.jit.decorators import compact_jit, compact_step
from foldwise.jit.heap import heap_pop, heap_push

ANY_NUMBER_OF_LEAVES = 0
_NO_CHILD = -1
_UNDEFINED = -2
# A node that is yet to be made: its range of the keys, and what its parent hands down.
_BUD = np.dtype(
    [(name, np.int64) for name in ("start", "end", "depth", "constants", "parent")]
    + [("is_left", np.bool_), ("impurity", np.float64)],
    align=True,
)


class Settings(NamedTuple):
    is_random: bool
    max_depth: int
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    max_leaf_nodes: int
    min_impurity_decrease: float
    min_leaf_weight: float
    least_max_depth: int  # of the trees that will take up this one's start
    greatest_min_samples_split: int


class Tree(NamedTuple):
    nodes: np.ndarray  # scikit-learn's records
    values: np.ndarray  # [node, class]
    buds: np.ndarray  # two for each node, the left first, and then the root's
    gains: np.ndarray


class Bench(NamedTuple):
    """Everything that growing reads and writes, made once for all trees. One thread may use it."""

    features: Features
    sums: Criterion
    sorter: Sorter
    tree: Tree
    progress: Progress
    common_start: Progress
    frontier: np.ndarray


def new_bench(features: Features, n_classes: int, criterion: str, node_dtype: np.dtype) -> Bench:
    n_features, n_rows = features.columns.shape
    n_nodes = 2 * n_rows
    values = np.zeros((n_nodes, n_classes))
    return Bench(
        features,
        new_criterion(n_rows, n_classes, criterion),
        new_sorter(n_rows),
        Tree(np.zeros(n_nodes, node_dtype), values, np.zeros(2 * n_nodes + 1, _BUD), np.zeros(n_nodes)),
        progress=new_progress(n_rows, n_features),
        common_start=new_progress(n_rows, n_features),
        frontier=np.zeros(n_rows + 1, np.int64),
    )


@compact_jit
def grow_tree(bench: Bench, settings: Settings, seed: int, follows: bool) -> tuple[int, int]:
    """Grow `bench.tree` on the targets and weights in `bench.sums`. Return its node count and depth.

    A tree `follows` if it grows depth first, and differs from the last only in `max_depth` and
    `min_samples_split`. It then takes up their common start.
    """
    progress, counts, start = bench.progress, bench.progress.counts[0], bench.common_start
    if follows and start.counts[0].waiting:
        copy_progress(start, progress)
    else:
        start.counts[0].waiting = 0
        _plant(progress, bench.sums.sample_weight, bench.tree.buds, seed)
    n_frontier = 0
    while counts.waiting:
        bud, number = bench.tree.buds[progress.waiting[counts.waiting - 1]], counts.nodes
        if start.counts[0].waiting == 0 and _may_part_ways(bud, settings):
            copy_progress(progress, start)
        _open(bench, settings, bud, number)
        counts.waiting, counts.nodes, counts.depth = counts.waiting - 1, number + 1, max(counts.depth, bud.depth)
        if settings.max_leaf_nodes != ANY_NUMBER_OF_LEAVES:
            n_frontier = heap_push(bench.frontier, n_frontier, bench.tree.gains, number)
            if counts.waiting or counts.leaves == settings.max_leaf_nodes:
                continue
            number, n_frontier = _best_leaf(bench.tree, bench.frontier, n_frontier)
        if bench.tree.nodes[number].feature != _UNDEFINED:
            progress.waiting[counts.waiting], progress.waiting[counts.waiting + 1] = 2 * number + 1, 2 * number
            counts.waiting, counts.leaves = counts.waiting + 2, counts.leaves + 1
    return counts.nodes, counts.depth


@compact_step
def _plant(progress: Progress, weights: np.ndarray, buds: np.ndarray, seed: int) -> None:
    n_rows, counts = 0, progress.counts[0]
    for row in range(len(weights)):
        progress.keys[n_rows] = row
        n_rows += weights[row] != 0.0
    buds[-1].end, buds[-1].impurity, progress.waiting[0] = n_rows, math.inf, len(buds) - 1
    counts.waiting, counts.nodes, counts.leaves, counts.depth = 1, 0, 1, 0
    reset_sampler(progress.sampler, seed)


@compact_step
def _may_part_ways(bud: Any, settings: Settings) -> bool:
    """Whether some trees may search a node that others leave alone."""
    n_rows = bud.end - bud.start
    some_stop = bud.depth >= settings.least_max_depth or n_rows < settings.greatest_min_samples_split
    return some_stop and n_rows >= 2 * settings.min_samples_leaf and not bud.impurity <= EPSILON


@compact_step
def _best_leaf(tree: Tree, frontier: np.ndarray, size: int) -> tuple[int, int]:
    """The leaf with the best split, or one without if none is left; and the frontier's new size."""
    number, size = heap_pop(frontier, size, tree.gains)
    while size and tree.nodes[number].feature == _UNDEFINED:
        number, size = heap_pop(frontier, size, tree.gains)
    return number, size


@compact_step
def _open(bench: Bench, settings: Settings, bud: Any, number: int) -> None:
    """Make a bud into a leaf. If it can be split, give it a feature, a threshold and two buds."""
    tree, sums, keys = bench.tree, bench.sums, bench.progress.keys[bud.start : bud.end]
    weight, squares = criterion_init(sums, keys), sum_squares(sums, keys)
    if number == 0:
        bud.impurity = impurity_of(sums.kind, sums.sum_total, squares, weight)
    _add_leaf(tree, number, bud, sums.sum_total, weight)
    is_small = len(keys) < settings.min_samples_split or weight < 2 * settings.min_leaf_weight
    if is_small or bud.depth >= settings.max_depth or bud.impurity <= EPSILON:
        return
    node = NodeSamples(keys, weight, settings.min_samples_leaf, settings.min_leaf_weight)
    feature, cut, constants = _search(bench, settings, node, bud.constants)
    if feature == NO_FEATURE:
        return
    left, right = _weigh_sides(sums, node, cut.n_left, squares)
    gain = impurity_improvement(tree.nodes[0].weighted_n_node_samples, (weight, bud.impurity), left, right)
    if gain + EPSILON < settings.min_impurity_decrease:
        return
    record, tree.gains[number] = tree.nodes[number], gain
    record.feature, record.threshold, record.missing_go_to_left = feature, cut.threshold, cut.missing_left
    inherited = constants if settings.max_leaf_nodes == ANY_NUMBER_OF_LEAVES else 0
    _add_buds(tree.buds, number, bud, bud.start + cut.n_left, (left[1], right[1]), inherited)


@compact_step
def _add_leaf(tree: Tree, number: int, bud: Any, totals: np.ndarray, weight: float) -> None:
    record, tree.gains[number] = tree.nodes[number], 0.0
    record.left_child = record.right_child = _NO_CHILD
    record.feature = record.threshold = _UNDEFINED
    record.impurity, record.n_node_samples, record.weighted_n_node_samples = bud.impurity, bud.end - bud.start, weight
    for label in range(len(totals)):
        tree.values[number, label] = totals[label] / weight
    if bud.is_left:
        tree.nodes[bud.parent].left_child = number
    elif number:
        tree.nodes[bud.parent].right_child = number


@compact_step
def _add_buds(
    buds: np.ndarray, number: int, parent: Any, middle: int, impurities: tuple[float, float], constants: int
) -> None:
    left, right = buds[2 * number], buds[2 * number + 1]
    left.start, left.end, right.start, right.end = parent.start, middle, middle, parent.end
    left.impurity, right.impurity = impurities
    left.is_left, right.is_left = True, False
    left.depth = right.depth = parent.depth + 1
    left.constants = right.constants = constants
    left.parent = right.parent = number


@compact_step
def _search(bench: Bench, settings: Settings, node: NodeSamples, constants: int) -> tuple[int, SplitRecord, int]:
    """Divide a node by the best cut drawn. Return its feature, the cut, and how many features are constant."""
    sampler, features = bench.progress.sampler, bench.features
    best, best_feature, feature = SplitRecord(-math.inf, 0.0, False, 0), NO_FEATURE, NO_FEATURE
    draw_state = DrawState(constants, 0, 0, len(sampler.features))
    while True:
        draw_state, place = draw_feature(sampler, draw_state, settings.max_features)
        if place == NO_FEATURE:
            break
        feature = sampler.features[place]
        if settings.is_random:
            cut, is_constant = random_cut(node, features.columns[feature], bench.sums, bench.sorter, sampler)
        else:
            levels = features.levels[features.starts[feature] : features.starts[feature + 1]]
            cut, is_constant = best_split(node, features.ranks[feature], levels, bench.sums, bench.sorter)
        draw_state = mark_feature(sampler, draw_state, place, is_constant)
        if cut.proxy_improvement > best.proxy_improvement:
            best, best_feature = cut, feature
    is_divided = settings.is_random and feature == best_feature
    if best_feature != NO_FEATURE and not is_divided:
        partition_samples(node.keys, features.columns[best_feature], best.threshold, best.missing_left, bench.sorter)
    return best_feature, best, finish_draws(sampler, draw_state)


@compact_step
def _weigh_sides(sums: Criterion, node: NodeSamples, n_left: int, squares: float) -> tuple[tuple[float, float], ...]:
    """The weight and the impurity of each side of a divided node."""
    left_weight = criterion_update(sums, node.keys, node.weight, 0.0, 0, n_left)
    right_weight, left_squares = node.weight - left_weight, sum_squares(sums, node.keys[:n_left])
    return (
        (left_weight, impurity_of(sums.kind, sums.sum_left, left_squares, left_weight)),
        (right_weight, impurity_of(sums.kind, sums.sum_right, squares - left_squares, right_weight)),
    )
