"""Ordinary fits outside the engine: the refit, a baseline, an outer fold."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import clone

from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, may_write_to_input


def configured(estimator: Any, params: Mapping[str, Any]) -> Any:
    """An unfitted copy of the estimator with a candidate's parameters."""
    model = clone(estimator)
    model.set_params(**clone(params, safe=False))
    return model


def may_write(estimator: Any) -> bool:
    return may_write_to_input(type(estimator), estimator.get_params(deep=False))


def fit_safely(estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
    """Fit, leaving the data as it is even if the estimator works in place."""
    writes = may_write(estimator)
    data = [copy_if_needed(part, writes) for part in (X, y) if part is not None]
    estimator.fit(*data, **copy_params_if_needed(fit_params, writes))
