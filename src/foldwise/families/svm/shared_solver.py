"""SVC and SVR by the compiled solver, which shares kernel matrices and a run's first iterations. It imports numba."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from foldwise.families.svm import products
from foldwise.families.svm.kernels import gram, solver
from foldwise.families.svm.matrices import KernelMatrices
from foldwise.families.svm.problem import KernelParameters, SolverParameters, SVMModel, SVMParameters, SVMProblem
from foldwise.rules import Decline

# Within these no sum overflows, and no square underflows. Beyond them, only libsvm knows what it does.
_LARGEST_KERNEL_VALUE = 1e37
_LARGEST_SETTING = 1e50
_VISITS_PER_CALL = 1 << 26  # a fraction of a second, since Python sees Ctrl-C only between calls
_SECONDS_PER_VISIT = 4e-9
_FEWEST_ROWS_FOR_PRODUCTS = 1000
_MOST_KERNELS_FOR_ESTIMATES = 8  # for more, exact distances that serve them all cost less
_LOOKS_PER_MATRIX = 64  # pauses to see how much is filled, for as many visits as the matrix has values
_SHARE_BEFORE_WHOLE = 1 / 8  # of a kernel matrix: filling so much row by row costs about as much as all by products


class _DualProblem(NamedTuple):
    """That of a pair of classes, or of a regression, which has two variables for each row."""

    blocks: tuple[int, int]
    rows: np.ndarray
    y: np.ndarray
    p: np.ndarray


class _DualSolution(NamedTuple):
    support: np.ndarray
    sv_coef: np.ndarray
    intercept: float
    converged: bool
    n_visits: int
    n_kernel_values: int


class _RegularisationPath:
    """One dual problem's solutions for a growing C. They share every iteration before the first to reach a bound."""

    def __init__(
        self, dual: _DualProblem, matrix: gram.Gram, parameters: SolverParameters, prepare_call: Callable[[], int]
    ) -> None:
        """`prepare_call` runs before each call of the solver, and gives the visits after which that is to pause."""
        self._dual, self._prepare_call = dual, prepare_call
        self._arguments = matrix, dual.blocks, parameters.tol, parameters.shrinking, parameters.max_iter
        self._common_start = solver.initial_state(matrix, dual.rows, dual.y, dual.p)
        self._unbounded: _DualSolution | None = None

    def solve(self, row_bounds: np.ndarray) -> _DualSolution:
        if self._unbounded is None:
            solver.set_C(self._common_start.table, row_bounds[self._dual.rows])
            status = self._run(self._common_start, stop_before_bound=True)
            if status == solver.BEFORE_BOUND:
                state = solver.SolverState(*(part.copy() for part in self._common_start))
                return self._read(state, self._run(state, stop_before_bound=False))
            self._unbounded = self._read(self._common_start, status)
        return self._unbounded

    def _run(self, state: solver.SolverState, *, stop_before_bound: bool) -> int:
        status = solver.PAUSED
        while status == solver.PAUSED:
            status = solver.solve(state, *self._arguments, stop_before_bound, self._prepare_call())
        return status

    def _read(self, state: solver.SolverState, status: int) -> _DualSolution:
        coef, intercept, n_visits = solver.solution(state)
        if not math.isfinite(intercept):
            raise Decline("the solution is not finite")
        if self._dual.blocks[0] == self._dual.blocks[1]:
            coef = coef.reshape(2, -1).sum(axis=0)
        (support,) = coef.nonzero()
        converged, n_values = status == solver.CONVERGED, len(support) * len(coef)
        return _DualSolution(self._dual.rows[support], coef[support], intercept, converged, n_visits, n_values)


class _WholeFill:
    """Fills a kernel matrix whole by products, once the solver has asked for so much of it that this should pay."""

    def __init__(self, matrix: gram.Gram) -> None:
        self._matrix = matrix
        self._error = products.relative_error(matrix.function, matrix.points.dense, matrix.x_square.max())

    def prepare_call(self) -> int:
        if self._error is None:
            return _VISITS_PER_CALL
        if np.count_nonzero(is_filled := self._matrix.is_filled) >= _SHARE_BEFORE_WHOLE * is_filled.size:
            products.fill_whole(self._matrix, self._error)
            self._error = None
        return min(len(is_filled) ** 2 // _LOOKS_PER_MATRIX, _VISITS_PER_CALL)


class SharedSolver:
    """Solves one fold's candidates. Any order is right, and sorted order shares the most."""

    _gram: gram.Gram
    _paths: list[_RegularisationPath]

    def __init__(self, problem: SVMProblem, kernels: Sequence[KernelParameters]) -> None:
        self._problem, self.matrices = problem, KernelMatrices(problem, kernels)
        self._weights = problem.sample_weight[self.matrices.order]
        self._block_sizes = np.diff(self.matrices.block_starts)
        self._pairs = _class_pairs(self.matrices.block_starts)
        self._weight_range = float(self._weights.min()), float(self._weights.max())
        self._largest_x_square, self._largest_y = float(self.matrices.x_square.max()), float(np.abs(problem.y).max())
        self._last: SVMParameters | None = None
        self._is_large, self._n_kernels = len(problem.y) >= _FEWEST_ROWS_FOR_PRODUCTS, len(set(kernels))

    def is_in_range(self, parameters: SVMParameters) -> bool:
        """Whether all numbers stay in the range in which the solver is known to follow libsvm."""
        sizes = [parameters.C, parameters.solver.tol, *parameters.class_weight, *self._weight_range]
        return (
            all(1 / _LARGEST_SETTING < size < _LARGEST_SETTING for size in sizes)
            and parameters.C * max(parameters.class_weight, default=1) * self._weight_range[1] < _LARGEST_SETTING
            and self._largest_y + parameters.solver.epsilon < _LARGEST_SETTING
            and _fits_single_precision(parameters.kernel, self._largest_x_square, self._problem.X.shape[1])
        )

    def solve(self, parameters: SVMParameters) -> SVMModel:
        last, self._last = self._last, parameters
        if last is None or last.kernel != parameters.kernel:
            self._gram = self.matrices.new_gram(parameters.kernel)
            self._prepare_call = self._plan_filling(self._gram)
        if last is None or parameters.C < last.C or parameters._replace(C=last.C) != last:
            duals = self._pairs or [_regression(self._problem.y, parameters.solver.epsilon)]
            self._paths = [
                _RegularisationPath(dual, self._gram, parameters.solver, self._prepare_call) for dual in duals
            ]
        weighted_C = parameters.C * np.array(parameters.class_weight or (1.0,))
        bounds = self._weights * weighted_C.repeat(self._block_sizes)
        solutions = [path.solve(bounds) for path in self._paths]
        # A clock would charge all shared work to the first candidate, so the cost alone comes from the work counted.
        per_value = self._problem.seconds_per_kernel_value
        seconds = sum(each.n_visits * _SECONDS_PER_VISIT + each.n_kernel_values * per_value for each in solutions)
        converged = all(each.converged for each in solutions)
        model = SVMModel(partial(self._decision_values, self._gram.function, solutions), converged, seconds)
        needs_values = self._problem.fold.workspace.needs.methods(["decision_function"])
        if self._is_large and self._n_kernels <= _MOST_KERNELS_FOR_ESTIMATES and not needs_values:
            return model._replace(rough_decisions=partial(self._rough_decisions, self._gram.function, solutions))
        return model

    def _plan_filling(self, matrix: gram.Gram) -> Callable[[], int]:
        """Products pay where all rows are kept anyway, and no dot products are kept for other kernels."""
        keeps_rows = matrix.patience == 0 and len(matrix.Q.storage) == gram.N_SPARE_SLOTS + len(matrix.x_square)
        if self._is_large and keeps_rows and len(matrix.dots.storage) == gram.N_SPARE_SLOTS:
            return _WholeFill(matrix).prepare_call
        return lambda: _VISITS_PER_CALL

    def _rough_decisions(
        self, function: gram.KernelFunction, solutions: list[_DualSolution], query: int
    ) -> np.ndarray | None:
        """From estimated kernel values, or None if a sign is in doubt."""
        queries = self.matrices.queries[query].query.dense
        error = products.relative_error(
            function, queries, products.squared_norms(queries).max(initial=self._largest_x_square)
        )
        if error is None:
            return None
        decisions = self._decision_values(function, solutions, query, is_rough=True)
        # No RBF value exceeds 1, and each of the two sums rounds at every support vector.
        doubts = [np.abs(each.sv_coef).sum() * (error + 2 * len(each.support) * products.EPSILON) for each in solutions]
        return decisions if (np.abs(decisions) > doubts).all() else None

    def _decision_values(
        self, function: gram.KernelFunction, solutions: list[_DualSolution], query: int, *, is_rough: bool = False
    ) -> np.ndarray:
        rows = np.bincount(np.concatenate([each.support for each in solutions])).nonzero()[0]
        matrix = self.matrices.queries[query]
        fill = matrix.fill_estimates if is_rough else matrix.fill
        kvalues, slots = matrix.kvalues.storage, matrix.kvalues.slots
        totals = np.zeros((len(solutions), kvalues.shape[1]))
        for start in range(0, len(rows), len(kvalues)):
            batch = rows[start : start + len(kvalues)]
            fill(function, batch)
            for solution, total in zip(solutions, totals, strict=True):
                part = slice(*solution.support.searchsorted((batch[0], batch[-1] + 1)))
                gram.add_support_vectors(kvalues, slots[solution.support[part]], solution.sv_coef[part], total)
        return np.add(totals.T, [each.intercept for each in solutions], order="C")


def _class_pairs(block_starts: np.ndarray) -> list[_DualProblem]:
    members = np.split(np.arange(block_starts[-1]), block_starts[1:-1])
    duals = []
    for (first, positive), (second, negative) in combinations(enumerate(members), 2):
        y = np.repeat([1.0, -1.0], [len(positive), len(negative)])
        duals.append(_DualProblem((first, second), np.concatenate([positive, negative]), y, p=np.full(len(y), -1.0)))
    return duals


def _regression(targets: np.ndarray, epsilon: float) -> _DualProblem:
    rows, y = np.tile(np.arange(len(targets)), 2), np.repeat([1.0, -1.0], len(targets))
    return _DualProblem((0, 0), rows, y, p=epsilon - y * targets[rows])


def _fits_single_precision(kernel: KernelParameters, largest_x_square: float, n_features: int) -> bool:
    """No dot product exceeds the largest squared norm."""
    if not (largest_x_square < _LARGEST_KERNEL_VALUE and 0 <= kernel.gamma < _LARGEST_SETTING):
        return False
    if kernel.kernel == "rbf":  # cancellation can make a squared distance negative, by this much at most
        return kernel.gamma * largest_x_square * (n_features + 2) * 1e-15 < 1
    base = max(1.0, kernel.gamma * largest_x_square + abs(kernel.coef0))
    return kernel.kernel != "poly" or kernel.degree * math.log(base) < math.log(_LARGEST_KERNEL_VALUE)
