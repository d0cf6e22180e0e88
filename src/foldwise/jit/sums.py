"""Sums that round as NumPy's do."""

import numpy as np

from foldwise.jit.decorators import jit, step

_LANES = 8
_BLOCK = 128
_ADD = -1  # on the stack of tasks: join the two latest partial sums


@jit
def pairwise_sum(values: np.ndarray) -> float:
    """`values.sum()`: NumPy halves the range down to blocks, and adds a block in eight lanes."""
    if len(values) <= _BLOCK:
        return _block_sum(values)
    tasks, partial_sums = np.empty(128, np.int64), np.empty(64)
    tasks[0] = len(values)
    n_tasks, n_sums, position = 1, 0, 0
    while n_tasks:
        n_tasks -= 1
        length = tasks[n_tasks]
        if length == _ADD:
            n_sums -= 1
            partial_sums[n_sums - 1] += partial_sums[n_sums]
        elif length <= _BLOCK:
            partial_sums[n_sums] = _block_sum(values[position : position + length])
            n_sums, position = n_sums + 1, position + length
        else:
            first = length // 2 // _LANES * _LANES
            tasks[n_tasks], tasks[n_tasks + 1], tasks[n_tasks + 2] = _ADD, length - first, first
            n_tasks += 3
    return partial_sums[0]


@step
def _block_sum(values: np.ndarray) -> float:
    in_lanes = len(values) // _LANES * _LANES
    a = b = c = d = e = f = g = h = 0.0
    for i in range(0, in_lanes, _LANES):
        a, b, c, d = a + values[i], b + values[i + 1], c + values[i + 2], d + values[i + 3]
        e, f, g, h = e + values[i + 4], f + values[i + 5], g + values[i + 6], h + values[i + 7]
    total = ((a + b) + (c + d)) + ((e + f) + (g + h))
    for i in range(in_lanes, len(values)):
        total += values[i]
    return total
