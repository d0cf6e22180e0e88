"""The formulas of sklearn/tree/_criterion.pyx (1.9). Each rounds as it does there, since the last bit breaks ties."""

import math

import numpy as np

from foldwise.jit.decorators import compact_step

GINI, ENTROPY, SQUARED_ERROR = range(3)
CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY, "squared_error": SQUARED_ERROR}

EPSILON = float(np.finfo(np.float64).eps)
_LOG_2 = math.log(2.0)


@compact_step
def class_impurity(kind: int, class_weights: np.ndarray, weight: float) -> float:
    total = 0.0
    if kind == GINI:
        for part in class_weights:
            total += part * part
        return 1.0 - total / (weight * weight)
    for part in class_weights:
        if part > 0.0:
            share = part / weight
            total -= share * (math.log(share) / _LOG_2)
    return total


@compact_step
def variance(total: float, squares: float, weight: float) -> float:
    mean = total / weight
    return squares / weight - mean * mean


@compact_step
def mse_proxy_improvement(left: float, left_weight: float, right: float, right_weight: float) -> float:
    return left * left / left_weight + right * right / right_weight


@compact_step
def proxy_improvement(kind: int, left: np.ndarray, left_weight: float, right: np.ndarray, right_weight: float) -> float:
    """What a node's best split maximises, from each side's class weights or sum of targets."""
    if kind == SQUARED_ERROR:
        return mse_proxy_improvement(left[0], left_weight, right[0], right_weight)
    right_part = right_weight * class_impurity(kind, right, right_weight)
    return -right_part - left_weight * class_impurity(kind, left, left_weight)


@compact_step
def impurity_improvement(
    root_weight: float, parent: tuple[float, float], left: tuple[float, float], right: tuple[float, float]
) -> float:
    """What `min_impurity_decrease` is compared with. Each pair is a node's weight and impurity."""
    weight, impurity = parent
    return weight / root_weight * (impurity - right[0] / weight * right[1] - left[0] / weight * left[1])


@compact_step
def are_apart(lower: float, upper: float, feature_threshold: float) -> bool:
    """Whether a threshold may part two float32 values. NaN is apart from everything."""
    return not upper <= lower + feature_threshold


@compact_step
def threshold_between(lower: float, upper: float) -> float:
    return math.inf if math.isnan(upper) else np.float64(lower) / 2.0 + np.float64(upper) / 2.0


@compact_step
def goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | (missing_left & (value != value))
