"""Histograms of gradients over binned features, and trees that split on bins."""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from foldwise.jit.decorators import jit, step
from foldwise.jit.intrinsics import unsigned

signed: Any = np.int64  # undoes `unsigned`

NO_BIN = 2**31 - 1
# A row goes on to `child`, or the node after it if its bin is above `bin`. A leaf leads to itself.
SPLIT = np.dtype([("feature", "u4"), ("bin", "u4"), ("child", "u4"), ("value", "f8")], align=True)
# A leaf of a growing tree, with its rows, its sums and its best split. `slot` says which histogram is its.
LEAF = np.dtype(
    [(name, "i8") for name in ("node", "start", "stop", "depth", "slot", "feature", "bin")]
    + [(name, "f8") for name in ("gradient", "hessian", "gain")]
    + [(name, "f8") for name in ("left_gradient", "left_hessian", "right_gradient", "right_hessian")]
)


class Table(NamedTuple):
    """Binned training rows. A slot is a bin's place in a histogram, which holds all features' bins."""

    codes: np.ndarray
    """The bin of each feature and row."""
    starts: np.ndarray
    """Each feature's first slot."""
    slots: np.ndarray
    """The slots that each row adds to, row after row."""
    row_starts: np.ndarray


class Ensemble(NamedTuple):
    nodes: np.ndarray
    starts: np.ndarray
    """Each tree's first node. Children are counted from there."""
    depths: np.ndarray


def tabulate(codes: np.ndarray, n_bins: np.ndarray, skipped: np.ndarray) -> Table:
    """Histograms will leave out the bin `skipped[feature]`."""
    starts = np.concatenate([[0], np.cumsum(n_bins)]).astype(np.int64)
    counted = skipped != codes.T
    slots = (codes.T + starts[:-1].astype(np.uint32))[counted]
    return Table(codes, starts, slots, np.concatenate([[0], np.cumsum(counted.sum(axis=1))]).astype(np.uint32))


def new_ensemble(n_trees: int, most_nodes: int) -> Ensemble:
    return Ensemble(np.empty(n_trees * most_nodes, SPLIT), np.zeros(n_trees + 1, np.int64), np.zeros(n_trees, np.int64))


def _add_pair(_: Any, cells: Any, index: Any, first: Any, second: Any) -> Any:
    """Add to two neighbouring doubles of a contiguous array in one instruction. `index` counts doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 2)
        data = context.make_array(cells)(context, builder, arguments[0]).data
        address, pair = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer()), vector(None)
        for lane, number in enumerate(arguments[2:]):
            pair = builder.insert_element(pair, number, ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)

    return types.void(cells, types.intp, types.float64, types.float64), emit


add_pair: Any = intrinsic(_add_pair)


@step
def clear(histogram: np.ndarray) -> None:
    cells = histogram.reshape(-1)
    for i in range(len(cells)):
        cells[i] = 0.0


@step
def fill(histogram: np.ndarray, table: Table, rows: np.ndarray, derivatives: np.ndarray) -> None:
    """Sum each row's gradient and hessian into its slots, in the order of `rows`."""
    clear(histogram)
    for row in rows:
        gradient, hessian = derivatives[row, 0], derivatives[row, 1]
        for entry in range(unsigned(table.row_starts[row]), unsigned(table.row_starts[row + unsigned(1)])):
            add_pair(histogram, 2 * np.int64(table.slots[entry]), gradient, hessian)


@step
def subtract(histogram: np.ndarray, part: np.ndarray) -> None:
    cells, part_cells = histogram.reshape(-1), part.reshape(-1)
    for i in range(len(cells)):
        cells[i] -= part_cells[i]


@step
def partition(rows: np.ndarray, spare: np.ndarray, codes: np.ndarray, last_left: int, extra_left: int) -> int:
    """Stable, and without a branch to mispredict. Returns how many rows go left."""
    n_left = n_right = unsigned(0)
    for row in rows:
        goes_left = (codes[row] <= last_left) | (codes[row] == extra_left)
        rows[n_left] = spare[n_right] = row
        n_left, n_right = n_left + unsigned(goes_left), n_right + unsigned(not goes_left)
    for i in range(n_right):
        rows[n_left + unsigned(i)] = spare[i]
    return signed(n_left)


@step
def shrunk(gradient: float, l1: float) -> float:
    """Soft thresholding."""
    return np.copysign(max(abs(gradient) - l1, 0.0), gradient)


@step
def falls_short(near: tuple[float, float], far: tuple[float, float], bar: float) -> bool:
    """Whether the sum of two sides' gradient^2 / hessian is below `bar`, found without dividing."""
    return near[0] * near[0] * far[1] + far[0] * far[0] * near[1] < bar * near[1] * far[1]


@step
def softmax(scores: np.ndarray, least_shift: Any, shares: np.ndarray) -> None:
    """From `scores[class, row]` to `shares[row, class]`. The sum is double in either precision."""
    for row in range(len(shares)):
        shift, total = least_shift, 0.0
        for label in range(len(scores)):
            shift = max(shift, scores[label, row])
        for label in range(len(scores)):
            shares[row, label] = math.exp(scores[label, row] - shift)
            total += shares[row, label]
        for label in range(len(scores)):
            shares[row, label] /= shares.dtype.type(total)


@step
def set_leaf(nodes: Any, index: int, value: float) -> None:
    node = nodes[index]
    node.feature, node.bin, node.child, node.value = 0, NO_BIN, index, value


@jit
def add_trees(ensemble: Ensemble, first: int, stop: int, codes: np.ndarray, scores: np.ndarray) -> None:
    """Add the values of some trees to `scores[output, row]`. The trees take turns over the outputs.

    All rows descend a level at a time, without a branch.
    """
    places = np.empty(scores.shape[1], np.uint32)
    for tree in range(first, stop):
        nodes, output = ensemble.nodes[ensemble.starts[tree] :], scores[tree % len(scores)]
        for row in range(len(places)):
            places[row] = 0
        for _ in range(ensemble.depths[tree]):
            for row in range(len(places)):
                node = nodes[places[row]]
                places[row] = node.child + (codes[node.feature, row] > node.bin)
        for row in range(len(places)):
            output[row] += nodes[places[row]].value
