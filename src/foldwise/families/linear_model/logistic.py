"""LogisticRegression: L-BFGS is driven directly. With other solvers, the estimator fits data validated once."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from sklearn.linear_model import LogisticRegression

from foldwise.compat import logistic as compat
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import ValidatedFold, checked_weights, group_by, warnings_may_raise
from foldwise.families.linear_model.lbfgs import StoppingRule, minimize
from foldwise.families.linear_model.log_loss import LogLoss
from foldwise.families.linear_model.pointwise import KERNEL, CompiledPointwiseLoss, PointwiseLoss
from foldwise.families.linear_model.products import Products, products_for
from foldwise.families.linear_model.rule import LinearRule, linear_fit, validate_for_solver
from foldwise.families.self_checks import are_identical, matches_ordinary_fit, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs
from foldwise.rules.shortcuts import Shortcut
from foldwise.utils.identity import value_key

_SECONDS_SAVED_PER_ROW = 2e-7  # by the kernel, in a run of some 25 evaluations


def _self_check() -> bool:
    binary = LogisticRegression(C=30.0, class_weight="balanced")
    multinomial = LogisticRegression(max_iter=6, **{compat.STRENGTH_NAME: 30.0})
    return all(
        _objective_matches(n_classes)
        and matches_ordinary_fit(_fit_by_lbfgs, estimator, small_fold(n_classes), ("predict", "predict_proba"))
        for estimator, n_classes in ((binary, 2), (multinomial, 3))
    )


def _objective_matches(n_classes: int) -> bool:
    """A last bit seldom shows in a short fit, but in a long one it turns the line search."""
    fold, strength = small_fold(n_classes), 0.7
    X, y, weights = fold.X, fold.y.astype(float), fold.X[:, 0] + 0.5 if n_classes == 2 else None
    ours = LogLoss(Products(X), PointwiseLoss(y, n_classes, weights), fit_intercept=True)
    theirs = partial(compat.logistic_objective(n_classes), X=X, y=y, sample_weight=weights, l2_reg_strength=strength)
    points = list(np.sin(np.arange(12.0 * ours.size) ** 2).reshape(12, -1))
    return are_identical(ours.evaluate([strength] * len(points), points), list(map(theirs, points)))


LBFGS = Shortcut("the L-BFGS driver of logistic regression", _self_check, releases=(SKLEARN_RELEASES,))


class LogisticRule(LinearRule):
    estimators = (LogisticRegression,)
    shares = "validation; one L-BFGS run for all max_iter and tol, or a converged fit for larger max_iter"
    thread_safe = False  # liblinear has one random generator for the whole process
    shortcuts = (LBFGS, KERNEL)

    def unread(self, blueprint: Blueprint) -> list[str]:
        solver = blueprint["solver"]
        shuffles = solver == "liblinear" and (blueprint["dual"] or compat.penalty(blueprint.params) != "l2")
        is_read = {
            "random_state": shuffles or solver in ("sag", "saga"),
            "intercept_scaling": solver == "liblinear" and blueprint["fit_intercept"],
            "C": blueprint.get("penalty", "l2") is not None,
            "warm_start": False,
        }
        return [name for name, read in is_read.items() if not read]

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if compat.settings_warned_of(blueprint.params) and warnings_may_raise():
            raise Decline("the settings may cause a warning, and a filter raises warnings as errors")
        return {**super().canonical(blueprint, needs), **compat.implied_l1_ratio(blueprint.params)}

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["solver"] in ("auto", "newton-cd", "newton-cd-gram") and not _runs_lbfgs(blueprint):
            raise Decline("Newton's coordinate descent takes its data in another layout")
        return super().group(blueprint), _runs_lbfgs(blueprint), blueprint.get("multi_class")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        if _runs_lbfgs(group[0]) and fold.workspace.allows(LBFGS):
            return _fit_by_lbfgs(group, fold, may_compile=True)
        return super().fit(group, fold)


def _runs_lbfgs(blueprint: Blueprint) -> bool:
    """False also for the settings that L-BFGS rejects: those must meet the estimator's own error."""
    params = blueprint.params
    is_valid = compat.penalty(params) in ("l2", None) and not (
        compat.has_two_strengths(params) or compat.is_dual(params)
    )
    return is_valid and params["solver"] in ("lbfgs", "auto")


def _kernel_pays(group: Sequence[Blueprint], data: ValidatedFold, n_classes: int, fold: Fold) -> bool:
    if data.X.dtype != np.float64:
        return False
    n_runs = len({blueprint.key_without("max_iter", "tol") for blueprint in group})
    seconds_saved = n_runs * len(data.y) * (n_classes - 1) * _SECONDS_SAVED_PER_ROW
    return fold.workspace.allows(KERNEL, min(n_classes, 3), seconds_saved=seconds_saved, key=group[0].key)


def _fit_by_lbfgs(
    group: Sequence[Blueprint], fold: Fold, may_compile: bool = False
) -> Iterator[tuple[int, Fit | Exception]]:
    data = validate_for_solver(group[0], fold, compat.LBFGS_DTYPES)
    classes, codes = data.encode_labels()
    if len(classes) < 2:
        raise Decline("the fold has one class")
    if not compat.has_usual_loss(group[0].params, len(classes)):
        raise Decline("multi_class asks for another loss than the usual one")
    for settings, blueprint in {compat.settings_warned_of(each.params): each for each in group}.items():
        if settings:
            compat.warn_of_settings(blueprint.build(), len(classes))
    products = products_for(data.X, len(classes), fold.workspace)
    pointwise = (
        CompiledPointwiseLoss if may_compile and _kernel_pays(group, data, len(classes), fold) else PointwiseLoss
    )

    def build_loss(blueprint: Blueprint) -> LogLoss:
        weights, class_weight = checked_weights(fold.sample_weight, data.X, data.X.dtype), blueprint["class_weight"]
        if class_weight is not None:
            weights = np.ones(len(codes), data.X.dtype) if weights is None else weights
            by_class = compat.class_weights(class_weight, classes, data.y, weights)
            weights *= by_class[codes].astype(weights.dtype)
        if weights is not None and weights.sum() == 0:
            raise Decline("the weights add up to zero")
        return LogLoss(
            products, pointwise(codes.astype(data.X.dtype), len(classes), weights), bool(blueprint["fit_intercept"])
        )

    for alike in group_by(enumerate(group), lambda each: (value_key(each["class_weight"]), each["fit_intercept"])):
        runs = [
            {position: StoppingRule(each["max_iter"], float(each["tol"])) for position, each in run}
            for run in group_by(alike, lambda blueprint: blueprint.key_without("max_iter", "tol"))
        ]
        waiting = dict(alike)
        try:
            loss = build_loss(alike[0][1])
            strengths = [compat.l2_reg_strength(group[min(run)].params, float(loss.sw_sum)) for run in runs]
            for number, results in minimize(loss, list(zip(strengths, map(dict.values, runs), strict=True))):
                for position, stop in runs[number].items():
                    yield position, _as_fit(results[stop], stop.max_iter, loss, data, classes)
                    del waiting[position]
        except Exception as error:  # weights that do not suit the classes, say
            yield from ((position, error) for position in waiting)


def _as_fit(result: OptimizeResult, max_iter: int, loss: LogLoss, data: ValidatedFold, classes: Any) -> Fit | Warning:
    if result.status:
        try:
            compat.warn_unconverged(result, max_iter)
        except Warning as warning:  # a filter raises it
            return warning
    return linear_fit(*loss.model(result.x), data.query, data.seconds + result.seconds, classes)
