"""Ordinary fits outside the engine: the refit, a baseline, one fold."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from foldwise.compat.search import take_params
from foldwise.execution.slicing import pairwise_part, rows_of
from foldwise.planning import Job
from foldwise.rules import Blueprint
from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, may_write_to_input


def may_write(estimator: Any) -> bool:
    return may_write_to_input(type(estimator), estimator.get_params(deep=False))


def fit_safely(estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
    """Fit, leaving the data as it is even if the estimator works in place."""
    writes = may_write(estimator)
    data = [copy_if_needed(part, writes) for part in (X, y) if part is not None]
    estimator.fit(*data, **copy_params_if_needed(fit_params, writes))


def fit_on_rows(job: Job, params: Mapping[str, Any], rows: np.ndarray) -> Any:
    """One candidate, fitted on some of the job's rows."""
    model = Blueprint.of(job.estimator).build(**params)
    fit_safely(model, *rows_of(job, rows, rows, pairwise_part(model)), take_params(job.X, job.fit_params, rows))
    return model
