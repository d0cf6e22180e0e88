"""What a fitted k-nearest-neighbours estimator keeps to itself."""

from typing import Any

import numpy as np
from sklearn.metrics._pairwise_distances_reduction import ArgKmin, ArgKminClassMode

from foldwise.compat.releases import SINCE_1_9, SINCE_1_10

# How a brute-force search splits its work, which decides between equally near rows.
SPLITS = BY_QUERY_ROWS, BY_TRAINING_ROWS = "parallel_on_X", "parallel_on_Y"


def search_tree(model: Any) -> Any:
    """The KDTree or BallTree that the model searches, or None if it compares with every row."""
    return model._tree


def training_targets(model: Any) -> np.ndarray:
    """The validated `y`; for a classifier, as positions in `classes_`."""
    return model._y


def training_points(model: Any) -> Any:
    return model._fit_X


def searches_by_heap(model: Any, points: Any) -> bool:
    """Whether `kneighbors` keeps a heap for each of these validated points. If not, it partitions a matrix."""
    return ArgKmin.is_usable_for(points, model._fit_X, model.effective_metric_)


def votes_while_searching(model: Any, query: Any) -> bool:
    """Whether plain votes on this unvalidated query skip `kneighbors`, for a search `BY_QUERY_ROWS`."""
    return (
        hasattr(model, "classes_")
        and model._tree is None
        and model.effective_metric_ != "euclidean"
        and ArgKminClassMode.is_usable_for(query, model._fit_X, model.metric)
    )


def can_vote_while_searching(model: Any) -> bool:
    """Up to 1.8, such a vote fails unless the labels can be read as integers."""
    try:
        return SINCE_1_9 or np.array(model.classes_, dtype=np.intp).size > 0
    except (ValueError, TypeError, OverflowError):
        return False


def weighted_means(targets: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each row's neighbours, for each column of `targets`, in the release's order of sums and precision."""
    if SINCE_1_10:
        return np.einsum("rkt,rk->rt", targets[indices], weights) / weights.sum(axis=1, keepdims=True)
    sums = np.column_stack([(column[indices] * weights).sum(axis=1) for column in targets.T])
    return (sums / weights.sum(axis=1, keepdims=True)).astype(np.float64)


def heap_search(model: Any, points: Any, k: int, split: str) -> tuple[np.ndarray, np.ndarray]:
    """`kneighbors`, with the split of work that it would otherwise choose from the number of points."""
    metric, options = model.effective_metric_, dict(model.effective_metric_params_)
    return ArgKmin.compute(points, model._fit_X, k, metric, metric_kwargs=options, strategy=split, return_distance=True)
