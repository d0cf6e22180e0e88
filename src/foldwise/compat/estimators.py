"""How scikit-learn's estimators clone themselves, declare their parameters, check weights and warn."""

import copy
import sys
import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import validation
from sklearn.utils._param_validation import Interval, RealNotInt, make_constraint

_COPIED_BY_CLONE = ("_sklearn_output_config", "_metadata_request")


def clones_by_parameters(estimator: Any) -> bool:
    """False where a clone keeps more than the parameters, as that of a FrozenEstimator does."""
    default = BaseEstimator.__sklearn_clone__
    return getattr(type(estimator), "__sklearn_clone__", default) is default


def settings_kept_by_clone(estimator: Any) -> dict[str, Any]:
    state = getattr(estimator, "__dict__", {})
    return {name: state[name] for name in _COPIED_BY_CLONE if name in state}


def has_callbacks(estimator: Any) -> bool:
    return bool(getattr(estimator, "__dict__", {}).get("_skl_callbacks"))


def accepts(estimator: Any, name: str, value: Any) -> bool:
    """Whether the estimator's declared constraints allow the value. True where it declares none."""
    constraints = getattr(estimator, "_parameter_constraints", {}).get(name, "no_validation")
    if constraints == "no_validation":
        return True
    try:
        return any(make_constraint(constraint).is_satisfied_by(value) for constraint in constraints)
    except Exception:  # the ordinary fit will raise it for the user
        return False


def takes_numbers(estimator: Any, name: str) -> bool:
    """Whether the parameter is declared as a range of numbers, and not also as a switch."""
    constraints = getattr(estimator, "_parameter_constraints", {}).get(name, ())
    return any(isinstance(each, Interval) for each in constraints) and "boolean" not in constraints


def tells_counts_from_fractions(estimator: Any, name: str, swaps: dict[str, Any]) -> bool:
    """Whether 1 and 1.0 mean different things to a parameter, as they do to `max_features`."""
    owner_name, _, name = name.rpartition("__")
    owner = (estimator.get_params() | swaps).get(owner_name) if owner_name else estimator
    constraints = getattr(owner, "_parameter_constraints", {}).get(name, ())
    return any(getattr(constraint, "type", None) is RealNotInt for constraint in constraints)


def with_booster(estimator: Any, booster: Any) -> Any:
    """A copy of one of XGBoost's or LightGBM's estimators that predicts with another booster."""
    estimator = copy.copy(estimator)
    estimator._Booster = booster
    return estimator


class DeclaredInterval(NamedTuple):
    integral: bool
    low: float | None
    high: float | None
    closed: str


def declared_intervals(estimator: Any, name: str) -> list[DeclaredInterval]:
    """The ranges of numbers that a parameter accepts. Empty where the class declares none."""
    constraints = getattr(estimator, "_parameter_constraints", {}).get(name, ())
    return [
        DeclaredInterval(constraint.type is Integral, constraint.left, constraint.right, constraint.closed)
        for constraint in constraints
        if type(constraint).__name__ == "Interval"
    ]


def check_sample_weight(sample_weight: Any, X: Any, dtype: Any) -> np.ndarray:
    return validation._check_sample_weight(sample_weight, X, dtype=dtype, copy=True)


def warn_as(cls: type, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the module of `cls`, since filters often name a module, as in `module="sklearn"`."""
    warnings.warn_explicit(message, category, sys.modules[cls.__module__].__file__ or "", 0, cls.__module__)
