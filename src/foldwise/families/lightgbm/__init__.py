"""LightGBM: one fit for all numbers of rounds, on bins shared between candidates. It is never seeded."""

import re
from collections.abc import Collection, Hashable, Mapping
from functools import partial
from math import inf
from numbers import Integral
from typing import Any

import lightgbm

from foldwise.families.boosting import RoundsRule, StagedFit, is_count, kept
from foldwise.families.lightgbm.compiled import compiled_run
from foldwise.families.lightgbm.native import BOOSTER_PARAMETERS, Prepared, boosting_matches
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_MOST_LEAVES = 131_072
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
_KNOWN_PARAMETERS = frozenset([*lightgbm.LGBMModel().get_params(), *BOOSTER_PARAMETERS, *_KNOWN_KEYWORDS.split()])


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

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        require(boosting_matches, "boosting on shared bins")
        key = blueprint.key_without(self.rounds, *BOOSTER_PARAMETERS)
        prepared = kept(fold, "bins", key, lambda: Prepared.of(blueprint.build(), *fold.fit_arguments()))
        rounds = self.count(blueprint)
        return compiled_run(prepared, blueprint, rounds, fold) or _run_of(*prepared.fitted(blueprint, rounds), fold)


def _run_of(model: Any, iterations: list[int], fold: Fold) -> StagedFit:
    def respond(rounds: int, method: str, query: int) -> Any:
        return getattr(model, method)(fold.queries[query], num_iteration=iterations[rounds - 1])

    return StagedFit(respond, getattr(model, "classes_", None), partial(_extents, model.booster_))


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


def _extents(booster: lightgbm.Booster, rounds: int) -> dict[str, float]:
    """From the model's text, which takes a fraction of the memory of `dump_model`."""
    text = booster.model_to_string(num_iteration=rounds)
    trees = re.findall(r"^left_child=(.*)\nright_child=(.*)$", text, re.MULTILINE)
    return {
        "max_depth": max(_depth(left.split(), right.split()) for left, right in trees),
        "num_leaves": max(len(left.split()) + 1 for left, _ in trees),
    }


def _depth(left: list[str], right: list[str]) -> int:
    """From the children of each split. A split comes after its parent, and leaves have negative numbers."""
    depths = {"0": 0}
    for split, children in enumerate(zip(left, right, strict=True)):
        depths |= dict.fromkeys(children, depths[str(split)] + 1)
    return max(depths.values())


RULES = (LightGBMRule(),)
