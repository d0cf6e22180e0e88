"""Lasso and ElasticNet: validate and centre once, then descend from zero for each candidate."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from copy import deepcopy
from numbers import Number
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.linear_model import ElasticNet, Lasso, enet_path
from sklearn.utils.validation import check_array, validate_data

from foldwise.compat.linear_model import Centred, centre_for_descent, checked_weights
from foldwise.families.linear_model.base import LinearRule
from foldwise.families.linear_model.responses import regressor_fit
from foldwise.families.max_iter import Member, fit_until_converged
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import checked_queries, declining_bad_data
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import copy_if_needed

_SOLVER_SETTINGS = ("max_iter", "tol", "positive", "selection", "random_state")


class CoordinateDescentRule(LinearRule):
    estimators = (Lasso, ElasticNet)
    shares = "validation and centring; a converged fit serves larger max_iter"
    thread_safe = True

    def unread(self, blueprint: Blueprint) -> list[str]:
        return ["warm_start"] if blueprint["selection"] == "random" else ["warm_start", "random_state"]

    def group(self, blueprint: Blueprint) -> Hashable:
        if not isinstance(blueprint["precompute"], bool):
            raise Decline("precompute is not True or False")
        if not blueprint["copy_X"]:
            raise Decline("copy_X=False asks for the data to be centred in place")
        if blueprint["alpha"] == 0:
            raise Decline("alpha=0 draws the estimator's own advice")
        return blueprint.cls, bool(blueprint["fit_intercept"]), blueprint["precompute"]

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        super().check_data(X, y, fit_params)
        if isinstance(fit_params.get("sample_weight"), Number):
            raise Decline("sample_weight is a single number")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(_descent_matches, "the shared coordinate descent")
        return _fit_members(list(enumerate(group)), fold)


def _fit_members(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    start = perf_counter()
    witness = members[0][1].build()
    with declining_bad_data():
        data, arguments = _training_data(witness, fold)
    queries = checked_queries(witness, fold, accept_sparse=["csr", "csc", "coo"])
    preparation = perf_counter() - start

    def fit(blueprint: Blueprint) -> tuple[Fit, int]:
        start = perf_counter()
        coef, n_iter = _descend(blueprint, data, arguments)
        intercept = data.y_mean - data.X_mean @ coef.T if witness.fit_intercept else 0.0
        if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
            raise FloatingPointError("coordinate descent overflowed")
        return regressor_fit(coef, intercept, queries, preparation + perf_counter() - start), n_iter

    return fit_until_converged(members, fit)


def _training_data(witness: Any, fold: Fold) -> tuple[Centred, dict[str, Any]]:
    layout = {"accept_sparse": "csc", "accept_large_sparse": False, "order": "F", "copy": True}
    X, y = validate_data(
        witness,
        copy_if_needed(fold.X, False),
        fold.y,
        dtype=[np.float64, np.float32],
        multi_output=True,
        y_numeric=True,
        **layout,
    )
    y = check_array(y, order="F", dtype=X.dtype, ensure_2d=False)
    weights = fold.sample_weight
    if weights is not None:
        weights = checked_weights(weights, X)
        weights = weights * (len(weights) / weights.sum())
    return centre_for_descent(X, y, weights, witness.fit_intercept, witness.precompute)


def _descend(blueprint: Blueprint, data: Centred, arguments: dict[str, Any]) -> tuple[np.ndarray, int]:
    """The coefficients, a row for each target if there are several, and the most sweeps that one took."""
    settings = arguments | {name: blueprint[name] for name in _SOLVER_SETTINGS}
    settings |= {"alphas": [blueprint["alpha"]], "l1_ratio": blueprint.get("l1_ratio", 1.0)}
    settings["random_state"] = deepcopy(settings["random_state"])  # a generator must start afresh
    targets, moments = data.y.reshape(len(data.y), -1).T, settings.pop("Xy")
    coef, most_sweeps = np.empty((len(targets), data.X.shape[1]), data.X.dtype, order="F"), 0
    for row, target in enumerate(targets):
        Xy = None if moments is None else moments.reshape(len(moments), -1)[:, row]
        with config_context(skip_parameter_validation=True):
            _, path, _, sweeps = enet_path(data.X, target, Xy=Xy, return_n_iter=True, check_input=False, **settings)
        coef[row], most_sweeps = path[:, 0], max(most_sweeps, *sweeps)
    return coef[0] if len(coef) == 1 else coef, most_sweeps


def _descent_matches() -> bool:
    return mirrors(_fit_members, ElasticNet(0.01), small_fold(sample_weight=np.arange(1.0, 25.0)))
