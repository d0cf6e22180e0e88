"""A fold and a candidate in libsvm's terms, and the estimator's answers that follow from a solution."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight

from foldwise.compat.estimators import warn_as
from foldwise.compat.svm import MAX_ITER_WARNING, LibsvmModel, one_versus_rest
from foldwise.families.common import ValidatedFold, declining_bad_data
from foldwise.rules import Blueprint, Decline, Fit, Fold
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

    def solver_bytes(self, n_kept: int) -> int:
        """What the compiled solver needs: so many rows of the kernel matrix, and a state for each pair of classes."""
        n_rows, n_features = self.X.shape
        return n_rows * (4 * n_kept + _BYTES_PER_VARIABLE * max(self.n_classes, 2)) + _BYTES_PER_FEATURE * n_features

    def n_rows_in_budget(self) -> int:
        """How many rows of the kernel matrix can be kept."""
        n_rows = len(self.y)
        return min(n_rows, (self.fold.workspace.memory - self.solver_bytes(0)) // (4 * n_rows))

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


class SVMModel(NamedTuple):
    decision_values: Callable[[int], np.ndarray]
    """For a query's number: a column for each pair of classes, or one of predicted targets."""
    converged: bool
    seconds: float
    rough_decisions: Callable[[int], np.ndarray | None] = lambda _: None
    """Values with the same signs, where they come sooner."""


def solve_with_libsvm(problem: SVMProblem, parameters: SVMParameters) -> SVMModel:
    """For dense data."""
    if parameters.kernel.kernel == "precomputed" and problem.X.shape[0] != problem.X.shape[1]:
        raise Decline("the precomputed kernel is not square")
    options = parameters.solver._asdict() | {"C": parameters.C, "cache_size": parameters.cache_size}
    weights = {"class_weight": np.array(parameters.class_weight), "sample_weight": problem.sample_weight}
    elapsed = problem.fold.workspace.stopwatch()
    model = LibsvmModel(problem.cls, problem.X, problem.y, parameters.kernel._asdict(), **options, **weights)
    if not model.is_finite:
        raise Decline("the solution is not finite")
    return SVMModel(lambda query: model.decision_values(problem.queries[query]), model.converged, elapsed())


def as_fit(model: SVMModel, blueprint: Blueprint, classes: np.ndarray | None) -> Fit:
    if not model.converged:
        warn_as(blueprint.cls, MAX_ITER_WARNING.format(blueprint["max_iter"]), ConvergenceWarning)
    decision_values = cache(model.decision_values)

    def respond(method: str, query: int) -> np.ndarray:
        if method == "predict" and classes is None:
            return decision_values(query).flatten()
        if method == "predict" and classes is not None:
            rough = None if blueprint["break_ties"] else model.rough_decisions(query)
            return classes[_winners(decision_values(query) if rough is None else rough, blueprint, len(classes))]
        if method == "decision_function" and classes is not None:
            return _decision_function(decision_values(query), blueprint, len(classes))
        raise Decline(f"{method} needs an ordinary fit")

    return Fit(respond, model.seconds, classes)


def _decision_function(decisions: np.ndarray, blueprint: Blueprint, n_classes: int) -> np.ndarray:
    if n_classes == 2:
        return -decisions[:, 0]
    if blueprint["decision_function_shape"] == "ovo":
        return decisions.copy()
    return one_versus_rest(decisions, n_classes)


def _winners(decisions: np.ndarray, blueprint: Blueprint, n_classes: int) -> np.ndarray:
    first_wins = decisions > 0
    if n_classes == 2:
        return np.where(first_wins[:, 0], 0, 1)
    if blueprint["break_ties"]:
        return one_versus_rest(decisions, n_classes).argmax(axis=1)
    # Pairs come in the order of the upper triangle. Among equal counts, the first class wins.
    cells = np.where(first_wins, *np.triu_indices(n_classes, 1)) + n_classes * np.arange(len(decisions))[:, None]
    return np.bincount(cells.ravel(), minlength=len(cells) * n_classes).reshape(-1, n_classes).argmax(axis=1)
