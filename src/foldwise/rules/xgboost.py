"""XGBoost: one fit for all numbers of rounds, on one matrix for all candidates. It is never seeded."""

from collections.abc import Hashable, Mapping
from ctypes import c_int
from functools import cache, partial
from numbers import Integral
from typing import Any

import numpy as np
import xgboost
from xgboost.core import _LIB, _check_call

from foldwise._sklearn.rebinding import rebound
from foldwise.basics.blueprint import Blueprint
from foldwise.basics.identity import value_key
from foldwise.rules.base import Decline, Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes
from foldwise.rules.rounds import RoundsRule, Run, is_count, kept

_MATRIX_PARAMETERS = (
    "missing",
    "enable_categorical",
    "feature_types",
    "feature_weights",
    "max_bin",
    "tree_method",
    "n_jobs",
)
_UNSHARED_PARAMETERS = ("callbacks", "updater", "process_type")


class XGBoostRule(RoundsRule):
    estimators = (xgboost.XGBClassifier, xgboost.XGBRegressor)
    shares = "one fit for all n_estimators and for depths never reached; one matrix for all candidates"
    limits = ("max_depth",)
    fit_params = ("sample_weight", "base_margin", "eval_set", "sample_weight_eval_set", "verbose")

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return {"importance_type": None}

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["booster"] not in (None, "gbtree"):
            raise Decline(f"booster={blueprint['booster']!r} revises its earlier rounds")
        if any(blueprint.get(name) is not None for name in _UNSHARED_PARAMETERS) or _has_functions(blueprint):
            raise Decline("callbacks, custom functions and updaters may depend on the number of rounds")
        if blueprint["device"] not in (None, "cpu"):
            raise Decline("only fits on the CPU are shared")
        if not isinstance(blueprint["random_state"], Integral | None):
            raise Decline("XGBoost draws a new seed from a random generator for every fit")
        if not (blueprint["n_estimators"] is None or is_count(blueprint["n_estimators"])):
            raise Decline("n_estimators is not a positive integer")
        return super().group(blueprint)

    def count(self, blueprint: Blueprint) -> int:
        return int(blueprint["n_estimators"] or blueprint.specimen.get_num_boosting_rounds())

    def limit(self, blueprint: Blueprint, name: str) -> float:
        return blueprint[name] if is_count(blueprint[name]) else 0

    def run(self, blueprint: Blueprint, fold: Fold) -> Run:
        model = blueprint.build()
        X, y, fit_params = fold.lend()
        if "eval_set" not in fit_params and not model.early_stopping_rounds and passes(_lean_fit_matches):
            key = value_key([blueprint[name] for name in _MATRIX_PARAMETERS])
            _fit_leanly(model, X, y, fit_params, partial(kept, fold, (__name__, key)))
        else:
            model.fit(X, y, **fit_params)

        def respond(rounds: int, method: str, query: int) -> Any:
            return getattr(model, method)(fold.queries[query], iteration_range=(0, _rounds_used(model, rounds)))

        return Run(respond, getattr(model, "classes_", None), partial(_extents, model.get_booster()))


def _has_functions(blueprint: Blueprint) -> bool:
    metrics = blueprint["eval_metric"]
    return any(map(callable, [blueprint["objective"], *(metrics if type(metrics) in (list, tuple) else [metrics])]))


def _fit_leanly(model: Any, X: Any, y: Any, fit_params: Mapping[str, Any], keep: Any) -> None:
    """The wrapper's own `fit`, with the matrix that `keep` hands out and a bare training loop."""
    create = model._create_dmatrix
    model._create_dmatrix = lambda **arguments: keep(partial(create, **arguments))
    try:
        _lean_fit(type(model))(model, X, y, **fit_params)
    finally:
        del model._create_dmatrix


@cache
def _lean_fit(cls: type) -> Any:
    return rebound(xgboost.XGBClassifier.fit if cls is xgboost.XGBClassifier else xgboost.XGBModel.fit, train=_train)


def _train(params: dict[str, Any], matrix: Any, rounds: int, **_: Any) -> Any:
    """`xgboost.train` compares the feature names in every round, and serialises the model at the end."""
    booster = xgboost.Booster(params, [matrix])
    booster.update(matrix, 0)
    for iteration in range(1, rounds):
        _check_call(_LIB.XGBoosterUpdateOneIter(booster.handle, c_int(iteration), matrix.handle))
    return booster


def _lean_fit_matches() -> bool:
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] > X[:, 1]
    ordinary, lean = (xgboost.XGBClassifier(n_estimators=3, subsample=0.8, n_jobs=1) for _ in range(2))
    _fit_leanly(lean, X, y, {}, lambda make: make())
    return np.array_equal(lean.predict_proba(X), ordinary.fit(X, y).predict_proba(X))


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
