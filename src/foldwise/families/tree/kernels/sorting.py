"""Sort rows so that ties end in the order in which scikit-learn's introsort leaves them.

That order follows from which rows each partition moves where. The moves here are the same, but go from
one buffer to another without a branch. A key is a rank in the upper half of an int64 and a row in the
lower; only ranks are compared. Follows sklearn/utils/_sorting.pyx (1.9) and tree/_partitioner.pyx (1.6).
"""

import math
from typing import NamedTuple

import numpy as np

from foldwise.compat.tree import SORTS_BY_INSERTION
from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import LANES, count_below, select, unsigned

ROW_BITS = 32
ROW = 2**ROW_BITS - 1
_NO_LANE = 2**31 - 1


class Sorter(NamedTuple):
    buffers: np.ndarray  # two rows, each with an item to spare. The keys to sort go in the first
    segments: np.ndarray  # a stack of (start, end, partitions so far)
    lanes: np.ndarray
    by_insertion: bool = SORTS_BY_INSERTION


def new_sorter(n_rows: int) -> Sorter:
    return Sorter(np.zeros((2, n_rows + 1), np.int64), np.zeros((2 * 64, 3), np.int64), np.zeros(LANES, np.int32))


@compact_step
def sort_into(keys: np.ndarray, sorter: Sorter) -> None:
    """Fill `keys` with the first `len(keys)` items of the first buffer, sorted."""
    buffers, segments = sorter.buffers, sorter.segments
    most_partitions = 2 * int(math.log2(len(keys))) if len(keys) >= (LANES if sorter.by_insertion else 2) else 0
    start, end, depth, n_waiting = 0, len(keys), 0, 0
    while True:
        source, done = buffers[depth & 1][start:end], keys[start:end]
        is_done = len(source) < LANES
        if is_done:
            _sort_stably(source, done, sorter.lanes)
            is_done = sorter.by_insertion or _has_one_order(done)
        if not is_done and depth == most_partitions:
            _heapsort(source, done)
        elif not is_done:
            depth += 1
            pivot = _median_key(source)
            n_less, n_rest = partition_3way(source, buffers[depth & 1][start:end], done, pivot & ~ROW, pivot | ROW)
            _line_up_equals(done[:n_rest], n_less, pivot)
            segments[n_waiting, 0], segments[n_waiting, 1], segments[n_waiting, 2] = start + n_rest, end, depth
            n_waiting += 1
            end = start + n_less
            continue
        if n_waiting == 0:
            return
        n_waiting -= 1
        start, end, depth = segments[n_waiting, 0], segments[n_waiting, 1], segments[n_waiting, 2]


@compact_step
def partition_3way(source: np.ndarray, target: np.ndarray, rest: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """Dijkstra's three-way partition: keys below `low` go to the front of `target`, above `high` to its back.

    All but the latter are also listed in `rest`, as met. Return how many are below, and how many listed.
    It reads, and ignores, one item past the end of `source`.
    """
    n_less, front, back, key = 0, 0, len(source) - 1, source[0]
    for _ in range(len(source)):
        behind = source[unsigned(back)]  # read apart, or LLVM selects an address and then waits for the read
        target[unsigned(n_less)] = target[unsigned(back)] = rest[unsigned(front)] = key
        is_greater = key > high
        n_less += key < low
        key = select(is_greater, behind, source[unsigned(front + 1)])
        front += not is_greater
        back -= is_greater
    return n_less, front


@compact_step
def copy_items(source: np.ndarray, target: np.ndarray) -> None:
    """numba's assignment to a slice may allocate."""
    for place in range(len(source)):
        target[place] = source[place]


@compact_step
def _line_up_equals(met: np.ndarray, n_less: int, pivot: int) -> None:
    """Keys that equal the pivot form a queue, whose head goes to the back whenever a lesser key is met."""
    if len(met) == n_less + 1:
        met[n_less] = pivot
        return
    head = 0
    for place in range(len(met)):
        is_less = met[place] < pivot & ~ROW
        met[place] = select(is_less, met[unsigned(head)], met[place])
        head += is_less


@compact_step
def _median_key(keys: np.ndarray) -> int:
    first, middle, last = keys[0], keys[len(keys) // 2], keys[-1]
    return max(min(first, middle), min(max(first, middle), last))


@compact_step
def _sort_stably(source: np.ndarray, target: np.ndarray, lanes: np.ndarray) -> None:
    """What an insertion sort gives. A key's place is the number of keys that come before it."""
    for lane in range(LANES):
        lanes[lane] = _NO_LANE
    for lane in range(min(len(source), LANES)):
        lanes[lane] = (source[lane] >> ROW_BITS) * LANES + lane
    for lane in range(min(len(source), LANES)):
        target[unsigned(count_below(lanes, lanes[lane]))] = source[lane]


@compact_step
def _has_one_order(ascending: np.ndarray) -> bool:
    """Whether any introsort leaves these keys as a stable sort does, since they have no ties."""
    n_ties = 0
    for place in range(1, len(ascending)):
        n_ties += ascending[unsigned(place - 1)] | ROW >= ascending[unsigned(place)]
    return n_ties == 0


@compact_step
def _heapsort(heap: np.ndarray, target: np.ndarray) -> None:
    for root in range(len(heap) // 2 - 1, -1, -1):
        _sink(heap, root, len(heap))
    for end in range(len(heap) - 1, -1, -1):
        target[end], heap[0] = heap[0], heap[end]
        _sink(heap, 0, end)


@compact_step
def _sink(heap: np.ndarray, parent: int, end: int) -> None:
    while 2 * parent + 1 < end:
        child = 2 * parent + 1
        if child + 1 < end and heap[child] | ROW < heap[child + 1]:
            child += 1
        if heap[parent] | ROW >= heap[child]:
            return
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
