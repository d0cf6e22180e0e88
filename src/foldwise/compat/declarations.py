"""What scikit-learn's estimators declare about their parameters."""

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
