"""Histograms of gradients over binned features, and trees that split on bins."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import intrinsic, unsigned

MISSING = 2**16 - 1
"""The code of a missing value, which is above every bin."""
# A row goes on to `child`, or the node after it if its code plus `default_left` is above `bin`: adding one wraps
# MISSING around to zero. A leaf leads to itself.
NODE = np.dtype(
    [("feature", "u4"), ("bin", "u2"), ("default_left", "u2"), ("child", "u4"), ("gain", "f4"), ("value", "f8")],
    align=True,
)
# A leaf of a growing tree, with its rows, its sums and its best split. `slot` is the number of its histogram.
LEAF = np.dtype(
    [(name, "i8") for name in ("node", "start", "stop", "depth", "slot", "feature", "bin", "default_left")]
    + [(name, "f8") for name in ("sum_grad", "sum_hess", "gain", "left_grad", "left_hess", "right_grad", "right_hess")]
)


class BinnedRows(NamedTuple):
    codes: np.ndarray
    """The bin of each feature and training row."""
    offsets: np.ndarray
    """Where each feature starts in a histogram, which holds all features' bins."""
    skipped: np.ndarray
    """The bin of each feature that histograms leave out, or -1."""
    positions: np.ndarray
    """The places in a histogram that each row adds to, row after row."""
    row_ptr: np.ndarray


class TreeBuffers(NamedTuple):
    data: BinnedRows
    gpair: np.ndarray
    """Each row's gradient and hessian."""
    rows: np.ndarray
    spare_rows: np.ndarray
    leaves: np.ndarray
    histograms: np.ndarray


class TreeArrays(NamedTuple):
    nodes: np.ndarray
    starts: np.ndarray
    """Each tree's first node. Children are counted from there."""
    depths: np.ndarray


def index_rows(codes: np.ndarray, n_bins: np.ndarray, skipped: np.ndarray) -> BinnedRows:
    offsets, is_counted = np.cumsum([0, *n_bins], dtype=np.int64), (skipped != codes.T) & (codes.T != MISSING)
    positions = (codes.T + offsets[:-1].astype(np.uint32))[is_counted]
    row_ptr = np.append(0, is_counted.sum(axis=1)).cumsum().astype(np.uint32)
    return BinnedRows(codes, offsets, skipped, positions, row_ptr)


def new_buffers(data: BinnedRows, n_leaves: int) -> TreeBuffers:
    rows, spare_rows = np.empty((2, data.codes.shape[1]), np.uint32)
    histograms = np.empty((n_leaves, data.offsets[-1], 2))
    return TreeBuffers(data, np.empty((len(rows), 2)), rows, spare_rows, np.zeros(n_leaves, LEAF), histograms)


def new_trees(n_trees: int, max_nodes: int) -> TreeArrays:
    return TreeArrays(np.empty(n_trees * max_nodes, NODE), np.zeros(n_trees + 1, np.int64), np.zeros(n_trees, np.int64))


@intrinsic
def add_pair(_: Any, cells: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring doubles of a contiguous array in one instruction. `index` counts doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(cells)(context, builder, arguments[0]).data
        address, pair = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), vector(None)
        for lane, number in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, number, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)

    return types.void(cells, types.intp, types.float64, types.float64), emit


@step
def clear(histogram: np.ndarray) -> None:
    cells = histogram.reshape(-1)
    for i in range(len(cells)):
        cells[i] = 0.0


@step
def build_histogram(histogram: np.ndarray, buffers: TreeBuffers, start: int, stop: int) -> None:
    """Sum the gradients and hessians of `buffers.rows[start:stop]`, in that order."""
    data, gpair = buffers.data, buffers.gpair
    clear(histogram)
    for row in buffers.rows[start:stop]:
        grad, hess = gpair[row, 0], gpair[row, 1]
        for entry in range(unsigned(data.row_ptr[row]), unsigned(data.row_ptr[row + unsigned(1)])):
            add_pair(histogram, 2 * np.int64(data.positions[entry]), grad, hess)


@step
def subtract(histogram: np.ndarray, part: np.ndarray) -> None:
    cells, part_cells = histogram.reshape(-1), part.reshape(-1)
    for i in range(len(cells)):
        cells[i] -= part_cells[i]


@step
def threshold_l1(gradient: float, l1: float) -> float:
    return np.copysign(max(abs(gradient) - l1, 0.0), gradient)


@step
def falls_short(near: tuple[float, float], far: tuple[float, float], bound: float) -> bool:
    """Whether the sum of two sides' gradient^2 / hessian is below `bound`, found without dividing."""
    return near[0] * near[0] * far[1] + far[0] * far[0] * near[1] < bound * near[1] * far[1]


@step
def softmax(scores: np.ndarray, min_shift: Any, proba: np.ndarray) -> None:
    """From `scores[class, row]` to `proba[row, class]`. The sum is double in either precision."""
    for row in range(len(proba)):
        shift, total = min_shift, np.float64(0)
        for label in range(len(scores)):
            shift = max(shift, scores[label, row])
        for label in range(len(scores)):
            proba[row, label] = math.exp(scores[label, row] - shift)
            total += proba[row, label]
        for label in range(len(scores)):
            proba[row, label] /= proba.dtype.type(total)


@step
def set_leaf(nodes: Any, index: int, value: float) -> None:
    node = nodes[index]
    node.feature, node.bin, node.default_left, node.child, node.gain, node.value = 0, MISSING, 0, index, 0.0, value


@step
def set_split(nodes: Any, leaf: Any, first_child: int, gain: float) -> None:
    node = nodes[leaf.node]
    node.feature, node.bin, node.default_left = leaf.feature, leaf.bin + leaf.default_left, leaf.default_left
    node.child, node.gain = first_child, gain


@jit
def add_trees(trees: TreeArrays, first: int, stop: int, codes: np.ndarray, scores: np.ndarray) -> None:
    """Add the values of some trees to `scores[output, row]`. The trees take turns over the outputs.

    All rows descend a level at a time, without a branch.
    """
    places = np.empty(scores.shape[1], np.uint32)
    for tree in range(first, stop):
        nodes, output = trees.nodes[trees.starts[tree] :], scores[tree % len(scores)]
        for row in range(len(places)):
            places[row] = 0
        for _ in range(trees.depths[tree]):
            for row in range(len(places)):
                node = nodes[places[row]]
                places[row] = node.child + (np.uint16(codes[node.feature, row] + node.default_left) > node.bin)
        for row in range(len(places)):
            output[row] += nodes[places[row]].value
