"""The rounds of LightGBM on one thread and complete data, for squared error and log loss.

It follows LightGBM 4.6 and 4.7, which compute alike: src/boosting/{gbdt.cpp,bagging.hpp}, src/io/dataset.cpp,
src/treelearner/{serial_tree_learner.cpp,feature_histogram.hpp,col_sampler.hpp}, src/objective/ and
include/LightGBM/utils/random.h. As there, gradients are single precision and all else is double.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.families.boosting.kernels import bins
from foldwise.families.boosting.kernels.bins import TreeArrays, TreeBuffers, threshold_l1
from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import signed, unsigned
from foldwise.jit.partition import partition

BAGGING_RAND_BLOCK = 1024
_EPSILON = float(np.float32(1e-15))
_ZERO_THRESHOLD = float(np.float32(1e-35))
_WELL_BELOW = 1 - 1e-12  # a margin far wider than rounding


class TreeConfig(NamedTuple):
    is_binary: bool
    max_depth: int
    num_leaves: int
    learning_rate: float
    min_gain_to_split: float
    min_data_in_leaf: int
    min_sum_hessian_in_leaf: float
    lambda_l1: float
    lambda_l2: float
    feature_fraction: float
    bagging_fraction: float
    bagging_freq: int


@jit
def boost(
    config: TreeConfig, targets: Any, features: Any, rands: Any, buffers: TreeBuffers, scores: Any, trees: TreeArrays
) -> None:
    """`targets` holds each row's label, its class's weight and its own. `features` are those that can be split.

    `rands` holds the states of generators: one for each block of rows, and the last for the features.
    """
    bag, n_rows, n_grown = np.empty_like(buffers.rows), 0, 0
    proba = np.empty((len(targets), len(scores)))
    # For each histogram and feature: whether it, and so each ancestor, had any split of some gain.
    is_splittable = np.empty((config.num_leaves, len(buffers.data.codes)), np.bool_)
    _sample_features(is_splittable[0], features, rands[-1:], config)  # the library draws once while it sets up
    for first in range(0, len(trees.depths), len(scores)):
        # A round that finds no split does not count, and a bag that holds every row stays for good.
        if n_grown % config.bagging_freq == 0 and n_rows < len(bag):
            n_rows = _bagging(bag, rands, config.bagging_fraction)
        if len(scores) > 1:
            bins.softmax(scores, -np.inf, proba)
        stop = first + len(scores)
        for tree in range(first, stop):
            if len(scores) == 1:
                _get_gradients(scores[0], targets, config.is_binary, buffers.gpair)
            else:
                _get_softmax_gradients(proba, targets, tree - first, buffers.gpair)
            _sample_features(is_splittable[0], features, rands[-1:], config)
            _before_train(buffers, bag[:n_rows])
            n_nodes, trees.depths[tree] = _train(trees.nodes[trees.starts[tree] :], buffers, is_splittable, config)
            trees.starts[tree + 1] = trees.starts[tree] + n_nodes
        n_grown += trees.starts[stop] - trees.starts[first] > len(scores)
        bins.add_trees(trees, first, stop, buffers.data.codes, scores)


@jit
def convert_output(scores: np.ndarray) -> np.ndarray:
    proba = np.empty((scores.shape[1], len(scores)))
    if len(scores) > 1:
        bins.softmax(scores, -np.inf, proba)
    else:
        for row in range(len(proba)):
            proba[row, 0] = 1.0 / (1.0 + math.exp(-scores[0, row]))
    return proba


@step
def _get_softmax_gradients(proba: np.ndarray, targets: np.ndarray, label: int, gpair: np.ndarray) -> None:
    factor = proba.shape[1] / (proba.shape[1] - 1)
    for row in range(len(proba)):
        p, weight = proba[row, label], targets[row, 2]
        gpair[row, 0] = np.float32((p - (targets[row, 0] == label)) * weight)
        gpair[row, 1] = np.float32(factor * p * (1.0 - p) * weight)


@step
def _get_gradients(scores: np.ndarray, targets: np.ndarray, is_binary: bool, gpair: np.ndarray) -> None:
    for row in range(len(scores)):
        label, label_weight, weight = targets[row, 0], targets[row, 1], targets[row, 2]
        if is_binary:
            sign = 2 * label - 1
            response = -sign / (1.0 + math.exp(sign * scores[row]))
            grad, hess = response * label_weight, abs(response) * (1.0 - abs(response)) * label_weight
        else:
            grad, hess = np.float64(np.float32(scores[row] - label)), 1.0
        gpair[row, 0], gpair[row, 1] = np.float32(grad * weight), np.float32(hess * weight)


@step
def _rand_int32(rand: np.ndarray) -> int:
    """The linear congruential generator whose state is `rand[0]`."""
    rand[0] = (214013 * rand[0] + 2531011) & 0x7FFFFFFF
    return rand[0]


@step
def _next_float(rand: np.ndarray) -> float:
    return (_rand_int32(rand) >> 16) / 32768


@step
def _bagging(bag: np.ndarray, rands: np.ndarray, fraction: float) -> int:
    """List the rows that their block's generator keeps, and count them."""
    n_kept = unsigned(0)
    for row in range(len(bag)):
        bag[n_kept] = row
        n_kept += unsigned(fraction >= 1 or _next_float(rands[row // BAGGING_RAND_BLOCK :]) < fraction)
    return signed(n_kept)


@step
def _sample_features(is_used: np.ndarray, features: np.ndarray, rand: np.ndarray, config: TreeConfig) -> None:
    """`Random::Sample`: selection sampling for many features, and Floyd's method for few."""
    n, k = len(features), max(int(len(features) * config.feature_fraction + 0.5), 1)
    for feature in range(len(is_used)):
        is_used[feature] = False
    if k > 1 and k > n / np.log2(k):
        for i in range(n):
            is_used[features[i]] = _next_float(rand) < k / (n - i)
            k -= is_used[features[i]]
    else:
        for last in range(n - k, n):
            drawn = features[_rand_int32(rand) % (last + 1)]
            is_used[features[last] if is_used[drawn] else drawn] = True


@step
def _before_train(buffers: TreeBuffers, bag: np.ndarray) -> None:
    grad = hess = 0.0
    for i in range(len(bag)):
        buffers.rows[i] = bag[i]
        grad, hess = grad + buffers.gpair[bag[i], 0], hess + buffers.gpair[bag[i], 1]
    root = buffers.leaves[0]
    root.node, root.start, root.stop, root.depth, root.slot = 0, 0, len(bag), 0, 0
    root.sum_grad, root.sum_hess = grad, hess


@step
def _train(nodes: Any, buffers: TreeBuffers, is_splittable: np.ndarray, config: TreeConfig) -> tuple[int, int]:
    """Split the best leaf until none is left or allowed. Returns the number of nodes and the depth."""
    leaves = buffers.leaves
    bins.set_leaf(nodes, 0, 0.0)
    left, right, n_leaves, depth = leaves[0], leaves[0], 1, 0
    while n_leaves < config.num_leaves:
        _find_best_splits(left, right, n_leaves - 1, buffers, is_splittable, config)
        left, right = leaves[_best_leaf(leaves, n_leaves)], leaves[n_leaves]
        if not left.gain > 0:
            break
        rows = buffers.rows[left.start : left.stop]
        middle = left.start + partition(rows, buffers.spare_rows, buffers.data.codes[left.feature], left.bin, -1)
        _split(nodes, left, right, 2 * n_leaves - 1, middle, config)
        n_leaves, depth = n_leaves + 1, max(depth, left.depth)
    return 2 * n_leaves - 1, depth


@step
def _best_leaf(leaves: Any, n_leaves: int) -> int:
    best = 0
    for index in range(1, n_leaves):
        gain, best_gain = leaves[index].gain, leaves[best].gain
        if gain > best_gain or (gain == best_gain and leaves[index].feature < leaves[best].feature):
            best = index
    return best


@step
def _split(nodes: Any, left: Any, right: Any, first_child: int, middle: int, config: TreeConfig) -> None:
    """Turn the leaf in `left` into its left child, and fill in the right one."""
    bins.set_split(nodes, left, first_child, left.gain + config.min_gain_to_split)
    right.node, right.start, right.stop, right.depth = first_child + 1, middle, left.stop, left.depth + 1
    right.sum_grad, right.sum_hess = left.sum_grad - left.left_grad, left.sum_hess + 2 * _EPSILON - left.left_hess
    left.node, left.stop, left.depth = first_child, middle, left.depth + 1
    left.sum_grad, left.sum_hess = left.left_grad, left.left_hess
    for leaf in (left, right):
        output = -threshold_l1(leaf.sum_grad, config.lambda_l1) / (leaf.sum_hess + config.lambda_l2)
        output *= config.learning_rate
        bins.set_leaf(nodes, leaf.node, output if abs(output) > _ZERO_THRESHOLD else 0.0)
        leaf.sum_hess -= _EPSILON


@step
def _find_best_splits(
    left: Any, right: Any, free_slot: int, buffers: TreeBuffers, is_splittable: np.ndarray, config: TreeConfig
) -> None:
    """For two siblings, of which `left` holds the parent's histogram, or for the root."""
    left.gain = right.gain = 0.0
    smaller, larger = (left, right) if left.stop - left.start < right.stop - right.start else (right, left)
    if left.depth >= config.max_depth or larger.stop - larger.start < 2 * config.min_data_in_leaf:
        return
    larger.slot, smaller.slot = left.slot, free_slot
    histogram, offsets, most_freq_bin = buffers.histograms[free_slot], buffers.data.offsets, buffers.data.skipped
    bins.build_histogram(histogram, buffers, smaller.start, smaller.stop)
    for feature in range(len(most_freq_bin)):
        is_splittable[free_slot, feature] = is_splittable[larger.slot, feature]
        if most_freq_bin[feature] and is_splittable[free_slot, feature]:
            _fix_histogram(histogram[offsets[feature] : offsets[feature + 1]], most_freq_bin[feature], smaller)
    if left.depth:
        bins.subtract(buffers.histograms[larger.slot], histogram)
    for index in range(2 if left.depth else 1):
        leaf = larger if index else smaller
        if leaf.stop - leaf.start >= 2 * config.min_data_in_leaf:
            _find_best_threshold(leaf, buffers.histograms[leaf.slot], offsets, is_splittable[leaf.slot], config)


@step
def _fix_histogram(hist: np.ndarray, most_freq_bin: int, leaf: Any) -> None:
    """A feature's most frequent bin is not summed: it gets what the others leave of the leaf's totals."""
    grad, hess = leaf.sum_grad, leaf.sum_hess
    for code in range(len(hist)):
        grad, hess = grad - hist[code, 0], hess - hist[code, 1]
    hist[most_freq_bin, 0], hist[most_freq_bin, 1] = grad, hess


@step
def _find_best_threshold(leaf: Any, hist: Any, offsets: Any, is_splittable: Any, config: TreeConfig) -> None:
    """Note the best split in `leaf`. Bins are gathered from the right, and their rows estimated from hessians."""
    l1, l2, num_data = config.lambda_l1, config.lambda_l2, leaf.stop - leaf.start
    sum_grad, sum_hess = leaf.sum_grad, leaf.sum_hess + 2 * _EPSILON
    min_gain_shift = _get_leaf_gain(sum_grad, sum_hess, config) + config.min_gain_to_split
    cnt_factor, leaf_gain = num_data / sum_hess, 0.0
    for feature in range(len(is_splittable)):
        if not is_splittable[feature]:
            continue
        right_grad, right_hess, right_count = 0.0, _EPSILON, 0
        best_gain, bound = min_gain_shift, min_gain_shift * _WELL_BELOW
        for t in range(offsets[feature + 1] - 1, offsets[feature], -1):
            right_grad, right_hess = right_grad + hist[unsigned(t), 0], right_hess + hist[unsigned(t), 1]
            right_count += int(hist[unsigned(t), 1] * cnt_factor + 0.5)
            if right_count < config.min_data_in_leaf or right_hess < config.min_sum_hessian_in_leaf:
                continue
            left_grad, left_hess = sum_grad - right_grad, sum_hess - right_hess
            if num_data - right_count < config.min_data_in_leaf or left_hess < config.min_sum_hessian_in_leaf:
                break
            near, far = (threshold_l1(right_grad, l1), threshold_l1(left_grad, l1)) if l1 else (right_grad, left_grad)
            if bins.falls_short((near, right_hess + l2), (far, left_hess + l2), bound):
                continue
            gain = _get_leaf_gain(left_grad, left_hess, config) + _get_leaf_gain(right_grad, right_hess, config)
            if gain > best_gain:
                # Features are compared after the shift, which rounds, and a feature's own bins before it.
                is_best = gain - min_gain_shift > leaf_gain or (leaf_gain > 0 and leaf.feature == feature)
                best_gain, bound = gain, max(gain, leaf_gain + min_gain_shift) * _WELL_BELOW
                if is_best:
                    leaf_gain, leaf.feature, leaf.bin = gain - min_gain_shift, feature, t - 1 - offsets[feature]
                    leaf.left_grad, leaf.left_hess = left_grad, left_hess
        is_splittable[feature] = best_gain > min_gain_shift
    leaf.gain = leaf_gain


@step
def _get_leaf_gain(sum_grad: float, sum_hess: float, config: TreeConfig) -> float:
    sum_grad = threshold_l1(sum_grad, config.lambda_l1)
    return sum_grad * sum_grad / (sum_hess + config.lambda_l2)
