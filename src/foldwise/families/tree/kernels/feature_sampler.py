"""Which features a node tries, in which order. Follows `node_split_best` in sklearn/tree/_splitter.pyx (1.9).

One random state and one half-shuffled array of features run through a whole tree, so a node's draws
depend on every node before it. That is why a shallow tree is not a deep one cut short.
"""

from typing import NamedTuple

import numpy as np

from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned
from foldwise.jit.random import our_rand_r

NO_FEATURE = -1


class FeatureSampler(NamedTuple):
    features: np.ndarray
    constant_features: np.ndarray  # found on the way from the root, in the order found
    rand_r_state: np.ndarray


class DrawState(NamedTuple):
    """How far one node has drawn.

    `features` holds, from the left: the constants that the node's ancestors found (those drawn first), the
    constants that it found, the features that it has not drawn, and from `f_i` those that it has tried.
    """

    n_known_constants: int
    n_drawn_constants: int
    n_found_constants: int
    f_i: int


def new_sampler(n_features: int) -> FeatureSampler:
    return FeatureSampler(np.empty(n_features, np.int64), np.empty(n_features, np.int64), np.empty(1, np.int64))


@compact_step
def reset_sampler(sampler: FeatureSampler, seed: int) -> None:
    sampler.rand_r_state[0] = max(seed, 1)  # zero would stay zero
    for feature in range(len(sampler.features)):
        sampler.features[feature] = feature


@compact_step
def draw_feature(sampler: FeatureSampler, draws: DrawState, max_features: int) -> tuple[DrawState, int]:
    """The position in `features` of the next one to try, which must then go to `mark_feature`, or NO_FEATURE.

    Constants count towards `max_features`, but drawing goes on until one feature varies.
    """
    n_known, n_drawn, n_found, f_i = draws
    n_tried = len(sampler.features) - f_i
    while f_i > n_known + n_found and (n_tried == 0 or n_tried + n_found + n_drawn < max_features):
        f_j = n_drawn + np.int64(np.uint32(our_rand_r(sampler.rand_r_state)) % np.uint32(f_i - n_found - n_drawn))
        if f_j >= n_known:
            return DrawState(n_known, n_drawn, n_found, f_i), int(f_j + n_found)
        _swap(sampler.features, n_drawn, int(f_j))
        n_drawn += 1
    return DrawState(n_known, n_drawn, n_found, f_i), NO_FEATURE


@compact_step
def mark_feature(sampler: FeatureSampler, draws: DrawState, f_j: int, is_constant: bool) -> DrawState:
    n_known, n_drawn, n_found, f_i = draws
    _swap(sampler.features, f_j, n_known + n_found if is_constant else f_i - 1)
    return DrawState(n_known, n_drawn, n_found + is_constant, f_i - (not is_constant))


@compact_step
def finish_draws(sampler: FeatureSampler, draws: DrawState) -> int:
    """Leave the constants in the order found, and return how many the node's children inherit."""
    n_total_constants = draws.n_known_constants + draws.n_found_constants
    for i in range(draws.n_known_constants):
        sampler.features[i] = sampler.constant_features[i]
    for i in range(draws.n_known_constants, n_total_constants):
        sampler.constant_features[unsigned(i)] = sampler.features[unsigned(i)]
    return n_total_constants


@compact_step
def _swap(items: np.ndarray, first: int, second: int) -> None:
    one, other = unsigned(first), unsigned(second)
    items[one], items[other] = items[other], items[one]
