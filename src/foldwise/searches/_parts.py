"""Ordinary fits outside the engine: the refit, a baseline, an outer fold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone

from foldwise._sklearn.search import take_rows, take_split
from foldwise.basics.copies import lend, may_write_to_input
from foldwise.planning import Job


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
    data = [lend(part, writes) for part in (X, y) if part is not None]
    estimator.fit(*data, **{name: lend(value, writes) for name, value in fit_params.items()})


def rows_of(job: Job, rows: np.ndarray, train: np.ndarray, pairwise: Any) -> tuple[Any, Any]:
    """Some rows of X and y. For a `pairwise` estimator, the columns are the training rows."""
    if pairwise is not None:
        return take_split(pairwise, job.X, job.y, rows, train)
    return take_rows(job.X, rows), None if job.y is None else take_rows(job.y, rows)
