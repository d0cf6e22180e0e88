"""LinearDiscriminantAnalysis: compute each class's mean and covariance once, then shrink and solve."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np
from scipy import linalg
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.multiclass import unique_labels

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import NumpyRule, ValidatedFold, declining_bad_data, fit_each
from foldwise.families.linear_model.rule import linear_fit
from foldwise.families.self_checks import matches_ordinary_fit, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.memory import SMALL_BYTES
from foldwise.rules.shortcuts import Shortcut


def _self_check() -> bool:
    return all(
        matches_ordinary_fit(_fit_group, LinearDiscriminantAnalysis(solver, 0.3), small_fold(n), ["predict_log_proba"])
        for solver, n in (("lsqr", 3), ("eigen", 2))
    )


COVARIANCES = Shortcut("shrinking shared covariances", _self_check, releases=(SKLEARN_RELEASES,))


class DiscriminantRule(NumpyRule):
    estimators = (LinearDiscriminantAnalysis,)
    shares = "validation, and each class's mean and covariance"
    free = ("shrinkage",)
    fit_params = ()
    shortcuts = (COVARIANCES,)

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["solver"] == "svd":
            raise Decline("the svd solver has no covariances to share")
        if blueprint["shrinkage"] == "auto" or blueprint["covariance_estimator"] is not None:
            raise Decline("the covariances come from an estimator of their own")
        if blueprint["priors"] is not None:
            raise Decline("priors are given")
        return blueprint.cls

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        fold.workspace.require(COVARIANCES)
        return _fit_group(group, fold)


def _fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
    elapsed = fold.workspace.stopwatch()
    data = ValidatedFold(group[0].build(), fold, {"accept_sparse": "csr"}, dtype=[np.float64, np.float32])
    with declining_bad_data():
        X, classes = data.X, unique_labels(data.y)
    _, codes, counts = np.unique(data.y, return_inverse=True, return_counts=True)
    if len(classes) < 2 or counts.min() < 2:
        raise Decline("the fold has one class, or a class of one row")
    # With fewer rows than features, a covariance is computed about as soon as it is read from memory.
    if (n_bytes := (len(classes) + 1) * X.shape[1] ** 2 * 8) > SMALL_BYTES + 2 * X.nbytes:
        raise Decline("the classes' covariances take more memory than they are worth")

    def fit(blueprint: Blueprint) -> Fit:
        elapsed, shrinkage = fold.workspace.stopwatch(), blueprint["shrinkage"]
        if (blueprint["n_components"] or 0) > min(len(classes) - 1, X.shape[1]):
            raise Decline("n_components is too large")
        within = np.zeros(covariances[0].shape)
        for prior, covariance in zip(priors, covariances, strict=True):
            within += prior * _shrunk(covariance, shrinkage)
        if blueprint["solver"] == "lsqr":
            coef = linalg.lstsq(within, means.T)[0].T
        else:
            eigenvalues, axes = linalg.eigh(_shrunk(total_covariance(), shrinkage) - within, within)
            axes = axes[:, eigenvalues.argsort()[::-1]]
            coef = np.dot(means, axes).dot(axes.T)
        intercept = np.log(priors) - 0.5 * np.dot(means, coef.T).diagonal()
        if len(classes) == 2:
            coef, intercept = np.diff(coef, axis=0).astype(X.dtype), np.diff(intercept).astype(X.dtype)
        fitted = linear_fit(coef, intercept, data.query, shared_seconds + elapsed(), classes)
        return replace(fitted, respond=partial(_respond_with_finite_logs, fitted))

    with fold.workspace.account.reserve(n_bytes):
        priors, means = counts.astype(X.dtype) / len(X), np.zeros((len(classes), X.shape[1]), X.dtype)
        np.add.at(means, codes, X)
        means /= counts[:, None]
        covariances = [_covariance(X[codes == code, :]) for code in range(len(classes))]
        total_covariance, shared_seconds = cache(partial(_covariance, X)), elapsed()
        yield from fit_each(group, fit)


def _covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T, bias=True))


def _shrunk(covariance: np.ndarray, shrinkage: float | None) -> np.ndarray:
    """As `sklearn.covariance.shrunk_covariance`, without its checks."""
    if shrinkage is None:
        return covariance
    size = len(covariance)
    shrunk = (1.0 - shrinkage) * covariance
    shrunk.flat[:: size + 1] += shrinkage * (covariance.trace() / size)
    return shrunk


def _respond_with_finite_logs(fit: Fit, method: str, query: int) -> np.ndarray:
    """Unlike the other linear models, this one never takes the logarithm of zero."""
    if method != "predict_log_proba":
        return fit.respond(method, query)
    probabilities = fit.respond("predict_proba", query)
    return np.log(np.where(probabilities == 0, np.finfo(probabilities.dtype).tiny, probabilities))


RULES = (DiscriminantRule(),)
