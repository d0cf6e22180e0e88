"""Find a node's best split from sums in any order, and how far rounding could have moved its score.

A split's score is the sum, over both sides and all classes, of (sum of amounts)^2 / (weight of the side).
Maximising it minimises the gini impurity and the squared error alike.
"""

from typing import Any

import numpy as np

from foldwise.kernels.boosting_trees.state import EPSILON, LEAST_GAP, NO_FEATURE, Columns, Task, Work
from foldwise.kernels.jit import step

# With n rows of total weight W and targets up to M, a side's sums are off by at most 1.5 n EPSILON W M in
# any order. Carried through two sides, two ways of adding and two rival splits, that gives 72 n EPSILON W M^2.
_SLACK = 128 * EPSILON
# That holds unless a side's weight is itself within a few times that error. Then anything may come out.
_FAINT = 8 * EPSILON


@step
def survey(frame: Any, work: Work, task: Task) -> None:
    totals = work.totals
    for slot in range(len(totals)):
        totals[slot] = 0.0
    weight = squares = largest = 0.0
    for row in work.members[frame.start : frame.stop]:
        weight += work.weights[row]
        totals[work.slots[row]] += work.amounts[row]
        squares += work.amounts[row] * work.y[row]
        largest = max(largest, abs(work.y[row]))
    if task.n_classes:
        squares, largest = weight, 1.0
    frame.weight, frame.unsplit = weight, sum_of_squares(totals) / weight
    frame.scatter = squares - frame.unsplit
    extent = (frame.stop - frame.start + len(totals)) * weight
    frame.slack, frame.faint = _SLACK * extent * largest * largest, _FAINT * extent


@step
def sum_of_squares(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value * value
    return total


@step
def search(depth: int, n_known: int, columns: Columns, work: Work, task: Task) -> None:
    """Visit the features that scikit-learn would, in its order, and note each one's best score.

    `features` is laid out as: constant in an ancestor, found constant here, not yet drawn, drawn.
    """
    frame, features = work.path[depth], work.features
    frame.feature, frame.best, frame.runner_up = NO_FEATURE, -np.inf, -np.inf
    n_redrawn, n_constant, undrawn_stop, n_searched = 0, n_known, len(features), 0
    while undrawn_stop > n_constant and (not n_searched or n_redrawn + frame.n_drawn < task.max_features):
        n_found = n_constant - n_known
        position = n_redrawn + _next_random(work.random) % (undrawn_stop - n_found - n_redrawn)
        if position < n_known:
            target, n_redrawn = n_redrawn, n_redrawn + 1
        else:
            position += n_found
            if _visit(depth, features[position], columns, work, task):
                target, undrawn_stop, n_searched = undrawn_stop - 1, undrawn_stop - 1, n_searched + 1
            else:
                target, n_constant = n_constant, n_constant + 1
        features[position], features[target] = features[target], features[position]
    for position in range(n_known):
        features[position] = work.constants[position]
    for position in range(n_known, n_constant):
        work.constants[position] = features[position]
    frame.n_constant = n_constant


@step
def _next_random(state: np.ndarray) -> int:
    """Marsaglia's 32-bit xorshift, less its top bit."""
    bits = max(np.int64(state[0]), 1)
    bits ^= (bits << 13) & 0xFFFFFFFF
    bits ^= bits >> 17
    bits ^= (bits << 5) & 0xFFFFFFFF
    state[0] = bits
    return bits & 0x7FFFFFFF


@step
def _visit(depth: int, feature: int, columns: Columns, work: Work, task: Task) -> bool:
    """Scan a feature. False if it is constant in this node."""
    frame = work.path[depth]
    draw = work.draws[depth, frame.n_drawn]
    draw.feature, draw.score, draw.all_equal, draw.all_distinct = feature, -np.inf, True, False
    frame.n_drawn += 1
    start, stop = work.spans[depth, frame.is_right, feature, 0], work.spans[depth, frame.is_right, feature, 1]
    if start == stop:
        return False
    rows, values = work.rows[start:stop], work.values[start:stop]
    lowest = columns.minima[feature] if len(rows) < frame.stop - frame.start else values[len(rows) - 1]
    draw.all_equal = values[0] == lowest
    if values[0] <= lowest + LEAST_GAP:
        return False
    _scan(frame, draw, rows, values, lowest, work, task)
    return True


@step
def _scan(frame: Any, draw: Any, rows: Any, values: Any, lowest: Any, work: Work, task: Task) -> None:
    n_rows, sums, total = frame.stop - frame.start, work.side_totals, work.totals[0]
    for slot in range(task.n_classes):
        sums[slot] = 0.0
    weight, amount, n_gaps = 0.0, 0.0, 0
    bar, node_weight, faint = frame.best - frame.slack, frame.weight, frame.faint
    for i in range(len(rows)):
        weight += work.weights[rows[i]]
        if task.n_classes:
            sums[work.slots[rows[i]]] += work.weights[rows[i]]
        else:
            amount += work.amounts[rows[i]]
        below = values[i + 1] if i + 1 < len(rows) else lowest
        if values[i] <= below + LEAST_GAP:
            continue
        n_gaps += 1
        if min(i + 1, n_rows - i - 1) < task.min_samples_leaf:
            continue
        right, left, left_weight = amount * amount, (total - amount) * (total - amount), node_weight - weight
        if task.n_classes:
            right, left = sum_of_squares(sums), squares_of_rest(work.totals, sums)
        if min(weight, left_weight) <= faint:
            draw.score = frame.runner_up = np.inf
        elif right * left_weight + left * weight >= bar * weight * left_weight:
            _offer(frame, draw, right / weight + left / left_weight, below / 2.0 + values[i] / 2.0)
            bar = frame.best - frame.slack
    draw.all_distinct = n_gaps == n_rows - 1


@step
def squares_of_rest(totals: np.ndarray, part: np.ndarray) -> float:
    squares = 0.0
    for slot in range(len(totals)):
        squares += (totals[slot] - part[slot]) * (totals[slot] - part[slot])
    return squares


@step
def _offer(frame: Any, draw: Any, score: float, threshold: float) -> None:
    draw.score = max(draw.score, score)
    frame.runner_up = max(frame.runner_up, min(score, frame.best))
    if score > frame.best:
        frame.best, frame.feature, frame.threshold = score, draw.feature, threshold
