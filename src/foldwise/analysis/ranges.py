"""The values that a numeric parameter may take, and whether it matters at all to a candidate."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from foldwise.analysis.axes import last_part
from foldwise.analysis.table import ScoreTable
from foldwise.compat.estimators import DeclaredInterval, declared_intervals
from foldwise.rules import Blueprint, Needs, rule_for
from foldwise.utils.identity import is_estimator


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
