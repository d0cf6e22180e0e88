"""Find a node's best split from sums in any order, and how far rounding could have moved its proxy.

A split's proxy for the improvement adds up (weighted sum)^2 / (weight of the side) over both sides and all classes.
Maximising it minimises the gini impurity and the squared error alike.
"""

from typing import Any

import numpy as np

from foldwise.families.ensemble.kernels.buffers import PresortedParams, PresortedPartitioner, UnorderedSums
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
from foldwise.jit.intrinsics import signed, unsigned

# With n samples of total weight W and targets up to M, a side's sum is off by at most 1.5 n EPSILON W M in any
# order. Through two sides, two orders and two rival splits, that makes less than 72 n EPSILON W M^2.
_PROXY_ERROR = 128 * EPSILON
# That holds unless a side's weight is itself within a few times its error. Then anything may come out.
_WEIGHT_ERROR = 8 * EPSILON


@compact_step
def node_reset(record: Any, samples: np.ndarray, y: np.ndarray, sums: UnorderedSums, n_classes: int) -> None:
    for c in range(len(sums.sum_total)):
        sums.sum_total[c] = 0.0
    weight = sq_sum_total = largest = 0.0
    for i in samples[record.start : record.end]:
        weight += sums.sample_weight[i]
        sums.sum_total[sums.labels[i]] += sums.weighted_y[i]
        sq_sum_total += sums.weighted_y[i] * y[i]
        largest = max(largest, abs(y[i]))
    if n_classes:
        sq_sum_total, largest = weight, 1.0
    record.weight, record.unsplit_proxy = weight, 0.0
    for total in sums.sum_total:
        record.unsplit_proxy += total * total / weight
    record.weighted_impurity = sq_sum_total - record.unsplit_proxy
    scale = (record.end - record.start + len(sums.sum_total)) * weight
    record.error, record.weight_error = _PROXY_ERROR * scale * largest * largest, _WEIGHT_ERROR * scale


@compact_step
def node_split(
    record: Any,
    draws: Any,
    depth: int,
    partitioner: PresortedPartitioner,
    sums: UnorderedSums,
    sampler: FeatureSampler,
    params: PresortedParams,
) -> None:
    """Visit the features that scikit-learn would, in its order, and note each one's best proxy."""
    record.feature, record.best_proxy, record.second_proxy = NO_FEATURE, -np.inf, -np.inf
    spans, values = partitioner.spans[depth, record.is_right], partitioner.sorted_values
    state = DrawState(record.n_constant_features, 0, 0, len(sampler.features))
    while True:
        state, f_j = draw_feature(sampler, state, params.max_features)
        if f_j == NO_FEATURE:
            break
        feature, draw = sampler.features[f_j], draws[record.n_drawn]
        start, end = spans[feature, 0], spans[feature, 1]
        lowest = partitioner.minima[feature] if end - start < record.end - record.start else values[end - 1]
        highest = values[start] if start < end else lowest
        draw.feature, draw.proxy, draw.all_equal, draw.all_distinct = feature, -np.inf, lowest == highest, False
        record.n_drawn += 1
        if are_apart(lowest, highest, params.feature_threshold):
            _scan(record, draw, partitioner.sorted_samples[start:end], values[start:end], lowest, sums, params)
        state = mark_feature(sampler, state, f_j, not are_apart(lowest, highest, params.feature_threshold))
    record.n_constant_features = finish_draws(sampler, state)


@compact_step
def _scan(
    record: Any, draw: Any, samples: Any, values: Any, lowest: Any, sums: UnorderedSums, params: PresortedParams
) -> None:
    n_samples, total, node_weight = record.end - record.start, sums.sum_total[0], record.weight
    n_gaps = _find_gaps(samples, values, lowest, sums, params)
    draw.all_distinct = n_gaps == n_samples - 1
    for c in range(params.n_classes):
        sums.sum_right[c] = 0.0
    least_proxy, weight_error, n_added = record.best_proxy - record.error, record.weight_error, unsigned(0)
    for gap in sums.gaps[:n_gaps]:
        weight_right, weight_left = gap.weight, node_weight - gap.weight
        right, left = gap.sum_right * gap.sum_right, (total - gap.sum_right) * (total - gap.sum_right)
        if params.n_classes:
            right, left = _add_classes(sums.class_steps[n_added], sums.sum_right, sums.sum_total)
            n_added += unsigned(1)
        if min(gap.n_right, n_samples - gap.n_right) < params.min_samples_leaf:
            continue
        if min(weight_right, weight_left) <= weight_error:
            draw.proxy = record.second_proxy = np.inf
        elif right * weight_left + left * weight_right >= least_proxy * weight_right * weight_left:
            proxy = right / weight_right + left / weight_left
            draw.proxy = max(draw.proxy, proxy)
            record.second_proxy = max(record.second_proxy, min(proxy, record.best_proxy))
            if proxy > record.best_proxy:
                below = values[gap.n_right] if gap.n_right < len(samples) else lowest
                record.feature, record.threshold = draw.feature, threshold_between(below, values[gap.n_right - 1])
                record.best_proxy, least_proxy = proxy, proxy - record.error
    for c in range(params.n_classes):  # the samples after the last gap
        sums.class_steps[n_gaps, c] = 0.0


@compact_step
def _find_gaps(samples: Any, values: Any, lowest: Any, sums: UnorderedSums, params: PresortedParams) -> int:
    """Note the sums above each place where a threshold fits, without a branch to mispredict."""
    weight, sum_right, n_gaps, n_classes = 0.0, 0.0, unsigned(0), params.n_classes
    if not n_classes and values[0] == values[len(samples) - 1]:  # a dummy: its one gap follows all of these samples
        for i in samples:
            weight, sum_right = weight + sums.sample_weight[i], sum_right + sums.weighted_y[i]
        gap = sums.gaps[0]
        gap.weight, gap.sum_right, gap.n_right = weight, sum_right, len(samples)
        return 1
    for p in range(len(samples)):
        i, gap = samples[p], sums.gaps[n_gaps]
        weight += sums.sample_weight[i]
        if n_classes:
            sums.class_steps[n_gaps, sums.labels[i]] += sums.sample_weight[i]
        else:
            sum_right += sums.weighted_y[i]
        gap.weight, gap.sum_right, gap.n_right = weight, sum_right, p + 1
        below = values[unsigned(p + 1)] if p + 1 < len(samples) else lowest
        n_gaps += unsigned(are_apart(below, values[p], params.feature_threshold))
    return signed(n_gaps)


@compact_step
def _add_classes(class_step: np.ndarray, sum_right: np.ndarray, sum_total: np.ndarray) -> tuple[float, float]:
    """Move the weights in `class_step` into `sum_right`. Returns the sums of squares of the right and the left."""
    right = left = 0.0
    for c in range(len(sum_total)):
        part = sum_right[c] + class_step[c]
        sum_right[c], class_step[c] = part, 0.0
        right, left = right + part * part, left + (sum_total[c] - part) * (sum_total[c] - part)
    return right, left
