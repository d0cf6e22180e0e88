"""A fold's kernel matrices, and how much of them is kept. Dot products serve every kernel, and a kernel every C."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from foldwise.compat.search import count_rows
from foldwise.families.svm import products
from foldwise.families.svm.kernels import gram
from foldwise.families.svm.kernels.gram import N_SPARE_SLOTS, Gram, KernelFunction, Points, RowCache
from foldwise.families.svm.problem import INPUT_CHECKS, KernelParameters, SVMProblem
from foldwise.rules import Decline
from foldwise.rules.memory import SMALL_BYTES, MemoryAccount

_SECONDS_SAVED_PER_BYTE = 5e-9  # that a large matrix must save to be kept, which about halves a search's time
_CACHE_BYTES = 2 * SMALL_BYTES  # of a kernel matrix, kept in any case: libsvm's own cache takes more
_LEAST_BATCH = 256  # of support vectors, in prediction


class DotProducts:
    """Room for the dot products between the rows of `X`, within half of the free memory. The solver fills it."""

    def __init__(self, X: Any, account: MemoryAccount, is_kept: bool) -> None:
        n_rows = X.shape[0]
        capacity = min(n_rows, account.available // 2 // (8 * n_rows)) if is_kept else 0
        self._reservation = account.reserve(8 * capacity * n_rows)
        self.cache = _empty_cache(np.empty((N_SPARE_SLOTS + capacity, n_rows)))
        self.points, self.x_square = _as_points(X), np.empty(n_rows)
        gram.fill_x_square(self.points, self.x_square)


class _DotsAcrossFolds:
    """Those of the search's whole `X`. Each depends on its own two rows alone, so test rows teach nothing."""

    X: Any = None
    dots: DotProducts


class KernelMatrices:
    """Holds one kernel's values at a time. Training rows are numbered in libsvm's order: by class."""

    def __init__(self, problem: SVMProblem, kernels: Sequence[KernelParameters]) -> None:
        """`kernels` has each candidate's."""
        self._problem, self._kernels, self._n_kernels = problem, Counter(kernels), len(set(kernels))
        n_rows, n_kept = len(problem.y), max(problem.n_rows_in_budget(), 0)
        self.reservation = problem.fold.workspace.account.reserve(problem.solver_bytes(n_kept))
        blocks = problem.y.astype(np.intp) if problem.n_classes else np.zeros(n_rows, np.intp)
        self.order = np.argsort(blocks, kind="stable")
        self.block_starts = np.concatenate([[0], np.bincount(blocks).cumsum()])
        self._Q = np.empty((N_SPARE_SLOTS + n_kept, n_rows), np.float32)  # only the slots in use take memory
        self._dots, point_of = self._find_dots()
        self._point_of = point_of[self.order].astype(np.uint32)
        self.x_square = self._dots.x_square[self._point_of]
        self.queries = [self._query_matrix(query) for query in problem.queries]

    def new_gram(self, kernel: KernelParameters) -> Gram:
        """An empty matrix for the solver to fill. It takes over the memory of the one before."""
        n_rows, patience = len(self.order), self._reuses_to_repay(itemsize=4)
        return Gram(
            function=KernelFunction(gram.KERNEL_TYPES.index(kernel.kernel), *kernel[1:]),
            points=self._dots.points,
            dots=self._dots.cache,
            point_of=self._point_of,
            x_square=self.x_square,
            block_starts=self.block_starts,
            Q=_empty_cache(self._Q),
            is_filled=np.zeros((n_rows, len(self.block_starts) - 1), bool),
            n_kept_at_once=_CACHE_BYTES // (4 * n_rows),
            patience=0 if self._kernels[kernel] > patience else patience,
            scratch=np.empty(n_rows),
        )

    def _reuses_to_repay(self, itemsize: int) -> int:
        return math.ceil(_SECONDS_SAVED_PER_BYTE * itemsize / self._problem.seconds_per_kernel_value)

    def _is_worth_keeping(self, n_values: int, n_uses: float, itemsize: int = 8) -> bool:
        return n_uses > (1 if 8 * n_values <= SMALL_BYTES // 2 else self._reuses_to_repay(itemsize))

    def _find_dots(self) -> tuple[DotProducts, np.ndarray]:
        """The dot products, and which of their points each training row is."""
        problem, origin, workspace = self._problem, self._problem.fold.origin, self._problem.fold.workspace
        # A sparse row's come all at once, and serve each pair of classes that the row is in.
        n_rows, n_uses = len(problem.y), self._n_kernels * (max(problem.n_classes - 1, 1) if problem.is_sparse else 1)
        if origin is not None and workspace.n_folds > 1 and n_rows > 0.6 * (n_points := count_rows(origin.X)):
            kept = workspace.cache(_DotsAcrossFolds)
            if kept.X is not origin.X and self._is_worth_keeping(n_points**2, n_uses * workspace.n_folds):
                X = check_array(origin.X, ensure_all_finite=False, **INPUT_CHECKS)
                kept.X, kept.dots = origin.X, DotProducts(X, workspace.account, is_kept=True)
            if kept.X is origin.X:
                return kept.dots, np.arange(n_points)[origin.train]
        return DotProducts(problem.X, workspace.account, self._is_worth_keeping(n_rows**2, n_uses)), np.arange(n_rows)

    def _query_matrix(self, query: Any) -> "QueryMatrix":
        n_rows, n_queried = len(self.order), query.shape[0]

        def reserve(n_uses: float, itemsize: int) -> bool:
            n_bytes, available = 8 * n_rows * n_queried, self._problem.fold.workspace.memory
            is_kept = n_bytes <= available and self._is_worth_keeping(n_rows * n_queried, n_uses, itemsize)
            self.reservation.n_bytes += n_bytes * is_kept
            return is_kept

        # The kernel's values cost an `exp` too, so they repay as soon as those of the training rows do.
        batch = n_rows if reserve(self._kernels.total() / self._n_kernels, itemsize=4) else _LEAST_BATCH
        arguments = LazyRows(n_rows, n_queried, n_rows) if reserve(self._n_kernels, itemsize=8) else None
        values = LazyRows(n_rows, n_queried, batch)
        return QueryMatrix(self._dots.points, self._point_of, _as_points(query), values, arguments)


class LazyRows:
    """A matrix whose rows are stored as they are first needed. It starts afresh when it is full."""

    def __init__(self, n_rows: int, n_columns: int, capacity: int) -> None:
        self.storage, self.slots = np.empty((capacity, n_columns)), np.full(n_rows, -1)
        self._key: Hashable = None

    def fill(self, key: Hashable, rows: np.ndarray, compute: Callable[[np.ndarray, np.ndarray], None]) -> None:
        """Make sure of some rows. Those that were computed under another key do not count."""
        missing, start = rows[self.slots[rows] < 0], self.slots.max() + 1
        if key != self._key or start + len(missing) > len(self.storage):
            self._key, self.slots[:], missing, start = key, -1, rows, 0
        if len(missing):
            compute(missing, self.storage[start : start + len(missing)])
            self.slots[missing] = np.arange(start, start + len(missing))


@dataclass
class QueryMatrix:
    """Kernel values between training rows and one query's rows, for the support vectors so far."""

    points: Points
    point_of: np.ndarray
    query: Points
    kvalues: LazyRows
    arguments: LazyRows | None
    """The dot products or squared distances, if they are kept for the next kernel."""

    def fill(self, function: KernelFunction, rows: np.ndarray) -> None:
        self.kvalues.fill(function, rows, partial(self._compute_kvalues, function))

    def fill_estimates(self, function: KernelFunction, rows: np.ndarray) -> None:
        def estimate(rows: np.ndarray, out: np.ndarray) -> None:
            products.estimate(function, self.points.dense[self.point_of[rows]], self.query.dense, out)

        self.kvalues.fill((function, "estimates"), rows, estimate)

    def _compute_kvalues(self, function: KernelFunction, rows: np.ndarray, out: np.ndarray) -> None:
        fill_arguments = gram.fill_distances if function.kernel_type == gram.RBF else gram.fill_dots

        def compute_arguments(rows: np.ndarray, out: np.ndarray) -> None:
            fill_arguments(self.points, self.point_of[rows], self.query, out)

        if self.arguments is None:
            compute_arguments(rows, out)
            gram.fill_kvalues(function, out, np.arange(len(rows)), out)
        else:
            self.arguments.fill(fill_arguments, rows, compute_arguments)
            gram.fill_kvalues(function, self.arguments.storage, self.arguments.slots[rows], out)


def _empty_cache(storage: np.ndarray) -> RowCache:
    return RowCache(storage, np.append(np.full(storage.shape[1], -1), N_SPARE_SLOTS))


def _as_points(X: Any) -> Points:
    blas_arguments = np.array([X.shape[1], 1], np.int32)
    if sparse.issparse(X):
        return Points(np.empty((0, 0)), blas_arguments, _compressed(X), _compressed(X.tocsc()))
    nothing = np.empty(0), np.empty(0, np.int32), np.empty(0, np.int32)
    # numba would compile everything a second time for a read-only array.
    return Points(np.require(X, requirements=["C", "A", "W", "E"]), blas_arguments, nothing, nothing)


def _compressed(X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    X = X.sorted_indices()
    if not X.has_canonical_format:
        raise Decline("the sparse matrix has duplicate entries")
    return X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int32, copy=False)
