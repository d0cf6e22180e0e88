"""What scikit-learn's estimators and scorers declare about themselves."""

from numbers import Integral
from typing import Any, NamedTuple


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


def scorer_function(scorer: Any) -> tuple[str, bool] | None:
    """For a scorer from `make_scorer`: its function's name, and whether it negates the result."""
    if not hasattr(scorer, "_score_func"):
        return None
    return getattr(scorer._score_func, "__name__", "score"), getattr(scorer, "_sign", 1) < 0
