"""One run of L-BFGS-B that serves every `max_iter` and `tol`, since these only say where on its path to stop."""

from collections.abc import Callable, Collection, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from foldwise.compat.linear_model import Lbfgs, LbfgsTask

Objective = Callable[[np.ndarray, np.ndarray], float]
"""Returns the value at a point (the first argument), and writes the gradient into the second."""

# What LogisticRegression asks of SciPy, or leaves to its default.
_FTOL = 64 * np.finfo(float).eps
_MAX_LINE_STEPS = 50
_MAX_EVALUATIONS = 15_000


class StoppingRule(NamedTuple):
    max_iter: int
    tol: float

    def status(self, n_iter: int, n_evaluations: int, gradient_norm: float) -> tuple[int, str] | None:
        """SciPy's status and message, if it would stop here."""
        if n_iter >= max(self.max_iter, 1):
            return 1, "STOP: TOTAL NO. OF ITERATIONS REACHED LIMIT"
        if n_evaluations > _MAX_EVALUATIONS:
            return 1, "STOP: TOTAL NO. OF F,G EVALUATIONS EXCEEDS LIMIT"
        return (0, "") if gradient_norm <= self.tol else None


def minimize(
    objective: Objective, size: int, dtype: Any, stops: Collection[StoppingRule]
) -> dict[StoppingRule, OptimizeResult]:
    """What `scipy.optimize.minimize` returns for each stop, from zeros of the given dtype, and its `seconds`."""
    start, waiting, results = perf_counter(), set(stops), {}
    tolerances = {stop.tol for stop in stops}
    solver, n_iter = Lbfgs(size, min(tolerances), _FTOL, _MAX_LINE_STEPS), 0

    def result(status: int, message: str) -> OptimizeResult:
        seconds = perf_counter() - start
        return OptimizeResult(x=solver.point.copy(), nit=n_iter, status=status, message=message, seconds=seconds)

    for n_iter, n_evaluations in enumerate(_iterate(solver, objective, dtype)):
        # The solver itself watches for the smallest tolerance.
        gradient_norm = float(np.abs(solver.gradient).max()) if len(tolerances) > 1 else np.inf
        for stop in tuple(waiting):
            if status := stop.status(n_iter, n_evaluations, gradient_norm):
                results[stop] = result(*status)
                waiting.remove(stop)
        if not waiting:
            return results
    return results | dict.fromkeys(waiting, result(*solver.status()))


def _iterate(solver: Lbfgs, objective: Objective, dtype: Any) -> Iterator[int]:
    """Pause at the start and after each iteration, giving the number of evaluations so far."""
    n_evaluations, evaluated = 0, None
    while (task := solver.advance()) in (LbfgsTask.EVALUATE, LbfgsTask.NEW_POINT):
        if task == LbfgsTask.EVALUATE:
            # SciPy does not count a point that it has just seen.
            n_evaluations += evaluated is None or bool((solver.point != evaluated).any())
            is_first, evaluated = evaluated is None, solver.point.astype(dtype)
            solver.value = objective(evaluated, solver.gradient)
        if is_first or task == LbfgsTask.NEW_POINT:
            is_first = False
            yield n_evaluations
