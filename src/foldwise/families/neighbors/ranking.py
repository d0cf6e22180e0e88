"""One search for many neighbours, and where its first k may not be those of a search for k.

Which of several equally near rows a search returns, and in what order, depends on k, on the algorithm
and on the leaf size. Everything else is settled by the distances.
"""

from functools import cached_property
from typing import Any

import numpy as np

from foldwise.compat.neighbors import search_tree, training_targets, votes_while_searching
from foldwise.families.neighbors.requery import Neighbours, Requery, search_whole
from foldwise.rules import Decline

# A tree prunes by rounded bounds, so it may confuse distances that differ by less than these shares
# of the distance itself and of the data's radius.
_RELATIVE_SLACK = 1e-9
_RADIUS_SLACK = 1e-12


class NeighborRanking:
    """The nearest `depth` training rows of each row in a query.

    Column j of a table of links is about the neighbours j and j + 1. The last column is about one
    that was not looked for, so it assumes the worst.
    """

    def __init__(self, model: Any, query: Any, depth: int) -> None:
        self.model, self.depth = model, depth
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
