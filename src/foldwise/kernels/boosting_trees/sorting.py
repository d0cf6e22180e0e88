"""The introsort of scikit-learn's trees, which leaves equal keys in the same order as it does."""

import numpy as np

from foldwise.kernels.jit import step

_SHORT = 15


@step
def sort(keys: np.ndarray, rows: np.ndarray, ranges: np.ndarray) -> None:
    """Sort `rows` along with as many `keys`. `ranges` is a stack of (start, stop, partitions allowed)."""
    ranges[0, 0], ranges[0, 1], ranges[0, 2] = 0, len(rows), 2 * int(np.log2(len(rows)))
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        start, stop, allowed = ranges[n_waiting, 0], ranges[n_waiting, 1], ranges[n_waiting, 2]
        while stop - start > _SHORT and allowed:
            n_less, greater_start = _three_ways(keys[start:stop], rows[start:stop])
            allowed -= 1
            ranges[n_waiting, 0], ranges[n_waiting, 1], ranges[n_waiting, 2] = start, start + n_less, allowed
            n_waiting, start = n_waiting + 1, start + greater_start
        if stop - start > _SHORT:
            _heapsort(keys[start:stop], rows[start:stop])
        else:
            _insertion_sort(keys[start:stop], rows[start:stop])


@step
def _three_ways(keys: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    first, middle, last = keys[0], keys[len(keys) // 2], keys[len(keys) - 1]
    pivot = max(min(first, middle), min(max(first, middle), last))
    one = np.uint64(1)
    n_less, i, greater_start = np.uint64(0), np.uint64(0), np.uint64(len(keys))
    while i < greater_start:
        if keys[i] < pivot:
            _swap(keys, rows, i, n_less)
            i, n_less = i + one, n_less + one
        elif keys[i] > pivot:
            greater_start -= one
            _swap(keys, rows, i, greater_start)
        else:
            i += one
    return np.int64(n_less), np.int64(greater_start)


@step
def _insertion_sort(keys: np.ndarray, rows: np.ndarray) -> None:
    for i in range(1, len(keys)):
        key, row, hole = keys[i], rows[i], i
        while hole and keys[hole - 1] > key:
            keys[hole], rows[hole] = keys[hole - 1], rows[hole - 1]
            hole -= 1
        keys[hole], rows[hole] = key, row


@step
def _heapsort(keys: np.ndarray, rows: np.ndarray) -> None:
    for root in range(len(keys) // 2 - 1, -1, -1):
        _sink(keys, rows, root, len(keys))
    for size in range(len(keys) - 1, 0, -1):
        _swap(keys, rows, np.uint64(0), np.uint64(size))
        _sink(keys, rows, np.int64(0), size)


@step
def _sink(keys: np.ndarray, rows: np.ndarray, node: int, size: int) -> None:
    while True:
        largest = node
        for child in range(2 * node + 1, min(2 * node + 3, size)):
            if keys[largest] < keys[child]:
                largest = child
        if largest == node:
            return
        _swap(keys, rows, np.uint64(node), np.uint64(largest))
        node = largest


@step
def _swap(keys: np.ndarray, rows: np.ndarray, i: np.uint64, j: np.uint64) -> None:
    keys[i], keys[j], rows[i], rows[j] = keys[j], keys[i], rows[j], rows[i]
