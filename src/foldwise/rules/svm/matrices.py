"""A fold's kernel matrices. Dot products and distances serve every kernel, and a kernel every C."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from foldwise._sklearn.search import count_rows
from foldwise.rules.base import Decline
from foldwise.rules.svm.problem import LAYOUT, Kernel, Problem

_SPARE_DOTS = "svm: dot products of the whole data"
_ENTRIES_AT_ONCE = 1 << 20
_BYTES_PER_VARIABLE = 160
_LEAST_SHARE = 0.02


class Dots:
    """The dot products between all rows of a matrix. Those of a dense one are left to the solver."""

    def __init__(self, X: Any, share: float, compiled: ModuleType) -> None:
        n_rows = X.shape[0]
        if sparse.issparse(X):
            table = np.empty((n_rows, n_rows))
            _multiply_sparse(_in_column_order(X), X, table)
            self.shelf = compiled.Shelf(table, np.arange(n_rows + 1))
            self.points, self.norms = np.empty((0, 0)), table.diagonal()
        else:
            self.shelf = compiled.Shelf(np.empty((int(share * n_rows) + 1, n_rows)), _no_places(n_rows))
            self.points = _writable(X)
            self.norms = compiled.squared_norms(self.points)


class Matrices:
    """Holds one kernel's values at a time. Training rows are numbered in libsvm's order: by class."""

    def __init__(self, problem: Problem, compiled: ModuleType) -> None:
        self._problem, self._compiled = problem, compiled
        n_rows = len(problem.y)
        blocks = np.zeros(n_rows, np.intp) if problem.classes is None else problem.y.astype(np.intp)
        self.order = np.argsort(blocks, kind="stable")
        self.block_starts = np.concatenate([[0], np.bincount(blocks).cumsum()])
        self._spans_folds = _can_span_folds(problem)
        share = share_in_memory(problem, n_rows)
        self._dots, point_of = self._find_dots(share)
        self._point_of = point_of[self.order].astype(np.uint32)
        self.norms = self._dots.norms[self._point_of]
        self._values = np.empty((n_rows + 1, n_rows), np.float32)
        ordered = problem.X[self.order]
        self.queries = [QueryMatrix(ordered, query, share, compiled) for query in problem.queries]

    def _find_dots(self, share: float) -> tuple[Dots, np.ndarray]:
        problem, origin = self._problem, self._problem.fold.origin
        if origin is None or not self._spans_folds:
            return Dots(problem.X, share, self._compiled), np.arange(len(problem.y))
        # Taken out of the memo while in use, so that no two threads write to one table.
        source, dots = problem.fold.workspace.memo.pop(_SPARE_DOTS, (None, None))
        if source is not origin.X:
            dots = Dots(check_array(origin.X, ensure_all_finite=False, **LAYOUT), 1.0, self._compiled)
        return dots, np.arange(len(dots.norms))[origin.train]

    def release(self) -> None:
        """Leave the dot products to the next fold. Each depends on its own two rows alone."""
        fold = self._problem.fold
        if fold.origin is not None and self._spans_folds:
            fold.workspace.memo[_SPARE_DOTS] = fold.origin.X, self._dots

    def gram(self, kernel: Kernel) -> Any:
        """An empty matrix for the solver to fill. It takes over the memory of the one before."""
        compiled, dots = self._compiled, self._dots
        return compiled.Gram(
            formula=compiled.Formula(compiled.KINDS.index(kernel.kernel), *kernel[1:]),
            points=dots.points,
            dots=dots.shelf,
            point_of=self._point_of,
            norms=self.norms,
            block_starts=self.block_starts,
            values=compiled.Shelf(self._values, _no_places(len(self.order))),
            ready=np.zeros((len(self.order), len(self.block_starts) - 1), bool),
        )


class QueryMatrix:
    """Kernel values between training rows and one query's rows, for the support vectors so far."""

    def __init__(self, train: Any, query: Any, share: float, compiled: ModuleType) -> None:
        prepare = _in_column_order if sparse.issparse(train) else _writable
        self._train, self._query, self._compiled = prepare(train), prepare(query), compiled
        self.capacity = max(1, int(share * train.shape[0]))
        self._measures = LazyRows(train.shape[0], query.shape[0], self.capacity)
        self._values = LazyRows(train.shape[0], query.shape[0], self.capacity)

    def values(self, formula: Any, rows: np.ndarray) -> LazyRows:
        """A matrix that has the given rows, of which there may be `capacity` at most."""
        self._values.fill(formula, rows, partial(self._apply, formula))
        return self._values

    def _apply(self, formula: Any, rows: np.ndarray, out: np.ndarray) -> None:
        measure = self._distances if self._compiled.KINDS[formula.kind] == "rbf" else self._dots
        self._measures.fill(measure.__name__, rows, measure)
        self._compiled.apply_formula(formula, self._measures.storage, self._measures.places[rows], out)

    def _dots(self, rows: np.ndarray, out: np.ndarray) -> None:
        if sparse.issparse(self._train):
            _multiply_sparse(self._train[rows], self._query, out)
        else:
            self._compiled.dense_dots(self._train, rows, self._query, out)

    def _distances(self, rows: np.ndarray, out: np.ndarray) -> None:
        if sparse.issparse(self._train):
            train, query = ((X.data, X.indices, X.indptr) for X in (self._train, self._query))
            self._compiled.sparse_distances(train, rows, query, out)
        else:
            self._compiled.dense_distances(self._train, rows, self._query, out)


class LazyRows:
    """A matrix whose rows are stored as they are first needed. It starts afresh when it is full."""

    def __init__(self, n_rows: int, n_columns: int, capacity: int) -> None:
        self.storage = np.empty((capacity, n_columns))
        self.places = np.full(n_rows, -1)
        self._content: object = None

    def fill(self, content: object, rows: np.ndarray, compute: Callable[[np.ndarray, np.ndarray], None]) -> None:
        """Make sure of some rows. Those that were computed for other `content` do not count."""
        missing, start = rows[self.places[rows] < 0], self.places.max() + 1
        if content != self._content or start + len(missing) > len(self.storage):
            self._content, self.places[:], missing, start = content, -1, rows, 0
        if len(missing):
            compute(missing, self.storage[start : start + len(missing)])
            self.places[missing] = np.arange(start, start + len(missing))


def share_in_memory(problem: Problem, n_points: int) -> float:
    """How much of the dot products between `n_points` rows, and of the queries' matrices, can be kept.

    It is zero where not even the training kernel fits, without which there is no solving.
    """
    n_rows, n_queried = len(problem.y), sum(query.shape[0] for query in problem.queries)
    n_classes = 2 if problem.classes is None else len(problem.classes)
    needed = 4 * n_rows**2 + _BYTES_PER_VARIABLE * n_rows * n_classes
    optional, dots = 16 * n_rows * n_queried, 8 * n_points**2
    needed, optional = (needed + dots, optional) if problem.is_sparse else (needed, optional + dots)
    share = (problem.fold.workspace.memory - needed) / optional
    return min(share, 1.0) if share >= _LEAST_SHARE else 0.0


def _can_span_folds(problem: Problem) -> bool:
    origin = problem.fold.origin
    if origin is None or problem.fold.workspace.n_folds < 2:
        return False
    n_points = count_rows(origin.X)
    folds_overlap = len(problem.y) > 0.6 * n_points
    return folds_overlap and share_in_memory(problem, n_points) == 1


def _no_places(n_rows: int) -> np.ndarray:
    return np.append(np.full(n_rows, -1), 0)


def _writable(X: np.ndarray) -> np.ndarray:
    """numba would compile everything a second time for a read-only array."""
    return np.require(X, requirements=["C", "A", "W", "E"])


def _in_column_order(X: Any) -> Any:
    X = X.sorted_indices()
    if not X.has_canonical_format:
        raise Decline("the sparse matrix has duplicate entries")
    return X


def _multiply_sparse(left: Any, right: Any, out: np.ndarray) -> None:
    """SciPy sums each product in the order of the left row's entries: by column, as libsvm does."""
    transposed = right.T.tocsr()
    step = max(1, _ENTRIES_AT_ONCE // right.shape[0])
    for start in range(0, left.shape[0], step):
        (left[start : start + step] @ transposed).toarray(out=out[start : start + step])
