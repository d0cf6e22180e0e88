"""GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Collection, Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from foldwise.compat.ensemble import fit_gradient_booster, gradient_stages
from foldwise.compat.tree import Limits
from foldwise.families.boosting import StagedFit, self_check_fold, with_arrays
from foldwise.families.ensemble.builders import KERNEL, Presorted, RoundBuilder, tree_kernel
from foldwise.families.ensemble.common import (
    EnsembleRule,
    defaults,
    incremental_responder,
    refuse_user_code,
    require_finite,
)
from foldwise.families.self_checks import small_fold
from foldwise.jit.loading import MODULES
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes, require
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.identity import value_key


class GradientBoostingRule(EnsembleRule):
    estimators = (GradientBoostingClassifier, GradientBoostingRegressor)
    shares = "one fit for all n_estimators and for depths never reached; sorted columns across candidates"
    limits = ("max_depth",)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        idle = ["warm_start"]
        if blueprint["n_iter_no_change"] is None:
            idle += ["tol", "validation_fraction"]
        if blueprint["loss"] in ("squared_error", "absolute_error"):
            idle.append("alpha")
        return defaults(blueprint, idle)

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        refuse_user_code(blueprint)
        require_finite(fold)
        require(_scores_match, "adding up trees round by round")
        if blueprint["init"] is None:
            fold = with_arrays(fold)
        kernel = tree_kernel(fold, blueprint, _kernel_fit_matches)
        if kernel or passes(_lean_fit_matches):
            model = _fit_leanly(blueprint, fold, kernel)
        else:
            model = fold.fit(blueprint).estimator
        # A pruned tree no longer shows how deep it grew.
        extents = None if blueprint["ccp_alpha"] else partial(_extents, model)
        return StagedFit(incremental_responder(model, fold, gradient_stages), getattr(model, "classes_", None), extents)


def _fit_leanly(blueprint: Blueprint, fold: Fold, kernel: Any) -> Any:
    builders: list[RoundBuilder] = []

    def build(X: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        if not builders:  # only now is `X` validated, and short of the rows for early stopping
            builders.append(_builder(blueprint, X, fold, kernel))
        return builders[0].build(y, weights, seed)

    model = blueprint.build()
    fit_gradient_booster(model, fold.fit_arguments(), build, kernel and kernel.newton_steps)
    return model


def _builder(blueprint: Blueprint, X: Any, fold: Fold, kernel: Any) -> RoundBuilder:
    limits = Limits.of(blueprint.params, X.shape)
    held_out = blueprint["n_iter_no_change"] and value_key(
        [blueprint["random_state"], blueprint["validation_fraction"]]
    )
    presorted = Presorted.of(kernel, X, limits, fold, (blueprint.cls, held_out))
    return RoundBuilder(X, limits, "squared_error", presorted, needs_means=blueprint["loss"] == "squared_error")


def _lean_fit_matches(kernel: Any = None) -> bool:
    blueprint = Blueprint.of(GradientBoostingClassifier(n_estimators=2, subsample=0.9, random_state=0))
    for fold in map(self_check_fold, (2, 3)):
        ours = _fit_leanly(blueprint, fold, kernel).decision_function(fold.queries[0])
        if not np.array_equal(ours, fold.fit(blueprint).respond("decision_function", 0)):
            return False
    return True


def _kernel_fit_matches() -> bool:
    return _lean_fit_matches(import_module(MODULES[KERNEL]))


def _extents(model: Any, rounds: int) -> dict[str, float]:
    return {"max_depth": max(tree.tree_.max_depth for tree in model.estimators_[:rounds].flat)}


def _scores_match() -> bool:
    fold = small_fold(n_classes=2)
    short, long = (fold.fit(Blueprint.of(GradientBoostingClassifier(n_estimators=n, random_state=0))) for n in (1, 2))
    respond = incremental_responder(long.estimator, fold, gradient_stages)
    return np.array_equal(respond(1, "predict_proba", 0), short.respond("predict_proba", 0))
