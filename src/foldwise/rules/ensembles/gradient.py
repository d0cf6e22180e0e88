"""GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from foldwise._sklearn.ensembles import gradient_scores, respond_from_scores
from foldwise.basics.blueprint import Blueprint
from foldwise.rules.base import Needs
from foldwise.rules.ensembles.common import EnsembleRule, defaults, incremental_responder, refuse_user_code
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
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
        model = fold.fit(blueprint).estimator
        # A pruned tree no longer shows how deep it grew.
        extents = None if blueprint["ccp_alpha"] else partial(_extents, model)
        return Run(
            incremental_responder(model, fold, gradient_scores), getattr(model, "classes_", None), extents
        )


def _extents(model: Any, rounds: int) -> dict[str, float]:
    return {"max_depth": max(tree.tree_.max_depth for tree in model.estimators_[:rounds].flat)}


def _scores_match() -> bool:
    X = np.random.default_rng(0).normal(size=(20, 2))
    short, long = (
        GradientBoostingClassifier(n_estimators=n, random_state=0).fit(X, X[:, 0] > X[:, 1]) for n in (1, 2)
    )
    answer = respond_from_scores(long, gradient_scores(long, X).after(1), "predict_proba", X)
    return np.array_equal(answer, short.predict_proba(X))
