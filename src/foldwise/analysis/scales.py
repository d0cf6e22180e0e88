"""The scale on which a parameter's values are spaced, and the values that continue it."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from foldwise.analysis.axes import last_part
from foldwise.analysis.ranges import Range

Side = Literal["low", "high"]

_MULTIPLICATIVE = frozenset({"C", "gamma", "alpha", "ccp_alpha", "var_smoothing", "tol", "l2_regularization"})
_MULTIPLICATIVE |= {"learning_rate", "learning_rate_init", "eta", "eta0", "reg_alpha", "reg_lambda"}
_SUGGESTIONS = 2
_ROUND_SERIES = ((1, 3), (1, 5), (1, 2, 5), (1, 2.5, 5))


def is_multiplicative(name: str) -> bool:
    """Whether the parameter acts by its order of magnitude."""
    return last_part(name) in _MULTIPLICATIVE


def is_evenly_spaced(values: Sequence[float]) -> bool:
    steps = np.diff(values)
    return len(steps) > 1 and bool(np.allclose(steps, steps[0], rtol=0.02, atol=0))


def is_logarithmic(name: str, values: Sequence[float]) -> bool:
    """Whether ascending values are spaced more evenly by ratio than by difference. Zero may lead."""
    positive = np.array([value for value in values if value > 0], dtype=float)
    if len(positive) < 2 or values[0] < 0 or is_evenly_spaced(values):
        return False
    if len(positive) == 2:
        return is_multiplicative(name) or positive[1] >= 4 * positive[0]
    return _unevenness(np.log(positive)) < _unevenness(positive) or bool(_next_round_numbers(positive))


def _unevenness(values: np.ndarray) -> float:
    return float(np.abs(values - np.linspace(values[0], values[-1], len(values))).mean() / np.ptp(values))


def next_values(name: str, values: Sequence[float], side: Side, valid: Range) -> list[float]:
    """Up to two values past one end of an ascending grid, nearest first, on the grid's own scale.

    They lie in the valid range and have its type. There are none where the grid reaches its limit.
    """
    logarithmic = is_logarithmic(name, values)
    outward = list(values if side == "high" else reversed(values))
    if logarithmic and outward[-1] <= 0:
        return []
    if is_multiplicative(name) and valid.low == 0:
        valid = Range(0, valid.high, open_low=True, open_high=valid.open_high)
    proposals = _by_ratio(outward) if logarithmic else _by_difference(outward)
    keeps_ints = all(isinstance(value, int) for value in values if value >= 1) and isinstance(outward[-1], int)
    found = [outward[-1]]
    for proposal in proposals:
        value = _admit(proposal, found[-1], side, valid)
        if value is None:
            break
        found.append(int(value) if valid.integral or (keeps_ints and value == int(value)) else float(value))
    return found[1:]


def _by_difference(outward: Sequence[float]) -> list[float]:
    step = outward[-1] - outward[-2]
    proposals = (outward[-1] + step * count for count in range(1, _SUGGESTIONS + 1))
    return [round(proposal, 10 - math.floor(math.log10(abs(step)))) for proposal in proposals]


def _by_ratio(outward: Sequence[float]) -> list[float]:
    """Keep a constant ratio, or continue a round series such as 1, 3, 10, 30, or else repeat the last ratio."""
    series = np.array([value for value in outward if value > 0], dtype=float)
    ratios = series[1:] / series[:-1]
    is_constant = np.allclose(ratios, ratios[0])
    if not is_constant and (numbers := _next_round_numbers(series[-3:])):
        return numbers
    proposals = series[-1] * ratios[-1] ** np.arange(1, _SUGGESTIONS + 1)
    return [float(f"{proposal:.{12 if is_constant else 2}g}") for proposal in proposals]


def _next_round_numbers(series: np.ndarray) -> list[float]:
    """What follows, if the values are consecutive ones of a round series such as 1, 2, 5, 10, going up or down."""
    decades = range(math.floor(math.log10(series.min())) - 2, math.ceil(math.log10(series.max())) + 2)
    for digits in _ROUND_SERIES:
        numbers = [float(f"{digit}e{decade}") for decade in decades for digit in digits]
        numbers.sort(reverse=bool(series[0] > series[-1]))
        for end in range(len(series), len(numbers)):
            if np.allclose(numbers[end - len(series) : end], series, atol=0):
                return numbers[end : end + _SUGGESTIONS]
    return []


def _admit(proposal: float, previous: float, side: Side, valid: Range) -> float | None:
    """The proposal or, if that is invalid, a value nearer to the limit. None once that is reached."""
    direction = 1 if side == "high" else -1
    limit = valid.high if side == "high" else valid.low
    if valid.integral:
        proposal = previous + direction * max(1, direction * (round(proposal) - previous))
    if proposal not in valid:
        proposal = limit if limit in valid else float(f"{(previous + limit) / 2:.12g}")
    is_further = direction * (proposal - previous) > 0
    return proposal if is_further and math.isfinite(proposal) and proposal in valid else None
