"""LightGBM: one fit for all numbers of rounds, on bins shared between candidates. It is never seeded."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import partial
from math import inf
from numbers import Integral
from typing import Any

import lightgbm
import numpy as np

from foldwise.basics.blueprint import Blueprint
from foldwise.rules.base import Decline, Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.rounds import RoundsRule, Run, is_count, kept

_MOST_LEAVES = 131_072
# Parameters that the wrapper hands on as they are, and that play no part in binning.
_BOOSTER_PARAMETERS = (
    "learning_rate",
    "num_leaves",
    "max_depth",
    "min_split_gain",
    "subsample",
    "subsample_freq",
    "colsample_bytree",
    "reg_alpha",
    "reg_lambda",
    "feature_fraction",
    "bagging_fraction",
    "bagging_freq",
    "lambda_l1",
    "lambda_l2",
    "min_gain_to_split",
)
# LightGBM takes any keyword, and most have aliases. These leave the rounds and the limits alone.
_KNOWN_KEYWORDS = """
    verbose verbosity silent metric seed num_threads nthread deterministic force_col_wise force_row_wise
    max_bin min_data_in_bin min_data_in_leaf min_sum_hessian_in_leaf feature_pre_filter use_missing
    zero_as_missing is_unbalance scale_pos_weight num_class boost_from_average sigmoid alpha fair_c
    tweedie_variance_power poisson_max_delta_step reg_sqrt max_delta_step path_smooth extra_trees extra_seed
    feature_fraction_bynode colsample_bynode feature_fraction_seed bagging_seed data_random_seed
    data_sample_strategy top_rate other_rate cat_l2 cat_smooth max_cat_threshold max_cat_to_onehot
    min_data_per_group monotone_constraints interaction_constraints
"""
_KNOWN_PARAMETERS = frozenset([*lightgbm.LGBMModel().get_params(), *_BOOSTER_PARAMETERS, *_KNOWN_KEYWORDS.split()])


class LightGBMRule(RoundsRule):
    estimators = (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)
    shares = "one fit for all n_estimators and for limits never reached; bins across candidates"
    limits = ("max_depth", "num_leaves")
    fit_params = ("sample_weight", "init_score", "feature_name", "categorical_feature")

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if _obstacle(blueprint):
            return {}
        changes: dict[str, Any] = {"importance_type": "split"}
        depth, leaves = (self.limit(blueprint, name) for name in self.limits)
        if leaves and depth >= leaves:
            changes["max_depth"] = -1
        elif 0 < depth < int(leaves).bit_length():
            changes["num_leaves"] = 2 ** int(depth)
        if _ignores_subsample(blueprint):
            changes["subsample"] = 1.0
        return changes

    def group(self, blueprint: Blueprint) -> Hashable:
        if reason := _obstacle(blueprint):
            raise Decline(reason)
        return super().group(blueprint)

    def limit(self, blueprint: Blueprint, name: str) -> float:
        value = blueprint[name]
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) > _MOST_LEAVES:
            return 0
        if name == "max_depth":
            return int(value) if int(value) > 0 else inf
        return int(value) if int(value) > 1 else 0

    def run(self, blueprint: Blueprint, fold: Fold) -> Run:
        require(_boosting_matches, "boosting on shared bins")
        key = blueprint.key_without(self.rounds, *_BOOSTER_PARAMETERS)
        bins = kept(fold, key, lambda: _Bins.of(blueprint.build(), *fold.lend()))
        model, iterations = bins.boost(blueprint.params, self.count(blueprint))

        def respond(rounds: int, method: str, query: int) -> Any:
            return getattr(model, method)(fold.queries[query], num_iteration=iterations[rounds - 1])

        return Run(respond, getattr(model, "classes_", None), partial(_extents, model.booster_))


def _obstacle(blueprint: Blueprint) -> str | None:
    if unknown := blueprint.params.keys() - _KNOWN_PARAMETERS:
        return f"{min(unknown)} is not known to leave the earlier rounds as they are"
    if blueprint["boosting_type"] not in ("gbdt", "goss", "rf"):
        return f"boosting_type={blueprint['boosting_type']!r} revises its earlier rounds"
    if callable(blueprint["objective"]):
        return "a custom objective may depend on the number of rounds"
    if not is_count(blueprint["n_estimators"]):
        return "n_estimators is not a positive integer"
    return None


def _ignores_subsample(blueprint: Blueprint) -> bool:
    fraction, frequency = blueprint["subsample"], blueprint["subsample_freq"]
    never_bags = type(frequency) is int and frequency == 0 and "bagging_freq" not in blueprint
    return never_bags and blueprint["boosting_type"] == "gbdt" and isinstance(fraction, float) and 0 < fraction <= 1


@dataclass(frozen=True)
class _Bins:
    """What a fit of one round leaves behind: the checked and binned data, and a wrapper that can predict."""

    model: Any
    dataset: lightgbm.Dataset
    native_params: dict[str, Any]

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, fit_params: Mapping[str, Any]) -> "_Bins":
        seen = []
        model.set_params(n_estimators=1)
        model.fit(X, y, callbacks=[lambda state: seen.append((state.model.train_set, state.params))], **fit_params)
        return cls(model, *seen[0])

    def boost(self, params: Mapping[str, Any], rounds: int) -> tuple[Any, list[int]]:
        """A fitted wrapper, and its iterations after each round: one that finds no split adds none.

        Unlike `lightgbm.train`, this does not end by writing the model out as text and parsing it again.
        """
        native_params = {name: v for name, v in self.native_params.items() if name not in _BOOSTER_PARAMETERS}
        native_params |= {name: params[name] for name in _BOOSTER_PARAMETERS if name in params}
        booster = lightgbm.Booster(native_params, self.dataset)
        iterations = []
        for _ in range(rounds):
            booster.update()
            iterations.append(booster.current_iteration())
        model = copy.copy(self.model)
        model._Booster = booster
        return model, iterations


def _boosting_matches() -> bool:
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] + X[:, 1]
    first = Blueprint.of(lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=5, n_jobs=1, verbose=-1))
    second = first.replace(learning_rate=0.3, colsample_bytree=0.7)
    model, _ = _Bins.of(first.build(), X, y, {}).boost(second.params, 3)
    return np.array_equal(model.predict(X), second.build().fit(X, y).predict(X))


def _extents(booster: lightgbm.Booster, rounds: int) -> dict[str, float]:
    trees = booster.dump_model(num_iteration=rounds)["tree_info"]
    return {
        "max_depth": max(_depth(tree["tree_structure"]) for tree in trees),
        "num_leaves": max(tree["num_leaves"] for tree in trees),
    }


def _depth(root: dict[str, Any]) -> int:
    depth, level = 0, [root]
    while level := [node[side] for node in level for side in ("left_child", "right_child") if side in node]:
        depth += 1
    return depth


RULES = (LightGBMRule(),)
