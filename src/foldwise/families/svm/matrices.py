"""A fold's kernel matrices. Dot products and distances serve every kernel, and a kernel every C."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from foldwise.compat.search import count_rows
from foldwise.families.svm.problem import LAYOUT, Kernel, Problem
from foldwise.rules.fold import SMALL_BYTES
from foldwise.rules.refusals import Decline

_SPARE_DOTS = "svm: dot products of the whole data"
_BYTES_PER_VARIABLE = 160
_BYTES_PER_COLUMN = 24  # for the column pointers of sparse data, which can be very wide
_LEAST_SHARE = 0.02
# Costs in multiplications: of calling BLAS for one dot product, and of storing it in fresh memory.
_COST_OF_CALL, _COST_OF_STORING = 20, 100


class Dots:
    """Room for the dot products of a share of a matrix's rows with all of them. The solver fills it."""

    def __init__(self, X: Any, share: float, compiled: ModuleType) -> None:
        n_rows = X.shape[0]
        self.shelf = compiled.Shelf(np.empty((int(share * n_rows) + 1, n_rows)), _no_places(n_rows))
        if sparse.issparse(X):
            self.points = compiled.Points(np.empty((0, 0)), _compress(X), _compress(X.tocsc()))
            self.norms = compiled.sparse_norms(self.points.by_row)
        else:
            nothing = np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32)
            self.points = compiled.Points(_writable(X), nothing, nothing)
            self.norms = compiled.dense_norms(self.points.dense)


class Matrices:
    """Holds one kernel's values at a time. Training rows are numbered in libsvm's order: by class."""

    def __init__(self, problem: Problem, compiled: ModuleType, wanted: Sequence[Kernel]) -> None:
        """`wanted` has each candidate's kernel. What no second candidate would read is not kept."""
        self._problem, self._compiled = problem, compiled
        n_rows, n_kernels = len(problem.y), len(set(wanted))
        blocks = np.zeros(n_rows, np.intp) if problem.classes is None else problem.y.astype(np.intp)
        self.order = np.argsort(blocks, kind="stable")
        self.block_starts = np.concatenate([[0], np.bincount(blocks).cumsum()])
        self._spans_folds = _can_span_folds(problem, n_kernels)
        share = share_in_memory(problem, n_rows)
        self._dots, point_of = self._find_dots(share if _dots_repay(problem, n_rows, n_kernels) else 0.0)
        self._point_of = point_of[self.order].astype(np.uint32)
        self.norms = self._dots.norms[self._point_of]
        self._values = np.empty((n_rows + 1, n_rows), np.float32)
        ordered = problem.X[self.order]
        query_share = share if len(wanted) > 1 else _LEAST_SHARE
        self.queries = [QueryMatrix(ordered, query, query_share, compiled, n_kernels) for query in problem.queries]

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

    def __init__(self, train: Any, query: Any, share: float, compiled: ModuleType, n_kernels: int) -> None:
        self._compiled = compiled
        self._train: Any
        # For dot products and for distances: the function, and the query in the form that it takes.
        self._ways: list[tuple[Any, Any]]
        if sparse.issparse(train):
            self._train = _compress(train)
            self._ways = [
                (compiled.sparse_dots, _compress(query.tocsc())),
                (compiled.sparse_distances, _compress(query)),
            ]
        else:
            self._train, points = _writable(train), _writable(query)
            self._ways = [(compiled.dense_dots, points), (compiled.dense_distances, points)]
        self.capacity = max(1, int(share * train.shape[0]))
        self._measures = LazyRows(train.shape[0], query.shape[0], self.capacity) if n_kernels > 1 else None
        self._values = LazyRows(train.shape[0], query.shape[0], self.capacity)

    def values(self, formula: Any, rows: np.ndarray) -> LazyRows:
        """A matrix that has the given rows, of which there may be `capacity` at most."""
        self._values.fill(formula, rows, partial(self._apply, formula))
        return self._values

    def _apply(self, formula: Any, rows: np.ndarray, out: np.ndarray) -> None:
        measure, query = self._ways[self._compiled.KINDS[formula.kind] == "rbf"]
        if self._measures is None:
            measure(self._train, rows, query, out)
            self._compiled.apply_formula(formula, out, np.arange(len(rows)), out)
        else:
            self._measures.fill(measure, rows, lambda missing, room: measure(self._train, missing, query, room))
            self._compiled.apply_formula(formula, self._measures.storage, self._measures.places[rows], out)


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
    needed = 4 * n_rows**2 + _BYTES_PER_VARIABLE * n_rows * n_classes + _BYTES_PER_COLUMN * problem.X.shape[1]
    optional = 8 * n_points**2 + 16 * n_rows * n_queried
    share = (problem.fold.workspace.memory - needed) / optional
    return min(share, 1.0) if share >= _LEAST_SHARE else 0.0


def _dots_repay(problem: Problem, n_points: int, n_uses: int) -> bool:
    """Whether keeping the dot products saves time. A sparse row's come all at once, and serve each class in turn."""
    saving = (n_uses - 1) * (_COST_OF_CALL + problem.X.shape[1])
    return problem.is_sparse or saving > _COST_OF_STORING or 8 * n_points**2 <= SMALL_BYTES


def _can_span_folds(problem: Problem, n_kernels: int) -> bool:
    origin, n_folds = problem.fold.origin, problem.fold.workspace.n_folds
    if origin is None or n_folds < 2:
        return False
    n_points = count_rows(origin.X)
    folds_overlap = len(problem.y) > 0.6 * n_points
    repays = _dots_repay(problem, n_points, n_kernels * n_folds)
    return folds_overlap and repays and share_in_memory(problem, n_points) == 1


def _no_places(n_rows: int) -> np.ndarray:
    return np.append(np.full(n_rows, -1), 0)


def _writable(X: np.ndarray) -> np.ndarray:
    """numba would compile everything a second time for a read-only array."""
    return np.require(X, requirements=["C", "A", "W", "E"])


def _compress(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X = X.sorted_indices()
    if not X.has_canonical_format:
        raise Decline("the sparse matrix has duplicate entries")
    return X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32, copy=False)
