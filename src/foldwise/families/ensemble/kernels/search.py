"""Find a node's best split from sums in any order, and how far rounding could have moved its score.

A split's score is the sum, over both sides and all classes, of (sum of amounts)^2 / (weight of the side).
Maximising it minimises the gini impurity and the squared error alike.
"""

from typing import Any

import numpy as np

from foldwise.families.boosting.kernels.bins import signed
from foldwise.families.ensemble.kernels.state import Entries, Targets, TreeInput
from foldwise.families.tree.kernels.feature_sampler import (
    NO_FEATURE,
    DrawState,
    FeatureSampler,
    draw_feature,
    finish_draws,
    mark_feature,
)
from foldwise.families.tree.kernels.impurity import EPSILON, are_apart, threshold_between
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned

# With n rows of total weight W and targets up to M, a side's sum is off by at most 1.5 n EPSILON W M in any
# order. Through two sides, two orders and two rival splits, that makes less than 72 n EPSILON W M^2.
_SLACK = 128 * EPSILON
# That holds unless a side's weight is itself within a few times its error. Then anything may come out.
_FAINT = 8 * EPSILON


@compact_step
def survey(frame: Any, members: np.ndarray, y: np.ndarray, targets: Targets, n_classes: int) -> None:
    totals = targets.totals
    for slot in range(len(totals)):
        totals[slot] = 0.0
    weight = squares = largest = 0.0
    for row in members[frame.start : frame.stop]:
        weight += targets.weights[row]
        totals[targets.slots[row]] += targets.amounts[row]
        squares += targets.amounts[row] * y[row]
        largest = max(largest, abs(y[row]))
    if n_classes:
        squares, largest = weight, 1.0
    frame.weight, frame.unsplit = weight, 0.0
    for total in totals:
        frame.unsplit += total * total / weight
    frame.scatter = squares - frame.unsplit
    extent = (frame.stop - frame.start + len(totals)) * weight
    frame.slack, frame.faint = _SLACK * extent * largest * largest, _FAINT * extent


@compact_step
def search(
    frame: Any,
    draws: Any,
    spans: np.ndarray,
    entries: Entries,
    targets: Targets,
    sampler: FeatureSampler,
    task: TreeInput,
) -> None:
    """Visit the features that scikit-learn would, in its order, and note each one's best score."""
    frame.feature, frame.best, frame.runner_up = NO_FEATURE, -np.inf, -np.inf
    draw_state = DrawState(frame.n_constant, 0, 0, len(sampler.features))
    while True:
        draw_state, place = draw_feature(sampler, draw_state, task.max_features)
        if place == NO_FEATURE:
            break
        feature, drawn = sampler.features[place], draws[frame.n_drawn]
        start, stop = spans[feature, 0], spans[feature, 1]
        lowest = entries.minima[feature] if stop - start < frame.stop - frame.start else entries.values[stop - 1]
        highest = entries.values[start] if start < stop else lowest
        drawn.feature, drawn.score, drawn.all_equal, drawn.all_distinct = feature, -np.inf, lowest == highest, False
        frame.n_drawn += 1
        if are_apart(lowest, highest):
            _scan(frame, drawn, entries.rows[start:stop], entries.values[start:stop], lowest, targets, task)
        draw_state = mark_feature(sampler, draw_state, place, not are_apart(lowest, highest))
    frame.n_constant = finish_draws(sampler, draw_state)


@compact_step
def _scan(frame: Any, drawn: Any, rows: Any, values: Any, lowest: Any, targets: Targets, task: TreeInput) -> None:
    n_rows, total, sums = frame.stop - frame.start, targets.totals[0], targets.side_totals
    n_gaps = _find_gaps(rows, values, lowest, targets, task.n_classes)
    drawn.all_distinct = n_gaps == n_rows - 1
    for slot in range(task.n_classes):
        sums[slot] = 0.0
    bar, node_weight, faint, n_added = frame.best - frame.slack, frame.weight, frame.faint, unsigned(0)
    for gap in targets.gaps[:n_gaps]:
        weight, left_weight = gap.weight, node_weight - gap.weight
        right, left = gap.amount * gap.amount, (total - gap.amount) * (total - gap.amount)
        if task.n_classes:
            right, left = _add_classes(targets.class_steps[n_added], sums, targets.totals)
            n_added += unsigned(1)
        if min(gap.n_right, n_rows - gap.n_right) < task.min_samples_leaf:
            continue
        if min(weight, left_weight) <= faint:
            drawn.score = frame.runner_up = np.inf
        elif right * left_weight + left * weight >= bar * weight * left_weight:
            below = values[gap.n_right] if gap.n_right < len(rows) else lowest
            threshold = threshold_between(below, values[gap.n_right - 1])
            _offer(frame, drawn, right / weight + left / left_weight, threshold)
            bar = frame.best - frame.slack
    for slot in range(task.n_classes):  # rows after the last gap
        targets.class_steps[n_gaps, slot] = 0.0


@compact_step
def _find_gaps(rows: Any, values: Any, lowest: Any, targets: Targets, n_classes: int) -> int:
    """Note the sums above each place where a threshold fits, without a branch to mispredict."""
    weight, amount, n_gaps = 0.0, 0.0, unsigned(0)
    if not n_classes and values[0] == values[len(rows) - 1]:  # a dummy: its one gap follows all entries
        for row in rows:
            weight, amount = weight + targets.weights[row], amount + targets.amounts[row]
        gap = targets.gaps[0]
        gap.weight, gap.amount, gap.n_right = weight, amount, len(rows)
        return 1
    for i in range(len(rows)):
        row, gap = rows[i], targets.gaps[n_gaps]
        weight += targets.weights[row]
        if n_classes:
            targets.class_steps[n_gaps, targets.slots[row]] += targets.weights[row]
        else:
            amount += targets.amounts[row]
        gap.weight, gap.amount, gap.n_right = weight, amount, i + 1
        n_gaps += unsigned(are_apart(values[unsigned(i + 1)] if i + 1 < len(rows) else lowest, values[i]))
    return signed(n_gaps)


@compact_step
def _add_classes(class_step: np.ndarray, sums: np.ndarray, totals: np.ndarray) -> tuple[float, float]:
    """Move the weights in `class_step` into `sums`. Returns the squares of those, and of what they leave."""
    own = rest = 0.0
    for slot in range(len(totals)):
        part = sums[slot] + class_step[slot]
        sums[slot], class_step[slot] = part, 0.0
        own, rest = own + part * part, rest + (totals[slot] - part) * (totals[slot] - part)
    return own, rest


@compact_step
def _offer(frame: Any, drawn: Any, score: float, threshold: float) -> None:
    drawn.score = max(drawn.score, score)
    frame.runner_up = max(frame.runner_up, min(score, frame.best))
    if score > frame.best:
        frame.best, frame.feature, frame.threshold = score, drawn.feature, threshold
