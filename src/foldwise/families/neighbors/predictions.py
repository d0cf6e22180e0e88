"""One candidate's predictions from a shared ranking. Rows that a tie could change are searched again."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.extmath import weighted_mode

from foldwise.compat.neighbors import can_vote_while_searching, training_targets, weighted_means
from foldwise.families.neighbors.ranking import NeighborRanking, Neighbours
from foldwise.rules import Decline

_NO_ROWS = np.empty(0, np.intp)
_FEW_CLASSES = 32
_CLOSE_VOTE = 1e-9  # a lead under this share of all votes may depend on the order of a sum


@dataclass(frozen=True)
class NeighborsPredictor:
    """What `model` would predict with k neighbours and these weights."""

    ranking: NeighborRanking
    model: Any
    k: int
    weights: str | None

    def predict(self, method: str) -> np.ndarray:
        if not hasattr(self.model, "classes_"):
            if method == "predict":
                return self._mean_target()
        elif self._votes_while_searching and not can_vote_while_searching(self.model):
            raise Decline("the estimator cannot vote on such labels")
        elif method == "predict":
            return self.model.classes_[self._winners()]
        elif method == "predict_proba":
            distances, indices = self._neighbours(self._ties_at_cutoff()[0])
            votes = self._tally(distances, training_targets(self.model)[indices], len(self.model.classes_))
            return votes / votes.sum(axis=1, keepdims=True)
        raise Decline(f"{method} needs an ordinary fit")

    def _winners(self) -> np.ndarray:
        distances, indices = self.ranking.first(self.k)
        votes, winners = self._count_votes(distances, training_targets(self.model)[indices])
        rows, open_places = self._ties_at_cutoff()
        if len(rows):
            # At worst, each open place passes from the leader to the runner-up.
            swing = 2 * (self._weigh(distances[rows]) * open_places).sum(axis=1)
            rows = rows[_is_close(votes[rows], swing)]
        if self.weights == "distance":
            rows = np.union1d(rows, _is_close(votes, 0.0).nonzero()[0])
        if len(rows):
            distances, indices = self._search_again(rows)
            labels = training_targets(self.model)[indices]
            winners[rows] = weighted_mode(labels, self._weigh(distances), axis=1)[0][:, 0]
        return winners

    def _mean_target(self) -> np.ndarray:
        targets = training_targets(self.model)
        rows = self._ties_at_cutoff()[0]
        if not self._is_own_search:
            reordered = self.ranking.ties_within(self.k)
            if self.weights != "distance" and len(reordered):
                reordered = reordered[~_sums_exactly(targets[self.ranking.indices[reordered, : self.k]])]
            rows = np.union1d(rows, reordered)
        distances, indices = self._neighbours(rows)
        columns = targets.reshape(len(targets), -1)
        if self.weights == "distance":
            means = weighted_means(columns, indices, self._weigh(distances))
        else:
            means = columns[indices].mean(axis=1)
        return means.reshape(-1, *targets.shape[1:])

    @property
    def _is_own_search(self) -> bool:
        is_same_search = self.k == self.ranking.depth and self.model is self.ranking.model
        return is_same_search and not self._votes_while_searching

    @property
    def _votes_while_searching(self) -> bool:
        return self.weights == "uniform" and self.ranking.votes_while_searching

    def _ties_at_cutoff(self) -> tuple[np.ndarray, np.ndarray]:
        return (_NO_ROWS, _NO_ROWS) if self._is_own_search else self.ranking.ties_at_cutoff(self.k)

    def _neighbours(self, doubtful_rows: np.ndarray) -> Neighbours:
        distances, indices = self.ranking.first(self.k)
        if len(doubtful_rows):
            distances[doubtful_rows], indices[doubtful_rows] = self._search_again(doubtful_rows)
        return distances, indices

    def _search_again(self, rows: np.ndarray) -> Neighbours:
        if self._votes_while_searching:
            return self.ranking.requery.search_by_query_rows(self.k, rows)
        return self.ranking.requery.search(self.model, self.k, rows)

    def _weigh(self, distances: np.ndarray) -> np.ndarray:
        if self.weights != "distance":
            return np.ones(distances.shape)
        with np.errstate(divide="ignore"):
            weights = 1 / distances
        (coinciding,) = np.isinf(weights).any(axis=1).nonzero()  # there, only the rows at no distance count
        weights[coinciding] = np.isinf(weights[coinciding])
        return weights

    def _count_votes(self, distances: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's votes, and its winning class. With many classes, a row lists only its own."""
        if len(self.model.classes_) <= max(self.k, _FEW_CLASSES):
            votes = self._tally(distances, labels, len(self.model.classes_))
            return votes, votes.argmax(axis=1)
        rows, order = np.arange(len(labels)), labels.argsort(axis=1)
        distances, labels = distances[rows[:, None], order], labels[rows[:, None], order]
        first_alike = np.maximum.accumulate((np.diff(labels, prepend=-1) != 0) * np.arange(self.k), axis=1)
        votes = self._tally(distances, first_alike, self.k + 1)  # the last column stands for the classes without votes
        return votes, labels[rows, votes.argmax(axis=1)]

    def _tally(self, distances: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
        """Each class's weight, summed in the order of the neighbours."""
        n_rows = len(labels)
        cells = labels + n_classes * np.arange(n_rows)[:, None]
        weights = self._weigh(distances).ravel() if self.weights == "distance" else None
        return np.bincount(cells.ravel(), weights, n_rows * n_classes).reshape(n_rows, n_classes)


def _is_close(votes: np.ndarray, swing: np.ndarray | float) -> np.ndarray:
    """Whether the runner-up could draw level."""
    by_class = np.ascontiguousarray(votes.T)  # reductions along a short last axis are slow
    within_reach = by_class.max(axis=0) - swing - _CLOSE_VOTE * by_class.sum(axis=0)
    return (by_class >= within_reach).sum(axis=0) > 1


def _sums_exactly(targets: np.ndarray) -> np.ndarray:
    """For each row, whether it holds whole numbers whose sum even single precision holds."""
    flat = targets.reshape(len(targets), -1).astype(np.float64)
    return (flat == flat.round()).all(axis=1) & (np.abs(flat).sum(axis=1) < 2**24)
