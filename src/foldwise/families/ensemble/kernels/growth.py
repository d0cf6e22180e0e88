"""Walk the tree depth first, as scikit-learn does, and settle each node by the cheapest sound means."""

from typing import Any

import numpy as np

from foldwise.families.ensemble.kernels.entries import copy_all, copy_weighted, divide_entries, divide_members
from foldwise.families.ensemble.kernels.replay import replay
from foldwise.families.ensemble.kernels.search import search, survey
from foldwise.families.ensemble.kernels.state import Buffers, Targets, TreeInput
from foldwise.families.tree.kernels.feature_sampler import NO_FEATURE, reset_sampler
from foldwise.families.tree.kernels.impurity import EPSILON
from foldwise.jit.decorators import compact_jit, compact_step

_NO_CHILD, _UNDEFINED = -1, -2
# What is known of a node. The first three call for a replay, and the last two are final.
_PERHAPS_PURE, _SPLIT_IN_DOUBT, _VALUE_IN_DOUBT, _IMPURE, _NO_SPLIT, _SPLIT, _LEAF = range(7)


@compact_jit
def grow(work: Buffers, task: TreeInput, seed: int, nodes: Any, values: Any) -> tuple[int, int]:
    """Grow a tree on the targets and weights in `work.replay.sums`. Returns its node count and depth.

    Of scikit-learn's `nodes` and `values`, it fills in what prediction needs. A classifier's leaf
    may only mark its heaviest class.
    """
    state, entries, targets, path = work.replay, work.entries, work.targets, work.replay.path
    reset_sampler(work.sampler, seed)
    n_members = _plant(state.sums.y, targets, work.members, state.keys, task.n_classes)
    if n_members < len(work.members):
        copy_weighted(work.root_entries, entries, targets.weights)
    else:
        copy_all(work.root_entries, entries)
    _enter(path[0], 0, 0, n_members, 0)
    n_nodes, depth, deepest = 0, 0, 0
    while depth >= 0:
        frame, parent, node = path[depth], path[max(depth - 1, 0)], nodes[n_nodes]
        frame.node, n_nodes, deepest = n_nodes, n_nodes + 1, max(deepest, depth)
        if frame.is_right:
            nodes[parent.node].right_child = frame.node
        verdict = _first_look(frame, parent, depth, work.members, state.sums.y, targets, task)
        while verdict < _SPLIT:  # a loop, so that the two large steps are compiled only once
            if verdict < _IMPURE:
                replay(state, depth, verdict == _SPLIT_IN_DOUBT, task.min_samples_leaf)
            elif verdict == _IMPURE:
                search(
                    frame,
                    state.draws[depth],
                    entries.spans[depth, frame.is_right],
                    entries,
                    targets,
                    work.sampler,
                    task,
                )
            verdict = _conclude(verdict, path, depth, values[frame.node, 0], targets.totals, state.sums.sum_total, task)
        if verdict == _SPLIT:
            node.feature, node.threshold, node.left_child = frame.feature, frame.threshold, n_nodes
            divide_members(frame, work.members, state.features.columns[frame.feature], work.spare)
            depth += 1
            if depth < task.max_depth:
                divide_entries(entries, depth, frame.is_right, work.spare)
            _enter(path[depth], 0, frame.start, frame.middle, frame.n_constant)
        else:
            node.feature, node.left_child, node.right_child = _UNDEFINED, _NO_CHILD, _NO_CHILD
            depth = _next_right_child(depth, path)
    return n_nodes, deepest


@compact_step
def _first_look(frame: Any, parent: Any, depth: int, members: Any, y: Any, targets: Targets, task: TreeInput) -> int:
    may_split = depth < task.max_depth and frame.stop - frame.start >= task.min_samples_split
    if may_split or task.n_classes:
        survey(frame, members, y, targets, task.n_classes)
    if not may_split:
        return _NO_SPLIT
    # A node's impurity comes from its parent's sums.
    return _IMPURE if frame.scatter > EPSILON * frame.weight + frame.slack + parent.slack else _PERHAPS_PURE


@compact_step
def _conclude(verdict: int, path: Any, depth: int, value: Any, totals: Any, true_totals: Any, task: TreeInput) -> int:
    """What follows from a verdict, now that the search or replay that it called for is done."""
    frame = path[depth]
    if verdict == _PERHAPS_PURE:
        return _NO_SPLIT if frame.impurity <= EPSILON else _IMPURE
    if verdict == _IMPURE:
        return _judge_search(frame, path[max(depth - 1, 0)], path[0], task.min_impurity_decrease)
    if verdict == _SPLIT_IN_DOUBT:
        is_leaf = frame.feature == NO_FEATURE or frame.improvement + EPSILON < task.min_impurity_decrease
        return _NO_SPLIT if is_leaf else _SPLIT
    if verdict == _NO_SPLIT:
        in_doubt = _mark_heaviest(value, totals, frame.slack) > 1 if task.n_classes else task.needs_means
        return _VALUE_IN_DOUBT if in_doubt else _LEAF
    for slot in range(len(value)):
        value[slot] = true_totals[slot] / frame.true_weight
    return _LEAF


@compact_step
def _judge_search(frame: Any, parent: Any, root: Any, min_decrease: float) -> int:
    """What a search has shown, whatever the rounding. In doubt, it names the contenders."""
    surplus = frame.best - frame.unsplit - min_decrease * root.weight
    doubt = frame.slack + parent.slack + 2 * EPSILON * root.weight + min_decrease * root.faint
    if surplus < -doubt and frame.runner_up < np.inf:
        return _NO_SPLIT
    if surplus > doubt and frame.runner_up < frame.best - frame.slack:
        return _SPLIT
    frame.feature, frame.contention = NO_FEATURE, frame.best - 2 * frame.slack
    return _SPLIT_IN_DOUBT


@compact_step
def _plant(y: np.ndarray, targets: Targets, members: np.ndarray, keys: np.ndarray, n_classes: int) -> int:
    """List the rows of positive weight, and count them."""
    n_members = 0
    for row in range(len(y)):
        targets.slots[row] = np.uint32(y[row] if n_classes else 0.0)
        targets.amounts[row] = targets.weights[row] * (1.0 if n_classes else y[row])
        members[n_members] = keys[n_members] = row
        n_members += targets.weights[row] > 0
    return n_members


@compact_step
def _enter(frame: Any, is_right: int, start: int, stop: int, n_constant: int) -> None:
    frame.is_right, frame.start, frame.stop, frame.n_constant = is_right, start, stop, n_constant
    frame.is_replayed, frame.n_drawn, frame.contention = False, 0, np.inf


@compact_step
def _next_right_child(depth: int, path: np.ndarray) -> int:
    """Climb to the next node that waits and enter it. Its depth, or -1 when the tree is complete."""
    while depth and path[depth].is_right:
        depth -= 1
    if not depth:
        return -1
    parent = path[depth - 1]
    _enter(path[depth], 1, parent.middle, parent.stop, parent.n_constant)
    return depth


@compact_step
def _mark_heaviest(marks: np.ndarray, totals: np.ndarray, slack: float) -> int:
    """Mark the classes that rounding could make the heaviest, and count them."""
    heaviest, n_marked = 0.0, 0
    for total in totals:
        heaviest = max(heaviest, total)
    for slot in range(len(totals)):
        marks[slot] = totals[slot] >= heaviest - slack
        n_marked += totals[slot] >= heaviest - slack
    return n_marked
