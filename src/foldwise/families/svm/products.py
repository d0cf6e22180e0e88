"""RBF values from matrix products, which are several times quicker than libsvm's dot products but round otherwise.

They serve only where a bound on the difference shows that it changes nothing: training keeps its values in single
precision, and a predicted class needs only the signs of the decisions.
"""

import numpy as np

from foldwise.families.svm.kernels import gram
from foldwise.families.svm.kernels.gram import N_SPARE_SLOTS, Gram, KernelFunction
from foldwise.jit.fast_exp import MAX_RELATIVE_ERROR

EPSILON = float(np.finfo(np.float64).eps)
_MOST_ERROR = 1e-9  # with more, too many values lie near a rounding boundary of single precision
_ROWS_AT_ONCE = 128


def relative_error(function: KernelFunction, X: np.ndarray, largest_square: float) -> float | None:
    """The most that a value can differ from libsvm's, or None where products do not serve. `X` is empty if sparse.

    In any order, and from norms or from differences, a squared distance is off by less than 2 (d + 4) EPSILON
    times the largest squared norm. Two such results are compared, and the bound is then doubled.
    """
    error = MAX_RELATIVE_ERROR + 8 * (X.shape[1] + 4) * EPSILON * largest_square * function.gamma
    return error if function.kernel_type == gram.RBF and len(X) and error < _MOST_ERROR else None


def fill_whole(matrix: Gram, error: float) -> None:
    """Fill and keep every row of `Q`. It is symmetric, so half of it is copied."""
    X, Q = matrix.points.dense[matrix.point_of], matrix.Q.storage[N_SPARE_SLOTS:]
    for first in range(0, len(X), _ROWS_AT_ONCE):
        stop = first + _ROWS_AT_ONCE
        gram.fill_rbf_from_products(matrix, first, X[first:stop] @ X[first:].T, error)
        Q[stop:, first:stop] = Q[first:stop, stop:].T
    matrix.Q.slots[:], matrix.is_filled[:] = N_SPARE_SLOTS + np.arange(len(X) + 1), True


def estimate(function: KernelFunction, X: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """The kernel's values between two sets of rows, within `relative_error`."""
    np.matmul(X, queries.T, out=out)
    gram.estimate_rbf(function.gamma, squared_norms(X), squared_norms(queries), out)


def squared_norms(X: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", X, X)
