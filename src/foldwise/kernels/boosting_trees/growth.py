"""Walk the tree depth first, as scikit-learn does, and settle each node by the cheapest sound means."""

from typing import Any

import numpy as np

from foldwise.kernels.boosting_trees.replay import replay
from foldwise.kernels.boosting_trees.search import search, survey
from foldwise.kernels.boosting_trees.state import (
    EPSILON,
    NO_FEATURE,
    SPLIT,
    SUMMED,
    UNTOUCHED,
    Columns,
    Task,
    Work,
)
from foldwise.kernels.jit import jit, step


@jit
def grow(columns: Columns, work: Work, task: Task, seed: int, nodes: Any, values: Any) -> tuple[int, int]:
    """Grow a tree on `work.y` and `work.weights`. Returns its number of nodes and its depth.

    Of scikit-learn's `nodes` and `values`, it fills in what prediction needs. A classifier's leaf
    only marks its heaviest class.
    """
    _plant(columns, work, task, seed)
    n_nodes, depth, deepest = 0, np.int64(0), 0
    while depth >= 0:
        frame, node = work.path[depth], nodes[n_nodes]
        frame.node, deepest = n_nodes, max(deepest, depth)
        if frame.is_right:
            nodes[work.path[depth - 1].node].right_child = n_nodes
        if _splits(depth, columns, work, task):
            node.feature, node.threshold, node.left_child = frame.feature, frame.threshold, n_nodes + 1
            _divide(depth, columns, work, task)
            depth += 1
            _enter(work.path[depth], False, frame.start, frame.middle)
        else:
            node.feature, node.left_child, node.right_child = NO_FEATURE, -1, -1
            _fill_leaf(values[n_nodes, 0], depth, columns, work, task)
            depth = _next_right_child(depth, work.path)
        n_nodes += 1
    return n_nodes, deepest


@step
def _plant(columns: Columns, work: Work, task: Task, seed: int) -> None:
    """Start the root, which holds the rows of positive weight."""
    work.random[0], n_members = seed, 0
    for row in range(len(work.y)):
        work.slots[row] = np.uint32(work.y[row]) if task.n_classes else np.uint32(0)
        work.amounts[row] = work.weights[row] * (1.0 if task.n_classes else work.y[row])
        work.members[n_members] = work.order[n_members] = row
        n_members += work.weights[row] > 0
    kept = np.uint64(0)
    for feature in range(len(work.features)):
        work.features[feature], work.spans[0, 0, feature, 0] = feature, kept
        for entry in range(np.uint64(columns.starts[feature]), np.uint64(columns.starts[feature + 1])):
            work.rows[kept], work.values[kept] = columns.rows[entry], columns.values[entry]
            kept += np.uint64(work.weights[columns.rows[entry]] > 0)
        work.spans[0, 0, feature, 1] = kept
    _enter(work.path[0], False, 0, n_members)


@step
def _enter(frame: Any, is_right: bool, start: int, stop: int) -> None:
    frame.is_right, frame.start, frame.stop = is_right, start, stop
    frame.progress, frame.n_drawn, frame.contention = UNTOUCHED, 0, np.inf


@step
def _next_right_child(depth: int, path: np.ndarray) -> int:
    """Climb to the next node that waits and enter it. Its depth, or -1 when the tree is complete."""
    while depth and path[depth].is_right:
        depth -= 1
    if not depth:
        return -1
    _enter(path[depth], True, path[depth - 1].middle, path[depth - 1].stop)
    return depth


@step
def _splits(depth: int, columns: Columns, work: Work, task: Task) -> bool:
    frame, parent = work.path[depth], work.path[max(depth - 1, 0)]
    if depth >= task.max_depth or frame.stop - frame.start < task.min_samples_split:
        return False
    survey(frame, work, task)
    doubt = frame.slack + parent.slack  # a node's impurity comes from its parent's sums
    if frame.scatter <= EPSILON * frame.weight + doubt:
        _replay(depth, np.int64(SUMMED), columns, work, task)
        if frame.impurity <= EPSILON:
            return False
    search(depth, parent.n_constant if depth else 0, columns, work, task)
    if frame.feature == NO_FEATURE and frame.runner_up < np.inf:
        return False
    root_weight = work.path[0].weight
    surplus = frame.best - frame.unsplit - task.min_impurity_decrease * root_weight
    doubt += 2 * EPSILON * root_weight + task.min_impurity_decrease * work.path[0].faint
    if frame.runner_up < np.inf and surplus < -doubt:
        return False
    if frame.runner_up < frame.best - frame.slack and surplus > doubt:
        return True
    frame.feature, frame.contention = NO_FEATURE, frame.best - 2 * frame.slack
    _replay(depth, np.int64(SPLIT), columns, work, task)
    return frame.feature != NO_FEATURE and not frame.improvement + EPSILON < task.min_impurity_decrease


@jit
def _replay(depth: int, progress: int, columns: Columns, work: Work, task: Task) -> None:
    """Not inlined, so that it is compiled once."""
    replay(depth, progress, columns, work, task)


@step
def _divide(depth: int, columns: Columns, work: Work, task: Task) -> None:
    """Share out the node's rows, and each column's entries if the children may be searched."""
    frame = work.path[depth]
    members, column = work.members[frame.start : frame.stop], columns.by_feature[frame.feature]
    for row in members:
        work.goes_right[row] = column[row] > frame.threshold
    frame.middle = frame.start + _partition(members, work.keys, work)  # any values will do
    if depth + 1 == task.max_depth:
        return
    own, children = work.spans[depth, frame.is_right], work.spans[depth + 1]
    for feature in range(len(own)):
        start, stop = own[feature, 0], own[feature, 1]
        middle = start + _partition(work.rows[start:stop], work.values[start:stop], work)
        children[0, feature, 0], children[0, feature, 1] = start, middle
        children[1, feature, 0], children[1, feature, 1] = middle, stop


@step
def _partition(rows: np.ndarray, values: np.ndarray, work: Work) -> int:
    """Stable, and without a branch to mispredict. Returns how many rows go left."""
    n_left = n_right = np.uint64(0)
    for i in range(len(rows)):
        row, value = rows[i], values[i]
        rows[n_left] = work.spare_rows[n_right] = row
        values[n_left] = work.keys[n_right] = value
        n_right += np.uint64(work.goes_right[row])
        n_left += np.uint64(1 - work.goes_right[row])
    for i in range(n_right):
        rows[n_left + np.uint64(i)], values[n_left + np.uint64(i)] = work.spare_rows[i], work.keys[i]
    return np.int64(n_left)


@step
def _fill_leaf(value: np.ndarray, depth: int, columns: Columns, work: Work, task: Task) -> None:
    frame = work.path[depth]
    if task.n_classes:
        survey(frame, work, task)
        if _mark_clear_winner(value, work.totals, frame.slack):
            return
    elif not task.needs_means:
        return
    _replay(depth, np.int64(SUMMED), columns, work, task)
    for slot in range(len(value)):
        value[slot] = work.true_totals[depth, slot] / frame.true_weight


@step
def _mark_clear_winner(value: np.ndarray, totals: np.ndarray, slack: float) -> bool:
    heaviest, n_marked = 0.0, 0
    for total in totals:
        heaviest = max(heaviest, total)
    for slot in range(len(totals)):
        value[slot] = totals[slot] >= heaviest - slack
        n_marked += totals[slot] >= heaviest - slack
    return n_marked == 1
