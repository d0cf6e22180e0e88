"""Which features a node tries, in which order.

One random stream and one half-shuffled deck of features run through a whole tree, so a node's draws
depend on every node before it. That is why a shallow tree is not a deep one cut short.
"""

from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.compact import step
from foldwise.jit.intrinsics import unsigned

LARGEST_RANDOM = 2**31 - 1
NO_FEATURE = -1


class Deck(NamedTuple):
    features: np.ndarray
    constants: np.ndarray  # features found constant on the way from the root, in the order found
    stream: np.ndarray  # the state of the random generator


class Hand(NamedTuple):
    """How far one node has drawn.

    The deck holds, from the left: the constants that the node inherited (those drawn first), the
    constants that it found, the features that it has not drawn, and from `end` those that it has tried.
    """

    inherited: int
    inherited_drawn: int
    found: int
    end: int


def new_deck(n_features: int) -> Deck:
    return Deck(np.empty(n_features, np.int64), np.empty(n_features, np.int64), np.empty(1, np.int64))


@step
def restart(deck: Deck, seed: int) -> None:
    deck.stream[0] = max(seed, 1)  # zero would stay zero
    for feature in range(len(deck.features)):
        deck.features[feature] = feature


@step
def next_random(deck: Deck) -> int:
    """Marsaglia's 32-bit xorshift, less its top bit."""
    state = deck.stream[0]
    state ^= (state << 13) & 0xFFFFFFFF
    state ^= state >> 17
    state ^= (state << 5) & 0xFFFFFFFF
    deck.stream[0] = state
    return state & LARGEST_RANDOM


@step
def draw(deck: Deck, hand: Hand, max_features: int) -> tuple[Hand, int]:
    """The place in the deck of the next feature to look at, which must then be `put_back`, or NO_FEATURE.

    Constants count towards `max_features`, but drawing goes on until one feature varies.
    """
    inherited, inherited_drawn, found, end = hand
    tried = len(deck.features) - end
    while end > inherited + found and (tried == 0 or tried + found + inherited_drawn < max_features):
        place = inherited_drawn + np.int64(np.uint32(next_random(deck)) % np.uint32(end - found - inherited_drawn))
        if place >= inherited:
            return Hand(inherited, inherited_drawn, found, end), int(place + found)
        _swap(deck.features, inherited_drawn, int(place))
        inherited_drawn += 1
    return Hand(inherited, inherited_drawn, found, end), NO_FEATURE


@step
def put_back(deck: Deck, hand: Hand, place: int, is_constant: bool) -> Hand:
    inherited, inherited_drawn, found, end = hand
    _swap(deck.features, place, inherited + found if is_constant else end - 1)
    return Hand(inherited, inherited_drawn, found + is_constant, end - (not is_constant))


@step
def close(deck: Deck, hand: Hand) -> int:
    """Leave the constants in the order found, and return how many the node's children inherit."""
    for place in range(hand.inherited):
        deck.features[place] = deck.constants[place]
    for place in range(hand.inherited, hand.inherited + hand.found):
        deck.constants[unsigned(place)] = deck.features[unsigned(place)]
    return hand.inherited + hand.found


@step
def _swap(items: np.ndarray, first: int, second: int) -> None:
    one, other = unsigned(first), unsigned(second)
    items[one], items[other] = items[other], items[one]
