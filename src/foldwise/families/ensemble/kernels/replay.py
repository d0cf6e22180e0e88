"""Follow scikit-learn's own order of samples down the current path, and its arithmetic with it."""

from typing import Any

import numpy as np

from foldwise.families.ensemble.kernels.buffers import PresortedParams, ReplayState
from foldwise.families.ensemble.kernels.friedman import best_friedman_split, friedman_improvement
from foldwise.families.tree.kernels.criterion import children_impurity, criterion_init, impurity_of, sum_squares
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE
from foldwise.families.tree.kernels.impurity import impurity_improvement
from foldwise.families.tree.kernels.splitter import NodeSamples, best_split, partition_samples
from foldwise.jit.decorators import compact_step


@compact_step
def replay(state: ReplayState, depth: int, splits_last: bool, params: PresortedParams) -> None:
    """Split the ancestors as the library does, then sum up the node at `depth` and perhaps split it too."""
    for level in range(depth + 1):
        record, parent, criterion = state.path[level], state.path[max(level - 1, 0)], state.criterion
        if record.is_replayed:
            continue
        samples = state.samples[record.start : record.end]
        record.exact_weight, sq_sum_total = criterion_init(criterion, samples), sum_squares(criterion, samples)
        if level:
            record.impurity = parent.impurity_right if record.is_right else parent.impurity_left
        else:
            record.impurity = impurity_of(criterion.kind, criterion.sum_total, sq_sum_total, record.exact_weight)
        if level < depth or splits_last:
            record.is_replayed = True
            _sort_as_drawn(record, state.draws[level, : record.n_drawn], samples, state, params)
            if record.feature != NO_FEATURE:
                _split(record, samples, sq_sum_total, state, params.is_friedman)


@compact_step
def _sort_as_drawn(record: Any, draws: Any, samples: np.ndarray, state: ReplayState, params: PresortedParams) -> None:
    """Sort by each drawn feature in turn. If the node is undecided, its contenders compete on the way."""
    features, best_proxy, order_matters = state.features, -np.inf, True
    for position in range(len(draws) - 1, -1, -1):
        # A sort without ties leaves no trace of the sorts before it, so only contenders need those.
        draw = draws[position]
        draw.must_sort = order_matters or draw.proxy > record.contender_proxy
        order_matters = draw.must_sort != 0 and not draw.all_distinct
    for position in range(len(draws)):
        draw = draws[position]
        if draw.must_sort and not draw.all_equal:
            min_leaf = params.min_samples_leaf if draw.proxy > record.contender_proxy else len(samples)  # no split
            node = NodeSamples(samples, record.exact_weight, min_leaf, 0.0, features.feature_threshold)
            sorts_only = NodeSamples(samples, record.exact_weight, len(samples), 0.0, features.feature_threshold)
            levels = features.levels[features.starts[draw.feature] : features.starts[draw.feature + 1]]
            ranks = features.ranks[draw.feature]
            split, _ = best_split(
                sorts_only if params.is_friedman else node, ranks, levels, state.criterion, state.sorter
            )
            proxy, threshold = split.proxy_improvement, split.threshold
            if params.is_friedman:
                proxy, threshold = best_friedman_split(node, features.columns[draw.feature], state.criterion)
            if proxy > best_proxy:
                best_proxy, record.feature, record.threshold = proxy, draw.feature, threshold


@compact_step
def _split(record: Any, samples: np.ndarray, sq_sum_total: float, state: ReplayState, is_friedman: bool) -> None:
    """Partition the samples, and compute the children's impurities and the improvement."""
    criterion, weight = state.criterion, record.exact_weight
    n_left = partition_samples(samples, state.features.columns[record.feature], record.threshold, False, state.sorter)
    left, right = children_impurity(criterion, samples, weight, sq_sum_total, n_left)
    record.impurity_left, record.impurity_right = left[1], right[1]
    if is_friedman:
        record.improvement = friedman_improvement(criterion, weight, left[0])
    else:
        record.improvement = impurity_improvement(state.path[0].exact_weight, (weight, record.impurity), left, right)
