"""One node's rows, summed by the levels of one feature: a sort in time proportional to the rows.

A tally packs three whole numbers into one int64, so that one addition sums all three. From the lowest
bit: a count of rows, their weight, and the weighted sum of their targets (for two classes, the second
class's weight). With more classes, their weights are summed beside the tallies.
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.families.tree.kernels.ranks import Features, PackedRanks
from foldwise.jit.bits import WIDE_LANES, bit_count, lanes_below
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import BLOCK, PACK, lowest_bit, take_marks, unsigned

_DENSE_SHARE = 8  # with one row in this many, a node reads a column of ranks sooner than the packed ones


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
    """Sums and marks are all zero between uses: whoever reads one clears it."""

    row_tallies: np.ndarray  # of the node's rows, in their order
    row_slots: np.ndarray  # likewise: first their ranks, and then where those are summed
    tallies: np.ndarray  # by slot
    class_weights: np.ndarray  # [slot, number of a class]
    level_marks: np.ndarray  # a bit for each level, a word for each block of levels
    block_marks: np.ndarray  # so that a small node skips the empty blocks
    blocks: np.ndarray  # each one's marks, and how many occupied levels come before it
    occupied: np.ndarray  # the node's levels, ascending
    places: np.ndarray  # 0, 1, 2 and so on


def new_histogram(n_rows: int, n_levels: int, n_classes: int) -> LevelHistogram:
    n_blocks = math.ceil(n_levels / BLOCK**2) * BLOCK
    return LevelHistogram(
        row_tallies=np.zeros(n_rows, np.int64),
        row_slots=np.zeros(max(n_rows, WIDE_LANES), np.int32),
        tallies=np.zeros(n_levels + 1, np.int64),
        class_weights=new_class_weights(n_levels, n_classes),
        level_marks=np.zeros(n_blocks, np.int64),
        block_marks=np.zeros(n_blocks, np.uint8),
        blocks=np.zeros((n_blocks, 2), np.int64),
        occupied=np.zeros(n_levels + 1, np.uint32),
        places=np.arange(n_levels + 1, dtype=np.uint32),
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
def enter_node(histogram: LevelHistogram, targets: IntTargets, rows: np.ndarray) -> None:
    """Gather what the scans of all of a node's features read."""
    for at in range(len(rows)):
        histogram.row_tallies[at] = targets.tallies[rows[at]]


@compact_step
def fill(
    histogram: LevelHistogram,
    targets: IntTargets,
    features: Features,
    packed: PackedRanks,
    feature: int,
    rows: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the rows by their ranks. Return the occupied levels, and the slots that hold their sums.

    Where a node has few of the levels, their slots are consecutive, so that it touches no more memory than it has rows.
    """
    n_levels, slots = features.starts[feature + 1] - features.starts[feature], histogram.row_slots[: len(rows)]
    words, offset = packed.words[:, packed.offsets[feature] >> 6], packed.offsets[feature] & 63
    if n_levels == 2 and targets.n_classes <= 2:
        return histogram.occupied[: _fill_two_levels(histogram, words, offset, rows)], histogram.occupied
    if len(rows) * _DENSE_SHARE >= len(words):
        ranks = features.ranks[feature]
        for at in range(len(rows)):
            slots[at] = ranks[rows[at]]
    else:
        mask = _mask_for(n_levels)
        for at in range(len(rows)):
            slots[at] = (words[rows[at]] >> offset) & mask
    is_dense, n_occupied = n_levels <= 2 * len(rows), 0
    if not is_dense:
        is_few = len(rows) <= WIDE_LANES
        n_occupied = _place_few(histogram, len(rows)) if is_few else _place_many(histogram, slots, n_levels)
    for at in range(len(rows)):
        histogram.tallies[unsigned(slots[at])] += histogram.row_tallies[at]
    if targets.n_classes > 2:
        for at in range(len(rows)):
            number = targets.numbers[unsigned(targets.y[rows[at]])]
            histogram.class_weights[unsigned(slots[at]), number] += unpack(targets, histogram.row_tallies[at])[1]
    if is_dense:
        for level in range(n_levels):
            histogram.occupied[unsigned(n_occupied)] = level
            n_occupied += histogram.tallies[level] != 0
    return histogram.occupied[:n_occupied], histogram.occupied if is_dense else histogram.places


@compact_step
def _mask_for(n_levels: int) -> int:
    """As many bits as the highest rank has."""
    mask = (n_levels - 1) | (n_levels - 1) >> 1
    mask |= mask >> 2
    mask |= mask >> 4
    mask |= mask >> 8
    return mask | mask >> 16


@compact_step
def _fill_two_levels(histogram: LevelHistogram, words: np.ndarray, offset: int, rows: np.ndarray) -> int:
    """For dummies, where each addition to memory would wait for the one before."""
    both = upper = 0
    for at in range(len(rows)):
        both += histogram.row_tallies[at]
        upper += histogram.row_tallies[at] & -((words[rows[at]] >> offset) & 1)
    histogram.tallies[0], histogram.tallies[1] = both - upper, upper
    histogram.occupied[0], histogram.occupied[1] = upper == both, 1
    return int(upper != 0) + int(upper != both)


@compact_step
def _place_few(histogram: LevelHistogram, n_rows: int) -> int:
    """Turn ranks into places among the occupied levels, by comparing all with all. List those, and count them."""
    ranks, n_lower, marks = histogram.row_slots, histogram.blocks[:, 0], 0
    in_use = (1 << n_rows) - 1
    for at in range(n_rows):
        n_lower[at] = lower = bit_count(lanes_below(ranks, ranks[at]) & in_use)
        marks |= 1 << lower
    for at in range(n_rows):
        place = bit_count(marks & ((1 << n_lower[at]) - 1))
        histogram.occupied[unsigned(place)], ranks[at] = ranks[at], place
    return bit_count(marks)


@compact_step
def _place_many(histogram: LevelHistogram, ranks: np.ndarray, n_levels: int) -> int:
    """As `_place_few`. A level's place is the number of marked levels before it."""
    level_marks, blocks, n_occupied = histogram.level_marks, histogram.blocks, 0
    for rank in ranks:
        level_marks[unsigned(rank >> 6)] |= 1 << (np.int64(rank) & 63)
        histogram.block_marks[unsigned(rank >> 6)] = 1
    for group in range((n_levels + BLOCK**2 - 1) // BLOCK**2):
        marked = take_marks(histogram.block_marks, group)
        while marked:
            block = unsigned(group * BLOCK + lowest_bit(marked))
            blocks[block, 0], blocks[block, 1] = level_marks[block], n_occupied
            n_occupied += bit_count(level_marks[block])
            level_marks[block] = 0
            marked &= marked - 1
    for at in range(len(ranks)):
        block = unsigned(ranks[at] >> 6)
        place = blocks[block, 1] + bit_count(blocks[block, 0] & ~(-1 << (np.int64(ranks[at]) & 63)))
        histogram.occupied[unsigned(place)], ranks[at] = ranks[at], place
    return n_occupied
