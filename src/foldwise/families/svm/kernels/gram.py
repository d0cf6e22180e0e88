"""libsvm's `Kernel` and `Cache`: kernel values with its rounding, each computed when it is first needed.

libsvm takes one BLAS `ddot` for each pair of points, where a matrix product would round otherwise.
Its RBF kernel comes from norms and dot products in training, but from differences in prediction.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from foldwise.families.svm.kernels.sparse import Compressed, add_squares, sparse_distance, sparse_dots
from foldwise.jit.decorators import jit, step
from foldwise.jit.fast_exp import MAX_RELATIVE_ERROR, fast_exp

KERNEL_TYPES = ("linear", "poly", "rbf", "sigmoid")
LINEAR, POLY, RBF, SIGMOID = range(len(KERNEL_TYPES))
N_SPARE_SLOTS = 2

# Called by name, not by address, so that the compiled code is valid in the next process too.
add_symbol("foldwise_ddot", get_cython_function_address("scipy.linalg.cython_blas", "ddot"))
_ddot: Any = types.ExternalFunction("foldwise_ddot", types.float64(*[types.uintp] * 5))

_BATCH = 16  # queries that stay in the processor's cache while all points pass by


class KernelFunction(NamedTuple):
    kernel_type: int
    gamma: float
    coef0: float
    degree: int


class Points(NamedTuple):
    """Either the dense form is empty, or the two sparse ones are."""

    dense: np.ndarray
    blas_arguments: np.ndarray
    """The number of features and the stride, which BLAS takes by address."""
    by_row: Compressed
    by_column: Compressed


class RowCache(NamedTuple):
    """A matrix whose rows are stored in the order in which they are kept, so that the rest cost no memory."""

    storage: np.ndarray
    """Its first slots are spare: they hold a row that is not kept, for one iteration."""
    slots: np.ndarray
    """Where each row is kept; or -1, less one for each time that it was not. The last item is the next free slot."""


class Gram(NamedTuple):
    """One kernel's matrix on one fold, its rows in blocks by class, over dot products that outlive it."""

    function: KernelFunction
    points: Points
    dots: RowCache
    """Between all points. NaN marks those not yet computed."""
    point_of: np.ndarray
    """Which point each of the fold's rows is."""
    x_square: np.ndarray
    block_starts: np.ndarray
    Q: RowCache
    """In single precision, as libsvm keeps it, but without the signs of `y`."""
    is_filled: np.ndarray
    """For each row of `Q`, which blocks are kept."""
    n_kept_at_once: int
    patience: int
    """Past the first `n_kept_at_once` rows, one is kept once it has been computed this often."""
    scratch: np.ndarray


@step
def get_Q(gram: Gram, row: int, blocks: tuple[int, int], spare: int) -> int:
    """The slot of `gram.Q` that holds the kernel's values between one row and two classes."""
    if gram.is_filled[row, blocks[0]] and gram.is_filled[row, blocks[1]]:
        return gram.Q.slots[row]
    return _fill_row(gram, row, blocks, spare)


@partial(jit, _nrt=False, forceinline=False)
def _fill_row(gram: Gram, row: int, blocks: tuple[int, int], spare: int) -> int:
    may_keep = gram.Q.slots[-1] < gram.n_kept_at_once or gram.Q.slots[row] < -gram.patience
    # A full cache starts afresh, but not for a working set's second row: its first is in use.
    if may_keep and spare == 0 and gram.Q.slots[row] < 0 and gram.Q.slots[-1] == len(gram.Q.storage):
        _forget_rows(gram)
    slot, point = _take_slot(gram.Q, row, spare, may_keep), gram.point_of[row]
    X, dots = gram.points.dense, gram.dots.storage[_prepare_dots(gram, point)]
    for block in range(blocks[0], blocks[1] + 1, max(blocks[1] - blocks[0], 1)):
        if gram.is_filled[row, block]:
            continue
        start, stop = gram.block_starts[block], gram.block_starts[block + 1]
        values, arguments = gram.Q.storage[slot][start:stop], gram.scratch[start:stop]
        for j, other in enumerate(gram.point_of[start:stop]):
            if math.isnan(dots[other]):
                dots[other] = _dot(gram.points.blas_arguments, X, point, X, other)
            arguments[j] = dots[other]
        if gram.function.kernel_type == RBF:
            _fill_rbf(gram.function.gamma, gram.x_square[row], gram.x_square[start:stop], arguments, values)
        else:
            for j in range(len(values)):
                values[j] = k_function(gram.function, arguments[j])
        gram.is_filled[row, block] = slot != spare
    return slot


@step
def _forget_rows(gram: Gram) -> None:
    gram.Q.slots[-1] = N_SPARE_SLOTS
    for row in range(len(gram.is_filled)):
        gram.Q.slots[row] = min(gram.Q.slots[row], -1)
        for block in range(gram.is_filled.shape[1]):
            gram.is_filled[row, block] = False


@step
def _take_slot(cache: RowCache, row: int, spare: int, may_keep: bool) -> int:
    if cache.slots[row] >= 0:
        return cache.slots[row]
    free = cache.slots[-1]
    if may_keep and free < len(cache.storage):
        cache.slots[row], cache.slots[-1] = free, free + 1
        return free
    cache.slots[row] -= 1
    return spare


@step
def _prepare_dots(gram: Gram, point: int) -> int:
    """The slot of a point's dot products. Those of a sparse one come all at once."""
    is_new = gram.dots.slots[point] < 0
    slot = _take_slot(gram.dots, point, 0, True)
    if is_new and len(gram.points.dense):
        gram.dots.storage[slot].fill(math.nan)
    elif is_new:
        sparse_dots(gram.points.by_row, point, gram.points.by_column, gram.dots.storage[slot])
    return slot


@step
def _fill_rbf(gamma: float, own_square: float, x_square: np.ndarray, dots: np.ndarray, values: np.ndarray) -> None:
    """Only where `fast_exp` lies too near a rounding boundary of `values` is the C library's `exp` needed."""
    if _round_rbf(gamma, own_square, x_square, dots, values, MAX_RELATIVE_ERROR):
        for j in range(len(values)):
            if values[j] < 0:
                values[j] = math.exp(dots[j])


@step
def _round_rbf(gamma: float, own_square: float, x_square: Any, dots: Any, values: Any, error: float) -> int:
    """Values that the relative `error` leaves in doubt become -1, and are counted. `dots` become the exponents."""
    exponents, n_unsure = dots, 0
    for j in range(len(values)):
        exponents[j] = -gamma * (own_square + x_square[j] - 2 * dots[j])
    for j in range(len(values)):
        value = fast_exp(exponents[j])
        low, high = np.float32(value * (1 - error)), np.float32(value * (1 + error))
        values[j] = low if low == high else np.float32(-1)
        n_unsure += low != high
    return n_unsure


@jit
def fill_rbf_from_products(gram: Gram, first: int, dots: np.ndarray, error: float) -> None:
    """Rows and columns of `Q` from `first` on, given `dots` that move no value by more than the relative `error`."""
    X, gamma, x_square = gram.points.dense, gram.function.gamma, gram.x_square
    for row in range(first, first + len(dots)):
        values = gram.Q.storage[N_SPARE_SLOTS + row]
        if _round_rbf(gamma, x_square[row], x_square[first:], dots[row - first], values[first:], error):
            for j in range(first, len(values)):
                if values[j] < 0:
                    dot = _dot(gram.points.blas_arguments, X, gram.point_of[row], X, gram.point_of[j])
                    values[j] = math.exp(-gamma * (x_square[row] + x_square[j] - 2 * dot))


@jit
def estimate_rbf(gamma: float, x_square: np.ndarray, query_square: np.ndarray, dots: np.ndarray) -> None:
    """Turn the dot products between some points and the queries into kernel values, to nearly the last bit."""
    for slot, own_square in enumerate(x_square):
        values = dots[slot]
        for query in range(len(values)):
            values[query] = fast_exp(-gamma * (own_square + query_square[query] - 2 * values[query]))


@step
def k_function(function: KernelFunction, argument: float) -> float:
    """The kernel's value, from a squared distance for RBF and from a dot product for the others."""
    if function.kernel_type == LINEAR:
        return argument
    if function.kernel_type == RBF:
        return math.exp(-function.gamma * argument)
    affine = function.gamma * argument + function.coef0
    return _powi(affine, function.degree) if function.kernel_type == POLY else math.tanh(affine)


@step
def _powi(base: float, times: int) -> float:
    """By repeated squaring, which rounds otherwise than `pow`."""
    product = 1.0
    while times:
        if times & 1:
            product *= base
        base *= base
        times >>= 1
    return product


@step
def _dot(blas_arguments: np.ndarray, X: np.ndarray, i: int, Y: np.ndarray, j: int) -> float:
    length = blas_arguments.ctypes.data
    stride = length + np.uintp(4)
    x, y = X.ctypes.data + np.uintp(i * X.strides[0]), Y.ctypes.data + np.uintp(j * Y.strides[0])
    return _ddot(length, x, stride, y, stride)


@jit
def fill_x_square(points: Points, out: np.ndarray) -> None:
    """Each point's dot product with itself."""
    values, _, starts = points.by_row
    for row in range(len(out)):
        if len(points.dense):
            out[row] = _dot(points.blas_arguments, points.dense, row, points.dense, row)
        else:
            out[row] = add_squares(0.0, values[starts[row] : starts[row + 1]])


@jit
def fill_dots(points: Points, rows: np.ndarray, queries: Points, out: np.ndarray) -> None:
    """The dot products between some points and the queries."""
    for slot, row in enumerate(rows):
        if not len(points.dense):
            sparse_dots(points.by_row, row, queries.by_column, out[slot])
        for query in range(len(queries.dense)):
            out[slot, query] = _dot(points.blas_arguments, queries.dense, query, points.dense, row)


@jit
def fill_distances(points: Points, rows: np.ndarray, queries: Points, out: np.ndarray) -> None:
    """The squared distances between some points and the queries."""
    if not len(points.dense):
        for slot, row in enumerate(rows):
            for query in range(out.shape[1]):
                out[slot, query] = sparse_distance(points.by_row, row, queries.by_row, query)
    X, differences = points.dense, np.empty((_BATCH, points.dense.shape[1]))
    for first in range(0, len(queries.dense), _BATCH):
        batch = queries.dense[first : first + _BATCH]
        for slot, row in enumerate(rows):
            for query in range(len(batch)):
                for feature in range(X.shape[1]):
                    differences[query, feature] = batch[query, feature] - X[row, feature]
            for query in range(len(batch)):
                out[slot, first + query] = _dot(points.blas_arguments, differences, query, differences, query)


@jit
def fill_kvalues(function: KernelFunction, arguments: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for slot, row in enumerate(rows):
        for query in range(arguments.shape[1]):
            out[slot, query] = k_function(function, arguments[row, query])


@jit
def add_support_vectors(kvalues: np.ndarray, slots: np.ndarray, sv_coef: np.ndarray, dec_values: np.ndarray) -> None:
    """The sum in `predict_values`, one support vector after another."""
    for k in range(len(slots)):
        slot, coef = slots[k], sv_coef[k]
        for query in range(len(dec_values)):
            dec_values[query] += coef * kvalues[slot, query]
