"""A binary max-heap of indices into an array of priorities.

Which of equal priorities comes out first depends on how a heap moves its items. These are the moves of Python's
`heapq`, and of `std::push_heap` and `std::pop_heap` in libstdc++: the hole sinks to the bottom, preferring the
right child in a tie, and is refilled from below. libc++, which macOS uses, prefers the left child.
"""

import numpy as np

from foldwise.jit.decorators import compact_step


@compact_step
def heap_push(heap: np.ndarray, size: int, priorities: np.ndarray, index: int) -> int:
    """Add an index, and return the new size."""
    hole = size
    while hole > 0 and priorities[heap[(hole - 1) // 2]] < priorities[index]:
        parent = (hole - 1) // 2
        heap[hole], hole = heap[parent], parent
    heap[hole] = index
    return size + 1


@compact_step
def heap_pop(heap: np.ndarray, size: int, priorities: np.ndarray) -> tuple[int, int]:
    """The index with the highest priority, and the new size."""
    top, hole, size = heap[0], 0, size - 1
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and not priorities[heap[child + 1]] < priorities[heap[child]]:
            child += 1
        heap[hole], hole = heap[child], child
    heap_push(heap, hole, priorities, heap[size])
    return top, size
