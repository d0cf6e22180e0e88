"""What the compiled stand-ins for XGBoost and LightGBM share: binned data, and trees that answer from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, Literal

import numpy as np

from foldwise.families.boosting.reuse import with_arrays
from foldwise.families.boosting.rule import RunningScores, StagedFit
from foldwise.families.boosting.self_check import self_check_fold
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint

_LARGEST = 1e38
_EXACT_INTEGERS = 2**24
_ROWS_CHECKED = 1000


def _bins() -> Any:
    return import_module("foldwise.families.boosting.kernels.bins")


def plain_matrices(fold: Fold) -> list[np.ndarray] | None:
    """The training rows and the queries, if all are dense, complete, and read alike by any library."""
    fold = with_arrays(fold)
    matrices = [fold.X, *fold.queries]
    return matrices if all(_is_plain(X) and X.shape[1] == fold.X.shape[1] for X in matrices) else None


def _is_plain(X: Any) -> bool:
    if type(X) not in (np.ndarray, np.memmap) or X.ndim != 2 or not X.size:
        return False
    largest = _LARGEST if X.dtype in (np.float32, np.float64) else _EXACT_INTEGERS if X.dtype.kind in "biu" else 0
    return bool(largest and -largest < float(X.min()) and float(X.max()) < largest)


def replicates(
    replicate: Callable[..., StagedFit | None], prepare: Callable[..., Any], classifier: Any, n_classes: int = 2
) -> bool:
    """The probe of a kernel: whether it serves the classifier with the very answers of an ordinary fit."""
    fold, blueprint = self_check_fold(n_classes), Blueprint.of(classifier)
    rounds = blueprint["n_estimators"]
    ours, theirs = (
        replicate(prepare(blueprint.build(), *fold.fit_arguments()), blueprint, rounds, fold),
        fold.fit(blueprint),
    )
    return ours is not None and all(
        np.array_equal(ours.respond(rounds, method, 0), theirs.respond(method, 0))
        for method in ("predict", "predict_proba")
    )


@dataclass(frozen=True)
class BinnedData:
    table: Any
    targets: np.ndarray
    query_codes: list[np.ndarray]
    checked_rows: np.ndarray
    """Some training rows, on which the library's predictions are compared with the kernel's."""

    @classmethod
    def of(
        cls,
        matrices: Sequence[np.ndarray],
        edges: Sequence[np.ndarray],
        side: Literal["left", "right"],
        skipped: Sequence[int],
        targets: np.ndarray,
    ) -> "BinnedData | None":
        """`edges` lie between each feature's bins. Histograms will leave out its bin in `skipped`."""
        n_bins = np.array([len(own) + 1 for own in edges])
        if n_bins.max() > 2**16:
            return None
        train, *queries = (
            np.array([own.searchsorted(column, side) for own, column in zip(edges, X.T, strict=True)], np.uint16)
            for X in matrices
        )
        table = _bins().tabulate(train, n_bins, np.array(skipped))
        return cls(table, targets, queries, np.ascontiguousarray(matrices[0][:_ROWS_CHECKED]))

    def new_ensemble(self, n_trees: int, most_leaves: int, n_histograms: int, fold: Fold) -> Any:
        """Room for the trees, or None if they and the histograms might not fit in memory."""
        most_nodes = 2 * min(most_leaves, len(self.targets))
        n_bytes = n_trees * most_nodes * _bins().SPLIT.itemsize + 16 * n_histograms * int(self.table.starts[-1])
        return _bins().new_ensemble(n_trees, most_nodes) if n_bytes <= fold.workspace.memory else None


@dataclass(frozen=True)
class Replica:
    """A kernel's trees, which answer as a regressor or a classifier of either library does."""

    data: BinnedData
    ensemble: Any
    start: np.ndarray
    """Each output's score before any tree, in the library's precision. Two classes have one output."""
    probabilities: Callable[[np.ndarray], np.ndarray] | None

    def reproduces(self, scores: np.ndarray, rounds: int) -> bool:
        """Whether the library's raw scores for the checked rows are this replica's."""
        ours = self._scores(self.data.table.codes[:, : len(scores)].copy()).after(rounds)
        return np.array_equal(ours.T, scores.reshape(len(scores), -1))

    def run(self, classes: Any) -> StagedFit:
        scores = cache(lambda query: self._scores(self.data.query_codes[query]))
        answer = partial(self._answer, classes)
        return StagedFit(
            lambda rounds, method, query: answer(method, scores(query).after(rounds)), classes, self._extents
        )

    def _scores(self, codes: np.ndarray) -> RunningScores:
        def add(total: np.ndarray, rounds: slice) -> None:
            _bins().add_trees(self.ensemble, rounds.start * len(total), rounds.stop * len(total), codes, total)

        return RunningScores(np.repeat(self.start, codes.shape[1]).reshape(self.start.size, -1), add)

    def _answer(self, classes: Any, method: str, scores: np.ndarray) -> np.ndarray:
        """From `scores[output, row]`."""
        if self.probabilities is None or method == "decision_function":
            return scores[0] if len(scores) == 1 else scores.T.copy()
        if len(scores) == 1:
            positive = self.probabilities(scores[0])
            shares = np.vstack((1 - positive, positive)).T
        else:
            shares = self.probabilities(scores)
        return shares if method == "predict_proba" else classes[shares.argmax(axis=1)]

    def _extents(self, rounds: int) -> dict[str, float]:
        n_trees = rounds * self.start.size
        most_nodes = np.diff(self.ensemble.starts[: n_trees + 1]).max()
        return {"max_depth": self.ensemble.depths[:n_trees].max(), "num_leaves": (most_nodes + 1) // 2}
