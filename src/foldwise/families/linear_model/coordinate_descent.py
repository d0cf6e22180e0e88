"""Lasso and ElasticNet: validate and centre once, then descend from zero for each candidate."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from numbers import Number
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import ElasticNet, Lasso, enet_path
from sklearn.utils.validation import check_array

from foldwise.compat.linear_model import Centred, centre_for_descent
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import ValidatedFold, checked_weights, declining_bad_data, fit_until_converged
from foldwise.families.linear_model.rule import FLOATS, LinearRule, linear_fit
from foldwise.families.self_checks import matches_ordinary_fit, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.shortcuts import Shortcut

_SOLVER_SETTINGS = ("max_iter", "tol", "positive", "selection", "random_state")
_LAYOUT: dict[str, Any] = {"accept_sparse": "csc", "accept_large_sparse": False, "order": "F", "dtype": FLOATS}


def _self_check() -> bool:
    return matches_ordinary_fit(_fit_group, ElasticNet(0.01), small_fold(sample_weight=np.arange(1.0, 25.0)))


DESCENT = Shortcut("coordinate descent on data centred once", _self_check, releases=(SKLEARN_RELEASES,))


class CoordinateDescentRule(LinearRule):
    estimators = (Lasso, ElasticNet)
    shares = "validation and centring; a converged fit serves larger max_iter"
    thread_safe = True
    shortcuts = (DESCENT,)

    def unread(self, blueprint: Blueprint) -> list[str]:
        return ["warm_start"] if blueprint["selection"] == "random" else ["warm_start", "random_state"]

    def group(self, blueprint: Blueprint) -> Hashable:
        if not isinstance(blueprint["precompute"], bool):
            raise Decline("precompute is not True or False")
        if not blueprint["copy_X"]:
            raise Decline("copy_X=False asks for the data to be centred in place")
        if blueprint["alpha"] == 0:
            raise Decline("the estimator warns against alpha=0")
        return blueprint.cls, bool(blueprint["fit_intercept"]), blueprint["precompute"]

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        super().check_data(X, y, fit_params)
        if isinstance(fit_params.get("sample_weight"), Number):
            raise Decline("sample_weight is a single number")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        fold.workspace.require(DESCENT)
        return _fit_group(group, fold)


def _fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
    elapsed, model = fold.workspace.stopwatch(), group[0].build()
    query_checks = {"accept_sparse": ["csr", "csc", "coo"]}
    data = ValidatedFold(model, fold, query_checks, copy=True, multi_output=True, y_numeric=True, **_LAYOUT)
    with declining_bad_data():
        y = check_array(data.y, order="F", dtype=data.X.dtype, ensure_2d=False)
        if (weights := checked_weights(fold.sample_weight, data.X, y.dtype)) is not None:
            weights = weights * (len(weights) / weights.sum())
        centred, arguments = centre_for_descent(data.X, y, weights, model.fit_intercept, model.precompute)
    shared_seconds = elapsed()

    def fit(blueprint: Blueprint) -> tuple[Fit, int]:
        elapsed = fold.workspace.stopwatch()
        coef, n_iter = _descend(blueprint, centred, arguments)
        intercept = centred.intercept(coef) if model.fit_intercept else 0.0
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise Decline("the coefficients overflow")
        return linear_fit(coef, intercept, data.query, shared_seconds + elapsed(), None), n_iter

    return fit_until_converged(group, fit)


def _descend(blueprint: Blueprint, data: Centred, arguments: dict[str, Any]) -> tuple[np.ndarray, int]:
    """The coefficients, a row for each target if there are several, and the most iterations that one took."""
    settings = arguments | deepcopy({name: blueprint[name] for name in _SOLVER_SETTINGS})  # a generator starts afresh
    settings |= {"alphas": [blueprint["alpha"]], "l1_ratio": blueprint.get("l1_ratio", 1.0)}
    targets, all_Xy = data.y.reshape(len(data.y), -1).T, settings.pop("Xy")
    coef, max_n_iter = np.empty((len(targets), data.X.shape[1]), data.X.dtype, order="F"), 0
    for row, target in enumerate(targets):
        Xy = None if all_Xy is None else all_Xy.reshape(len(all_Xy), -1)[:, row]
        with config_context(skip_parameter_validation=True):
            _, path, _, n_iter = enet_path(data.X, target, Xy=Xy, return_n_iter=True, check_input=False, **settings)
        coef[row], max_n_iter = path[:, 0], max(max_n_iter, *n_iter)
    return coef[0] if len(coef) == 1 else coef, max_n_iter
