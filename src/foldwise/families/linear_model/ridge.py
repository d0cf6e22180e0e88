"""Ridge and RidgeClassifier: centre and factorise what `alpha` does not touch, once.

One eigendecomposition for all alphas would be quicker still, but it rounds differently.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge, RidgeClassifier, ridge_regression
from sklearn.utils.validation import validate_data

from foldwise.compat.linear_model import Centred, centre_for_ridge, checked_weights, ridge_classifier_data
from foldwise.families.linear_model.base import LinearRule
from foldwise.families.linear_model.responses import classifier_fit, regressor_fit
from foldwise.families.max_iter import Member
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import checked_queries, declining_bad_data, sortable_labels
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_SOLVER_SETTINGS = ("solver", "max_iter", "tol", "random_state")


class RidgeRule(LinearRule):
    estimators = (Ridge, RidgeClassifier)
    shares = "validation, centring, and the Gram matrix or SVD"
    free = ("alpha",)

    def unread(self, blueprint: Blueprint) -> list[str]:
        if blueprint["solver"] in ("cholesky", "svd"):
            return ["max_iter", "tol", "random_state"]
        return [] if blueprint["solver"] in ("sag", "saga") else ["random_state"]

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["positive"] or blueprint["solver"] == "lbfgs":
            raise Decline("the solver for positive coefficients has nothing to share")
        if not isinstance(blueprint["alpha"], Real):
            raise Decline("alpha is an array")
        if not blueprint["copy_X"]:
            raise Decline("copy_X=False asks for the data to be centred in place")
        return blueprint.key_without("alpha", *_SOLVER_SETTINGS)

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        super().check_data(X, y, fit_params)
        if sparse.issparse(X) or sparse.issparse(y):
            raise Decline("the solvers for sparse data have nothing to share")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(_regressor_matches if group[0].cls is Ridge else _classifier_matches, "the shared ridge solver")
        return _fit_members(list(enumerate(group)), fold)


def _fit_members(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    start = perf_counter()
    witness = members[0][1].build()
    with declining_bad_data():
        problem = _Problem(*_training_data(witness, fold))
    queries = checked_queries(witness, fold)
    preparation = perf_counter() - start
    for position, blueprint in members:
        try:
            coef, seconds = problem.solve(blueprint)
        except (ValueError, ArithmeticError, Warning):  # a singular matrix, say: the estimator has a fallback
            continue
        intercept = problem.data.y_mean - problem.data.X_mean @ coef.T if witness.fit_intercept else 0.0
        if isinstance(witness, RidgeClassifier):
            yield position, classifier_fit(coef, intercept, witness.classes_, queries, preparation + seconds)
        else:
            yield position, regressor_fit(coef, intercept, queries, preparation + seconds)


def _training_data(witness: Any, fold: Fold) -> tuple[Centred, np.ndarray | None]:
    weights = fold.sample_weight
    if isinstance(witness, RidgeClassifier):
        X, y, weights = ridge_classifier_data(witness, fold.X, sortable_labels(fold.y), weights)
        if np.ndim(fold.y) != 1 or len(witness.classes_) < 2:
            raise Decline("the target is not one column of two or more classes")
    else:
        X, y = validate_data(witness, fold.X, fold.y, dtype=[np.float64, np.float32], multi_output=True, y_numeric=True)
    if X.dtype not in (np.float64, np.float32):
        if X.dtype.kind == "f":
            raise Decline(f"the estimator computes in a precision of its own for {X.dtype}")
        X = X.astype(np.float64)
    weights = None if weights is None else checked_weights(weights, X)
    return centre_for_ridge(X, y, weights, witness.fit_intercept), weights


class _Cholesky:
    """The normal equations, or their dual where there are more features than rows."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self._X, self._is_wide = X, X.shape[1] > X.shape[0]
        self._gram = X @ X.T if self._is_wide else X.T @ X
        self._moments = y if self._is_wide else X.T @ y

    def solve(self, alpha: Any) -> np.ndarray:
        penalised = self._gram.copy()
        penalised.flat[:: len(penalised) + 1] += alpha
        solution = linalg.solve(penalised, self._moments, assume_a="pos")
        return (self._X.T @ solution if self._is_wide else solution).T


class _Svd:
    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        left, self._values, self._right = np.linalg.svd(X, full_matrices=False)
        self._projected = left.T @ y

    def solve(self, alpha: Any) -> np.ndarray:
        values = self._values
        shrunk = np.divide(values, values**2 + alpha, out=np.zeros_like(values), where=values > 1e-15)
        return (self._right.T @ (shrunk[:, None] * self._projected)).T


_DIRECT_METHODS: dict[str, type[_Cholesky | _Svd]] = {"auto": _Cholesky, "cholesky": _Cholesky, "svd": _Svd}


class _Problem:
    """One least-squares problem, to be solved for many penalties."""

    def __init__(self, data: Centred, weights: np.ndarray | None) -> None:
        self.data, self._weights = data, weights
        self._n_targets = data.y.size // len(data.y)
        self._prepared: dict[type, tuple[_Cholesky | _Svd, float]] = {}

    def solve(self, blueprint: Blueprint) -> tuple[np.ndarray, float]:
        """The coefficients, and the seconds that they would take alone."""
        method = _DIRECT_METHODS.get(blueprint["solver"])
        solver, shared_seconds = self._prepare(method) if method else (None, 0.0)
        start = perf_counter()
        coef = solver.solve(self.data.X.dtype.type(blueprint["alpha"])) if solver else self._iterate(blueprint)
        return coef.ravel() if self._n_targets == 1 else coef, shared_seconds + perf_counter() - start

    def _prepare(self, method: type[_Cholesky | _Svd]) -> tuple[_Cholesky | _Svd, float]:
        if method not in self._prepared:
            start, X, y = perf_counter(), self.data.X, self.data.y.reshape(-1, self._n_targets)
            if self._weights is not None:
                roots = np.sqrt(self._weights)[:, None]
                X, y = X * roots, y * roots
            self._prepared[method] = method(X, y), perf_counter() - start
        return self._prepared[method]

    def _iterate(self, blueprint: Blueprint) -> np.ndarray:
        settings = deepcopy({name: blueprint[name] for name in _SOLVER_SETTINGS})  # a generator starts afresh
        X, y, alpha = self.data.X, self.data.y, blueprint["alpha"]
        return ridge_regression(X, y, alpha, sample_weight=self._weights, check_input=False, **settings)


def _regressor_matches() -> bool:
    fold = small_fold()
    return all(mirrors(_fit_members, Ridge(0.3, solver=solver), fold) for solver in ("auto", "svd"))


def _classifier_matches() -> bool:
    estimator = RidgeClassifier(0.3, class_weight="balanced")
    return mirrors(_fit_members, estimator, small_fold(3), ("predict", "decision_function"))
