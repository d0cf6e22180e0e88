"""The leaves that a tree with `max_leaf_nodes` may split next, best first.

Equal gains are common, and which comes out first depends on how the heap moves its items. These are
the moves of the C++ heap in GCC's and Microsoft's libraries: a hole sinks to the bottom, and is refilled.
"""

import numpy as np

from foldwise.families.tree.kernels.compact import step


@step
def push(heap: np.ndarray, size: int, gains: np.ndarray, node: int) -> int:
    """Add a node, and return the new size."""
    _rise(heap, size, gains, node)
    return size + 1


@step
def pop(heap: np.ndarray, size: int, gains: np.ndarray) -> tuple[int, int]:
    """The node with the highest gain, and the new size."""
    best, hole, size = heap[0], 0, size - 1
    while 2 * hole + 1 < size:
        child = 2 * hole + 1
        if child + 1 < size and not gains[heap[child + 1]] < gains[heap[child]]:
            child += 1
        heap[hole], hole = heap[child], child
    _rise(heap, hole, gains, heap[size])
    return best, size


@step
def _rise(heap: np.ndarray, hole: int, gains: np.ndarray, node: int) -> None:
    while hole > 0 and gains[heap[(hole - 1) // 2]] < gains[node]:
        parent = (hole - 1) // 2
        heap[hole], hole = heap[parent], parent
    heap[hole] = node
