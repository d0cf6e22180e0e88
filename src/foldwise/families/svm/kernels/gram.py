"""Kernel values with libsvm's rounding, each computed when it is first needed.

libsvm takes one BLAS `ddot` for each pair of points, where a matrix product would round otherwise.
Its RBF kernel comes from norms and dot products in training, but from differences in prediction.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address

from foldwise.families.svm.kernels.sparse import Compressed, dots_of_row
from foldwise.jit.decorators import jit, step
from foldwise.jit.fast_exp import ERROR, rough_exp

KINDS = ("linear", "poly", "rbf", "sigmoid")
_LINEAR, _POLY, _RBF, _SIGMOID = range(len(KINDS))

# Called by name, not by address, so that the compiled code is valid in the next process too.
add_symbol("foldwise_ddot", get_cython_function_address("scipy.linalg.cython_blas", "ddot"))
_ddot: Any = types.ExternalFunction("foldwise_ddot", types.float64(*[types.uintp] * 5))

_BATCH = 16  # queries that stay in the processor's cache while all points pass by


class Formula(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


class Shelf(NamedTuple):
    """A matrix whose rows are stored in the order of their first use, so that the rest cost no memory."""

    storage: np.ndarray
    """Its last place is never taken. Once the others are, it holds each further row for a moment."""
    places: np.ndarray
    """Where each row is stored, or -1. The last item counts the places taken."""


class Points(NamedTuple):
    """Either the dense form is empty, or the two sparse ones are."""

    dense: np.ndarray
    by_row: Compressed
    by_column: Compressed


class Gram(NamedTuple):
    """One kernel's matrix on one fold, its rows in blocks by class, over dot products that outlive it."""

    formula: Formula
    points: Points
    dots: Shelf
    """Between all points. NaN marks those not yet computed."""
    point_of: np.ndarray
    """Which point each of the fold's rows is."""
    norms: np.ndarray
    block_starts: np.ndarray
    values: Shelf
    """In single precision, as libsvm keeps them. There is a place for every row."""
    ready: np.ndarray
    """For each row of `values`, which blocks are filled."""


@step
def _place_of(shelf: Shelf, row: int) -> int:
    """Where the row is, or is to be, stored."""
    if shelf.places[row] >= 0:
        return shelf.places[row]
    place = shelf.places[-1]
    if place < len(shelf.storage) - 1:
        shelf.places[row], shelf.places[-1] = place, place + 1
    return place


@jit
def _blas_sizes(points: np.ndarray) -> np.ndarray:
    sizes = np.empty(2, np.int32)
    sizes[0], sizes[1] = points.shape[1], 1
    return sizes


@step
def _dot(sizes: np.ndarray, left: np.ndarray, left_row: int, right: np.ndarray, right_row: int) -> float:
    length = sizes.ctypes.data
    stride = length + np.uintp(4)
    left_start = left.ctypes.data + np.uintp(left_row * left.strides[0])
    right_start = right.ctypes.data + np.uintp(right_row * right.strides[0])
    return _ddot(length, left_start, stride, right_start, stride)


@step
def _power(base: float, degree: int) -> float:
    """By repeated squaring, which rounds otherwise than `pow`."""
    product = 1.0
    while degree:
        if degree & 1:
            product *= base
        base *= base
        degree >>= 1
    return product


@step
def _evaluate(formula: Formula, measure: float) -> float:
    """The kernel's value, from a squared distance for RBF and from a dot product for the others."""
    if formula.kind == _LINEAR:
        return measure
    if formula.kind == _RBF:
        return math.exp(-formula.gamma * measure)
    affine = formula.gamma * measure + formula.coef0
    return _power(affine, formula.degree) if formula.kind == _POLY else math.tanh(affine)


@step
def _fill_rbf(gamma: float, distances: np.ndarray, values: np.ndarray) -> None:
    """Only where a rough `exp` lies too near a rounding boundary of `values` is the slow one needed."""
    doubts = 0
    for column in range(len(values)):
        rough = rough_exp(-gamma * distances[column])
        low, high = np.float32(rough * (1 - ERROR)), np.float32(rough * (1 + ERROR))
        values[column] = low if low == high else np.float32(-1)
        doubts += low != high
    if doubts:
        for column in range(len(values)):
            if values[column] < 0:
                values[column] = math.exp(-gamma * distances[column])


@jit
def _gather_dots(gram: Gram, point: int, others: np.ndarray) -> np.ndarray:
    is_new = gram.dots.places[point] < 0
    points, sizes = gram.points.dense, _blas_sizes(gram.points.dense)
    known = gram.dots.storage[_place_of(gram.dots, point)]
    if is_new and not len(points):
        dots_of_row(gram.points.by_row, point, gram.points.by_column, known)
    elif is_new and gram.dots.places[point] < 0:  # held for this moment only
        for other in others:
            known[other] = np.nan
    elif is_new:
        for other in range(len(known)):
            known[other] = np.nan
    dots = np.empty(len(others))
    for column in range(len(others)):
        other = others[column]
        if math.isnan(known[other]):
            known[other] = _dot(sizes, points, point, points, other)
        dots[column] = known[other]
    return dots


@jit
def fill_block(gram: Gram, row: int, block: int) -> None:
    """Make sure of the kernel's values between one row and one class."""
    if gram.ready[row, block]:
        return
    start, stop = gram.block_starts[block], gram.block_starts[block + 1]
    measures = _gather_dots(gram, gram.point_of[row], gram.point_of[start:stop])
    values = gram.values.storage[_place_of(gram.values, row)][start:stop]
    norms, norm = gram.norms[start:stop], gram.norms[row]
    if gram.formula.kind == _RBF:
        for column in range(len(values)):
            measures[column] = norm + norms[column] - 2 * measures[column]
        _fill_rbf(gram.formula.gamma, measures, values)
    else:
        for column in range(len(values)):
            values[column] = _evaluate(gram.formula, measures[column])
    gram.ready[row, block] = True


@step
def self_similarity(formula: Formula, norm: float) -> float:
    """A value on the diagonal, which libsvm keeps in double precision."""
    return _evaluate(formula, 0.0 if formula.kind == _RBF else norm)


@jit
def dense_norms(points: np.ndarray) -> np.ndarray:
    """Each row's dot product with itself."""
    norms, sizes = np.empty(len(points)), _blas_sizes(points)
    for point in range(len(points)):
        norms[point] = _dot(sizes, points, point, points, point)
    return norms


@jit
def dense_dots(points: np.ndarray, rows: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the dot products between some points and the queries."""
    sizes = _blas_sizes(points)
    for place, row in enumerate(rows):
        for query in range(len(queries)):
            out[place, query] = _dot(sizes, queries, query, points, row)


@jit
def dense_distances(points: np.ndarray, rows: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with the squared distances between some points and the queries."""
    sizes, differences = _blas_sizes(points), np.empty((_BATCH, points.shape[1]))
    for first in range(0, len(queries), _BATCH):
        batch = queries[first : first + _BATCH]
        for place, row in enumerate(rows):
            for query in range(len(batch)):
                for feature in range(points.shape[1]):
                    differences[query, feature] = batch[query, feature] - points[row, feature]
            for query in range(len(batch)):
                out[place, first + query] = _dot(sizes, differences, query, differences, query)


@jit
def apply_formula(formula: Formula, measures: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for place, row in enumerate(rows):
        for query in range(measures.shape[1]):
            out[place, query] = _evaluate(formula, measures[row, query])


@jit
def add_rows(values: np.ndarray, rows: np.ndarray, coefficients: np.ndarray, total: np.ndarray) -> None:
    """Add multiples of some rows to `total`, one after another."""
    for position in range(len(rows)):
        row, coefficient = rows[position], coefficients[position]
        for query in range(len(total)):
            total[query] += coefficient * values[row, query]
