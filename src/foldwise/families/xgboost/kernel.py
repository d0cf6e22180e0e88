"""The rounds of XGBoost's `hist` method, for squared error and log loss.

It follows XGBoost 3.2 and 3.4: in src/tree, updater_quantile_hist.cc, driver.h, split_evaluator.h, param.h and
hist/{evaluate_splits.h,histogram.cc,sampler.cc}; src/objective/{regression_obj.cu,regression_loss.h,multiclass_obj.cu};
and src/common/math.h. As there, scores, gradients and gains are single precision, and sums are double.

A feature's first and last bin are not the library's. They hold no training row, only queries beyond its outer cuts.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32

from foldwise.families.boosting.kernels import bins
from foldwise.families.boosting.kernels.bins import TreeArrays, TreeBuffers, threshold_l1
from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import signed, unsigned
from foldwise.jit.partition import partition

_RT_EPS = float32(1e-6)
_EPS = float32(1e-16)
_FLT_MIN = np.finfo(float32).smallest_normal
_WELL_BELOW = 1 - 1e-6  # a margin wider than rounding in single precision


class TrainParam(NamedTuple):
    gain_given_weight: bool
    zeroes_light_root: bool
    is_logistic: bool
    max_depth: int
    learning_rate: float
    min_split_loss: float
    min_child_weight: float
    reg_alpha: float
    reg_lambda: float
    subsample: float


@jit
def boost(
    param: TrainParam, targets: Any, seeds: Any, features: Any, buffers: TreeBuffers, scores: Any, trees: TreeArrays
) -> None:
    """`targets` holds each row's label and weight. Each tree has a seed for its rows, and its features."""
    proba = np.empty((len(targets), len(scores)), float32)
    for tree in range(len(trees.depths)):
        group = tree % len(scores)
        if len(scores) == 1:
            _get_gradient(scores[0], targets, param.is_logistic, buffers.gpair)
        else:
            if group == 0:
                bins.softmax(scores, _FLT_MIN, proba)  # the library seeks the highest score from there
            _get_softmax_gradient(proba, targets, group, buffers.gpair)
        _init_root(buffers, _uniform_sample(buffers.rows, seeds[tree], param.subsample))
        nodes = trees.nodes[trees.starts[tree] :]
        n_nodes, trees.depths[tree] = _update_tree(nodes, buffers, features[tree], param, scores[group])
        trees.starts[tree + 1] = trees.starts[tree] + n_nodes
        if param.subsample < 1:
            bins.add_trees(trees, tree, tree + 1, buffers.data.codes, scores)


@jit
def pred_transform(scores: np.ndarray) -> np.ndarray:
    proba = np.empty((scores.shape[1], len(scores)), float32)
    if len(scores) > 1:
        bins.softmax(scores, float32(-np.inf), proba)
    else:
        for row in range(len(proba)):
            proba[row, 0] = _sigmoid(scores[0, row])
    return proba


@jit
def prob_to_margin(base_score: Any) -> Any:
    """Compiled, since neither Python nor NumPy has the C library's logarithm in single precision."""
    base_score = min(max(base_score, _RT_EPS), float32(1) - _RT_EPS)
    return -math.log(float32(1) / base_score - float32(1))


@step
def _sigmoid(score: Any) -> Any:
    return float32(1) / (math.exp(min(-score, float32(88.7))) + float32(1) + _EPS)


@step
def _get_softmax_gradient(proba: np.ndarray, targets: np.ndarray, group: int, gpair: np.ndarray) -> None:
    for row in range(len(proba)):
        p, weight = proba[row, group], targets[row, 1]
        gpair[row, 0] = (p - float32(targets[row, 0] == group)) * weight
        gpair[row, 1] = max(_EPS, float32(2) * p * (float32(1) - p) * weight)


@step
def _get_gradient(scores: np.ndarray, targets: np.ndarray, is_logistic: bool, gpair: np.ndarray) -> None:
    for row in range(len(scores)):
        p, weight = _sigmoid(scores[row]) if is_logistic else scores[row], targets[row, 1]
        gpair[row, 0] = (p - targets[row, 0]) * weight
        gpair[row, 1] = max(p * (float32(1) - p), _EPS) * weight if is_logistic else weight


@step
def _uniform_sample(rows: np.ndarray, seed: int, subsample: float) -> int:
    """List the rows that a multiplicative generator modulo 2^63 keeps, and count them."""
    state, n_kept = max(unsigned(seed), unsigned(1)), unsigned(0)
    for row in range(len(rows)):
        state = state * unsigned(16807) & unsigned(2**63 - 1)
        rows[n_kept] = row
        n_kept += unsigned(subsample == 1 or signed(state) - 1 < subsample * 2.0**63)
    return signed(n_kept)


@step
def _init_root(buffers: TreeBuffers, n_rows: int) -> None:
    root, histogram = buffers.leaves[0], buffers.histograms[0]
    for slot in range(len(buffers.leaves)):
        buffers.leaves[slot].slot = slot
    bins.build_histogram(histogram, buffers, 0, n_rows)
    root.node, root.start, root.stop, root.depth, root.sum_grad, root.sum_hess = 0, 0, n_rows, 0, 0.0, 0.0
    is_dense = len(buffers.data.positions) == buffers.data.codes.size
    if is_dense:
        for code in range(buffers.data.offsets[1]):
            root.sum_grad += histogram[code, 0]
            root.sum_hess += histogram[code, 1]
    else:
        for row in buffers.rows[:n_rows]:
            root.sum_grad += buffers.gpair[row, 0]
            root.sum_hess += buffers.gpair[row, 1]


@step
def _update_tree(nodes: Any, buffers: TreeBuffers, features: Any, param: TrainParam, scores: Any) -> tuple[int, int]:
    """Depth first, as no node depends on its siblings. Returns the number of nodes and the depth.

    Without row sampling the leaves hold every row, so their values are added to `scores` on the way.
    """
    stack, top, n_nodes, depth = buffers.leaves, 0, 1, 0
    while top >= 0:
        leaf = stack[top]
        depth = max(depth, leaf.depth)
        if leaf.depth == param.max_depth or not _evaluate_splits(leaf, buffers, features, param):
            bins.set_leaf(
                nodes, leaf.node, _calc_weight(leaf.sum_grad, leaf.sum_hess, param) * float32(param.learning_rate)
            )
            if param.subsample == 1:
                value = nodes[leaf.node].value
                for row in buffers.rows[leaf.start : leaf.stop]:
                    scores[row] += value
            top -= 1
            continue
        left, middle = stack[top + 1], leaf.start
        bins.set_split(nodes, leaf, n_nodes, leaf.gain)
        is_last_level = leaf.depth + 1 == param.max_depth
        if not is_last_level or param.subsample == 1:
            rows, extra_left = buffers.rows[leaf.start : leaf.stop], bins.MISSING if leaf.default_left else -1
            middle += partition(rows, buffers.spare_rows, buffers.data.codes[leaf.feature], leaf.bin, extra_left)
        _apply_tree_split(leaf, left, n_nodes, middle)
        if not is_last_level:
            _build_histograms(left, leaf, buffers)
        top, n_nodes = top + 1, n_nodes + 2
    return n_nodes, depth


@step
def _apply_tree_split(leaf: Any, left: Any, first_child: int, middle: int) -> None:
    """Fill in the left child, and turn `leaf` into the right one."""
    left.node, left.start, left.stop, left.depth = first_child, leaf.start, middle, leaf.depth + 1
    left.sum_grad, left.sum_hess = leaf.left_grad, leaf.left_hess
    leaf.node, leaf.start, leaf.depth = first_child + 1, middle, leaf.depth + 1
    leaf.sum_grad, leaf.sum_hess = leaf.right_grad, leaf.right_hess


@step
def _build_histograms(left: Any, right: Any, buffers: TreeBuffers) -> None:
    """Sum up the lighter child. The other keeps the rest of the parent's histogram, which `right` holds."""
    to_build, to_subtract = (right, left) if right.sum_hess < left.sum_hess else (left, right)
    to_build.slot, to_subtract.slot = left.slot, right.slot
    bins.build_histogram(buffers.histograms[to_build.slot], buffers, to_build.start, to_build.stop)
    bins.subtract(buffers.histograms[to_subtract.slot], buffers.histograms[to_build.slot])


@step
def _evaluate_splits(leaf: Any, buffers: TreeBuffers, features: Any, param: TrainParam) -> bool:
    """Note the best split in `leaf`, and say whether it is worth making. Of equals, the first found wins."""
    if leaf.sum_hess < 2 * param.min_child_weight * _WELL_BELOW:
        return False
    leaf.gain, histogram, cut_ptr = 0.0, buffers.histograms[leaf.slot], buffers.data.offsets
    root_gain = _calc_gain(leaf.sum_grad, leaf.sum_hess, param)
    for feature in features:
        hist = histogram[cut_ptr[feature] + 1 : cut_ptr[feature + 1] - 1]
        # The library takes any gap between the bins' sums and the node's, rounding too, for missing values.
        if _enumerate_split(leaf, hist, feature, root_gain, param, False) != (leaf.sum_grad, leaf.sum_hess):
            _enumerate_split(leaf, hist, feature, root_gain, param, True)
    return bool(leaf.gain > _RT_EPS and leaf.gain >= param.min_split_loss)


@step
def _enumerate_split(
    leaf: Any, hist: Any, feature: int, root_gain: Any, param: TrainParam, backward: bool
) -> tuple[float, float]:
    """Try each cut of a feature, adding up its bins from one end. Missing values join the other. Returns the sums."""
    alpha, sum_grad, sum_hess = param.reg_alpha, leaf.sum_grad, leaf.sum_hess
    bound = (leaf.gain + root_gain) * _WELL_BELOW
    grad = hess = 0.0
    for n_passed in range(len(hist)):
        code = unsigned(len(hist) - 1 - n_passed if backward else n_passed)
        grad, hess = grad + hist[code, 0], hess + hist[code, 1]
        rest_grad, rest_hess = sum_grad - grad, sum_hess - hess
        if hess < param.min_child_weight or rest_hess < param.min_child_weight:
            continue
        near, far = (threshold_l1(grad, alpha), threshold_l1(rest_grad, alpha)) if alpha else (grad, rest_grad)
        if bins.falls_short((near, hess + param.reg_lambda), (far, rest_hess + param.reg_lambda), bound):
            continue
        loss_chg = _calc_gain(grad, hess, param) + _calc_gain(rest_grad, rest_hess, param) - root_gain
        if leaf.gain < loss_chg < np.inf:
            leaf.gain, bound = loss_chg, (np.float64(loss_chg) + root_gain) * _WELL_BELOW
            leaf.feature, leaf.bin, leaf.default_left = feature, signed(code) + 1 - backward, backward
            leaf.left_grad, leaf.left_hess = (rest_grad, rest_hess) if backward else (grad, hess)
            leaf.right_grad, leaf.right_hess = (grad, hess) if backward else (rest_grad, rest_hess)
    return grad, hess


@step
def _calc_gain(sum_grad: float, sum_hess: float, param: TrainParam) -> Any:
    if param.gain_given_weight:
        w = _calc_weight(sum_grad, sum_hess, param)
        return float32(-(2 * sum_grad * w + (sum_hess + param.reg_lambda) * (w * w) + 2 * param.reg_alpha * abs(w)))
    sum_grad = threshold_l1(sum_grad, param.reg_alpha)
    return float32(sum_grad * sum_grad) / float32(sum_hess + param.reg_lambda)


@step
def _calc_weight(sum_grad: float, sum_hess: float, param: TrainParam) -> Any:
    if sum_hess <= 0 or (param.zeroes_light_root and sum_hess < param.min_child_weight):
        return float32(0)
    return float32(-threshold_l1(sum_grad, param.reg_alpha) / (sum_hess + param.reg_lambda))
