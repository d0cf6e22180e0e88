"""A boosting library bins a fold once. Candidates then train on those bins, in a kernel if it covers them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from scipy.sparse import csr_matrix, issparse

from foldwise.families.boosting.matrices import KernelInput, kernel_input
from foldwise.families.boosting.reuse import n_values, reused
from foldwise.families.boosting.rule import StagedFit
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.rules import Blueprint, Fold
from foldwise.rules.refusals import Decline, Refusal
from foldwise.rules.shortcuts import Shortcut

if TYPE_CHECKING:
    from foldwise.families.boosting.training import KernelTrainer

MAX_VALUES = 400_000
"""On a small table a library spends most of a round on bookkeeping. On a larger one a kernel gains little."""
KERNEL_CASES = ((0, False), (2, False), (3, False))
"""A kernel's self-check takes the number of classes, which is 0 for regression, and whether values are missing."""
GAP_CASES = ((0, True), (2, True), (3, True))

_MAX_VALUES_AGAINST_THREADS = 100_000
_SECONDS_SAVED_PER_TREE = 3e-4
_ROWS_CHECKED = 1000

_ROUNDS = 4
_PARAMS = {"n_estimators": _ROUNDS, "max_depth": 4, "max_bin": 16}
_BOOSTER_PARAMS = {"learning_rate": 0.7123456789012345, "subsample": 0.8, "reg_alpha": 0.01, "reg_lambda": 0.3}


class BoosterDataset(ABC):
    """The library's own dataset of one fold. It serves all candidates that differ only in `booster_params`."""

    estimators: ClassVar[tuple[type, type]]
    """The classifier and the regressor."""
    booster_params: ClassVar[tuple[str, ...]]
    """Parameters that the library's estimator hands on as they are, and that play no part in binning."""
    rounds_checked: ClassVar[int]
    """How many rounds of every fit in the kernel are compared with the library's."""
    takes_gaps: ClassVar[bool] = False
    """Whether the kernel covers missing values, and sparse matrices as a form of them."""
    params: dict[str, Any]
    """What the estimator passes to the library's booster."""

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        self.estimator = blueprint.build()
        self.max_values = MAX_VALUES if self.n_threads() == 1 else _MAX_VALUES_AGAINST_THREADS
        self.n_values = n_values(fold.X)
        self._trainer: KernelTrainer | None = None
        self._refusal: Refusal | None = None

    @abstractmethod
    def n_threads(self) -> Any:
        """How many the library has for a fit that no kernel covers."""

    @abstractmethod
    def train(self, blueprint: Blueprint, rounds: int, *, one_thread: bool) -> Any:
        """The library's booster after some rounds."""

    @abstractmethod
    def raw_scores(self, booster: Any, X: Any) -> np.ndarray: ...

    @abstractmethod
    def split_gains(self, booster: Any) -> list[str]:
        """Of all splits, in any order, with the digits of single precision."""

    @abstractmethod
    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold, *, one_thread: bool) -> StagedFit: ...

    @abstractmethod
    def check_kernel(self, blueprint: Blueprint, fold: Fold) -> None:
        """Raise `Decline` unless the kernel covers these parameters."""

    @abstractmethod
    def check_first_fit(self, blueprint: Blueprint, n_trees: int) -> None:
        """Raise `Decline` if this fit would not repay making a trainer."""

    @abstractmethod
    def new_trainer(self, matrices: list[Any], fold: Fold) -> KernelTrainer:
        """Imports the kernel. `matrices` are the training rows and the queries."""

    @classmethod
    def fit(cls, kernel: Shortcut, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit:
        """A kernel gives the library's result on one thread, whose sums may differ from those on several.

        So what a kernel covers is fitted on one thread without it too: no score depends on whether it was loaded.
        """
        key = blueprint.key_without("n_estimators", *cls.booster_params)
        dataset = reused(fold, "dataset", key, lambda: cls(blueprint, fold), bytes_per_value=8)
        is_covered = False
        with fold.workspace.trying(kernel):
            dataset.check_kernel(blueprint, fold)
            if dataset.n_values > dataset.max_values:
                raise Decline(f"on more than {dataset.max_values:,} values, the library is about as fast")
            data, is_covered = kernel_input(fold, cls.takes_gaps), True
            return dataset._fit_with_kernel(kernel, blueprint, rounds, data, fold)
        return dataset.fit_with_library(blueprint, rounds, fold, one_thread=is_covered)

    def _fit_with_kernel(
        self, kernel: Shortcut, blueprint: Blueprint, rounds: int, data: KernelInput, fold: Fold
    ) -> StagedFit:
        n_trees, classes = rounds * self.params.get("num_class", 1), getattr(self.estimator, "classes_", None)
        if self._trainer is None:
            self.check_first_fit(blueprint, n_trees)
        if self._refusal is not None:
            raise Decline(self._refusal)
        case = 0 if classes is None else 2 if n_trees == rounds else 3, data.has_gaps
        fold.workspace.require(kernel, *case, seconds_saved=_SECONDS_SAVED_PER_TREE * n_trees, key=blueprint.key)
        with self._refusing_for_good(kernel):
            self._trainer = self._trainer or self.new_trainer(data.matrices, fold)
        n_checked, rows = min(rounds, self.rounds_checked), data.matrices[0][:_ROWS_CHECKED]
        booster = self.train(blueprint, n_checked, one_thread=True)  # it also rejects invalid values
        model = self._trainer.train(blueprint, rounds, booster)
        with self._refusing_for_good(kernel):
            scores = self.raw_scores(booster, csr_matrix(rows) if issparse(rows) else np.ascontiguousarray(rows))
            fold.workspace.require_match(kernel, None, lambda: model.has_training_scores(scores, n_checked))
        return model.staged(classes)

    @contextmanager
    def _refusing_for_good(self, kernel: Shortcut) -> Iterator[None]:
        """A `Decline` also holds for this dataset's later candidates."""
        try:
            yield
        except Decline as decline:
            self._refusal = Refusal.of(kernel.name, decline)
            raise


def require_covered(is_covered: Mapping[str, bool]) -> None:
    """Raise `Decline` for the first parameter whose value a kernel does not cover."""
    for name in is_covered:
        if not is_covered[name]:
            raise Decline(f"it does not cover this setting of {name}")


def shared_bins_match(cls: type[BoosterDataset], params: dict[str, Any]) -> bool:
    """Whether a candidate that trains on another's dataset predicts as its ordinary fit does."""
    fold, first = _fold(n_classes=2, has_gaps=False), Blueprint.of(cls.estimators[0](**_PARAMS, **params))
    second = first.replace(colsample_bytree=0.7, **_BOOSTER_PARAMS)
    ours = cls(first, fold).fit_with_library(second, _ROUNDS, fold, one_thread=True)
    return are_identical(ours.respond(_ROUNDS, "predict_proba", 0), fold.fit(second).respond("predict_proba", 0))


def kernel_matches(cls: type[BoosterDataset], params: dict[str, Any], n_classes: int, has_gaps: bool) -> bool:
    """Whether the kernel has the library's gains, raw scores and predictions."""
    fold, method = _fold(n_classes, has_gaps), "predict_proba" if n_classes else "predict"
    blueprint = Blueprint.of(cls.estimators[0 if n_classes else 1](**_PARAMS, **_BOOSTER_PARAMS, **params))
    dataset = cls(blueprint, fold)
    booster, theirs = dataset.train(blueprint, _ROUNDS, one_thread=True), fold.fit(blueprint)
    model = dataset.new_trainer([fold.X, *fold.queries], fold).train(blueprint, _ROUNDS, booster)
    gains, ours = model.trees.nodes["gain"][: model.trees.starts[-1]], model.staged(theirs.classes)
    return (
        are_identical(np.sort(gains[gains > 0]), np.sort(np.array(dataset.split_gains(booster), np.float32)))
        and are_identical(ours.respond(_ROUNDS, "decision_function", 0), dataset.raw_scores(booster, *fold.queries))
        and are_identical(ours.respond(_ROUNDS, method, 0), theirs.respond(method, 0))
    )


def _fold(n_classes: int, has_gaps: bool) -> Fold:
    """A column ties with its negative but for rounding, so the last bit of a gain decides which the query meets."""
    random = np.random.RandomState(0)
    levels, noise = random.randint(-3, 4, size=(120, 3)), random.normal(size=120)
    X = np.column_stack([levels, -levels, noise * (noise > 1), np.ones(120)])
    y = levels.sum(axis=1) + noise
    labels = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    # Single-precision gradients add up exactly in double precision, unless their sizes are far apart.
    weights = random.uniform(1, 3, len(y)) * np.where(np.arange(len(y)) % 3, 1, 1e-11)
    query = 2 * random.normal(size=X.shape)
    if has_gaps:  # the constant column now tells much, by its gaps alone
        X[noise < 0, -1] = X[::5, [0, 3]] = query[random.random(X.shape) < 0.2] = np.nan
    return fold_of(X, labels, query, sample_weight=weights)
