"""LinearDiscriminantAnalysis: measure each class once, then shrink and solve for each candidate."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import validate_data

from foldwise.families.linear_model.responses import classifier_fit
from foldwise.families.max_iter import Member
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import checked_queries, declining_bad_data, require_numpy, sortable_labels
from foldwise.rules.base import Fit, Rule
from foldwise.rules.fold import SMALL_BYTES, Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint


class DiscriminantRule(Rule):
    estimators = (LinearDiscriminantAnalysis,)
    shares = "validation, and each class's mean and covariance"
    free = ("shrinkage",)
    fit_params = ()

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["solver"] == "svd":
            raise Decline("the svd solver has no covariances to share")
        if blueprint["shrinkage"] == "auto" or blueprint["covariance_estimator"] is not None:
            raise Decline("the covariances come from an estimator of their own")
        if blueprint["priors"] is not None:
            raise Decline("priors are given")
        return blueprint.cls

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(_discriminant_matches, "shrinking shared covariances")
        return _fit_members(list(enumerate(group)), fold)


def _fit_members(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    start, witness = perf_counter(), members[0][1].build()
    with declining_bad_data():
        X, y = validate_data(witness, fold.X, sortable_labels(fold.y), dtype=[np.float64, np.float32])
        classes = _Classes(X, y, fold.workspace.memory)
    queries = checked_queries(witness, fold, accept_sparse="csr")
    preparation = perf_counter() - start
    for position, blueprint in members:
        start = perf_counter()
        if (blueprint["n_components"] or 0) > min(len(classes.labels) - 1, X.shape[1]):
            continue
        try:
            coef, intercept = classes.separate(blueprint["solver"], blueprint["shrinkage"])
        except (ValueError, TypeError, ArithmeticError, Warning):  # a singular covariance, say
            continue
        fit = classifier_fit(coef, intercept, classes.labels, queries, preparation + perf_counter() - start)
        yield position, _with_finite_logs(fit)


class _Classes:
    """Each class's share of the rows, its mean and its covariance."""

    def __init__(self, X: np.ndarray, y: np.ndarray, memory: int) -> None:
        self.labels = unique_labels(y)
        _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        if len(counts) < 2 or counts.min() < 2:
            raise Decline("the fold has one class, or a class of one row")
        # With fewer rows than features, a covariance is computed about as soon as it is read from memory.
        if (len(counts) + 1) * X.shape[1] ** 2 * 8 > min(memory, SMALL_BYTES + 2 * X.nbytes):
            raise Decline("the classes' covariances take more memory than they are worth")
        self._X = X
        self._priors = counts.astype(X.dtype) / len(y)
        self._means = np.zeros((len(counts), X.shape[1]), X.dtype)
        np.add.at(self._means, codes, X)
        self._means /= counts[:, None]
        self._covariances = [_covariance(X[codes == code, :]) for code in range(len(counts))]

    def separate(self, solver: str, shrinkage: float | None) -> tuple[np.ndarray, np.ndarray]:
        """The estimator's `coef_` and `intercept_`."""
        coef = self._coefficients(solver, shrinkage)
        intercept = np.log(self._priors) - 0.5 * np.dot(self._means, coef.T).diagonal()
        if len(self.labels) > 2:
            return coef, intercept
        return np.diff(coef, axis=0).astype(self._X.dtype), np.diff(intercept).astype(self._X.dtype)

    def _coefficients(self, solver: str, shrinkage: float | None) -> np.ndarray:
        within = np.zeros(self._covariances[0].shape)
        for prior, covariance in zip(self._priors, self._covariances, strict=True):
            within += prior * _shrunk(covariance, shrinkage)
        if solver == "lsqr":
            return linalg.lstsq(within, self._means.T)[0].T
        separations, axes = linalg.eigh(_shrunk(self._overall, shrinkage) - within, within)
        axes = axes[:, separations.argsort()[::-1]]
        return np.dot(self._means, axes).dot(axes.T)

    @cached_property
    def _overall(self) -> np.ndarray:
        return _covariance(self._X)


def _covariance(rows: np.ndarray) -> np.ndarray:
    return np.atleast_2d(np.cov(rows.T, bias=True))


def _shrunk(covariance: np.ndarray, shrinkage: float | None) -> np.ndarray:
    """Moved towards the sphere of equal total variance."""
    if shrinkage is None:
        return covariance
    size = len(covariance)
    shrunk = (1.0 - shrinkage) * covariance
    shrunk.flat[:: size + 1] += shrinkage * (covariance.trace() / size)
    return shrunk


def _with_finite_logs(fit: Fit) -> Fit:
    """Unlike the other linear models, this one never takes the logarithm of zero."""

    def respond(method: str, query: int) -> np.ndarray:
        if method != "predict_log_proba":
            return fit.respond(method, query)
        probabilities = fit.respond("predict_proba", query)
        return np.log(np.where(probabilities == 0, np.finfo(probabilities.dtype).tiny, probabilities))

    return replace(fit, respond=respond)


def _discriminant_matches() -> bool:
    def matches(solver: str, n_classes: int) -> bool:
        fold = small_fold(n_classes)
        fold = replace(fold, workspace=replace(fold.workspace, account=MemoryAccount(2**20)))
        return mirrors(_fit_members, LinearDiscriminantAnalysis(solver, 0.3), fold, ["predict_log_proba"])

    return matches("lsqr", 3) and matches("eigen", 2)
