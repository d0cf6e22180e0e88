"""The values of a numeric parameter: which are valid, how they are spaced, and which come next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from foldwise.analysis.axes import last_part
from foldwise.analysis.table import ScoreTable
from foldwise.compat.estimators import DeclaredInterval, declared_intervals
from foldwise.rules import Blueprint, Needs, rule_for
from foldwise.utils.identity import is_estimator

Side = Literal["low", "high"]

_MULTIPLICATIVE = frozenset({"C", "gamma", "alpha", "ccp_alpha", "var_smoothing", "tol", "l2_regularization"})
_MULTIPLICATIVE |= {"learning_rate", "learning_rate_init", "eta", "eta0", "reg_alpha", "reg_lambda"}
_SUGGESTIONS = 2
_ROUND_SERIES = ((1, 3), (1, 5), (1, 2, 5), (1, 2.5, 5))


@dataclass(frozen=True)
class Range:
    """An interval of valid values. Its ends belong to it unless they are open."""

    low: float = -math.inf
    high: float = math.inf
    integral: bool = False
    open_low: bool = False
    open_high: bool = False
    floats_only: bool = False
    """Whether an int would mean something else, as 1 and 1.0 do for `max_features`."""

    def __contains__(self, value: float) -> bool:
        above = value > self.low if self.open_low else value >= self.low
        return above and (value < self.high if self.open_high else value <= self.high)

    def measures(self, value: float) -> bool:
        """Whether the number is of this range's type, so that it compares with the others."""
        return isinstance(value, int) if self.integral else not (self.floats_only and isinstance(value, int))


_COUNT = Range(1, integral=True)
_FRACTION = Range(0, 1, open_low=True)
_PENALTY = Range(0)
# For estimators that declare no ranges, such as XGBoost's and LightGBM's.
_CUSTOMARY = {
    **dict.fromkeys(["max_depth", "n_estimators", "min_child_samples", "min_data_in_leaf"], _COUNT),
    **dict.fromkeys(["num_leaves", "max_bin"], Range(2, integral=True)),
    **dict.fromkeys(["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"], _FRACTION),
    **dict.fromkeys(["bagging_fraction", "feature_fraction", "learning_rate", "eta"], _FRACTION),
    **dict.fromkeys(["reg_alpha", "reg_lambda", "lambda_l1", "lambda_l2", "alpha", "gamma"], _PENALTY),
    **dict.fromkeys(["min_child_weight", "min_split_gain"], _PENALTY),
    **dict.fromkeys(["C", "scale_pos_weight"], Range(0, open_low=True)),
    "l1_ratio": Range(0, 1),
    "dropout": Range(0, 1, open_high=True),
}
# Zero is valid for these, but switches the step off.
_AT_LEAST_ONE = frozenset({"degree", "n_components", "k", "max_iter"})
_COUNTS_FEATURES = frozenset({"max_features", "k", "n_features_to_select"})
_PROJECTIONS = frozenset({"PCA", "IncrementalPCA", "TruncatedSVD", "FastICA", "PLSRegression"})
_CAPS = frozenset({"max_depth", "max_leaf_nodes", "max_leaves", "max_features", "max_samples"})
_CAPS |= {"n_components", "k"}


def means_no_limit(name: str, value: Any) -> bool:
    """Whether the value lies above all numbers, as `max_depth=None` does (-1 or 0 in boosters)."""
    if isinstance(value, float) or last_part(name) not in _CAPS:
        return isinstance(value, float) and value == math.inf
    if isinstance(value, int):
        return value <= 0 and last_part(name) in ("max_depth", "max_leaves")
    return value is None or (isinstance(value, str) and value == "all")


def owner_of(name: str, estimator: Any, params: Mapping[str, Any]) -> Any:
    """The (sub-)estimator to which a candidate's parameter belongs, or None."""
    path = name.split("__")[:-1]
    for depth, part in enumerate(path, start=1):
        inner = estimator.get_params().get(part) if is_estimator(estimator) else None
        estimator = params.get("__".join(path[:depth]), inner)
    return estimator if is_estimator(estimator) else None


def valid_range(table: ScoreTable, candidate: int, name: str, tried: Sequence[float]) -> Range:
    """The range around a candidate's value: as declared, else by custom, else by the values tried."""
    params = table.params[candidate]
    owner, short = owner_of(name, table.estimator, params), last_part(name)
    if intervals := declared_intervals(owner, short):
        valid = _declared_range(intervals, is_count=not isinstance(params[name], float))
    else:
        valid = _CUSTOMARY.get(short) or _apparent_range(tried)
    if not valid.integral:
        return valid
    low = max(valid.low, 1) if short in _AT_LEAST_ONE else valid.low
    return replace(valid, low=low, high=min(valid.high, _data_limit(table, name, owner) or math.inf))


def _declared_range(intervals: Sequence[DeclaredInterval], is_count: bool) -> Range:
    interval = next((each for each in intervals if each.integral == is_count), intervals[0])
    low = -math.inf if interval.low is None else interval.low
    high = math.inf if interval.high is None else interval.high
    open_low, open_high = interval.closed not in ("left", "both"), interval.closed not in ("right", "both")
    if interval.integral:
        return Range(low + open_low, high - open_high, integral=True)
    return Range(low, high, False, open_low, open_high, floats_only=any(each.integral for each in intervals))


def _apparent_range(tried: Sequence[float]) -> Range:
    """With nothing else to go by, keep to the sign and the type of the values tried."""
    lowest = min(tried)
    if all(isinstance(value, int) for value in tried):
        return Range(min(lowest, 1) if lowest >= 0 else -math.inf, integral=True)
    if lowest < 0:
        return Range()
    looks_like_a_fraction = 0.5 <= max(tried) <= 1 and (lowest == 0 or lowest > 0.01)
    return Range(0, 1 if looks_like_a_fraction else math.inf, open_low=lowest > 0)


def _data_limit(table: ScoreTable, name: str, owner: Any) -> int | None:
    step, _, short = name.rpartition("__")
    if short == "n_neighbors":
        return table.folds.train_rows
    if short in _COUNTS_FEATURES or (short == "n_components" and type(owner).__name__ in _PROJECTIONS):
        return table.n_features.get(step)
    return None


def is_ignored(table: ScoreTable, candidate: int, name: str, other_value: Any) -> bool:
    """Whether a rule knows that the candidate would be the same model with the other value."""
    params = table.params[candidate]
    owner = owner_of(name, table.estimator, params)
    if (rule := rule_for(type(owner))) is None:
        return False
    step, _, short = name.rpartition("__")
    own = {last_part(key): value for key, value in params.items() if key.rpartition("__")[0] == step}
    one = Blueprint.of(owner).replace(**own)
    pair = (one, one.replace(**{short: other_value}))
    if not all(blueprint.is_valid for blueprint in pair):
        return False
    return len({each.replace(**rule.canonical(each, Needs(None))).key for each in pair}) == 1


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
