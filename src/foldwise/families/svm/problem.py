"""A fold and a candidate in libsvm's terms."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils.class_weight import compute_class_weight

from foldwise.families.validation import ValidatedFold, declining_bad_data
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.utils.identity import value_key

INPUT_CHECKS: dict[str, Any] = {"dtype": np.float64, "order": "C", "accept_sparse": "csr", "accept_large_sparse": False}
_BYTES_PER_VARIABLE = 200
_BYTES_PER_FEATURE = 24  # for the column pointers of sparse data, which can be very wide


class KernelParameters(NamedTuple):
    kernel: str
    gamma: float
    coef0: float
    degree: int


class SolverParameters(NamedTuple):
    """With the kernel, all that decides the solver's iterations until it meets a bound."""

    tol: float
    shrinking: bool
    max_iter: int
    epsilon: float
    nu: float


class SVMParameters(NamedTuple):
    """In sorted order, candidates that can share most come one after another."""

    kernel: KernelParameters
    solver: SolverParameters
    class_weight: tuple[float, ...]
    C: float
    cache_size: float


class SVMProblem:
    """A fold's data, validated once for all candidates."""

    def __init__(self, cls: type, fold: Fold) -> None:
        self.cls, self.fold, estimator = cls, fold, cls()
        data = ValidatedFold(estimator, fold, **INPUT_CHECKS)
        self.X, self._labels, self.is_sparse = data.X, data.in_given_dtype(data.y), sparse.issparse(data.X)
        self.classes: np.ndarray | None
        self.classes, targets = data.encode_labels() if is_classifier(estimator) else (None, data.y)
        self.n_classes = 0 if self.classes is None else len(self.classes)
        with declining_bad_data():
            self.queries = [data.query(number) for number in range(len(fold.queries))]
            self.y = np.array(targets, dtype=np.float64)
            self.sample_weight = _positive_weights(fold.sample_weight, len(self.y))
        self._class_weights = {value_key(None): (1.0,) * self.n_classes}
        if self.n_classes == 1:
            raise Decline("there is only one class")
        # The estimator chooses its solver before validation, which turns a sparse data frame into a matrix.
        if any(sparse.issparse(part) != self.is_sparse for part in (fold.X, *self.queries)):
            raise Decline("the data is neither a sparse matrix nor dense throughout")

    def parameters(self, blueprint: Blueprint) -> SVMParameters:
        get = blueprint.get
        kernel = KernelParameters(get("kernel"), self._gamma(get("gamma")), float(get("coef0")), int(get("degree")))
        stopping = float(get("tol")), bool(get("shrinking")), int(get("max_iter"))
        solver = SolverParameters(*stopping, float(get("epsilon", 0)), float(get("nu", 0)))
        class_weight = self._class_weight(get("class_weight"))
        return SVMParameters(kernel, solver, class_weight, float(get("C", 0)), float(get("cache_size")))

    @property
    def solver_bytes(self) -> int:
        """The most that the compiled solver can need: the whole kernel matrix, and a state for each pair of classes."""
        n_rows, n_features = self.X.shape
        return n_rows * (4 * n_rows + _BYTES_PER_VARIABLE * max(self.n_classes, 2)) + _BYTES_PER_FEATURE * n_features

    @property
    def seconds_per_kernel_value(self) -> float:
        """Roughly: a fixed part, and one for each stored entry of a row."""
        return 1e-8 + (5e-9 if self.is_sparse else 2e-10) * self.X.size / self.X.shape[0]

    def _gamma(self, gamma: float | str) -> float:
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
        if (key := value_key(choice)) not in self._class_weights:
            weights = compute_class_weight(choice, classes=self.classes, y=self._labels)
            self._class_weights[key] = tuple(_positive_weights(weights, len(weights)).tolist())
        return self._class_weights[key]


def _positive_weights(weights: Any, length: int) -> np.ndarray:
    checked = np.ones(length) if weights is None else np.array(weights, dtype=np.float64)
    if checked.shape != (length,) or not ((checked > 0) & np.isfinite(checked)).all():
        raise Decline("some weights are not positive numbers")
    return checked
