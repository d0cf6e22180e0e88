"""Run a booster's kernel on a binned fold, and predict from its trees. Import this only after the gate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np

from foldwise.families.boosting.kernels import bins
from foldwise.families.boosting.rule import RunningScores, StagedFit
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.rules.memory import Reservation


class KernelTrainer(ABC):
    """A fold in the library's own bins, as its kernel takes it."""

    def __init__(
        self,
        fold: Fold,
        matrices: Sequence[np.ndarray],
        edges: Sequence[np.ndarray],
        side: Literal["left", "right"],
        skipped: Sequence[int],
    ) -> None:
        """`edges` lie between each feature's bins. Histograms will leave out its bin in `skipped`."""
        n_bins = np.array([len(own) + 1 for own in edges])
        if n_bins.max() > bins.MISSING:
            raise Decline(f"a feature has more than {bins.MISSING:,} bins")
        codes, *self.query_codes = (_codes(X, edges, side) for X in matrices)
        self.data, self._account = bins.index_rows(codes, n_bins, np.array(skipped)), fold.workspace.account
        self.n_features, self.n_rows = codes.shape

    @abstractmethod
    def train(self, blueprint: Blueprint, rounds: int, booster: Any) -> "KernelModel":
        """`booster` is the library's own, after its first rounds."""

    @abstractmethod
    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """From `scores[output, row]` to `proba[row, output]`."""

    def _run(
        self, boost: Callable[..., None], base_scores: np.ndarray, rounds: int, max_leaves: int, n_histograms: int
    ) -> "KernelModel":
        """`boost(buffers, scores, trees)` fills in the trees, and adds their values to `scores[output, row]`."""
        n_trees, max_nodes = rounds * len(base_scores), 2 * min(max_leaves, self.n_rows)
        reservation = self._account.reserve(n_trees * max_nodes * bins.NODE.itemsize)
        with self._account.reserve(16 * n_histograms * int(self.data.offsets[-1])):
            trees, scores = bins.new_trees(n_trees, max_nodes), np.repeat(base_scores[:, None], self.n_rows, axis=1)
            boost(bins.new_buffers(self.data, n_histograms), scores, trees)
        if not np.isfinite(scores).all():
            raise Decline("the fit diverges")
        return KernelModel(self, trees, base_scores, reservation)


def _codes(X: np.ndarray, edges: Sequence[np.ndarray], side: Literal["left", "right"]) -> np.ndarray:
    codes = np.array([own.searchsorted(column, side) for own, column in zip(edges, X.T, strict=True)], np.uint16)
    codes[np.isnan(X.T)] = bins.MISSING
    return codes


@dataclass(frozen=True)
class KernelModel:
    """A kernel's trees, which predict as the library's regressor or classifier does."""

    trainer: KernelTrainer
    trees: bins.TreeArrays
    base_scores: np.ndarray
    """Each output's score before any tree, in the library's precision. Two classes have one output."""
    reservation: Reservation

    def has_training_scores(self, scores: np.ndarray, rounds: int) -> bool:
        """Whether these are the raw scores of the first training rows."""
        ours = self._scores(self.trainer.data.codes[:, : len(scores)].copy()).after(rounds)
        return np.array_equal(ours.T, scores.reshape(len(scores), -1))

    def staged(self, classes: Any) -> StagedFit:
        running = cache(lambda query: self._scores(self.trainer.query_codes[query]))

        def respond(rounds: int, method: str, query: int) -> np.ndarray:
            scores = running(query).after(rounds)
            if classes is None or method == "decision_function":
                return scores[0] if len(scores) == 1 else scores.T.copy()
            proba = self.trainer.probabilities(scores)
            if len(scores) == 1:
                proba = np.vstack((1 - proba[:, 0], proba[:, 0])).T
            return proba if method == "predict_proba" else classes[proba.argmax(axis=1)]

        return StagedFit(respond, classes, self._tree_sizes)

    def _scores(self, codes: np.ndarray) -> RunningScores:
        def add(total: np.ndarray, rounds: slice) -> None:
            bins.add_trees(self.trees, rounds.start * len(total), rounds.stop * len(total), codes, total)

        return RunningScores(np.repeat(self.base_scores[:, None], codes.shape[1], axis=1), add)

    def _tree_sizes(self, rounds: int) -> dict[str, float]:
        n_trees = rounds * len(self.base_scores)
        max_nodes = np.diff(self.trees.starts[: n_trees + 1]).max()
        return {"max_depth": self.trees.depths[:n_trees].max(), "num_leaves": (max_nodes + 1) // 2}
