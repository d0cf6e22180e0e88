"""Ordinary fits outside the engine: the refit, a baseline, and those for out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.assessment.row_hashes import RowHashes
from foldwise.compat.mlflow import unlogged
from foldwise.compat.search import count_rows, take_params
from foldwise.execution import Split
from foldwise.execution.executors.joblib import call_on_each
from foldwise.execution.slicing import pairwise_part, rows_of
from foldwise.planning import Job
from foldwise.rules import Blueprint
from foldwise.scoring.prediction_proxy import RESPONSE_METHODS
from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, may_write_to_input

_FOR_AN_UNSEEN_CLASS = {"predict_proba": 0.0, "predict_log_proba": -np.inf}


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


class _FoldPredictions(NamedTuple):
    """One fold's predictions, and the classes that its model knew."""

    values: Any
    classes: Any


@unlogged()
def predict_out_of_fold(
    job: Job, winner: Mapping[str, Any], pairs: Sequence[tuple[Any, Any]], method: str, n_jobs: int | None
) -> Any:
    """See `GridSearchCV.cross_val_predict`."""
    if method not in RESPONSE_METHODS:
        raise ValueError(f"method must be one of {list(RESPONSE_METHODS)}, got {method!r}.")
    positions = np.arange(count_rows(job.X))
    splits = [Split(positions[train], positions[test]) for train, test in pairs]
    tested = np.concatenate([split.test for split in splits])
    if np.bincount(tested).max() > 1:
        raise ValueError(
            "The search's splits test some rows more than once, so those have no single out-of-fold prediction. "
            "Search with K-fold splits, or call scikit-learn's cross_val_predict on `best_estimator_`."
        )
    folds = call_on_each(partial(_predict_fold, winner, method), job, splits, n_jobs)
    if method == "predict" or not isinstance(folds[0].values, list):
        return _in_row_order(_joined(folds, method), tested, len(positions))
    outputs = zip(*(map(_FoldPredictions, *fold) for fold in folds), strict=True)
    return [_in_row_order(_joined(output, method), tested, len(positions)) for output in outputs]


def check_same_rows(job: Job, n_searched: int, searched: RowHashes | None) -> None:
    n_rows, given = count_rows(job.X), RowHashes.of(job.X, job.y)
    if n_rows != n_searched or (searched and given and searched.order != given.order):
        raise ValueError(
            f"The search's splits belong to the {n_searched:,} rows that it was fitted on, and these {n_rows:,} "
            "differ from them. Give the same X and y, in the same order. For new rows, use `predict`."
        )


def _predict_fold(winner: Mapping[str, Any], method: str, job: Job, split: Split) -> _FoldPredictions:
    model = fit_on_rows(job, winner, split.train)
    queries, _ = rows_of(job, split.test, split.train, pairwise_part(model))
    values = getattr(model, method)(copy_if_needed(queries, may_write(model)))
    return _FoldPredictions(values, getattr(model, "classes_", None))


def _joined(folds: Sequence[_FoldPredictions], method: str) -> Any:
    parts = [fold.values for fold in folds]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if method == "predict" or all(_are_same(fold.classes, folds[0].classes) for fold in folds):
        return np.concatenate(parts)
    if method not in _FOR_AN_UNSEEN_CLASS:
        raise ValueError(
            "Some training folds lack a class, so their decision functions do not compare. "
            "Use method='predict_proba', or search with stratified folds."
        )
    classes = np.unique(np.concatenate([fold.classes for fold in folds]))
    widened = [np.full((len(part), len(classes)), _FOR_AN_UNSEEN_CLASS[method], part.dtype) for part in parts]
    for fold, values in zip(folds, widened, strict=True):
        values[:, np.searchsorted(classes, fold.classes)] = fold.values
    return np.concatenate(widened)


def _are_same(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, first, second)) if isinstance(first, list) else np.array_equal(first, second)


def _in_row_order(values: Any, tested: np.ndarray, n_rows: int) -> Any:
    """A row that no split tests gets NaN or, among text labels, None."""
    if len(tested) == n_rows:
        return values[np.argsort(tested)]
    values = values.toarray() if sparse.issparse(values) else values
    filler, dtype = (np.nan, float) if values.dtype.kind in "biuf" else (None, object)
    placed = np.full((n_rows, *values.shape[1:]), filler, dtype=dtype)
    placed[tested] = values
    return placed
