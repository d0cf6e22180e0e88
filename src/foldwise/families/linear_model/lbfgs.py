"""One run of L-BFGS-B that serves many stopping rules, since none of them bends its path."""

from collections.abc import Callable, Collection, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.linear_model import Lbfgs, Request

Objective = Callable[[np.ndarray, np.ndarray], float]
"""Returns the value at a point (the first argument), and writes the gradient into the second."""

# What LogisticRegression asks of SciPy, or leaves to its default.
_FTOL = 64 * np.finfo(float).eps
_MAX_LINE_STEPS = 50
_MAX_EVALUATIONS = 15_000

_CONVERGED = 0, ""
_OUT_OF_ITERATIONS = 1, "STOP: TOTAL NO. OF ITERATIONS REACHED LIMIT"
_OUT_OF_EVALUATIONS = 1, "STOP: TOTAL NO. OF F,G EVALUATIONS EXCEEDS LIMIT"


class Stop(NamedTuple):
    """When one candidate gives up, and the gradient that satisfies it."""

    max_iter: int
    tol: float


class Solution(NamedTuple):
    """Where a run ended for one `Stop`, with the status and message that `minimize` would give."""

    point: np.ndarray
    n_iter: int
    seconds: float
    status: int
    message: str


def minimise(objective: Objective, size: int, dtype: Any, stops: Collection[Stop]) -> dict[Stop, Solution]:
    """What `scipy.optimize.minimize` finds for each stop, from zeros of the given dtype."""
    start, waiting, solutions = perf_counter(), set(stops), {}
    tolerances = {stop.tol for stop in stops}
    solver = Lbfgs(size, min(tolerances), _FTOL, _MAX_LINE_STEPS)
    n_iter = 0
    for n_iter, n_evaluations in enumerate(_iterate(solver, objective, dtype)):
        # The solver itself watches for the smallest tolerance.
        steepness = float(np.abs(solver.gradient).max()) if len(tolerances) > 1 else np.inf
        for stop in tuple(waiting):
            if verdict := _verdict(stop, n_iter, n_evaluations, steepness):
                solutions[stop] = Solution(solver.point.copy(), n_iter, perf_counter() - start, *verdict)
                waiting.remove(stop)
        if not waiting:
            return solutions
    verdict = _CONVERGED if solver.has_converged else (2, solver.message)
    return solutions | dict.fromkeys(waiting, Solution(solver.point, n_iter, perf_counter() - start, *verdict))


def _verdict(stop: Stop, n_iter: int, n_evaluations: int, steepness: float) -> tuple[int, str] | None:
    if n_iter >= max(stop.max_iter, 1):
        return _OUT_OF_ITERATIONS
    if n_evaluations > _MAX_EVALUATIONS:
        return _OUT_OF_EVALUATIONS
    return _CONVERGED if steepness <= stop.tol else None


def _iterate(solver: Lbfgs, objective: Objective, dtype: Any) -> Iterator[int]:
    """Pause at the start and after each iteration, giving the number of evaluations so far."""
    n_evaluations, evaluated = 0, None
    while (request := solver.advance()) in (Request.EVALUATE, Request.NEW_POINT):
        if request == Request.EVALUATE:
            # SciPy does not count a point that it has just seen.
            n_evaluations += evaluated is None or bool((solver.point != evaluated).any())
            is_first, evaluated = evaluated is None, solver.point.astype(dtype)
            solver.value = objective(evaluated, solver.gradient)
        if is_first or request == Request.NEW_POINT:
            is_first = False
            yield n_evaluations
