"""Walk the tree depth first, as scikit-learn does, and settle each node by the cheapest sound means."""

from typing import Any

import numpy as np

from foldwise.kernels.boosting_trees.replay import replay
from foldwise.kernels.boosting_trees.search import search, survey
from foldwise.kernels.boosting_trees.state import Entries, Spare, Targets, Task, Work
from foldwise.kernels.jit import jit, step
from foldwise.kernels.trees.drawing import NO_FEATURE, restart
from foldwise.kernels.trees.impurity import EPSILON
from foldwise.kernels.trees.machine import unsigned

_NO_CHILD, _UNDEFINED = -1, -2
_LEAF, _SPLIT, _IN_DOUBT = range(3)


@jit
def grow(work: Work, task: Task, seed: int, nodes: Any, values: Any) -> tuple[int, int]:
    """Grow a tree on the targets and weights in `work.replay.sums`. Returns its node count and depth.

    Of scikit-learn's `nodes` and `values`, it fills in what prediction needs. A classifier's leaf
    may only mark its heaviest class.
    """
    state, entries, targets, members = work.replay, work.entries, work.targets, work.members
    path, y = state.path, state.sums.y
    restart(work.deck, seed)
    _enter(path[0], 0, 0, _plant(y, targets, members, state.keys, task.n_classes), 0)
    _copy_weighted(work.root_entries, entries, targets.weights)
    n_nodes, depth, deepest = 0, np.int64(0), 0
    while depth >= 0:
        frame, parent, node = path[depth], path[max(depth - 1, 0)], nodes[n_nodes]
        frame.node, deepest, verdict = n_nodes, max(deepest, depth), _LEAF
        if frame.is_right:
            nodes[parent.node].right_child = n_nodes
        may_split = depth < task.max_depth and frame.stop - frame.start >= task.min_samples_split
        if may_split or task.n_classes:
            survey(frame, members, y, targets, task.n_classes)
        if may_split and frame.scatter <= EPSILON * frame.weight + frame.slack + parent.slack:
            replay(state, depth, np.bool_(False), task.min_samples_leaf)
            may_split = not frame.impurity <= EPSILON
        if may_split:
            search(frame, state.draws[depth], entries.spans[depth, frame.is_right], entries, targets, work.deck, task)
            verdict = _verdict(frame, parent, path[0], task.min_impurity_decrease)
        if verdict == _IN_DOUBT:
            frame.feature, frame.contention = NO_FEATURE, frame.best - 2 * frame.slack
            replay(state, depth, np.bool_(True), task.min_samples_leaf)
            is_leaf = frame.feature == NO_FEATURE or frame.improvement + EPSILON < task.min_impurity_decrease
            verdict = _LEAF if is_leaf else _SPLIT
        if verdict == _SPLIT:
            node.feature, node.threshold, node.left_child = frame.feature, frame.threshold, n_nodes + 1
            _divide_members(frame, members, state.features.columns[frame.feature], work.spare)
            depth += 1
            if depth < task.max_depth:
                _divide_entries(entries, depth, frame.is_right, work.spare)
            _enter(path[depth], 0, frame.start, frame.middle, frame.n_constant)
        else:
            node.feature, node.left_child, node.right_child = _UNDEFINED, _NO_CHILD, _NO_CHILD
            if _leaf_needs_replay(values[n_nodes, 0], targets.totals, frame.slack, task):
                replay(state, depth, np.bool_(False), task.min_samples_leaf)
                for slot in range(values.shape[2]):
                    values[n_nodes, 0, slot] = state.sums.whole[slot] / frame.true_weight
            depth = _next_right_child(depth, path)
        n_nodes += 1
    return n_nodes, deepest


@step
def _plant(y: np.ndarray, targets: Targets, members: np.ndarray, keys: np.ndarray, n_classes: int) -> int:
    """List the rows of positive weight, and count them."""
    n_members = 0
    for row in range(len(y)):
        targets.slots[row] = np.uint32(y[row] if n_classes else 0.0)
        targets.amounts[row] = targets.weights[row] * (1.0 if n_classes else y[row])
        members[n_members] = keys[n_members] = row
        n_members += targets.weights[row] > 0
    return n_members


@step
def _copy_weighted(source: Entries, target: Entries, weights: np.ndarray) -> None:
    kept, spans = unsigned(0), source.spans[0, 0]
    for feature in range(len(spans)):
        target.spans[0, 0, feature, 0] = kept
        for entry in range(unsigned(spans[feature, 0]), unsigned(spans[feature, 1])):
            row = source.rows[entry]
            target.rows[kept], target.values[kept] = row, source.values[entry]
            kept += unsigned(weights[row] > 0)
        target.spans[0, 0, feature, 1] = kept


@step
def _enter(frame: Any, is_right: int, start: int, stop: int, n_constant: int) -> None:
    frame.is_right, frame.start, frame.stop, frame.n_constant = is_right, start, stop, n_constant
    frame.is_replayed, frame.n_drawn, frame.contention = False, 0, np.inf


@step
def _next_right_child(depth: int, path: np.ndarray) -> int:
    """Climb to the next node that waits and enter it. Its depth, or -1 when the tree is complete."""
    while depth and path[depth].is_right:
        depth -= 1
    if not depth:
        return -1
    parent = path[depth - 1]
    _enter(path[depth], 1, parent.middle, parent.stop, parent.n_constant)
    return depth


@step
def _verdict(frame: Any, parent: Any, root: Any, min_decrease: float) -> int:
    """What a search has shown, whatever the rounding. A node's impurity comes from its parent's sums."""
    if frame.runner_up == np.inf:
        return _IN_DOUBT
    surplus = frame.best - frame.unsplit - min_decrease * root.weight
    doubt = frame.slack + parent.slack + 2 * EPSILON * root.weight + min_decrease * root.faint
    if surplus < -doubt:
        return _LEAF
    return _SPLIT if surplus > doubt and frame.runner_up < frame.best - frame.slack else _IN_DOUBT


@step
def _divide_members(frame: Any, members: np.ndarray, column: np.ndarray, spare: Spare) -> None:
    own = members[frame.start : frame.stop]
    for row in own:
        spare.goes_right[row] = column[row] > frame.threshold
    frame.middle = frame.start + _partition(own, spare.values, spare)  # any values will do


@step
def _divide_entries(entries: Entries, child_depth: int, side: int, spare: Spare) -> None:
    own, children = entries.spans[child_depth - 1, side], entries.spans[child_depth]
    for feature in range(len(own)):
        start, stop = own[feature, 0], own[feature, 1]
        middle = start + _partition(entries.rows[start:stop], entries.values[start:stop], spare)
        children[0, feature, 0], children[0, feature, 1] = start, middle
        children[1, feature, 0], children[1, feature, 1] = middle, stop


@step
def _partition(rows: np.ndarray, values: np.ndarray, spare: Spare) -> int:
    """Stable, and without a branch to mispredict. Returns how many rows go left."""
    n_left = n_right = unsigned(0)
    for i in range(len(rows)):
        row, value = rows[i], values[i]
        goes_right = spare.goes_right[row]
        rows[n_left] = spare.rows[n_right] = row
        values[n_left] = spare.values[n_right] = value
        n_left, n_right = n_left + unsigned(1 - goes_right), n_right + unsigned(goes_right)
    for i in range(n_right):
        rows[n_left + unsigned(i)], values[n_left + unsigned(i)] = spare.rows[i], spare.values[i]
    return np.int64(n_left)


@step
def _leaf_needs_replay(value: np.ndarray, totals: np.ndarray, slack: float, task: Task) -> bool:
    """For a classifier, mark the heaviest class in `value` if rounding cannot change which it is."""
    if not task.n_classes:
        return task.needs_means
    heaviest, n_marked = 0.0, 0
    for total in totals:
        heaviest = max(heaviest, total)
    for slot in range(len(totals)):
        value[slot] = totals[slot] >= heaviest - slack
        n_marked += totals[slot] >= heaviest - slack
    return n_marked > 1
