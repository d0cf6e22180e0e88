"""A fold and a candidate in the terms of a solver."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import copy_if_needed
from foldwise.utils.identity import value_key

LAYOUT: dict[str, Any] = {
    "dtype": np.float64,
    "order": "C",
    "accept_sparse": "csr",
    "accept_large_sparse": False,
}


class Kernel(NamedTuple):
    kernel: str
    gamma: float
    coef0: float
    degree: int


class Course(NamedTuple):
    """With the kernel, all that decides the solver's steps until it meets a bound."""

    tol: float
    shrinking: bool
    max_iter: int
    epsilon: float
    nu: float


class Settings(NamedTuple):
    """In sorted order, candidates that can share most come one after another."""

    kernel: Kernel
    course: Course
    class_weight: tuple[float, ...]
    C: float
    cache_size: float


class Model(NamedTuple):
    decide: Callable[[int], np.ndarray]
    """For a query's number: a column for each pair of classes, or one of predicted targets."""
    converged: bool
    seconds: float


class Problem:
    """A fold's data, validated once for all candidates."""

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        estimator = blueprint.cls()
        X, y, _ = fold.fit_arguments()
        self.cls, self.fold = blueprint.cls, fold
        self.X, self._labels = validate_data(estimator, X, y, **LAYOUT)
        self.queries = [validate_data(estimator, copy_if_needed(q, False), reset=False, **LAYOUT) for q in fold.queries]
        self.is_sparse = sparse.issparse(self.X)
        self.classes: np.ndarray | None = None
        targets = self._labels
        if is_classifier(estimator):
            self.classes, targets = _encode(self._labels)
        self.y = np.array(targets, dtype=np.float64)
        self.sample_weight = _positive_weights(fold.sample_weight, len(self.y))
        self._class_weights: dict[Any, tuple[float, ...]] = {}
        # The estimator chooses its solver before validation, which turns a sparse data frame into a matrix.
        if any(sparse.issparse(part) != self.is_sparse for part in (X, *self.queries)):
            raise Decline("the data is neither a sparse matrix nor dense throughout")

    def settings(self, blueprint: Blueprint) -> Settings:
        get = blueprint.get
        kernel = Kernel(get("kernel"), self._gamma(get("gamma")), float(get("coef0")), int(get("degree")))
        course = Course(
            float(get("tol")),
            bool(get("shrinking")),
            int(get("max_iter")),
            float(get("epsilon", 0)),
            float(get("nu", 0)),
        )
        class_weight = self._class_weight(get("class_weight"))
        return Settings(kernel, course, class_weight, float(get("C", 0)), float(get("cache_size")))

    def _gamma(self, gamma: Any) -> float:
        if not isinstance(gamma, str):
            return float(gamma)
        if gamma == "auto":
            return 1 / self.X.shape[1]
        return float(1 / (self.X.shape[1] * self._variance)) if self._variance else 1.0

    @cached_property
    def _variance(self) -> float:
        X = self.X
        return X.multiply(X).mean() - X.mean() ** 2 if self.is_sparse else X.var()

    def _class_weight(self, choice: Any) -> tuple[float, ...]:
        if choice is None:
            return () if self.classes is None else (1.0,) * len(self.classes)
        key = value_key(choice)
        if key not in self._class_weights:
            weights = compute_class_weight(choice, classes=self.classes, y=self._labels)
            self._class_weights[key] = tuple(_positive_weights(weights, len(weights)).tolist())
        return self._class_weights[key]


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise Decline("there is only one class")
    return classes, codes


def _positive_weights(weights: Any, length: int) -> np.ndarray:
    checked = np.ones(length) if weights is None else np.array(weights, dtype=np.float64)
    if checked.shape != (length,) or not ((checked > 0) & np.isfinite(checked)).all():
        raise Decline("some weights are not positive numbers")
    return checked
