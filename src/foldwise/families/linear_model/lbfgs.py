"""One run of L-BFGS-B that serves every `max_iter` and `tol`, since these only say where on its path to stop.

L-BFGS amplifies any rounding, so each sum in LogisticRegression's objective keeps scikit-learn's order. That follows
`LinearModelLoss.loss_gradient` in sklearn/linear_model/_linear_loss.py, releases 1.6 to 1.10.
"""

from collections.abc import Callable, Collection, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from foldwise.compat.linear_model import Lbfgs, LbfgsTask
from foldwise.compat.logistic import fitted_model, pointwise_log_loss, sum_of_squares

Objective = Callable[[np.ndarray, np.ndarray], float]
"""Returns the value at a point (the first argument), and writes the gradient into the second."""

# What LogisticRegression asks of SciPy, or leaves to its default.
_FTOL = 64 * np.finfo(float).eps
_MAX_LINE_STEPS = 50
_MAX_EVALUATIONS = 15_000


class LogLoss:
    """The mean log loss of a linear model with an L2 penalty, and its gradient.

    A point lists the coefficients feature by feature, then the intercepts. Two classes have one
    coefficient for a feature; more have one each.
    """

    def __init__(self, X: Any, codes: np.ndarray, n_classes: int, weights: Any, fit_intercept: bool) -> None:
        n_rows, n_features = X.shape
        self._X, self._transposed, self._weights = X, X.T, weights
        self._codes = codes.astype(X.dtype)
        self._pointwise = pointwise_log_loss(n_classes)
        self.sw_sum = n_rows if weights is None else weights.sum()
        self._per_feature = () if n_classes == 2 else (n_classes,)
        self._losses = np.empty(n_rows, X.dtype)
        self._grad_pointwise = np.empty((n_rows, *self._per_feature), X.dtype)
        self._n_outputs = 1 if n_classes == 2 else n_classes
        self._n_coefs = n_features * self._n_outputs
        self._fit_intercept = fit_intercept
        self.size = self._n_coefs + self._n_outputs * fit_intercept
        self.dtype = X.dtype

    def evaluate(self, strength: float, point: np.ndarray, gradient: np.ndarray) -> float:
        """The objective at `point`. Its gradient is written into `gradient`. `strength` scales the penalty."""
        coefs, grad_pointwise = point[: self._n_coefs], self._grad_pointwise
        scores = self._X @ coefs.reshape(-1, *self._per_feature)
        if self._fit_intercept:
            scores += point[self._n_coefs :]
        self._pointwise(self._codes, scores, self._weights, self._losses, grad_pointwise)
        grad_pointwise /= self.sw_sum
        X_grad = (grad_pointwise.T @ self._X).ravel("F") if self._per_feature else self._transposed @ grad_pointwise
        gradient[: self._n_coefs] = (X_grad + strength * coefs).astype(self.dtype, copy=False)
        if self._fit_intercept:
            gradient[self._n_coefs :] = np.add.reduce(grad_pointwise)
        penalty = 0.5 * strength * sum_of_squares(coefs, self._n_outputs)
        return float(np.add.reduce(self._losses) / self.sw_sum) + float(penalty)

    def model(self, point: np.ndarray) -> tuple[np.ndarray, Any]:
        return fitted_model(point, self._n_outputs, self._fit_intercept, self.dtype)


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
