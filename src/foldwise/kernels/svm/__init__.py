"""Support vector machines with libsvm's results, bit for bit, over kernel matrices that fits share."""

from foldwise.kernels.svm.gram import (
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
from foldwise.kernels.svm.smo import Outcome, optimise
from foldwise.kernels.svm.sparse import sparse_distances, sparse_dots, sparse_norms
from foldwise.kernels.svm.state import State, set_bounds, solution, start

__all__ = [
    "KINDS",
    "Formula",
    "Gram",
    "Outcome",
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
