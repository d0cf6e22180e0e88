"""A job's data, sliced along one split."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from foldwise.compat.search import count_rows, take_params, take_rows, take_split
from foldwise.planning import Job
from foldwise.rules.fold import Fold, Origin
from foldwise.rules.workspace import Workspace
from foldwise.scoring import FoldScorer


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class FoldData:
    fold: Fold
    scorers: tuple[dict[str, FoldScorer], ...]
    """For each of the fold's queries, the scorers by name."""


def pairwise_part(estimator: Any) -> Any:
    """The estimator, or the one it wraps, that takes a square matrix of kernels or distances; or None."""
    # This wrapper hides the tag. It is matched by name because its module is slow to import.
    if type(estimator).__name__ == "TransformedTargetRegressor" and estimator.regressor is not None:
        return pairwise_part(estimator.regressor)
    return estimator if get_tags(estimator).input_tags.pairwise else None


def may_be_pairwise(job: Job) -> bool:
    shape: tuple[int, ...] = getattr(job.X, "shape", ())
    return (len(shape) == 2 and shape[0] == shape[1]) or pairwise_part(job.estimator) is not None


def rows_of(job: Job, rows: np.ndarray, train: np.ndarray, pairwise: Any) -> tuple[Any, Any]:
    """Some rows of X and y, as scikit-learn slices them. For a `pairwise` estimator, the columns are `train`."""
    if pairwise is not None:
        return take_split(pairwise, job.X, job.y, rows, train)
    return _take(job.X, rows), None if job.y is None else _take(job.y, rows)


def _take(data: Any, rows: np.ndarray) -> Any:
    if type(data) is not np.ndarray:
        return take_rows(data, rows)
    # `take` is quicker, but it reads a mask as numbers and gives every result in C order.
    is_plain = data.flags.c_contiguous and isinstance(rows, np.ndarray) and rows.dtype == np.intp
    return data.take(rows, axis=0) if is_plain else data[rows]


def slice_fold(job: Job, split: Split, workspace: Workspace, pairwise: Any = None) -> FoldData:
    train, test = (rows_of(job, rows, split.train, pairwise) for rows in split)
    scored = [(split.test, test)] + ([(split.train, train)] if job.train_scores else [])
    scorers = tuple(_scorers(job, rows, *data, query, workspace) for query, (rows, data) in enumerate(scored))
    numbers = np.arange(count_rows(job.X))  # a split may hold masks or negative positions
    origin = Origin(job.X, numbers[split.train], tuple(numbers[rows] for rows, _ in scored))
    fit_params = take_params(job.X, job.fit_params, split.train)
    queries = tuple(X for _, (X, _) in scored)
    return FoldData(Fold(*train, queries, fit_params, workspace, origin if pairwise is None else None), scorers)


def _scorers(job: Job, rows: np.ndarray, X: Any, y: Any, query: int, workspace: Workspace) -> dict[str, FoldScorer]:
    return {
        name: FoldScorer(scorer, X, y, take_params(job.X, job.scoring.params[name], rows), query, workspace)
        for name, scorer in job.scoring.scorers.items()
    }
