"""Follow scikit-learn's own order of rows down the current path, and its arithmetic with it."""

from typing import Any

import numpy as np

from foldwise.kernels.boosting_trees.search import squares_of_rest, sum_of_squares
from foldwise.kernels.boosting_trees.sorting import sort
from foldwise.kernels.boosting_trees.state import LEAST_GAP, NO_FEATURE, SPLIT, SUMMED, Columns, Task, Work
from foldwise.kernels.jit import step


@step
def replay(depth: int, progress: int, columns: Columns, work: Work, task: Task) -> None:
    """Bring the ancestors up to SPLIT, and the node at `depth` up to `progress`."""
    for level in range(depth + 1):
        frame = work.path[level]
        if frame.progress < SUMMED:
            _sum_up(level, work, task)
            frame.progress = SUMMED
        if frame.progress < SPLIT and (level < depth or progress == SPLIT):
            _sort_as_drawn(level, columns, work, task)
            if frame.feature != NO_FEATURE:
                _split(level, columns, work, task)
            frame.progress = SPLIT


@step
def _sum_up(level: int, work: Work, task: Task) -> None:
    frame, totals = work.path[level], work.true_totals[level]
    rows = work.order[frame.start : frame.stop]
    _clear(totals)
    frame.true_weight = _add_rows(rows, totals, 0.0, work)
    frame.true_squares = _squared_targets(rows, work)
    if level:
        parent = work.path[level - 1]
        frame.impurity = parent.right_impurity if frame.is_right else parent.left_impurity
    elif task.n_classes:
        frame.impurity = _gini(sum_of_squares(totals), frame.true_weight)
    else:
        frame.impurity = _variance(frame.true_squares, totals[0], frame.true_weight)


@step
def _sort_as_drawn(level: int, columns: Columns, work: Work, task: Task) -> None:
    """Sort by each drawn feature in turn. If the node is undecided, its contenders compete on the way."""
    frame = work.path[level]
    draws, rows = work.draws[level, : frame.n_drawn], work.order[frame.start : frame.stop]
    order_matters = True
    for back in range(len(draws)):  # a sort without ties leaves no trace of the sorts before it
        draw = draws[len(draws) - 1 - back]
        draw.must_sort = order_matters or draw.score > frame.contention
        order_matters = draw.must_sort and not draw.all_distinct
    best = -np.inf
    for position in range(len(draws)):
        draw = draws[position]
        if draw.must_sort and not draw.all_equal:
            column = columns.by_feature[draw.feature]
            for i in range(len(rows)):
                work.keys[i] = column[rows[i]]
            sort(work.keys, rows, work.ranges)
            if draw.score > frame.contention:
                best = _compete(level, draw.feature, best, work, task)


@step
def _compete(level: int, feature: int, best: float, work: Work, task: Task) -> float:
    frame, totals, sums, keys = work.path[level], work.true_totals[level], work.side_totals, work.keys
    rows = work.order[frame.start : frame.stop]
    _clear(sums)
    reached, left_weight = 0, 0.0
    for n_left in range(task.min_samples_leaf, len(rows) - task.min_samples_leaf + 1):
        if keys[n_left] <= keys[n_left - 1] + LEAST_GAP:
            continue
        left_weight, reached = _advance(level, reached, n_left, left_weight, work), n_left
        right_weight = frame.true_weight - left_weight
        left, right = sum_of_squares(sums), squares_of_rest(totals, sums)
        if task.n_classes:
            score = -right_weight * _gini(right, right_weight) - left_weight * _gini(left, left_weight)
        else:
            score = left / left_weight + right / right_weight
        if score > best and left_weight >= 0 and right_weight >= 0:
            best, frame.feature, frame.threshold = score, feature, keys[n_left - 1] / 2.0 + keys[n_left] / 2.0
    return best


@step
def _advance(level: int, reached: int, n_left: int, left_weight: float, work: Work) -> float:
    """Move the left side's sums on to `n_left` rows: forwards, or back from the totals if that is nearer."""
    frame, sums = work.path[level], work.side_totals
    rows = work.order[frame.start : frame.stop]
    if n_left - reached <= len(rows) - n_left:
        return _add_rows(rows[reached:n_left], sums, left_weight, work)
    for slot in range(len(sums)):
        sums[slot] = work.true_totals[level, slot]
    left_weight = frame.true_weight
    for i in range(len(rows) - 1, n_left - 1, -1):
        sums[work.slots[rows[i]]] -= work.amounts[rows[i]]
        left_weight -= work.weights[rows[i]]
    return left_weight


@step
def _split(level: int, columns: Columns, work: Work, task: Task) -> None:
    frame, totals, sums = work.path[level], work.true_totals[level], work.side_totals
    rows = work.order[frame.start : frame.stop]
    n_left = _partition(rows, columns.by_feature[frame.feature], frame.threshold)
    _clear(sums)
    left_weight = _advance(level, 0, n_left, 0.0, work)
    right_weight = frame.true_weight - left_weight
    if task.n_classes:
        frame.left_impurity = _gini(sum_of_squares(sums), left_weight)
        frame.right_impurity = _gini(squares_of_rest(totals, sums), right_weight)
    else:
        left_squares = _squared_targets(rows[:n_left], work)
        frame.left_impurity = _variance(left_squares, sums[0], left_weight)
        frame.right_impurity = _variance(frame.true_squares - left_squares, totals[0] - sums[0], right_weight)
    drop = frame.impurity - right_weight / frame.true_weight * frame.right_impurity
    drop -= left_weight / frame.true_weight * frame.left_impurity
    frame.improvement = frame.true_weight / work.path[0].true_weight * drop


@step
def _partition(rows: np.ndarray, column: np.ndarray, threshold: float) -> int:
    n_left, right_start = 0, len(rows)
    while n_left < right_start:
        if column[rows[n_left]] <= threshold:
            n_left += 1
        else:
            right_start -= 1
            rows[n_left], rows[right_start] = rows[right_start], rows[n_left]
    return n_left


@step
def _clear(sums: np.ndarray) -> None:
    for slot in range(len(sums)):
        sums[slot] = 0.0


@step
def _add_rows(rows: np.ndarray, sums: np.ndarray, weight: float, work: Work) -> float:
    for row in rows:
        sums[work.slots[row]] += work.amounts[row]
        weight += work.weights[row]
    return weight


@step
def _squared_targets(rows: np.ndarray, work: Work) -> float:
    squares = 0.0
    for row in rows:
        squares += work.amounts[row] * work.y[row]
    return squares


@step
def _gini(squared_counts: float, weight: float) -> float:
    return 1.0 - squared_counts / (weight * weight)


@step
def _variance(squares: float, total: Any, weight: float) -> float:
    return squares / weight - (total / weight) * (total / weight)
