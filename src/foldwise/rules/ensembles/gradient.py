"""GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Mapping
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from foldwise._sklearn.ensembles import fit_gradient_booster, gradient_scores, respond_from_scores
from foldwise._sklearn.trees import Limits
from foldwise.basics.blueprint import Blueprint
from foldwise.basics.identity import value_key
from foldwise.rules.base import Needs
from foldwise.rules.ensembles.builders import KERNEL, Presorted, RoundBuilder, seconds_saved, usable_kernel
from foldwise.rules.ensembles.common import EnsembleRule, kernel_for, defaults, incremental_responder, refuse_user_code
from foldwise.rules.fold import Fold, Workspace
from foldwise.rules.probes import passes, require
from foldwise.rules.rounds import Run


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

    def run(self, blueprint: Blueprint, fold: Fold) -> Run:
        refuse_user_code(blueprint)
        require(_scores_match, "adding up trees round by round")
        kernel = kernel_for(KERNEL, fold, blueprint, seconds_saved(fold.X, self.count(blueprint)))
        if kernel and passes(_kernel_fit_matches):
            model = _fit_leanly(blueprint, fold, usable_kernel(kernel))
        elif passes(_lean_fit_matches):
            model = _fit_leanly(blueprint, fold, None)
        else:
            model = fold.fit(blueprint).estimator
        # A pruned tree no longer shows how deep it grew.
        extents = None if blueprint["ccp_alpha"] else partial(_extents, model)
        return Run(incremental_responder(model, fold, gradient_scores), getattr(model, "classes_", None), extents)


def _fit_leanly(blueprint: Blueprint, fold: Fold, kernel: Any) -> Any:
    builders: list[RoundBuilder] = []

    def build(X: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Any:
        if not builders:  # only now is `X` validated, and short of the rows for early stopping
            builders.append(_builder(blueprint, X, fold, kernel))
        return builders[0].build(y, weights, seed)

    model = blueprint.build()
    fit_gradient_booster(model, fold.lend(), build, kernel and kernel.newton_steps)
    return model


def _builder(blueprint: Blueprint, X: Any, fold: Fold, kernel: Any) -> RoundBuilder:
    limits = Limits.of(blueprint.params, X.shape)
    held_out = blueprint["n_iter_no_change"] and value_key(
        [blueprint["random_state"], blueprint["validation_fraction"]]
    )
    presorted = Presorted.of(kernel, X, limits, fold, (blueprint.cls, held_out))
    return RoundBuilder(X, limits, "squared_error", presorted, needs_means=blueprint["loss"] == "squared_error")


def _lean_fit_matches(kernel: Any = None) -> bool:
    for n_classes, n_rows in ((2, 300), (3, 30)):  # 300 rows make sums long enough to be split in halves
        X = np.random.default_rng(0).normal(size=(n_rows, 2))
        fold = Fold(X, np.arange(n_rows) % n_classes, (), {}, Workspace(Needs(None), 1, 2**20, lambda *_: iter(())))
        blueprint = Blueprint.of(GradientBoostingClassifier(n_estimators=2, subsample=0.9, random_state=0))
        ours, theirs = _fit_leanly(blueprint, fold, kernel), fold.fit(blueprint).estimator
        if not np.array_equal(ours.decision_function(X), theirs.decision_function(X)):
            return False
    return True


def _kernel_fit_matches() -> bool:
    return _lean_fit_matches(import_module(f"foldwise.kernels.{KERNEL}"))


def _extents(model: Any, rounds: int) -> dict[str, float]:
    return {"max_depth": max(tree.tree_.max_depth for tree in model.estimators_[:rounds].flat)}


def _scores_match() -> bool:
    X = np.random.default_rng(0).normal(size=(20, 2))
    short, long = (GradientBoostingClassifier(n_estimators=n, random_state=0).fit(X, X[:, 0] > X[:, 1]) for n in (1, 2))
    answer = respond_from_scores(long, gradient_scores(long, X).after(1), "predict_proba", X)
    return np.array_equal(answer, short.predict_proba(X))
