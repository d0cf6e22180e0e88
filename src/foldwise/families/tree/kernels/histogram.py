"""One node's rows, summed by the levels of one feature: a sort in time proportional to the rows.

A tally packs three whole numbers into one int64, so that one addition sums all three. From the lowest
bit: a count of rows, their weight, and the weighted sum of their targets (for two classes, the second
class's weight). With more classes, their weights are summed beside the tallies.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import BLOCK, PACK, lowest_bit, select, take_marks, unsigned


class IntTargets(NamedTuple):
    criterion: int
    n_classes: int  # 1 for regression
    weight_shift: int
    sum_shift: int
    y: np.ndarray
    tallies: np.ndarray  # of each row, in the present sample
    x_log_x: np.ndarray  # of each possible weight, for entropy
    numbers: np.ndarray  # of each class among those in the present node


class LevelHistogram(NamedTuple):
    """Criterion and marks are all zero between uses: whoever reads one clears it."""

    tallies: np.ndarray
    class_weights: np.ndarray  # [level, number of a class]
    level_marks: np.ndarray
    block_marks: np.ndarray  # of blocks of levels, so that a small node skips the empty ones
    words: np.ndarray
    word_starts: np.ndarray
    occupied: np.ndarray  # the node's levels, ascending


def new_histogram(n_levels: int, n_classes: int) -> LevelHistogram:
    n_blocks = math.ceil(n_levels / BLOCK**2) * BLOCK
    return LevelHistogram(
        tallies=np.zeros(n_levels + 1, np.int64),
        class_weights=new_class_weights(n_levels, n_classes),
        level_marks=np.zeros(n_blocks * BLOCK, np.uint8),
        block_marks=np.zeros(n_blocks, np.uint8),
        words=np.zeros(n_blocks + 1, np.int64),
        word_starts=np.zeros(n_blocks + 1, np.int64),
        occupied=np.zeros(n_levels + 1, np.uint32),
    )


def new_class_weights(n_rows: int, n_classes: int) -> np.ndarray:
    """Rows of whole packs; none where tallies say it all."""
    return np.zeros((n_rows if n_classes > 2 else 0, math.ceil(n_classes / PACK) * PACK), np.int32)


@compact_step
def unpack(targets: IntTargets, tally: int) -> tuple[int, int, int]:
    count = tally & ((1 << targets.weight_shift) - 1)
    weight = (tally & ((1 << targets.sum_shift) - 1)) >> targets.weight_shift
    return count, weight, tally >> targets.sum_shift


@compact_step
def fill(histogram: LevelHistogram, targets: IntTargets, ranks: np.ndarray, n_levels: int, rows: np.ndarray) -> int:
    """Sum the rows by their ranks, list the occupied levels, and return how many there are."""
    if targets.n_classes > 2:
        for row in rows:
            weight = unpack(targets, targets.tallies[row])[1]
            histogram.class_weights[ranks[row], targets.numbers[unsigned(targets.y[row])]] += weight
    if n_levels <= 2:
        return _fill_two_levels(histogram, targets.tallies, ranks, rows)
    for row in rows:
        level = ranks[row]
        histogram.tallies[level] += targets.tallies[row]
        histogram.level_marks[level] = 1
        histogram.block_marks[level // BLOCK] = 1
    return _list_levels(histogram, n_levels)


@compact_step
def _fill_two_levels(histogram: LevelHistogram, tallies: np.ndarray, ranks: np.ndarray, rows: np.ndarray) -> int:
    """For dummies, where each addition to memory would wait for the one before."""
    both = upper = 0
    for row in rows:
        both += tallies[row]
        upper += tallies[row] * np.int64(ranks[row])
    histogram.tallies[0], histogram.tallies[1] = both - upper, upper
    histogram.occupied[0], histogram.occupied[1] = upper == both, 1
    return int(upper != 0) + int(upper != both)


@compact_step
def _list_levels(histogram: LevelHistogram, n_levels: int) -> int:
    words, starts = histogram.words, histogram.word_starts
    n_words = 0
    for group in range((n_levels + BLOCK**2 - 1) // BLOCK**2):
        marked = take_marks(histogram.block_marks, group)
        while marked:
            block = group * BLOCK + lowest_bit(marked)
            words[n_words], starts[n_words] = take_marks(histogram.level_marks, block), block * BLOCK
            n_words += 1
            marked &= marked - 1
    # One loop over the bits of all words: a loop for each word would mispredict its end.
    n_occupied, at, word = 0, 0, words[0]
    while at < n_words:
        next_word = words[unsigned(at + 1)]
        histogram.occupied[unsigned(n_occupied)] = starts[unsigned(at)] + lowest_bit(word)
        n_occupied += 1
        rest = word & (word - 1)
        word = select(rest != 0, rest, next_word)
        at += rest == 0
    return n_occupied
