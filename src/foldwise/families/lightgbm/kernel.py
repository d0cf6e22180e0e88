"""The rounds of LightGBM on one thread and complete data, for squared error and log loss.

As in the library, derivatives are single precision and all else is double. A feature's commonest bin
is not summed: it gets what the others leave of the node's totals.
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

ROWS_PER_GENERATOR = 1024
_NEVER_ZERO = float(np.float32(1e-15))
_AS_GOOD_AS_ZERO = float(np.float32(1e-35))
_WELL_BELOW = 1 - 1e-12  # a margin far wider than rounding


class Settings(NamedTuple):
    is_logistic: bool
    max_depth: int
    max_leaves: int
    learning_rate: float
    min_gain: float
    min_rows: int
    min_hessian: float
    l1: float
    l2: float
    subsample: float
    rounds_per_sample: int


class Draws(NamedTuple):
    row_generators: np.ndarray
    features: np.ndarray
    """Whether each tree may use each feature."""


class _Work(NamedTuple):
    table: Table
    commonest: np.ndarray
    derivatives: np.ndarray
    rows: np.ndarray
    spare_rows: np.ndarray
    leaves: np.ndarray
    pool: np.ndarray
    promising: np.ndarray
    """For each histogram and feature: whether it, and so each ancestor, had any split of some gain."""


def boost(
    table: Table, commonest: Any, targets: Any, start: Any, settings: Settings, draws: Draws, ensemble: Ensemble
) -> np.ndarray:
    """Fill in `ensemble`, and return the final `scores[output, row]`.

    `targets` holds each row's label, its class's weight and its own. `start` holds each output's score.
    """
    (n_features, n_rows), n_leaves = table.codes.shape, settings.max_leaves
    rows, spare_rows, sample = np.empty((3, n_rows), np.uint32)
    pool, promising = np.empty((n_leaves, table.starts[-1], 2)), np.empty((n_leaves, n_features), np.bool_)
    work = _Work(table, commonest, np.empty((n_rows, 2)), rows, spare_rows, np.zeros(n_leaves, LEAF), pool, promising)
    scores = np.repeat(start, n_rows).reshape(-1, n_rows)
    _boost(work, targets, scores, sample, settings, draws, ensemble)
    return scores


@jit
def _boost(
    work: _Work, targets: Any, scores: Any, sample: Any, settings: Settings, draws: Draws, ensemble: Any
) -> None:
    n_rows = n_grown = 0
    shares = np.empty((len(targets), len(scores)))
    for first in range(0, len(ensemble.depths), len(scores)):
        # A round that finds no split does not count, and a sample that holds every row stays for good.
        if n_grown % settings.rounds_per_sample == 0 and n_rows < len(sample):
            n_rows = _sample(sample, draws.row_generators, settings.subsample)
        if len(scores) > 1:
            softmax(scores, -np.inf, shares)
        stop = first + len(scores)
        for tree in range(first, stop):
            if len(scores) == 1:
                _differentiate(scores[0], targets, settings.is_logistic, work.derivatives)
            else:
                _differentiate_class(shares, targets, tree - first, work.derivatives)
            _plant(work, sample[:n_rows], draws.features[tree])
            n_nodes, ensemble.depths[tree] = _grow(ensemble.nodes[ensemble.starts[tree] :], work, settings)
            ensemble.starts[tree + 1] = ensemble.starts[tree] + n_nodes
        n_grown += ensemble.starts[stop] - ensemble.starts[first] > len(scores)
        add_trees(ensemble, first, stop, work.table.codes, scores)


@jit
def probabilities(scores: np.ndarray) -> np.ndarray:
    result = np.empty(len(scores))
    for row in range(len(scores)):
        result[row] = 1.0 / (1.0 + math.exp(-scores[row]))
    return result


@jit
def class_probabilities(scores: np.ndarray) -> np.ndarray:
    shares = np.empty((scores.shape[1], len(scores)))
    softmax(scores, -np.inf, shares)
    return shares


@step
def _differentiate_class(shares: np.ndarray, targets: np.ndarray, label: int, derivatives: np.ndarray) -> None:
    redundancy = shares.shape[1] / (shares.shape[1] - 1)
    for row in range(len(shares)):
        share, weight = shares[row, label], targets[row, 2]
        derivatives[row, 0] = np.float32((share - (targets[row, 0] == label)) * weight)
        derivatives[row, 1] = np.float32(redundancy * share * (1.0 - share) * weight)


@step
def _differentiate(scores: np.ndarray, targets: np.ndarray, is_logistic: bool, derivatives: np.ndarray) -> None:
    for row in range(len(scores)):
        label, class_weight, weight = targets[row, 0], targets[row, 1], targets[row, 2]
        if is_logistic:
            sign = 2 * label - 1
            slope = -sign / (1.0 + math.exp(sign * scores[row]))
            curvature = abs(slope) * (1.0 - abs(slope))
        else:
            slope, curvature = np.float64(np.float32(scores[row] - label)), 1.0
        derivatives[row, 0] = np.float32(slope * class_weight * weight)
        derivatives[row, 1] = np.float32(curvature * class_weight * weight)


@step
def _sample(rows: np.ndarray, generators: np.ndarray, share: float) -> int:
    """List the rows that their block's linear congruential generator keeps, and count them."""
    n_kept = unsigned(0)
    for row in range(len(rows)):
        rows[n_kept], is_kept = row, True
        if share < 1:
            block = row // ROWS_PER_GENERATOR
            generators[block] = (214013 * generators[block] + 2531011) & 0xFFFFFFFF
            is_kept = (generators[block] >> 16 & 0x7FFF) / 32768 < share
        n_kept += unsigned(is_kept)
    return signed(n_kept)


@step
def _plant(work: _Work, sample: np.ndarray, features: np.ndarray) -> None:
    gradient = hessian = 0.0
    for i in range(len(sample)):
        work.rows[i] = sample[i]
        gradient, hessian = gradient + work.derivatives[sample[i], 0], hessian + work.derivatives[sample[i], 1]
    root = work.leaves[0]
    root.node, root.start, root.stop, root.depth, root.slot = 0, 0, len(sample), 0, 0
    root.gradient, root.hessian = gradient, hessian
    for feature in range(len(features)):
        work.promising[0, feature] = features[feature]


@step
def _grow(nodes: Any, work: _Work, settings: Settings) -> tuple[int, int]:
    """Split the best leaf until none is left or allowed. Returns the number of nodes and the depth."""
    leaves = work.leaves
    set_leaf(nodes, 0, 0.0)
    left, right, n_leaves, depth = leaves[0], leaves[0], 1, 0
    while n_leaves < settings.max_leaves:
        _search_pair(left, right, n_leaves - 1, work, settings)
        left, right = leaves[_best_leaf(leaves, n_leaves)], leaves[n_leaves]
        if not left.gain > 0:
            break
        own = work.rows[left.start : left.stop]
        middle = left.start + partition(own, work.spare_rows, work.table.codes[left.feature], left.bin, -1)
        _branch(nodes, left, right, 2 * n_leaves - 1, middle, settings)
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
def _branch(nodes: Any, left: Any, right: Any, first_child: int, middle: int, settings: Settings) -> None:
    """Turn the leaf in `left` into its left child, and fill in the right one."""
    node = nodes[left.node]
    node.feature, node.bin, node.child = left.feature, left.bin, first_child
    right.node, right.start, right.stop, right.depth = first_child + 1, middle, left.stop, left.depth + 1
    right.gradient, right.hessian = left.gradient - left.left_gradient, _padded(left) - left.left_hessian
    left.node, left.stop, left.depth = first_child, middle, left.depth + 1
    left.gradient, left.hessian = left.left_gradient, left.left_hessian
    for leaf in (left, right):
        value = -shrunk(leaf.gradient, settings.l1) / (leaf.hessian + settings.l2) * settings.learning_rate
        set_leaf(nodes, leaf.node, value if abs(value) > _AS_GOOD_AS_ZERO else 0.0)
        leaf.hessian -= _NEVER_ZERO


@step
def _padded(leaf: Any) -> float:
    return leaf.hessian + 2 * _NEVER_ZERO


@step
def _search_pair(left: Any, right: Any, free_slot: int, work: _Work, settings: Settings) -> None:
    """Find the best splits of two siblings, of which `left` holds the parent's histogram, or of the root."""
    left.gain = right.gain = 0.0
    small, large = (left, right) if left.stop - left.start < right.stop - right.start else (right, left)
    if left.depth >= settings.max_depth or large.stop - large.start < 2 * settings.min_rows:
        return
    large.slot, small.slot = left.slot, free_slot
    histogram, starts = work.pool[free_slot], work.table.starts
    fill(histogram, work.table, work.rows[small.start : small.stop], work.derivatives)
    for feature in range(len(work.commonest)):
        work.promising[free_slot, feature] = work.promising[large.slot, feature]
        if work.commonest[feature] and work.promising[free_slot, feature]:
            _complete(histogram[starts[feature] : starts[feature + 1]], work.commonest[feature], small)
    if left.depth:
        subtract(work.pool[large.slot], histogram)
    for index in range(2 if left.depth else 1):
        leaf = large if index else small
        if leaf.stop - leaf.start >= 2 * settings.min_rows:
            _search(leaf, work.pool[leaf.slot], starts, work.promising[leaf.slot], settings)


@step
def _complete(bins: np.ndarray, commonest: int, leaf: Any) -> None:
    gradient, hessian = leaf.gradient, leaf.hessian
    for code in range(len(bins)):
        gradient, hessian = gradient - bins[code, 0], hessian - bins[code, 1]
    bins[commonest, 0], bins[commonest, 1] = gradient, hessian


@step
def _search(leaf: Any, histogram: np.ndarray, starts: np.ndarray, promising: Any, settings: Settings) -> None:
    """Note the best split in `leaf`. Bins are gathered from the right, and their rows guessed from hessians."""
    l1, l2, n_rows = settings.l1, settings.l2, leaf.stop - leaf.start
    total_gradient, total_hessian = leaf.gradient, _padded(leaf)
    least = _score(total_gradient, total_hessian, settings) + settings.min_gain
    rows_per_hessian, best_gain = n_rows / total_hessian, 0.0
    for feature in range(len(promising)):
        if not promising[feature]:
            continue
        gradient, hessian, count, best, bar = 0.0, _NEVER_ZERO, 0, least, least * _WELL_BELOW
        for position in range(starts[feature + 1] - 1, starts[feature], -1):
            slot = unsigned(position)
            gradient, hessian = gradient + histogram[slot, 0], hessian + histogram[slot, 1]
            count += int(histogram[slot, 1] * rows_per_hessian + 0.5)
            if count < settings.min_rows or hessian < settings.min_hessian:
                continue
            rest, rest_hessian = total_gradient - gradient, total_hessian - hessian
            if n_rows - count < settings.min_rows or rest_hessian < settings.min_hessian:
                break
            near, far = (shrunk(gradient, l1), shrunk(rest, l1)) if l1 else (gradient, rest)
            if falls_short((near, hessian + l2), (far, rest_hessian + l2), bar):
                continue
            score = _score(rest, rest_hessian, settings) + _score(gradient, hessian, settings)
            if score > best:
                # Within a feature scores compete, and between features gains, which round differently.
                is_leading = score - least > best_gain or (best_gain > 0 and leaf.feature == feature)
                best, bar = score, max(score, best_gain + least) * _WELL_BELOW
                if is_leading:
                    best_gain, leaf.feature, leaf.bin = score - least, feature, position - 1 - starts[feature]
                    leaf.left_gradient, leaf.left_hessian = rest, rest_hessian
        promising[feature] = best > least
    leaf.gain = best_gain


@step
def _score(gradient: float, hessian: float, settings: Settings) -> float:
    gradient = shrunk(gradient, settings.l1)
    return gradient * gradient / (hessian + settings.l2)
