"""Follow scikit-learn's own order of rows down the current path, and its arithmetic with it."""

from typing import Any

import numpy as np

from foldwise.families.ensemble.kernels.state import Replay
from foldwise.families.tree.kernels.criterion import (
    Criterion,
    criterion_init,
    criterion_update,
    impurity_of,
    sum_squares,
)
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE
from foldwise.families.tree.kernels.impurity import impurity_improvement
from foldwise.families.tree.kernels.splitter import NodeSamples, best_split, partition_samples
from foldwise.jit.decorators import compact_step


@compact_step
def replay(state: Replay, depth: int, splits_last: bool, min_samples_leaf: int) -> None:
    """Split the ancestors as the library does, then sum up the node at `depth` and perhaps split it too."""
    for level in range(depth + 1):
        frame, parent = state.path[level], state.path[max(level - 1, 0)]
        if frame.is_replayed:
            continue
        keys, sums = state.keys[frame.start : frame.stop], state.sums
        frame.true_weight, squares = criterion_init(sums, keys), sum_squares(sums, keys)
        if level:
            frame.impurity = parent.right_impurity if frame.is_right else parent.left_impurity
        else:
            frame.impurity = impurity_of(sums.kind, sums.sum_total, squares, frame.true_weight)
        if level < depth or splits_last:
            frame.is_replayed = True
            _sort_as_drawn(frame, state.draws[level, : frame.n_drawn], keys, state, min_samples_leaf)
            if frame.feature != NO_FEATURE:
                n_left = partition_samples(
                    keys, state.features.columns[frame.feature], frame.threshold, False, state.sorter
                )
                _weigh_sides(frame, keys, n_left, squares, sums, state.path[0].true_weight)


@compact_step
def _sort_as_drawn(frame: Any, draws: Any, keys: np.ndarray, state: Replay, min_samples_leaf: int) -> None:
    """Sort by each drawn feature in turn. If the node is undecided, its contenders compete on the way."""
    _mark_sorts(draws, frame.contention)
    features, best = state.features, -np.inf
    for position in range(len(draws)):
        draw = draws[position]
        if draw.must_sort and not draw.all_equal:
            least_rows = min_samples_leaf if draw.score > frame.contention else len(keys)  # no cut is tried
            node = NodeSamples(keys, frame.true_weight, least_rows, 0.0)
            levels = features.levels[features.starts[draw.feature] : features.starts[draw.feature + 1]]
            cut, _ = best_split(node, features.ranks[draw.feature], levels, state.sums, state.sorter)
            if cut.proxy_improvement > best:
                best, frame.feature, frame.threshold = cut.proxy_improvement, draw.feature, cut.threshold


@compact_step
def _mark_sorts(draws: Any, contention: float) -> None:
    """A sort without ties leaves no trace of the sorts before it, so only contenders need those."""
    order_matters = True
    for position in range(len(draws) - 1, -1, -1):
        draw = draws[position]
        draw.must_sort = order_matters or draw.score > contention
        order_matters = draw.must_sort != 0 and not draw.all_distinct


@compact_step
def _weigh_sides(frame: Any, keys: Any, n_left: int, squares: float, sums: Criterion, root_weight: float) -> None:
    left_weight = criterion_update(sums, keys, frame.true_weight, 0.0, 0, n_left)
    right_weight, left_squares = frame.true_weight - left_weight, sum_squares(sums, keys[:n_left])
    frame.left_impurity = impurity_of(sums.kind, sums.sum_left, left_squares, left_weight)
    frame.right_impurity = impurity_of(sums.kind, sums.sum_right, squares - left_squares, right_weight)
    left, right = (left_weight, frame.left_impurity), (right_weight, frame.right_impurity)
    frame.improvement = impurity_improvement(root_weight, (frame.true_weight, frame.impurity), left, right)
