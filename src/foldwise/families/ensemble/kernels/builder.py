"""Walk the tree depth first, and settle each node by the cheapest sound means."""

from typing import Any

import numpy as np

from foldwise.families.ensemble.kernels.buffers import PresortedParams, PresortedPartitioner, ReplayState, UnorderedSums
from foldwise.families.ensemble.kernels.replay import replay
from foldwise.families.ensemble.kernels.search import node_reset, node_split
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE, FeatureSampler, reset_sampler
from foldwise.families.tree.kernels.impurity import EPSILON
from foldwise.jit.decorators import compact_jit, compact_step
from foldwise.jit.intrinsics import signed, unsigned
from foldwise.jit.partition import partition

_TREE_LEAF, _TREE_UNDEFINED = -1, -2
# What is known of a node. The first three call for a replay, and the last two are final.
_PERHAPS_PURE, _SPLIT_IN_DOUBT, _VALUE_IN_DOUBT, _IMPURE, _NO_SPLIT, _SPLIT, _LEAF = range(7)


@compact_jit
def build_tree(
    partitioner: PresortedPartitioner,
    sums: UnorderedSums,
    sampler: FeatureSampler,
    state: ReplayState,
    params: PresortedParams,
    seed: int,
    nodes: Any,
    values: np.ndarray,
) -> tuple[int, int]:
    """Grow a tree on the targets and weights in `state.criterion`. Returns its node count and depth.

    Of scikit-learn's `nodes` and `values`, it fills in what prediction needs. With `exact_leaves`, the leaves
    also have their impurity and weight. Without, a classifier's leaf may only mark its heaviest class.
    """
    path, y = state.path, state.criterion.y
    reset_sampler(sampler, seed)
    _push(path[0], 0, 0, _init_samples(partitioner, sums, y, state.samples, params.n_classes), 0)
    n_nodes, depth, max_depth_seen = 0, 0, 0
    while True:
        record, parent, node = path[depth], path[max(depth - 1, 0)], nodes[n_nodes]
        record.node_id, n_nodes, max_depth_seen = n_nodes, n_nodes + 1, max(max_depth_seen, depth)
        if record.is_right:
            nodes[parent.node_id].right_child = record.node_id
        status = _NO_SPLIT
        may_split = depth < params.max_depth and record.end - record.start >= params.min_samples_split
        if may_split or params.n_classes:
            node_reset(record, partitioner.samples, y, sums, params.n_classes)
        if may_split:  # a node's impurity comes from its parent's sums
            is_impure = record.weighted_impurity > EPSILON * record.weight + record.error + parent.error
            status = _IMPURE if is_impure else _PERHAPS_PURE
        while status < _SPLIT:  # a loop, so that the two large steps are compiled only once
            if status < _IMPURE:
                replay(state, depth, status == _SPLIT_IN_DOUBT, params)
            elif status == _IMPURE:
                node_split(record, state.draws[depth], depth, partitioner, sums, sampler, params)
            value = values[record.node_id, 0]
            status = _next_status(status, path, depth, value, sums.sum_total, state.criterion.sum_total, params)
        if status == _SPLIT:
            node.feature, node.threshold, node.left_child = record.feature, record.threshold, n_nodes
            _partition_samples(partitioner, record, state.features.columns[record.feature])
            depth += 1
            if depth < params.max_depth:
                _partition_columns(partitioner, depth, record.is_right)
            _push(path[depth], 0, record.start, record.pos, record.n_constant_features)
        else:
            node.feature, node.left_child, node.right_child = _TREE_UNDEFINED, _TREE_LEAF, _TREE_LEAF
            node.impurity, node.weighted_n_node_samples = record.impurity, record.exact_weight
            while depth > 0 and path[depth].is_right:
                depth -= 1
            if depth == 0:
                break
            parent = path[depth - 1]
            _push(path[depth], 1, parent.pos, parent.end, parent.n_constant_features)
    return n_nodes, max_depth_seen


@compact_step
def _push(record: Any, is_right: int, start: int, end: int, n_constant_features: int) -> None:
    record.is_right, record.start, record.end, record.n_constant_features = is_right, start, end, n_constant_features
    record.is_replayed, record.n_drawn, record.contender_proxy = False, 0, np.inf


@compact_step
def _next_status(
    status: int, path: Any, depth: int, value: Any, sum_total: Any, exact_sum_total: Any, params: PresortedParams
) -> int:
    """What is known of a node, now that the search or replay that its status called for is done."""
    record = path[depth]
    if status == _PERHAPS_PURE:
        return _NO_SPLIT if record.impurity <= EPSILON else _IMPURE
    if status == _IMPURE:
        return _status_after_search(record, path[max(depth - 1, 0)], path[0], params)
    if status == _SPLIT_IN_DOUBT:
        is_leaf = record.feature == NO_FEATURE or record.improvement + EPSILON < params.min_impurity_decrease
        return _NO_SPLIT if is_leaf else _SPLIT
    if status == _NO_SPLIT:
        is_tied = params.n_classes > 0 and _mark_heaviest(value, sum_total, record.error) > 1
        return _VALUE_IN_DOUBT if is_tied or params.exact_leaves else _LEAF
    for c in range(len(value)):
        value[c] = exact_sum_total[c] / record.exact_weight
    return _LEAF


@compact_step
def _status_after_search(record: Any, parent: Any, root: Any, params: PresortedParams) -> int:
    """What a search has shown, whatever the rounding."""
    min_decrease, unit = params.min_impurity_decrease, 1.0 if params.is_friedman else root.weight
    surplus = record.best_proxy - record.unsplit_proxy - min_decrease * unit
    error = record.error + parent.error + 2 * EPSILON * unit + min_decrease * root.weight_error
    if surplus < -error and record.second_proxy < np.inf:
        return _NO_SPLIT
    if surplus > error and record.second_proxy < record.best_proxy - record.error:
        return _SPLIT
    record.feature, record.contender_proxy = NO_FEATURE, record.best_proxy - 2 * record.error
    return _SPLIT_IN_DOUBT


@compact_step
def _mark_heaviest(marks: np.ndarray, sum_total: np.ndarray, error: float) -> int:
    """Mark the classes that rounding could make the heaviest, and count them."""
    heaviest, n_marked = 0.0, 0
    for total in sum_total:
        heaviest = max(heaviest, total)
    for c in range(len(sum_total)):
        marks[c] = sum_total[c] >= heaviest - error
        n_marked += sum_total[c] >= heaviest - error
    return n_marked


@compact_step
def _init_samples(partitioner: PresortedPartitioner, sums: UnorderedSums, y: Any, replayed: Any, n_classes: int) -> int:
    """List the samples of positive weight, drop the others from the sorted columns, and return how many remain."""
    n_samples, weights = 0, sums.sample_weight
    for i in range(len(y)):
        sums.labels[i] = np.uint32(y[i] if n_classes else 0.0)
        sums.weighted_y[i] = weights[i] * (1.0 if n_classes else y[i])
        partitioner.samples[n_samples] = replayed[n_samples] = i
        n_samples += weights[i] > 0
    if n_samples < len(y):
        samples, values, n_kept = partitioner.sorted_samples, partitioner.sorted_values, unsigned(0)
        for span in partitioner.spans[0, 0]:
            start, span[0] = unsigned(span[0]), n_kept
            for p in range(start, unsigned(span[1])):
                samples[n_kept], values[n_kept] = samples[p], values[p]
                n_kept += unsigned(weights[samples[n_kept]] > 0)
            span[1] = n_kept
    return n_samples


@compact_step
def _partition_samples(partitioner: PresortedPartitioner, record: Any, column: np.ndarray) -> None:
    samples, goes_right = partitioner.samples[record.start : record.end], partitioner.goes_right
    for i in samples:
        goes_right[i] = column[i] > record.threshold
    record.pos = record.start + partition(samples, partitioner.spare_samples, goes_right, signed(0), signed(-1))


@compact_step
def _partition_columns(partitioner: PresortedPartitioner, child_depth: int, side: int) -> None:
    spans, children = partitioner.spans[child_depth - 1, side], partitioner.spans[child_depth]
    spare_samples, spare_values = partitioner.spare_samples, partitioner.spare_values
    for feature in range(len(spans)):
        start, end = spans[feature, 0], spans[feature, 1]
        samples, values = partitioner.sorted_samples[start:end], partitioner.sorted_values[start:end]
        if start == end or values[0] == values[len(samples) - 1]:  # equal values need not move
            pos = start + partition(samples, spare_samples, partitioner.goes_right, signed(0), signed(-1))
        else:
            pos = start + _partition_with_values(samples, values, partitioner.goes_right, spare_samples, spare_values)
        children[0, feature, 0], children[0, feature, 1] = start, pos
        children[1, feature, 0], children[1, feature, 1] = pos, end


@compact_step
def _partition_with_values(samples: Any, values: Any, goes_right: Any, spare_samples: Any, spare_values: Any) -> int:
    n_left = n_right = unsigned(0)
    for p in range(len(samples)):
        i, value = samples[p], values[p]
        is_right = goes_right[i]
        samples[n_left] = spare_samples[n_right] = i
        values[n_left] = spare_values[n_right] = value
        n_left, n_right = n_left + unsigned(1 - is_right), n_right + unsigned(is_right)
    for p in range(n_right):
        samples[n_left + unsigned(p)], values[n_left + unsigned(p)] = spare_samples[p], spare_values[p]
    return signed(n_left)
