"""Keep each node's rows, and each column's sorted entries, together as a tree grows."""

from typing import Any

import numpy as np

from foldwise.families.boosting.kernels.bins import partition, signed
from foldwise.families.ensemble.kernels.state import Entries, Spare
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import unsigned


@compact_step
def copy_weighted(source: Entries, target: Entries, weights: np.ndarray) -> None:
    kept, spans = unsigned(0), source.spans[0, 0]
    for feature in range(len(spans)):
        target.spans[0, 0, feature, 0] = kept
        for place in range(unsigned(spans[feature, 0]), unsigned(spans[feature, 1])):
            row = source.rows[place]
            target.rows[kept], target.values[kept] = row, source.values[place]
            kept += unsigned(weights[row] > 0)
        target.spans[0, 0, feature, 1] = kept


@compact_step
def copy_all(source: Entries, target: Entries) -> None:
    for place in range(len(source.rows)):
        target.rows[place] = source.rows[place]
    for place in range(len(source.rows)):
        target.values[place] = source.values[place]
    for feature in range(len(source.minima)):
        for end in range(2):
            target.spans[0, 0, feature, end] = source.spans[0, 0, feature, end]


@compact_step
def divide_members(frame: Any, members: np.ndarray, column: np.ndarray, spare: Spare) -> None:
    own = members[frame.start : frame.stop]
    for row in own:
        spare.goes_right[row] = column[row] > frame.threshold
    frame.middle = frame.start + partition(own, spare.rows, spare.goes_right, signed(0), signed(-1))


@compact_step
def divide_entries(entries: Entries, child_depth: int, side: int, spare: Spare) -> None:
    own, children = entries.spans[child_depth - 1, side], entries.spans[child_depth]
    for feature in range(len(own)):
        start, stop = own[feature, 0], own[feature, 1]
        rows, values = entries.rows[start:stop], entries.values[start:stop]
        if start == stop or values[0] == values[len(rows) - 1]:  # equal values need not move
            middle = start + partition(rows, spare.rows, spare.goes_right, signed(0), signed(-1))
        else:
            middle = start + _partition_with_values(rows, values, spare)
        children[0, feature, 0], children[0, feature, 1] = start, middle
        children[1, feature, 0], children[1, feature, 1] = middle, stop


@compact_step
def _partition_with_values(rows: np.ndarray, values: np.ndarray, spare: Spare) -> int:
    n_left = n_right = unsigned(0)
    for i in range(len(rows)):
        row, value = rows[i], values[i]
        goes_right = spare.goes_right[row]
        rows[n_left] = spare.rows[n_right] = row
        values[n_left] = spare.values[n_right] = value
        n_left, n_right = n_left + unsigned(1 - goes_right), n_right + unsigned(goes_right)
    for i in range(n_right):
        rows[n_left + unsigned(i)], values[n_left + unsigned(i)] = spare.rows[i], spare.values[i]
    return signed(n_left)
