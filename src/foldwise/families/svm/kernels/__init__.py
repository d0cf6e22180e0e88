"""Support vector machines with libsvm's results, bit for bit, over kernel matrices that fits share."""

from foldwise.families.svm.kernels.gram import (
    KINDS,
    Formula,
    Gram,
    Points,
    Shelf,
    add_rows,
    apply_formula,
    dense_distances,
    dense_dots,
    dense_norms,
)
from foldwise.families.svm.kernels.smo import FitResult, optimise
from foldwise.families.svm.kernels.sparse import sparse_distances, sparse_dots, sparse_norms
from foldwise.families.svm.kernels.state import State, set_bounds, solution, start

__all__ = [
    "KINDS",
    "FitResult",
    "Formula",
    "Gram",
    "Points",
    "Shelf",
    "State",
    "add_rows",
    "apply_formula",
    "dense_distances",
    "dense_dots",
    "dense_norms",
    "optimise",
    "set_bounds",
    "solution",
    "sparse_distances",
    "sparse_dots",
    "sparse_norms",
    "start",
]
