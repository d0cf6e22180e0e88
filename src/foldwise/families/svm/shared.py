"""SVC and SVR by the compiled solver, which shares kernel matrices and the first steps of a run."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.families.svm.matrices import Matrices
from foldwise.families.svm.problem import Course, Kernel, Model, Problem, Settings
from foldwise.rules.refusals import Decline

# Within these no sum overflows, and no square underflows. Beyond them, only libsvm knows what it does.
_LARGEST_KERNEL_VALUE = 1e37
_LARGEST_SETTING = 1e50

_VISITS_PER_CALL = 1 << 26  # a fraction of a second, since Python sees Ctrl-C only between calls

# A clock would charge all shared work to the first candidate, so the cost alone is put on the work counted.
_SECONDS_PER_VISIT = 4e-9
_SECONDS_PER_KERNEL_VALUE = 1e-8
_SECONDS_PER_FEATURE = 2e-10
_SECONDS_PER_SPARSE_ENTRY = 5e-9
_SECONDS_PER_PAIR = 6e-5
_FEW_CLASSES = 3


class _Dual(NamedTuple):
    """One optimisation problem: a pair of classes, or a regression with two variables for each row."""

    blocks: tuple[int, int]
    rows: np.ndarray
    signs: np.ndarray
    slopes: np.ndarray


class _Solution(NamedTuple):
    support: np.ndarray
    coefficients: np.ndarray
    intercept: float
    converged: bool
    visits: int
    kernel_values: int


class _Path:
    """One dual's solutions for growing bounds. They share every step before the first to reach a bound."""

    def __init__(self, dual: _Dual, gram: Any, course: Course, compiled: ModuleType) -> None:
        self._dual, self._compiled = dual, compiled
        self._arguments = gram, dual.blocks, course.tol, course.shrinking, course.max_iter
        self._trunk = compiled.start(gram, dual.rows, dual.signs, dual.slopes)
        self._unbounded: _Solution | None = None

    def solve(self, row_bounds: np.ndarray) -> _Solution:
        if self._unbounded is not None:
            return self._unbounded
        self._compiled.set_bounds(self._trunk.table, row_bounds[self._dual.rows])
        outcome = self._run(self._trunk, stop_before_bound=True)
        if outcome != self._compiled.FitResult.BEFORE_BOUND:
            self._unbounded = self._read(self._trunk, outcome)
            return self._unbounded
        branch = self._compiled.State(*(part.copy() for part in self._trunk))
        return self._read(branch, self._run(branch, stop_before_bound=False))

    def _run(self, state: Any, *, stop_before_bound: bool) -> int:
        outcome = unfinished = self._compiled.FitResult.UNFINISHED
        while outcome == unfinished:
            outcome = self._compiled.optimise(state, *self._arguments, stop_before_bound, _VISITS_PER_CALL)
        return outcome

    def _read(self, state: Any, outcome: int) -> _Solution:
        coefficients, intercept, visits = self._compiled.solution(state)
        if not math.isfinite(intercept):
            raise Decline("the solution is not finite")
        if self._dual.blocks[0] == self._dual.blocks[1]:
            coefficients = coefficients.reshape(2, -1).sum(axis=0)
        (support,) = coefficients.nonzero()
        converged = outcome == self._compiled.FitResult.CONVERGED
        n_values = len(support) * len(coefficients)
        return _Solution(self._dual.rows[support], coefficients[support], intercept, converged, visits, n_values)


class SharedSolver:
    """Solves one fold's candidates. Any order is right, and sorted order shares the most."""

    def __init__(self, problem: Problem, compiled: ModuleType, wanted: Sequence[Kernel]) -> None:
        self._problem, self._compiled = problem, compiled
        self.matrices = Matrices(problem, compiled, wanted)
        self._weights = problem.sample_weight[self.matrices.order]
        self._block_sizes = np.diff(self.matrices.block_starts)
        self._pairs = [] if problem.classes is None else _class_pairs(self.matrices.block_starts)
        self._largest_norm = float(self.matrices.norms.max())
        self._largest_target = float(np.abs(problem.y).max())
        self._last: Settings | None = None
        self._gram: Any = None
        self._paths: list[_Path] = []

    def takes(self, settings: Settings) -> bool:
        """Whether all numbers stay in the range in which the solver is known to follow libsvm."""
        course = settings.course
        sizes = [settings.C, course.tol, *settings.class_weight, self._weights.min(), self._weights.max()]
        return (
            all(1 / _LARGEST_SETTING < size < _LARGEST_SETTING for size in sizes)
            and settings.C * max(settings.class_weight, default=1) * self._weights.max() < _LARGEST_SETTING
            and self._largest_target + course.epsilon < _LARGEST_SETTING
            and _is_in_range(settings.kernel, self._largest_norm, self._problem.X.shape[1])
        )

    def solve(self, settings: Settings) -> Model:
        self._prepare(settings)
        class_bounds = settings.C * np.array(settings.class_weight or (1.0,))
        bounds = self._weights * class_bounds.repeat(self._block_sizes)
        solutions = [path.solve(bounds) for path in self._paths]
        converged = all(solution.converged for solution in solutions)
        return Model(partial(self._decide, self._gram.formula, solutions), converged, self._cost(solutions))

    def _prepare(self, settings: Settings) -> None:
        last, self._last = self._last, settings
        if last is None or last.kernel != settings.kernel:
            self._gram = self.matrices.gram(settings.kernel)
        if last is None or settings.C < last.C or settings._replace(C=last.C) != last:
            duals = self._pairs or [_regression(self._problem.y, settings.course.epsilon)]
            self._paths = [_Path(dual, self._gram, settings.course, self._compiled) for dual in duals]

    def _decide(self, formula: Any, solutions: list[_Solution], query: int) -> np.ndarray:
        is_support = np.zeros(len(self._weights), bool)
        for solution in solutions:
            is_support[solution.support] = True
        matrix, (rows,) = self.matrices.queries[query], is_support.nonzero()
        totals = np.zeros((len(solutions), self._problem.queries[query].shape[0]))
        for start in range(0, len(rows), matrix.capacity):
            batch = rows[start : start + matrix.capacity]
            values = matrix.values(formula, batch)
            for solution, total in zip(solutions, totals, strict=True):
                part = slice(*solution.support.searchsorted((batch[0], batch[-1] + 1)))
                places = values.places[solution.support[part]]
                self._compiled.add_rows(values.storage, places, solution.coefficients[part], total)
        return np.add(totals.T, [solution.intercept for solution in solutions], order="C")

    def _cost(self, solutions: list[_Solution]) -> float:
        per_value = _seconds_per_kernel_value(self._problem.X)
        return sum(s.visits * _SECONDS_PER_VISIT + s.kernel_values * per_value for s in solutions)


def is_worth_sharing(problem: Problem) -> bool:
    """Not for a host of tiny problems: libsvm solves a pair of classes sooner than Python can ask for it."""
    if problem.classes is None or len(problem.classes) <= _FEW_CLASSES:
        return True
    rows_per_pair = 2 * len(problem.y) / len(problem.classes)
    return rows_per_pair**2 * _seconds_per_kernel_value(problem.X) > _SECONDS_PER_PAIR


def _seconds_per_kernel_value(X: Any) -> float:
    per_entry = _SECONDS_PER_SPARSE_ENTRY if sparse.issparse(X) else _SECONDS_PER_FEATURE
    return _SECONDS_PER_KERNEL_VALUE + per_entry * X.size / X.shape[0]


def _class_pairs(block_starts: np.ndarray) -> list[_Dual]:
    members = np.split(np.arange(block_starts[-1]), block_starts[1:-1])
    duals = []
    for (first, ours), (second, theirs) in combinations(enumerate(members), 2):
        signs = np.repeat([1.0, -1.0], [len(ours), len(theirs)])
        duals.append(_Dual((first, second), np.concatenate([ours, theirs]), signs, slopes=signs))
    return duals


def _regression(y: np.ndarray, epsilon: float) -> _Dual:
    rows, signs = np.tile(np.arange(len(y)), 2), np.repeat([1.0, -1.0], len(y))
    return _Dual((0, 0), rows, signs, slopes=y[rows] - signs * epsilon)


def _is_in_range(kernel: Kernel, largest_norm: float, n_features: int) -> bool:
    """Whether single precision holds every value. No dot product exceeds the largest squared norm."""
    if not (largest_norm < _LARGEST_KERNEL_VALUE and 0 <= kernel.gamma < _LARGEST_SETTING):
        return False
    if kernel.kernel == "rbf":  # cancellation can make a squared distance negative, by this much at most
        return kernel.gamma * largest_norm * (n_features + 2) * 1e-15 < 1
    base = max(1.0, kernel.gamma * largest_norm + abs(kernel.coef0))
    return kernel.kernel != "poly" or kernel.degree * math.log(base) < math.log(_LARGEST_KERNEL_VALUE)
