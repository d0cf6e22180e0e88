"""Searching again for a few rows of a query, with the result that they get within the whole query.

A tree treats each row alone. Brute force does not: its rounding and its order among equals can depend
on the size of the batch. Where that cannot be ruled out, the whole query is searched again.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from foldwise.compat import neighbors as private
from foldwise.compat.search import take_rows
from foldwise.utils.copies import copy_if_needed

Neighbours = tuple[np.ndarray, np.ndarray]  # distances and row numbers, nearest first
_Method = Callable[[np.ndarray, int], Neighbours]

_N_TRIAL_ROWS = 16
_FEW_ROWS = 1 / 3  # past this share, one whole search is cheaper, as both weightings can use it


class Requery:
    """`found` is what `model` found in its first search, of the whole query."""

    def __init__(self, model: Any, query: Any, found: Neighbours) -> None:
        self._model, self._query, self._found = model, query, found
        self._whole = found

    def search(self, model: Any, k: int, rows: np.ndarray) -> Neighbours:
        """What `model.kneighbors` gives those rows."""
        if (tree := private.search_tree(model)) is not None:
            return tree.query(self._points[rows], k)
        if self._whole[1].shape[1] != k:
            if len(rows) < _FEW_ROWS * len(self._found[1]):
                results = [method(rows, k) for method in self._possible_methods]
                if results and all(_are_equal(result, results[0]) for result in results[1:]):
                    return results[0]
            self._whole = search_whole(self._model, self._query, k)
        return self._whole[0][rows], self._whole[1][rows]

    def search_by_query_rows(self, k: int, rows: np.ndarray) -> Neighbours:
        """What those rows get from a model that votes while it searches."""
        return self._heap_search(private.BY_QUERY_ROWS, rows, k)

    @cached_property
    def _points(self) -> Any:
        return check_array(copy_if_needed(self._query, False), accept_sparse="csr", order="C", ensure_all_finite=False)

    @cached_property
    def _possible_methods(self) -> list[_Method]:
        """The ways of searching some rows alone that repeat the first search, on its rows with most ties."""
        distances, indices = self._found
        trial_rows = np.argsort((np.diff(distances) != 0).sum(axis=1))[:_N_TRIAL_ROWS]
        expected, depth = (distances[trial_rows], indices[trial_rows]), indices.shape[1]
        return [method for method in self._methods() if _are_equal(method(trial_rows, depth), expected)]

    def _methods(self) -> list[_Method]:
        metric = self._model.effective_metric_
        if metric in ("euclidean", "sqeuclidean") and not self._products_are_exact():
            return []
        if private.searches_by_heap(self._model, self._points):
            return [partial(self._heap_search, split) for split in private.SPLITS]
        return [self._matrix_search] if metric in ("euclidean", "manhattan") else []

    def _products_are_exact(self) -> bool:
        """Euclidean distances come from a matrix product, which rounds a row by its place in the batch."""
        return _is_small_and_whole(self._points) and _is_small_and_whole(private.training_points(self._model))

    def _heap_search(self, split: str, rows: np.ndarray, k: int) -> Neighbours:
        return private.heap_search(self._model, self._points[rows], k, split)

    def _matrix_search(self, rows: np.ndarray, k: int) -> Neighbours:
        return search_whole(self._model, take_rows(self._query, rows), k)


def search_whole(model: Any, query: Any, k: int) -> Neighbours:
    return model.kneighbors(copy_if_needed(query, False), k)


def _are_equal(ours: Neighbours, theirs: Neighbours) -> bool:
    return all(map(np.array_equal, ours, theirs))


def _is_small_and_whole(X: Any) -> bool:
    """Whether double precision holds every sum of products of the entries."""
    values = X.data if sparse.issparse(X) else X
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    is_whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    return is_whole and 4 * X.shape[1] * largest * largest < 2**53
