"""The winner's predictions for the rows that each of the search's folds held out."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from foldwise.assessment.plain_fits import configured, fit_safely, may_write
from foldwise.assessment.training_row_hashes import OwnRows
from foldwise.compat.mlflow import unlogged
from foldwise.compat.search import count_rows, take_params
from foldwise.execution import Split
from foldwise.execution.executors.joblib import call_on_each
from foldwise.execution.slicing import pairwise_part, rows_of
from foldwise.planning import Job
from foldwise.scoring.prediction_proxy import RESPONSE_METHODS
from foldwise.utils.copies import copy_if_needed

_FOR_AN_UNSEEN_CLASS = {"predict_proba": 0.0, "predict_log_proba": -np.inf}


class _Answer(NamedTuple):
    """One fold's predictions, and the classes that its model knew."""

    values: Any
    classes: Any


@unlogged()
def predict_out_of_fold(search: Any, job: Job, method: str) -> Any:
    """See `SharedSearch.cross_val_predict`."""
    if method not in RESPONSE_METHODS:
        raise ValueError(f"method must be one of {list(RESPONSE_METHODS)}, got {method!r}.")
    _check_rows(search, job)
    positions = np.arange(count_rows(job.X))
    splits = [Split(positions[train], positions[test]) for train, test in search.splits_]
    tested = np.concatenate([split.test for split in splits])
    if np.bincount(tested).max() > 1:
        raise ValueError(
            "The search's splits test some rows more than once, so those have no single out-of-fold prediction. "
            "Search with K-fold splits, or call scikit-learn's cross_val_predict on `best_estimator_`."
        )
    answers = call_on_each(partial(_predict_fold, search.best_params_, method), job, splits, search.n_jobs)
    if method == "predict" or not isinstance(answers[0].values, list):
        return _in_row_order(_joined(answers, method), tested, len(positions))
    outputs = zip(*(map(_Answer, *answer) for answer in answers), strict=True)
    return [_in_row_order(_joined(output, method), tested, len(positions)) for output in outputs]


def _check_rows(search: Any, job: Job) -> None:
    n_rows, n_searched = count_rows(job.X), search.record_["data"]["rows"]
    own, given = getattr(search, "_own_rows", None), OwnRows.of(job.X, job.y)
    if n_rows != n_searched or (own and given and own.order != given.order):
        raise ValueError(
            f"The search's splits belong to the {n_searched:,} rows that it was fitted on, and these {n_rows:,} "
            "differ from them. Give the same X and y, in the same order. For new rows, use `predict`."
        )


def _predict_fold(winner: Mapping[str, Any], method: str, job: Job, split: Split) -> _Answer:
    model = configured(job.estimator, winner)
    pairwise = pairwise_part(model)
    X, y = rows_of(job, split.train, split.train, pairwise)
    fit_safely(model, X, y, take_params(job.X, job.fit_params, split.train))
    queries, _ = rows_of(job, split.test, split.train, pairwise)
    return _Answer(getattr(model, method)(copy_if_needed(queries, may_write(model))), getattr(model, "classes_", None))


def _joined(answers: Sequence[_Answer], method: str) -> Any:
    parts = [answer.values for answer in answers]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    if method == "predict" or all(_are_same(answer.classes, answers[0].classes) for answer in answers):
        return np.concatenate(parts)
    if method not in _FOR_AN_UNSEEN_CLASS:
        raise ValueError(
            "Some training folds lack a class, so their decision functions do not compare. "
            "Use method='predict_proba', or search with stratified folds."
        )
    classes = np.unique(np.concatenate([answer.classes for answer in answers]))
    return np.concatenate([_for_all_classes(answer, classes, _FOR_AN_UNSEEN_CLASS[method]) for answer in answers])


def _are_same(first: Any, second: Any) -> bool:
    return all(map(np.array_equal, first, second)) if isinstance(first, list) else np.array_equal(first, second)


def _for_all_classes(answer: _Answer, classes: np.ndarray, filler: float) -> np.ndarray:
    values = np.full((len(answer.values), len(classes)), filler, dtype=answer.values.dtype)
    values[:, np.searchsorted(classes, answer.classes)] = answer.values
    return values


def _in_row_order(values: Any, tested: np.ndarray, n_rows: int) -> Any:
    """A row that no split tests gets NaN or, among text labels, None."""
    if len(tested) == n_rows:
        return values[np.argsort(tested)]
    values = values.toarray() if sparse.issparse(values) else values
    filler, dtype = (np.nan, float) if values.dtype.kind in "biuf" else (None, object)
    placed = np.full((n_rows, *values.shape[1:]), filler, dtype=dtype)
    placed[tested] = values
    return placed
