"""A feature's best cut, from its histogram.

All cuts get a rough proxy improvement, which is quick. Only those within rounding error of the highest get the
exact one of `node_split_best` in sklearn/tree/_splitter.pyx (1.9).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from foldwise.families.tree.kernels.histogram import IntTargets, LevelHistogram, new_class_weights, unpack
from foldwise.families.tree.kernels.impurity import ENTROPY, GINI, are_apart, proxy_improvement, threshold_between
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import PACK, move_onto, select, squared_distance, unsigned

_ROUNDING = 1e-10  # of a proxy, relative to its size and the node's weight: far above the true error


class Cuts(NamedTuple):
    """The places where a threshold may fall, ascending. The item after the last cut holds the whole node."""

    tallies: np.ndarray  # of the rows to the left
    class_weights: np.ndarray  # [cut, number of a class], likewise. The last row stays zero
    places: np.ndarray  # how many occupied levels lie to the left
    rough_proxies: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature_threshold: float


class FeatureScan(NamedTuple):
    levels: np.ndarray  # the feature's values
    occupied: np.ndarray  # the ranks of those in the node
    whole: int  # the number of cuts, and so the index of the item that holds the whole node
    n_present: int  # the classes in the node, or 0 where tallies say it all


class SmallestLeaf(NamedTuple):
    rows: int
    weight: float


def new_cuts(n_levels: int, n_classes: int, feature_threshold: float) -> Cuts:
    return Cuts(
        tallies=np.zeros(n_levels + 1, np.int64),
        class_weights=new_class_weights(n_levels + 2, n_classes),
        places=np.zeros(n_levels + 1, np.uint32),
        rough_proxies=np.zeros(n_levels + 1),
        left=np.zeros(n_classes),
        right=np.zeros(n_classes),
        feature_threshold=feature_threshold,
    )


@compact_step
def find_best(split: Any, cuts: Cuts, targets: IntTargets, scan: FeatureScan, leaf: SmallestLeaf) -> None:
    """Write the best cut into the record `split`."""
    levels, occupied, whole, _ = scan
    highest = levels[occupied[-1]]
    split.is_constant = len(occupied) == 1 or not are_apart(levels[occupied[0]], highest, cuts.feature_threshold)
    split.proxy = -math.inf
    if split.is_constant:
        return
    has_missing = math.isnan(highest)
    for missing_left in range(1 + has_missing):
        if missing_left:
            _move_missing_left(cuts, whole, scan.n_present)
        first, end = _allowed(cuts, targets, whole - missing_left, whole, leaf)
        lowest = _rate_roughly(cuts, targets, first, end, scan)
        for cut in range(first, end):
            if cuts.rough_proxies[unsigned(cut)] < lowest:
                continue
            exact = _exact_proxy(cuts, targets, cut, scan)
            if exact > split.proxy:
                place = cuts.places[cut]
                split.proxy, split.left, split.last_rank = exact, cuts.tallies[cut], occupied[place - 1]
                split.threshold = threshold_between(levels[occupied[place - 1]], levels[occupied[place]])
                left_is_larger = 2 * unpack(targets, split.left)[0] > unpack(targets, cuts.tallies[whole])[0]
                split.missing_left = missing_left == 1 if has_missing else left_is_larger


@compact_step
def accumulate(
    cuts: Cuts, histogram: LevelHistogram, levels: np.ndarray, occupied: np.ndarray, slots: np.ndarray, n_present: int
) -> int:
    """Empty the histogram into the cuts, and return how many there are."""
    n_cuts = left = 0
    below = levels[occupied[0]]
    for place in range(len(occupied)):
        level = occupied[place]
        n_cuts += are_apart(below, levels[level], cuts.feature_threshold)
        below = levels[level]
        left += histogram.tallies[slots[place]]
        histogram.tallies[slots[place]] = 0
        cuts.tallies[place], cuts.places[place] = left, place + 1
    if n_present:
        _accumulate_classes(cuts.class_weights, histogram.class_weights, slots[: len(occupied)], n_present)
    if n_cuts < len(occupied) - 1:
        _drop_narrow_cuts(cuts, levels, occupied, n_present)
    return n_cuts


@compact_step
def _accumulate_classes(to_left: np.ndarray, at_level: np.ndarray, slots: np.ndarray, n_present: int) -> None:
    for pack in range(_packs(n_present)):
        so_far = to_left[-1]
        for place in range(len(slots)):
            move_onto(to_left[place], so_far, at_level[slots[place]], pack)
            so_far = to_left[place]


@compact_step
def _drop_narrow_cuts(cuts: Cuts, levels: np.ndarray, occupied: np.ndarray, n_present: int) -> None:
    """Those between values too close to part. They are rare, so the loops above do not wait to find out."""
    cut = 0
    for place in range(len(occupied)):
        if place:
            cut += are_apart(levels[occupied[place - 1]], levels[occupied[place]], cuts.feature_threshold)
        cuts.tallies[cut], cuts.places[cut] = cuts.tallies[place], place + 1
        for number in range(_packs(n_present) * PACK):
            cuts.class_weights[cut, number] = cuts.class_weights[place, number]


@compact_step
def _packs(n_classes: int) -> int:
    return (n_classes + PACK - 1) // PACK


@compact_step
def _move_missing_left(cuts: Cuts, whole: int, n_present: int) -> None:
    """The last cut has only the missing values to its right. Add them to the left of all others."""
    last, weights = whole - 1, cuts.class_weights
    for cut in range(last):
        cuts.tallies[cut] += cuts.tallies[whole] - cuts.tallies[last]
        for number in range(n_present):
            weights[cut, number] += weights[whole, number] - weights[last, number]


@compact_step
def _allowed(cuts: Cuts, targets: IntTargets, end: int, whole: int, leaf: SmallestLeaf) -> tuple[int, int]:
    """The range of the cuts before `end` that leave enough on both sides."""
    first = 0
    while first < end and _is_too_small(targets, cuts.tallies[first], leaf):
        first += 1
    while first < end and _is_too_small(targets, cuts.tallies[whole] - cuts.tallies[end - 1], leaf):
        end -= 1
    return first, end


@compact_step
def _is_too_small(targets: IntTargets, tally: int, leaf: SmallestLeaf) -> bool:
    count, weight, _ = unpack(targets, tally)
    return (count < leaf.rows) | (weight < leaf.weight)


@compact_step
def _rate_roughly(cuts: Cuts, targets: IntTargets, first: int, end: int, scan: FeatureScan) -> float:
    """Fill in the rough proxies, and return the lowest that the best cut can have."""
    _, weight, total = unpack(targets, cuts.tallies[scan.whole])
    highest = -math.inf
    for cut in range(first, end):
        _, left_weight, left = unpack(targets, cuts.tallies[unsigned(cut)])
        if scan.n_present:
            rough = _rate_classes(cuts.class_weights, targets, cut, scan, left_weight, weight - left_weight)
        elif targets.criterion == ENTROPY:
            rough = _rate_side(targets.x_log_x, left, left_weight)
            rough += _rate_side(targets.x_log_x, total - left, weight - left_weight)
        else:  # the Gini impurity of two classes is twice the variance of their numbers
            rough = _add_ratios(float(left) ** 2, left_weight, float(total - left) ** 2, weight - left_weight)
        cuts.rough_proxies[unsigned(cut)] = rough
        highest = select(rough > highest, rough, highest)
    return highest - _ROUNDING * (abs(highest) + weight)


@compact_step
def _rate_side(x_log_x: np.ndarray, second_class: int, weight: int) -> float:
    return x_log_x[unsigned(second_class)] + x_log_x[unsigned(weight - second_class)] - x_log_x[unsigned(weight)]


@compact_step
def _add_ratios(left: float, left_weight: int, right: float, right_weight: int) -> float:
    return (left * right_weight + right * left_weight) / (float(left_weight) * right_weight)


@compact_step
def _rate_classes(
    class_weights: np.ndarray, targets: IntTargets, cut: int, scan: FeatureScan, left_weight: int, right_weight: int
) -> float:
    left, both, x_log_x = class_weights[unsigned(cut)], class_weights[unsigned(scan.whole)], targets.x_log_x
    if targets.criterion == GINI:
        left_squares = right_squares = 0
        for pack in range(_packs(scan.n_present)):
            left_squares += squared_distance(left, class_weights[-1], pack)
            right_squares += squared_distance(left, both, pack)
        return _add_ratios(float(left_squares), left_weight, float(right_squares), right_weight)
    rough = -x_log_x[unsigned(left_weight)] - x_log_x[unsigned(right_weight)]
    for label in range(scan.n_present):
        rough += x_log_x[unsigned(left[label])] + x_log_x[unsigned(both[label] - left[label])]
    return rough


@compact_step
def _exact_proxy(cuts: Cuts, targets: IntTargets, cut: int, scan: FeatureScan) -> float:
    """Leaving out absent classes only leaves out additions of zero."""
    whole, n_sums = scan.whole, scan.n_present or targets.n_classes
    _, left_weight, left = unpack(targets, cuts.tallies[cut])
    _, right_weight, right = unpack(targets, cuts.tallies[whole] - cuts.tallies[cut])
    if scan.n_present:
        for label in range(scan.n_present):
            cuts.left[label] = cuts.class_weights[cut, label]
            cuts.right[label] = cuts.class_weights[whole, label] - cuts.class_weights[cut, label]
    else:  # for regression there is one item, which ends as the sum of the targets
        cuts.left[0], cuts.right[0] = left_weight - left, right_weight - right
        cuts.left[-1], cuts.right[-1] = left, right
    return proxy_improvement(
        targets.criterion, cuts.left[:n_sums], float(left_weight), cuts.right[:n_sums], float(right_weight)
    )
