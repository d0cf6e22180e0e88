"""One search for many neighbours, and where its first k may not be those of a search for k.

Which of several equally near rows a search returns, and in what order, depends on k, on the algorithm
and on the leaf size. Everything else is settled by the distances.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array

from foldwise.compat import neighbors as private
from foldwise.compat.neighbors import search_tree, training_targets, votes_while_searching
from foldwise.compat.search import take_rows
from foldwise.families.common import declining_bad_data
from foldwise.rules import Decline
from foldwise.utils.copies import copy_if_needed

Neighbours = tuple[np.ndarray, np.ndarray]  # distances and row numbers, nearest first
_Method = Callable[[np.ndarray, int], Neighbours]

_N_TRIAL_ROWS = 16
_FEW_ROWS = 1 / 2  # past this share, one whole search is cheaper, as both weightings can use it

# A tree prunes by rounded bounds, so it may confuse distances that differ by less than these shares
# of the distance itself and of the data's radius.
_RELATIVE_SLACK = 1e-9
_RADIUS_SLACK = 1e-12


class Requery:
    """Searches again for a few rows, with the result that they get within the whole query, which gave `found`.

    A tree treats each row alone. Brute force does not: its rounding and its order among equals can depend
    on the batch, and on the row's place in it. Where those cannot be kept, the whole query is searched again.
    """

    def __init__(self, model: Any, query: Any, found: Neighbours) -> None:
        self._model, self._query, self._found = model, query, found
        self._whole = found

    def search(self, model: Any, k: int, rows: np.ndarray) -> Neighbours:
        """What `model.kneighbors` gives those rows."""
        if (tree := private.search_tree(model)) is not None:
            points = self._points[rows]
            return _once_for_equal_rows(points, lambda distinct: tree.query(points[distinct], k))
        if self._whole[1].shape[1] != k:
            if len(self._batch(rows)[0]) < _FEW_ROWS * len(self._found[1]):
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
        return _as_points(self._query)

    @cached_property
    def _possible_methods(self) -> list[_Method]:
        """The ways of searching some rows alone that repeat the first search, on its rows with most ties."""
        distances, indices = self._found
        trial_rows = np.argsort((np.diff(distances) != 0).sum(axis=1))[:_N_TRIAL_ROWS]
        expected, depth = (distances[trial_rows], indices[trial_rows]), indices.shape[1]
        return [method for method in self._methods() if _are_equal(method(trial_rows, depth), expected)]

    def _methods(self) -> list[_Method]:
        metric = self._model.effective_metric_
        if private.searches_by_heap(self._model, self._points):
            return [partial(self._heap_search, split) for split in private.SPLITS]
        return [self._matrix_search] if metric in ("euclidean", "manhattan") and not self._rounds_by_place else []

    @cached_property
    def _rounds_by_place(self) -> bool:
        """Euclidean distances come from a matrix product, which rounds a row by its place in the batch."""
        if self._model.effective_metric_ not in ("euclidean", "sqeuclidean"):
            return False
        return not (_is_small_and_whole(self._points) and _is_small_and_whole(private.training_points(self._model)))

    def _batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows to search for the sake of these, and where these are among them."""
        if self._rounds_by_place:
            return _in_same_places(rows, len(self._found[1]), get_config()["pairwise_dist_chunk_size"])
        return rows, np.arange(len(rows))

    def _heap_search(self, split: str, rows: np.ndarray, k: int) -> Neighbours:
        batch, places = self._batch(rows)
        distances, indices = private.heap_search(self._model, self._points[batch], k, split)
        return distances[places], indices[places]

    def _matrix_search(self, rows: np.ndarray, k: int) -> Neighbours:
        return search_whole(self._model, take_rows(self._query, rows), k)


def search_whole(model: Any, query: Any, k: int) -> Neighbours:
    if search_tree(model) is None or sparse.issparse(query):
        return model.kneighbors(copy_if_needed(query, False), k)
    return _once_for_equal_rows(_as_points(query), lambda distinct: model.kneighbors(take_rows(query, distinct), k))


def _as_points(query: Any) -> Any:
    return check_array(copy_if_needed(query, False), accept_sparse="csr", order="C", ensure_all_finite=False)


def _once_for_equal_rows(points: np.ndarray, search: Callable[[np.ndarray], Neighbours]) -> Neighbours:
    """A table with many ties repeats its rows. `search` is given the numbers of the distinct ones."""
    as_bytes = points.view(f"V{points.itemsize * points.shape[1]}").ravel()
    _, distinct, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    distances, indices = search(distinct)
    return distances[inverse], indices[inverse]


def _in_same_places(rows: np.ndarray, n_rows: int, chunk_size: int) -> tuple[np.ndarray, np.ndarray]:
    """A short batch in which each of `rows` has its old place in a chunk of its old size; and where each is in it."""
    last_start = n_rows // chunk_size * chunk_size
    is_in_last = rows >= last_start
    offsets = rows[~is_in_last] % chunk_size
    order = offsets.argsort()
    n_earlier_alike = np.empty_like(offsets)
    n_earlier_alike[order] = np.arange(len(order)) - np.searchsorted(offsets[order], offsets[order])
    n_in_full_chunks = (n_earlier_alike.max(initial=-1) + 1) * chunk_size
    places = rows - last_start + n_in_full_chunks
    places[~is_in_last] = n_earlier_alike * chunk_size + offsets
    batch = np.zeros(n_in_full_chunks + (n_rows - last_start) * is_in_last.any(), np.intp)  # row 0 fills the gaps
    batch[places] = rows
    return batch, places


def _are_equal(ours: Neighbours, theirs: Neighbours) -> bool:
    return all(map(np.array_equal, ours, theirs))


def _is_small_and_whole(X: Any) -> bool:
    """Whether double precision holds every sum of products of the entries."""
    values = X.data if sparse.issparse(X) else X
    largest = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    is_whole = values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
    return is_whole and 4 * X.shape[1] * largest * largest < 2**53


class NeighborRanking:
    """The nearest `depth` training rows of each row in a query.

    Column j of a table of links is about the neighbours j and j + 1. The last column is about one
    that was not looked for, so it assumes the worst.
    """

    def __init__(self, model: Any, query: Any, depth: int) -> None:
        self.model, self.depth = model, depth
        with declining_bad_data():
            self.distances, self.indices = search_whole(model, query, depth)
        if not np.isfinite(self.distances).all():
            raise Decline("some distances are not finite")
        self.requery = Requery(model, query, (self.distances, self.indices))
        self.votes_while_searching = votes_while_searching(model, query)

    def first(self, k: int) -> Neighbours:
        return self.distances[:, :k].copy(), self.indices[:, :k].copy()

    def ties_at_cutoff(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows in which it matters who gets the last places among k, and a mask of those places."""
        (rows,) = self._tied[:, k - 1].nonzero()
        if not len(rows):
            return rows, np.empty((0, k), bool)
        runs = self._runs[rows]
        in_last_run = runs == runs[:, k - 1, None]
        matters = (in_last_run & self._unlike[rows]).any(axis=1)
        return rows[matters], in_last_run[matters, :k]

    def ties_within(self, k: int) -> np.ndarray:
        """The rows in which the order of the first k matters to a sum of their targets."""
        return (self._first_unlike < k - 1).nonzero()[0]

    @cached_property
    def _tied(self) -> np.ndarray:
        nearer, farther = self.distances[:, :-1], self.distances[:, 1:]
        if (tree := search_tree(self.model)) is None:
            return _with_last_link(nearer == farther)
        radius = tree.get_arrays()[2]["radius"][0]
        return _with_last_link(farther - nearer <= _RELATIVE_SLACK * farther + _RADIUS_SLACK * radius)

    @cached_property
    def _unlike(self) -> np.ndarray:
        """Links between tied neighbours that cannot stand in for each other."""
        targets = training_targets(self.model)[self.indices].reshape(*self.indices.shape, -1)
        differ = (targets[:, :-1] != targets[:, 1:]).any(axis=2) | (np.diff(self.distances) != 0)
        return self._tied & _with_last_link(differ)

    @cached_property
    def _first_unlike(self) -> np.ndarray:
        return self._unlike.argmax(axis=1)

    @cached_property
    def _runs(self) -> np.ndarray:
        """A number for each neighbour, equal along a chain of ties."""
        breaks = ~self._tied
        return breaks.cumsum(axis=1, dtype=np.int32) - breaks


def _with_last_link(links: np.ndarray) -> np.ndarray:
    return np.column_stack([links, np.ones(len(links), bool)])
