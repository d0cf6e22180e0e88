"""One candidate's scalars: its settings, its loss, its learning rate and when it stops."""

import math
from typing import Any

import numpy as np

from foldwise.jit.decorators import step

LOSSES = (
    "hinge",
    "perceptron",
    "squared_hinge",
    "modified_huber",
    "log_loss",
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
)
HINGE, PERCEPTRON, SQUARED_HINGE, MODIFIED_HUBER, LOG_LOSS, SQUARED_ERROR, HUBER, TUBE, SQUARED_TUBE = range(9)
SCHEDULES = ("constant", "optimal", "invscaling", "adaptive")
CONSTANT, OPTIMAL, INVSCALING, ADAPTIVE = range(4)

_WHOLE_SETTINGS = ("loss", "schedule", "max_iter", "n_iter_no_change")
_REAL_SETTINGS = ("alpha", "l1_ratio", "penalty", "eta0", "power_t", "epsilon", "tol", "intercept_rate")
_CLASS_WEIGHTS = ("positive_weight", "negative_weight")
_REAL_STATE = ("intercept", "rate", "head_start", "squared_norm", "l1_norm", "objective", "best_objective")
LANE = np.dtype(
    [(name, np.int64) for name in (*_WHOLE_SETTINGS, "n_epochs", "epochs_without_gain")]
    + [(name, np.float64) for name in (*_REAL_SETTINGS, *_CLASS_WEIGHTS, *_REAL_STATE)]
    + [(name, np.bool_) for name in ("is_running", "has_moved", "has_overflowed")],
    align=True,
)
"""`penalty` is `alpha`, or zero for a candidate without one. `tol` is minus infinity where it is None."""

_STEEPEST = 1e12
_SMALLEST_ADAPTIVE_RATE = 1e-6


@step
def start(lane: Any) -> None:
    lane.rate, lane.best_objective = lane.eta0, math.inf
    if lane.schedule == OPTIMAL:  # Bottou's heuristic, from the typical size of a weight
        typical = math.sqrt(1.0 / math.sqrt(lane.alpha))
        first_rate = typical / max(1.0, _loss_and_slope(lane, 1.0, -typical)[1])
        lane.head_start = 1.0 / (first_rate * lane.alpha)


@step
def respond_to_row(lane: Any, y: float, prediction: float, row_weight: float, time: float) -> float:
    """Add the row to the epoch's objective, and return the multiple of it that the weights must gain."""
    if lane.schedule == OPTIMAL:
        lane.rate = 1.0 / (lane.alpha * (lane.head_start + time - 1))
    elif lane.schedule == INVSCALING:
        lane.rate = lane.eta0 / math.pow(time, lane.power_t)
    loss, slope = _loss_and_slope(lane, y, prediction)
    lane.objective += loss
    if lane.penalty:
        norm = math.sqrt(lane.squared_norm)
        lane.objective += lane.penalty * ((1 - lane.l1_ratio) * 0.5 * (norm * norm) + lane.l1_ratio * lane.l1_norm)
    if abs(slope) > _STEEPEST:
        slope = math.copysign(_STEEPEST, slope)
    return -lane.rate * slope * ((lane.positive_weight if y > 0 else lane.negative_weight) * row_weight)


@step
def end_epoch(lane: Any, n_rows: int) -> None:
    """Slow down or stop after too many epochs that gain less than `tol`."""
    objective, lane.objective = lane.objective / n_rows, 0.0
    stalled = lane.tol > -math.inf and objective > lane.best_objective - lane.tol
    lane.epochs_without_gain = lane.epochs_without_gain + 1 if stalled else 0
    if objective < lane.best_objective:
        lane.best_objective = objective
    lane.n_epochs += 1
    lane.is_running = lane.n_epochs < lane.max_iter and not lane.has_overflowed
    if lane.epochs_without_gain >= lane.n_iter_no_change:
        if lane.schedule == ADAPTIVE and lane.rate > _SMALLEST_ADAPTIVE_RATE:
            lane.rate, lane.epochs_without_gain = lane.rate / 5, 0
        else:
            lane.is_running = False


@step
def _loss_and_slope(lane: Any, y: float, prediction: float) -> tuple[float, float]:
    if lane.loss < LOG_LOSS:
        return _margin_loss(lane.loss, y, prediction * y)
    if lane.loss == LOG_LOSS:
        return _log_loss(1.0 if y > 0 else 0.0, prediction)
    return _residual_loss(lane.loss, prediction - y, lane.epsilon)


@step
def _margin_loss(loss: int, sign: float, margin: float) -> tuple[float, float]:
    shortfall = (0.0 if loss == PERCEPTRON else 1.0) - margin
    if shortfall < 0:
        return 0.0, 0.0
    if loss <= PERCEPTRON:
        return shortfall, -sign
    if loss == MODIFIED_HUBER and margin < -1.0:
        return -4.0 * margin, -4.0 * sign
    return shortfall * shortfall, -2.0 * sign * shortfall


@step
def _log_loss(y: float, score: float) -> tuple[float, float]:
    """With the ranges of Mächler (2012), "Accurately computing log(1 - exp(-|a|))"."""
    if score <= -37:
        return math.exp(score) - y * score, math.exp(score) - y
    odds_against = math.exp(-score)
    if score <= -2:
        softplus = math.log1p(math.exp(score))
    elif score <= 18:
        softplus = math.log(1.0 + math.exp(score))
    else:
        softplus = score + odds_against if score <= 33.3 else score
    return softplus - y * score, ((1 - y) - y * odds_against) / (1 + odds_against)


@step
def _residual_loss(loss: int, residual: float, epsilon: float) -> tuple[float, float]:
    size, sign = abs(residual), math.copysign(1.0, residual)
    if loss == SQUARED_ERROR:
        return 0.5 * residual * residual, residual
    if loss == HUBER:
        return (
            (0.5 * (size * size), residual) if size <= epsilon else (epsilon * (size - 0.5 * epsilon), sign * epsilon)
        )
    excess = size - epsilon
    if excess <= 0:
        return 0.0, 0.0
    return (excess, sign) if loss == TUBE else (excess * excess, 2.0 * sign * excess)
