"""A boosting library bins a fold once. Candidates then train on those bins, in a kernel if it covers them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from foldwise.families.boosting.reuse import FoldCache, with_arrays
from foldwise.families.boosting.rule import StagedFit
from foldwise.rules import Blueprint, Fold
from foldwise.rules.refusals import Decline, Refusal
from foldwise.rules.shortcuts import Shortcut

if TYPE_CHECKING:
    from foldwise.families.boosting.training import KernelTrainer

MAX_VALUES = 400_000
"""On a small table a library spends most of a round on bookkeeping. On a larger one it is as fast as a kernel."""
KERNEL_CASES = ((0,), (2,), (3,))
"""A kernel's self-check takes the number of classes, which is 0 for regression."""

_SECONDS_SAVED_PER_TREE = 3e-4
_ROWS_CHECKED = 1000


class BoosterDataset(ABC):
    """The library's own dataset of one fold. It serves all candidates that differ only in `booster_params`."""

    estimators: ClassVar[tuple[type, type]]
    """The classifier and the regressor."""
    booster_params: ClassVar[tuple[str, ...]]
    """Parameters that the library's estimator hands on as they are, and that play no part in binning."""
    rounds_checked: ClassVar[int]
    """How many rounds of every fit in the kernel are compared with the library's."""
    params: dict[str, Any]
    """What the estimator passes to the library's booster."""

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        self.estimator = blueprint.build()
        self._trainer: KernelTrainer | None = None
        self._refusal: Refusal | None = None

    @abstractmethod
    def train(self, blueprint: Blueprint, rounds: int) -> Any:
        """The library's booster after some rounds."""

    @abstractmethod
    def raw_scores(self, booster: Any, X: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def split_gains(self, booster: Any) -> list[str]:
        """Of all splits, in any order, with the digits of single precision."""

    @abstractmethod
    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit: ...

    @abstractmethod
    def check_kernel(self, blueprint: Blueprint, n_trees: int, fold: Fold) -> None:
        """Raise `Decline` unless the kernel covers these parameters, and would be faster."""

    @abstractmethod
    def new_trainer(self, matrices: list[np.ndarray], fold: Fold) -> KernelTrainer:
        """Imports the kernel. `matrices` are the training rows and the queries."""

    @classmethod
    def fit(cls, kernel: Shortcut, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit:
        key = blueprint.key_without("n_estimators", *cls.booster_params)
        dataset = _DatasetCache.get(fold, key, lambda: cls(blueprint, fold), bytes_per_value=8)
        try:
            return dataset._fit_with_kernel(kernel, blueprint, rounds, fold)
        except Decline as decline:
            fold.workspace.skip(kernel, decline)
        return dataset.fit_with_library(blueprint, rounds, fold)

    def _fit_with_kernel(self, kernel: Shortcut, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit:
        n_trees, classes = rounds * self.params.get("num_class", 1), getattr(self.estimator, "classes_", None)
        self.check_kernel(blueprint, n_trees, fold)
        if self._refusal is not None:
            raise Decline(self._refusal)
        matrices, case = _dense_matrices(fold), 0 if classes is None else 2 if n_trees == rounds else 3
        fold.workspace.require(kernel, case, seconds_saved=_SECONDS_SAVED_PER_TREE * n_trees, key=blueprint.key)
        try:
            self._trainer = self._trainer or self.new_trainer(matrices, fold)
        except Decline as decline:
            self._refusal = Refusal.of(kernel.name, decline)
            raise
        n_checked, rows = min(rounds, self.rounds_checked), np.ascontiguousarray(matrices[0][:_ROWS_CHECKED])
        booster = self.train(blueprint, n_checked)  # it also rejects invalid values
        model = self._trainer.train(blueprint, rounds, booster)
        if not model.has_training_scores(self.raw_scores(booster, rows), n_checked):
            self._refusal = kernel.mismatch("on this data")
            raise Decline(self._refusal)
        return model.staged(classes)


class _DatasetCache(FoldCache[BoosterDataset]):
    pass


def require_covered(is_covered: Mapping[str, bool]) -> None:
    """Raise `Decline` for the first parameter whose value a kernel does not cover."""
    for name in is_covered:
        if not is_covered[name]:
            raise Decline(f"it does not cover this setting of {name}")


def _dense_matrices(fold: Fold) -> list[np.ndarray]:
    fold = with_arrays(fold)
    matrices = [fold.X, *fold.queries]
    for X in matrices:
        if type(X) not in (np.ndarray, np.memmap) or X.dtype.char not in "?bBhHiIlLqQfd":
            raise Decline("it takes only dense arrays and pandas DataFrames of numbers, without categories")
        if X.shape[1:] != fold.X.shape[1:] or not X.size:
            raise Decline("there are no rows to score, or they have other columns than the training rows")
        largest = np.abs([float(X.min()), float(X.max())]).max()
        if np.isnan(largest):
            raise Decline("X has missing values")
        if largest >= (1e38 if X.dtype.kind == "f" else 2**24):
            raise Decline("X has values that are too large for single precision")
    return matrices
