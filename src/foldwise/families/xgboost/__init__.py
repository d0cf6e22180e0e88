"""XGBoost: one fit for all numbers of rounds, on one matrix for all candidates. It is never seeded."""

from collections.abc import Collection, Hashable, Mapping
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import xgboost

from foldwise.families.boosting import RoundsRule, StagedFit, is_count, kept
from foldwise.families.xgboost.compiled import compiled_run
from foldwise.families.xgboost.native import BOOSTER_PARAMETERS, Prepared, boosting_matches
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_UNSHARED_PARAMETERS = ("callbacks", "updater", "process_type")
# Not "approx", which leaves bins in the matrix that are weighted by one candidate's hessians.
_SHARING_A_MATRIX = (None, "auto", "hist", "exact")


class XGBoostRule(RoundsRule):
    estimators = (xgboost.XGBClassifier, xgboost.XGBRegressor)
    shares = "one fit for all n_estimators and for depths never reached; one matrix for all candidates"
    limits = ("max_depth",)
    fit_params = ("sample_weight", "base_margin", "eval_set", "sample_weight_eval_set", "verbose")

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return {"importance_type": None}

    def group(self, blueprint: Blueprint) -> Hashable:
        if reason := _obstacle(blueprint):
            raise Decline(reason)
        return super().group(blueprint)

    def count(self, blueprint: Blueprint) -> int:
        return int(blueprint["n_estimators"] or blueprint.prototype.get_num_boosting_rounds())

    def limit(self, blueprint: Blueprint, name: str) -> float:
        return blueprint[name] if is_count(blueprint[name]) else 0

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        evaluates = "eval_set" in fold.fit_params or blueprint["early_stopping_rounds"]
        if evaluates or blueprint["tree_method"] not in _SHARING_A_MATRIX or not passes(boosting_matches):
            return _run_of(fold.fit(blueprint).estimator, fold)
        key = blueprint.key_without(self.rounds, *BOOSTER_PARAMETERS)
        prepared = kept(fold, "bins", key, lambda: Prepared.of(blueprint.build(), *fold.fit_arguments()))
        rounds = self.count(blueprint)
        return compiled_run(prepared, blueprint, rounds, fold) or _run_of(prepared.fitted(blueprint, rounds), fold)


def _obstacle(blueprint: Blueprint) -> str | None:
    if blueprint["booster"] not in (None, "gbtree"):
        return f"booster={blueprint['booster']!r} revises its earlier rounds"
    if any(blueprint.get(name) is not None for name in _UNSHARED_PARAMETERS) or _has_functions(blueprint):
        return "callbacks, custom functions and updaters may depend on the number of rounds"
    if blueprint["device"] not in (None, "cpu"):
        return "only fits on the CPU are shared"
    if not isinstance(blueprint["random_state"], Integral | None):
        return "XGBoost draws a new seed from a random generator for every fit"
    if not (blueprint["n_estimators"] is None or is_count(blueprint["n_estimators"])):
        return "n_estimators is not a positive integer"
    return None


def _has_functions(blueprint: Blueprint) -> bool:
    metrics = blueprint["eval_metric"]
    listed = metrics if isinstance(metrics, list | tuple) else [metrics]
    return any(map(callable, [blueprint["objective"], *listed]))


def _run_of(model: Any, fold: Fold) -> StagedFit:
    def respond(rounds: int, method: str, query: int) -> Any:
        return getattr(model, method)(fold.queries[query], iteration_range=(0, _rounds_used(model, rounds)))

    # The exact method prunes, and a pruned tree no longer shows how deep it grew.
    extents = None if model.tree_method == "exact" else partial(_extents, model.get_booster())
    return StagedFit(respond, getattr(model, "classes_", None), extents)


def _rounds_used(model: Any, rounds: int) -> int:
    """How many rounds a fit of at most `rounds` predicts with: up to the best, under early stopping."""
    if not model.early_stopping_rounds:
        return rounds
    best = int(model.best_iteration)
    if best < rounds:
        return best + 1
    *_, metrics_of_last_set = model.evals_result().values()
    *_, history = metrics_of_last_set.values()
    pick = np.nanargmax if history[best] > history[0] else np.nanargmin
    return int(pick(history[:rounds])) + 1


def _extents(booster: Any, rounds: int) -> dict[str, float]:
    trees = booster[: min(rounds, booster.num_boosted_rounds())].get_dump()
    return {"max_depth": max(line.count("\t") for tree in trees for line in tree.splitlines())}


RULES = (XGBoostRule(),)
