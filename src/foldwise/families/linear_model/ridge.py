"""Ridge and RidgeClassifier: centre and factorise what `alpha` does not touch, once.

One eigendecomposition for all alphas would be quicker still, but it rounds differently.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge, RidgeClassifier, ridge_regression
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_sample_weight

from foldwise.compat.linear_model import centre_for_ridge
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import ValidatedFold, checked_weights, declining_bad_data, fit_each
from foldwise.families.linear_model.rule import FLOATS, LinearRule, linear_fit
from foldwise.families.self_checks import matches_ordinary_fit, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.shortcuts import Shortcut

_SOLVER_SETTINGS = ("solver", "max_iter", "tol", "random_state")

DirectSolver = Callable[[np.floating], np.ndarray]
"""Gives the coefficients for an `alpha`, a row for each target."""


def _self_check(cls: type) -> bool:
    if cls is Ridge:
        return all(matches_ordinary_fit(_fit_group, Ridge(0.3, solver=name), small_fold()) for name in ("auto", "svd"))
    classifier = RidgeClassifier(0.3, class_weight="balanced")
    return matches_ordinary_fit(_fit_group, classifier, small_fold(3), ("predict", "decision_function"))


RIDGE = Shortcut(
    "the shared ridge solver", _self_check, cases=((Ridge,), (RidgeClassifier,)), releases=(SKLEARN_RELEASES,)
)


class RidgeRule(LinearRule):
    estimators = (Ridge, RidgeClassifier)
    shares = "validation, centring, and the Gram matrix or SVD"
    free = ("alpha",)
    shortcuts = (RIDGE,)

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

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        fold.workspace.require(RIDGE, group[0].cls)
        return _fit_group(group, fold)


def _fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
    elapsed, model = fold.workspace.stopwatch(), group[0].build()
    is_regressor = isinstance(model, Ridge)
    dtype = FLOATS if is_regressor else "numeric"
    data = ValidatedFold(model, fold, {}, dtype=dtype, multi_output=True, y_numeric=is_regressor)
    if data.X.dtype.kind == "f" and data.X.dtype not in FLOATS:
        raise Decline(f"the estimator computes in a precision of its own for {data.X.dtype}")
    X = data.X if data.X.dtype in FLOATS else data.X.astype(np.float64)
    with declining_bad_data():
        y, weights, classes = data.y, fold.sample_weight, None
        if not is_regressor:
            y, weights, classes = _as_regression(X, y, weights, model.class_weight)
        weights = checked_weights(weights, X, X.dtype)
        centred = centre_for_ridge(X, y, weights, model.fit_intercept)
    targets, shared_seconds = centred.y.reshape(len(y), -1), elapsed()

    @cache
    def factorise(method: Callable[[np.ndarray, np.ndarray], DirectSolver]) -> tuple[DirectSolver, float]:
        elapsed = fold.workspace.stopwatch()
        if weights is None:
            return method(centred.X, targets), elapsed()
        roots = np.sqrt(weights)[:, None]
        return method(centred.X * roots, targets * roots), elapsed()

    def fit(blueprint: Blueprint) -> Fit:
        method = {"auto": _cholesky, "cholesky": _cholesky, "svd": _svd}.get(blueprint["solver"])
        solve, seconds = factorise(method) if method else (None, 0.0)
        elapsed, alpha = fold.workspace.stopwatch(), blueprint["alpha"]
        if solve:
            coef = solve(X.dtype.type(alpha))
        else:
            settings = deepcopy({name: blueprint[name] for name in _SOLVER_SETTINGS})  # a generator starts afresh
            coef = ridge_regression(centred.X, centred.y, alpha, sample_weight=weights, check_input=False, **settings)
        coef = coef.ravel() if targets.shape[1] == 1 else coef
        intercept = centred.intercept(coef) if model.fit_intercept else 0.0
        return linear_fit(coef, intercept, data.query, shared_seconds + seconds + elapsed(), classes)

    return fit_each(group, fit)


def _as_regression(X: np.ndarray, y: np.ndarray, sample_weight: Any, class_weight: Any) -> tuple[Any, Any, Any]:
    """RidgeClassifier's targets of -1 and 1, its rows' weights, and its classes."""
    binarizer = LabelBinarizer(neg_label=-1)
    targets = binarizer.fit_transform(y)
    if y.ndim != 1 or len(binarizer.classes_) < 2:
        raise Decline("the target is not one column of two or more classes")
    weights = checked_weights(1.0 if sample_weight is None else sample_weight, X, X.dtype)
    return targets, weights * compute_sample_weight(class_weight, y) if class_weight else weights, binarizer.classes_


def _cholesky(X: np.ndarray, y: np.ndarray) -> DirectSolver:
    """The normal equations, or their dual where there are more features than rows."""
    is_wide = X.shape[1] > X.shape[0]
    gram, right_side = (X @ X.T, y) if is_wide else (X.T @ X, X.T @ y)

    def solve(alpha: np.floating) -> np.ndarray:
        penalised = gram.copy()
        penalised.flat[:: len(gram) + 1] += alpha
        try:
            solution = linalg.solve(penalised, right_side, assume_a="pos")
        except linalg.LinAlgError as error:
            raise Decline("the matrix is singular, so the estimator falls back on another solver") from error
        return (X.T @ solution if is_wide else solution).T

    return solve


def _svd(X: np.ndarray, y: np.ndarray) -> DirectSolver:
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    UTy = U.T @ y

    def solve(alpha: np.floating) -> np.ndarray:
        shrunk = np.divide(s, s**2 + alpha, out=np.zeros_like(s), where=s > 1e-15)
        return (Vt.T @ (shrunk[:, None] * UTy)).T

    return solve
