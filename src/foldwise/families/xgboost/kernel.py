"""The rounds of XGBoost's `hist` method on complete data, for squared error and log loss.

As in the library, scores, derivatives and gains are single precision, and sums are double.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.families.boosting.kernels.bins import (
    LEAF,
    Ensemble,
    Table,
    add_trees,
    falls_short,
    fill,
    partition,
    set_leaf,
    shrunk,
    signed,
    softmax,
    subtract,
)
from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import unsigned

single = np.float32

_LEAST_GAIN = single(1e-6)
_TINY = single(1e-16)
_LEAST_NORMAL = np.finfo(single).smallest_normal
_WELL_BELOW = 1 - 1e-6  # a margin wider than rounding in single precision


class Settings(NamedTuple):
    """The numbers are those of single precision."""

    is_logistic: bool
    max_depth: int
    learning_rate: float
    min_gain: float
    min_child_weight: float
    l1: float
    l2: float
    subsample: float


class Draws(NamedTuple):
    """What is random in each tree."""

    row_seeds: np.ndarray
    features: np.ndarray


def boost(table: Table, targets: Any, start: Any, settings: Settings, draws: Draws, ensemble: Ensemble) -> np.ndarray:
    """Fill in `ensemble`, and return the final `scores[output, row]`.

    `targets` holds each row's label and weight. `start` holds each output's score.
    """
    n_rows, n_buds = len(targets), settings.max_depth + 2
    buffers = np.empty((n_rows, 2)), np.empty((2, n_rows), np.uint32), np.empty((n_buds, table.starts[-1], 2))
    scores = np.repeat(start, n_rows).reshape(-1, n_rows)
    _boost(table, targets, scores, settings, draws, ensemble, buffers, np.zeros(n_buds, LEAF))
    return scores


@jit
def _boost(
    table: Table, targets: Any, scores: Any, settings: Settings, draws: Draws, ensemble: Any, buffers: Any, buds: Any
) -> None:
    derivatives, rows, pool = buffers
    shares = np.empty((len(targets), len(scores)), single)
    for tree in range(len(ensemble.depths)):
        label = tree % len(scores)
        if len(scores) == 1:
            _differentiate(scores[0], targets, settings.is_logistic, derivatives)
        else:
            if label == 0:
                softmax(scores, _LEAST_NORMAL, shares)  # the library seeks the highest score from there
            _differentiate_class(shares, targets, label, derivatives)
        n_rows = _sample(rows[0], draws.row_seeds[tree], settings.subsample)
        fill(pool[0], table, rows[0, :n_rows], derivatives)
        _plant(buds, pool[0, : table.starts[1]], n_rows)
        nodes = ensemble.nodes[ensemble.starts[tree] :]
        n_nodes, ensemble.depths[tree] = _grow(nodes, buds, table, draws.features[tree], settings, buffers)
        ensemble.starts[tree + 1] = ensemble.starts[tree] + n_nodes
        add_trees(ensemble, tree, tree + 1, table.codes, scores)


@jit
def probabilities(scores: np.ndarray) -> np.ndarray:
    result = np.empty(len(scores), single)
    for row in range(len(scores)):
        result[row] = _sigmoid(scores[row])
    return result


@jit
def class_probabilities(scores: np.ndarray) -> np.ndarray:
    shares = np.empty((scores.shape[1], len(scores)), single)
    softmax(scores, single(-np.inf), shares)
    return shares


@jit
def log_odds(probability: Any) -> Any:
    """Compiled, since neither Python nor NumPy has the C library's logarithm in single precision."""
    return -math.log(single(1) / probability - single(1))


@step
def _sigmoid(score: Any) -> Any:
    return single(1) / (math.exp(min(-score, single(88.7))) + single(1) + _TINY)


@step
def _differentiate_class(shares: np.ndarray, targets: np.ndarray, label: int, derivatives: np.ndarray) -> None:
    for row in range(len(shares)):
        share, weight = shares[row, label], targets[row, 1]
        derivatives[row, 0] = (share - single(targets[row, 0] == label)) * weight
        derivatives[row, 1] = max(_TINY, single(2) * share * (single(1) - share) * weight)


@step
def _differentiate(scores: np.ndarray, targets: np.ndarray, is_logistic: bool, derivatives: np.ndarray) -> None:
    for row in range(len(scores)):
        prediction, curvature = scores[row], single(1)
        if is_logistic:
            prediction = _sigmoid(prediction)
            curvature = max(prediction * (single(1) - prediction), _TINY)
        derivatives[row, 0] = (prediction - targets[row, 0]) * targets[row, 1]
        derivatives[row, 1] = curvature * targets[row, 1]


@step
def _sample(rows: np.ndarray, seed: int, share: float) -> int:
    """List the rows that a multiplicative generator modulo 2^63 keeps, and count them."""
    state, n_kept = max(unsigned(seed), unsigned(1)), unsigned(0)
    for row in range(len(rows)):
        state = state * unsigned(16807) & unsigned(2**63 - 1)
        rows[n_kept] = row
        n_kept += unsigned(share == 1 or signed(state) - 1 < share * 2.0**63)
    return signed(n_kept)


@step
def _plant(buds: Any, first_feature: np.ndarray, n_rows: int) -> None:
    for slot in range(len(buds)):
        buds[slot].slot = slot
    root = buds[0]
    root.node, root.start, root.stop, root.depth, root.gradient, root.hessian = 0, 0, n_rows, 0, 0.0, 0.0
    for code in range(len(first_feature)):
        root.gradient += first_feature[code, 0]
        root.hessian += first_feature[code, 1]


@step
def _grow(nodes: Any, buds: Any, table: Table, features: Any, settings: Settings, buffers: Any) -> tuple[int, int]:
    """Depth first: no node depends on its siblings. Returns the number of nodes and the depth."""
    derivatives, rows, pool = buffers
    top, n_nodes, depth = 0, 1, 0
    while top >= 0:
        bud = buds[top]
        depth = max(depth, bud.depth)
        if bud.depth == settings.max_depth or not _search(bud, pool[bud.slot], table.starts, features, settings):
            set_leaf(nodes, bud.node, _leaf_value(bud.gradient, bud.hessian, settings))
            top -= 1
            continue
        node, sibling, middle = nodes[bud.node], buds[top + 1], bud.start
        node.feature, node.bin, node.child = bud.feature, bud.bin, n_nodes
        is_last_level = bud.depth + 1 == settings.max_depth
        if not is_last_level:
            middle += partition(rows[0, bud.start : bud.stop], rows[1], table.codes[bud.feature], bud.bin, -1)
        _branch(bud, sibling, n_nodes, middle)
        if not is_last_level:
            _share_histogram(bud, sibling, pool, table, rows[0], derivatives)
        top, n_nodes = top + 1, n_nodes + 2
    return n_nodes, depth


@step
def _branch(bud: Any, left: Any, first_child: int, middle: int) -> None:
    """Fill in the left child, and turn `bud` into the right one."""
    left.node, left.start, left.stop, left.depth = first_child, bud.start, middle, bud.depth + 1
    left.gradient, left.hessian = bud.left_gradient, bud.left_hessian
    bud.node, bud.start, bud.depth = first_child + 1, middle, bud.depth + 1
    bud.gradient, bud.hessian = bud.right_gradient, bud.right_hessian


@step
def _share_histogram(right: Any, left: Any, pool: Any, table: Table, rows: Any, derivatives: Any) -> None:
    """Sum up the lighter child. The other keeps the rest of the parent's histogram, which `right` holds."""
    parents, free = right.slot, left.slot
    light, heavy = (right, left) if right.hessian < left.hessian else (left, right)
    light.slot, heavy.slot = free, parents
    fill(pool[free], table, rows[light.start : light.stop], derivatives)
    subtract(pool[parents], pool[free])


@step
def _search(bud: Any, histogram: np.ndarray, starts: np.ndarray, features: Any, settings: Settings) -> bool:
    """Note the best split in `bud`, and say whether it is worth making. Of equals, the first found wins."""
    if bud.hessian < 2 * settings.min_child_weight * _WELL_BELOW:
        return False
    bud.gain = 0.0
    for feature in features:
        bins = histogram[starts[feature] : starts[feature + 1]]
        # The library takes any gap between the bins' sums and the node's, rounding too, for missing values.
        if _scan(bud, bins, feature, settings, False) != (bud.gradient, bud.hessian):
            _scan(bud, bins, feature, settings, True)
    return bool(bud.gain > _LEAST_GAIN and bud.gain >= settings.min_gain)


@step
def _scan(bud: Any, bins: np.ndarray, feature: int, settings: Settings, from_top: bool) -> tuple[float, float]:
    """Try each cut of one feature, adding up its bins from one end. Returns their sums."""
    least, l1, l2 = settings.min_child_weight, settings.l1, settings.l2
    total_gradient, total_hessian = bud.gradient, bud.hessian
    unsplit = _score(total_gradient, total_hessian, settings)
    bar = (bud.gain + unsplit) * _WELL_BELOW
    gradient = hessian = 0.0
    for n_passed in range(len(bins)):
        code = unsigned(len(bins) - 1 - n_passed if from_top else n_passed)
        gradient, hessian = gradient + bins[code, 0], hessian + bins[code, 1]
        rest, rest_hessian = total_gradient - gradient, total_hessian - hessian
        if hessian < least or rest_hessian < least:
            continue
        near, far = (shrunk(gradient, l1), shrunk(rest, l1)) if l1 else (gradient, rest)
        if falls_short((near, hessian + l2), (far, rest_hessian + l2), bar):
            continue
        gain = _score(gradient, hessian, settings) + _score(rest, rest_hessian, settings) - unsplit
        if bud.gain < gain < np.inf:
            bud.gain, bar = gain, (np.float64(gain) + unsplit) * _WELL_BELOW
            bud.feature, bud.bin = feature, signed(code) - from_top
            bud.left_gradient, bud.left_hessian = (rest, rest_hessian) if from_top else (gradient, hessian)
            bud.right_gradient, bud.right_hessian = (gradient, hessian) if from_top else (rest, rest_hessian)
    return gradient, hessian


@step
def _score(gradient: float, hessian: float, settings: Settings) -> Any:
    gradient = shrunk(gradient, settings.l1)
    return single(gradient * gradient) / single(hessian + settings.l2)


@step
def _leaf_value(gradient: float, hessian: float, settings: Settings) -> Any:
    if hessian < settings.min_child_weight:
        return single(0)
    return single(-shrunk(gradient, settings.l1) / (hessian + settings.l2)) * single(settings.learning_rate)
