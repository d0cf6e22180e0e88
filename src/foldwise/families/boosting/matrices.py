"""The kinds of data that a booster's kernel takes."""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, csr_matrix

from foldwise.families.boosting.reuse import with_arrays
from foldwise.rules import Decline, Fold

_MAX_SPARSE_CELLS = 5_000_000  # a kernel keeps a code for every cell, stored or not


class KernelInput(NamedTuple):
    matrices: list[Any]
    """The training rows, then the queries."""
    has_gaps: bool
    """Whether any of them is sparse or holds NaN."""


def kernel_input(fold: Fold, takes_gaps: bool) -> KernelInput:
    """Raise `Decline` unless a kernel can read all of the fold."""
    fold = with_arrays(fold)
    matrices, has_gaps = [fold.X, *fold.queries], False
    for X in matrices:
        is_sparse = takes_gaps and type(X) in (csr_matrix, csr_array)
        if not (is_sparse or type(X) in (np.ndarray, np.memmap)) or X.dtype.char not in "?bBhHiIlLqQfd":
            containers = "dense arrays, CSR matrices" if takes_gaps else "dense arrays"
            raise Decline(f"it takes only {containers} and pandas DataFrames of numbers, without categories")
        if X.shape[1:] != fold.X.shape[1:] or not X.size:
            raise Decline("there are no rows to score, or they have other columns than the training rows")
        if is_sparse and prod(X.shape) > _MAX_SPARSE_CELLS:
            raise Decline(f"the sparse matrix has more than {_MAX_SPARSE_CELLS:,} cells")
        if is_sparse and not X.has_canonical_format:
            raise Decline("the sparse matrix has unsorted or repeated indices")
        values = X.data if is_sparse else X
        has_gaps = has_gaps or is_sparse or bool(np.isnan(values.min()))
        if has_gaps and not takes_gaps:
            raise Decline("X has missing values")
        largest = max(abs(float(extreme.reduce(values, axis=None))) for extreme in (np.fmin, np.fmax))
        if largest >= (1e38 if X.dtype.kind == "f" else 2**24):
            raise Decline("X has values that are too large for single precision")
    return KernelInput(matrices, has_gaps)
