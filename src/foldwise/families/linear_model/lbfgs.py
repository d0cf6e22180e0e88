"""Runs of L-BFGS-B, in step. One serves every `max_iter` and `tol`, which only say where on its path to stop."""

from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from time import perf_counter
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from foldwise.compat.linear_model import Lbfgs, LbfgsTask
from foldwise.families.linear_model.log_loss import LogLoss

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


class LbfgsRun:
    """One path from zero, under one strength of the penalty."""

    def __init__(self, loss: LogLoss, strength: float, stops: Collection[StoppingRule]) -> None:
        self.strength, self.seconds = strength, 0.0
        self.results: dict[StoppingRule, OptimizeResult] = {}
        """What `scipy.optimize.minimize` returns for each stop that has been reached, and its `seconds`."""
        self._dtype, self._waiting = loss.dtype, set(stops)
        self._tolerances = {stop.tol for stop in stops}
        self._solver = Lbfgs(loss.size, min(self._tolerances), _FTOL, _MAX_LINE_STEPS)
        self._n_iter, self._n_evaluations = 0, 1
        self._solver.advance()
        self.point = self._solver.point.astype(self._dtype)
        """Where the objective is needed next."""

    @property
    def is_finished(self) -> bool:
        return not self._waiting

    def advance(self, value: float, gradient: np.ndarray) -> None:
        """Take the objective at `point`, and go on until it is needed again."""
        solver = self._solver
        solver.value, solver.gradient[:] = value, gradient
        if self._n_evaluations == 1:
            self._note_stops()
        while self._waiting and (task := solver.advance()) != LbfgsTask.EVALUATE:
            if task == LbfgsTask.NEW_POINT:
                self._n_iter += 1
                self._note_stops()
            else:
                self._stop(tuple(self._waiting), *solver.status())
        self._n_evaluations += bool((solver.point != self.point).any())  # SciPy does not count a point just seen
        self.point = solver.point.astype(self._dtype)

    def _note_stops(self) -> None:
        # The solver itself watches for the smallest tolerance.
        gradient_norm = float(np.abs(self._solver.gradient).max()) if len(self._tolerances) > 1 else np.inf
        for stop in tuple(self._waiting):
            if status := stop.status(self._n_iter, self._n_evaluations, gradient_norm):
                self._stop([stop], *status)

    def _stop(self, stops: Collection[StoppingRule], status: int, message: str) -> None:
        point = self._solver.point.copy()
        result = OptimizeResult(x=point, nit=self._n_iter, status=status, message=message, seconds=self.seconds)
        self.results |= dict.fromkeys(stops, result)
        self._waiting.difference_update(stops)


def minimize(
    loss: LogLoss, problems: Sequence[tuple[float, Collection[StoppingRule]]]
) -> Iterator[tuple[int, dict[StoppingRule, OptimizeResult]]]:
    """Solve for each strength and its stops, `loss.width` at a time. Yields their positions as they finish."""
    waiting = enumerate(LbfgsRun(loss, *problem) for problem in problems)
    runs: dict[int, LbfgsRun] = {}
    while runs := runs | dict(islice(waiting, loss.width - len(runs))):
        start = perf_counter()
        objectives = loss.evaluate([run.strength for run in runs.values()], [run.point for run in runs.values()])
        seconds = (perf_counter() - start) / len(runs)
        for (position, run), objective in zip(tuple(runs.items()), objectives, strict=True):
            run.seconds += seconds
            run.advance(*objective)
            if run.is_finished:
                yield position, runs.pop(position).results
