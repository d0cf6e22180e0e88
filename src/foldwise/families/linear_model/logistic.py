"""LogisticRegression: its default solver without the wrapping, and the others on data validated once."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

from foldwise.compat.linear_model import checked_weights, multinomial_objective, warn_unconverged
from foldwise.compat.releases import SINCE_1_10
from foldwise.families.linear_model.base import CheckedFold, LinearRule
from foldwise.families.linear_model.lbfgs import Stop, minimise
from foldwise.families.linear_model.log_loss import LogLoss
from foldwise.families.linear_model.responses import classifier_fit
from foldwise.families.max_iter import Member, partition
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import declining_bad_data, warnings_may_raise
from foldwise.rules.base import Fit, Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.identity import value_key

_UNSET = "deprecated"  # the default of `penalty` in scikit-learn 1.9; of `C`, `dual` and `intercept_scaling` in 1.10


class LogisticRule(LinearRule):
    estimators = (LogisticRegression,)
    shares = "validation; one L-BFGS run for all max_iter and tol, or a converged fit for larger max_iter"
    thread_safe = False  # liblinear has one random generator for the whole process

    def unread(self, blueprint: Blueprint) -> list[str]:
        solver = blueprint["solver"]
        shuffles = solver == "liblinear" and (blueprint["dual"] or _penalty(blueprint) != "l2")
        is_read = {
            "random_state": shuffles or solver in ("sag", "saga"),
            "intercept_scaling": solver == "liblinear" and blueprint["fit_intercept"],
            "C": blueprint.get("penalty", _UNSET) is not None,
            "warm_start": False,
        }
        return [name for name, read in is_read.items() if not read]

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if _may_warn(blueprint) and warnings_may_raise():
            raise Decline("the settings may draw a warning that is set to raise")
        changes = dict(super().canonical(blueprint, needs))
        if (penalty := blueprint.get("penalty", _UNSET)) in ("l1", "l2", None):
            changes["l1_ratio"] = 1.0 if penalty == "l1" else 0.0
        return changes

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["solver"] in ("auto", "newton-cd", "newton-cd-gram") and not _runs_lbfgs(blueprint):
            raise Decline("Newton's coordinate descent takes its data in another layout")
        return super().group(blueprint), _runs_lbfgs(blueprint)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        members = list(enumerate(group))
        if not _runs_lbfgs(group[0]):
            return CheckedFold(group[0], fold).fit_each(members)
        require(_lbfgs_matches, "the lean L-BFGS driver")
        return _fit_by_lbfgs(members, fold)


def _penalty(blueprint: Blueprint) -> str | None:
    if (penalty := blueprint.get("penalty", _UNSET)) != _UNSET:
        return penalty
    if blueprint["C"] == np.inf or (blueprint["C"] == _UNSET and blueprint["alpha"] == 0):
        return None
    return {None: "l2", 0: "l2", 1: "l1"}.get(blueprint["l1_ratio"], "elasticnet")


def _runs_lbfgs(blueprint: Blueprint) -> bool:
    """False also for the settings that L-BFGS rejects: those must meet the estimator's own error."""
    has_two_strengths = blueprint["C"] != _UNSET and blueprint.get("alpha", 1) != 1
    if has_two_strengths or blueprint["dual"] not in (False, _UNSET):
        return False
    return blueprint["solver"] in ("lbfgs", "auto") and _penalty(blueprint) in ("l2", None)


def _strength(blueprint: Blueprint, loss: LogLoss) -> float:
    if blueprint["C"] == _UNSET:
        return loss.strength_of_alpha(blueprint["alpha"])
    return loss.strength(np.inf if _penalty(blueprint) is None else blueprint["C"])


def _fit_by_lbfgs(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    with declining_bad_data():
        data = _Data(members[0][1], fold)
        for alike in partition(members, _deprecated_settings):
            _warn_of_settings(alike[0][1])
    for alike in partition(members, lambda b: (value_key(b["class_weight"]), b["fit_intercept"])):
        try:
            loss = data.loss(alike[0][1])
        except (ValueError, TypeError):  # weights that do not suit the rows or the classes
            continue
        for run in partition(alike, lambda blueprint: blueprint.key_without("max_iter", "tol")):
            yield from _fit_run(run, loss, data)


class _Data(CheckedFold):
    """A checked fold with its labels numbered."""

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        super().__init__(blueprint, fold)
        check_classification_targets(self.y)
        classes, self._codes = np.unique(self.y, return_inverse=True)
        self.classes = self.as_given(classes)
        if len(self.classes) < 2:
            raise Decline("the fold has one class")

    def loss(self, blueprint: Blueprint) -> LogLoss:
        weights, class_weight = self.sample_weight, blueprint["class_weight"]
        if weights is not None or class_weight is not None:
            weights = checked_weights(weights, self.X)
        if class_weight is not None:
            by_class = compute_class_weight(class_weight, classes=self.classes, y=self.y, sample_weight=weights)
            weights *= by_class[self._codes].astype(weights.dtype)
        return LogLoss(self.X, self._codes, len(self.classes), weights, bool(blueprint["fit_intercept"]))


def _fit_run(members: list[Member], loss: LogLoss, data: _Data) -> Iterator[tuple[int, Fit]]:
    first = members[0][1]
    stops = {position: Stop(blueprint["max_iter"], float(blueprint["tol"])) for position, blueprint in members}
    try:
        strength = _strength(first, loss)
        solutions = minimise(partial(loss.evaluate, strength), loss.size, loss.dtype, stops.values())
    except (ArithmeticError, Warning):  # weights that sum to zero, or a warning that is set to raise
        return
    for position, stop in stops.items():
        solution = solutions[stop]
        try:
            if solution.status:
                warn_unconverged(solution.status, solution.message, solution.n_iter, stop.max_iter)
        except Warning:
            continue
        seconds = data.seconds + solution.seconds
        yield position, classifier_fit(*loss.model(solution.point), data.classes, data.queries, seconds)


def _deprecated_settings(blueprint: Blueprint) -> tuple[Any, ...]:
    if "alpha" in blueprint:
        return *(blueprint[name] == _UNSET for name in ("C", "dual", "intercept_scaling")), blueprint["l1_ratio"]
    return blueprint.get("penalty", _UNSET), blueprint["l1_ratio"], blueprint.get("n_jobs")


def _may_warn(blueprint: Blueprint) -> bool:
    return _deprecated_settings(blueprint) not in ((_UNSET, 0, None), (True, True, True, 0))


def _warn_of_settings(blueprint: Blueprint) -> None:
    """Let the estimator word its own warnings, in a fit that has converged before it starts."""
    if _may_warn(blueprint):
        blueprint.build(class_weight=None).fit(np.zeros((2, 1)), [0, 1])


def _objective_matches() -> bool:
    """The value's last bit seldom shows in a short fit, but in a long one it turns the line search."""
    fold = small_fold(3)
    loss = LogLoss(fold.X, fold.y, 3, None, True)
    points = np.sin(np.arange(8.0 * loss.size) ** 2).reshape(8, -1)
    return all(
        loss.evaluate(2.0, point, np.empty(loss.size)) == multinomial_objective(fold.X, fold.y, 2.0, point)
        for point in points
    )


def _lbfgs_matches() -> bool:
    binary = LogisticRegression(C=30.0, class_weight="balanced")
    multinomial = LogisticRegression(max_iter=6, **{"alpha" if SINCE_1_10 else "C": 30.0})
    return _objective_matches() and all(
        mirrors(_fit_by_lbfgs, estimator, small_fold(n_classes), ("predict", "predict_proba"))
        for estimator, n_classes in ((binary, 2), (multinomial, 3))
    )
