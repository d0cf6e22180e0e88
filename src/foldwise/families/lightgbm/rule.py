"""One fit for all numbers of rounds, on bins shared between candidates. LightGBM is never seeded."""

from collections.abc import Collection, Hashable, Mapping
from functools import partial
from math import inf
from numbers import Integral
from typing import Any

from foldwise.compat.releases import Releases
from foldwise.families.boosting import RoundsRule, StagedFit, is_count
from foldwise.families.boosting.dataset import KERNEL_CASES
from foldwise.families.boosting.self_check import kernel_matches, shared_bins_match
from foldwise.families.lightgbm.dataset import KERNEL_PARAMS, LightGBMDataset
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

_MAX_LEAVES = 131_072
# LightGBM takes any keyword, and most have aliases. These leave the rounds and the limits alone.
_KNOWN_KEYWORDS = """
    silent nthread min_data_in_leaf min_sum_hessian_in_leaf feature_pre_filter use_missing zero_as_missing
    is_unbalance num_class boost_from_average sigmoid alpha fair_c tweedie_variance_power poisson_max_delta_step
    reg_sqrt max_delta_step path_smooth extra_trees extra_seed feature_fraction_bynode colsample_bynode
    feature_fraction_seed bagging_seed data_random_seed data_sample_strategy top_rate other_rate cat_l2 cat_smooth
    max_cat_threshold max_cat_to_onehot min_data_per_group monotone_constraints interaction_constraints
"""
_KNOWN_PARAMS = KERNEL_PARAMS.union(_KNOWN_KEYWORDS.split())
_CHECKED = {"n_jobs": 1, "verbose": -1, "min_child_samples": 2, "subsample_freq": 2}

# Its self-check sees every failure, so it needs no list of releases.
SHARED_BINS = Shortcut("LightGBM's shared bins", partial(shared_bins_match, LightGBMDataset, _CHECKED), releases=())
KERNEL = Shortcut(
    "the LightGBM kernel",
    partial(kernel_matches, LightGBMDataset, _CHECKED | {"colsample_bytree": 0.7}),
    cases=KERNEL_CASES,
    releases=(Releases("lightgbm", ("4.7",)),),
    kernel="foldwise.families.lightgbm.kernel",
)


class LightGBMRule(RoundsRule):
    estimators = LightGBMDataset.estimators
    shares = "one fit for all n_estimators and for limits never reached; bins across candidates"
    limits = ("max_depth", "num_leaves")
    fit_params = ("sample_weight", "init_score", "feature_name", "categorical_feature")
    shortcuts = (SHARED_BINS, KERNEL)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if _why_unshared(blueprint):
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
        if reason := _why_unshared(blueprint):
            raise Decline(reason)
        return super().group(blueprint)

    def limit(self, blueprint: Blueprint, name: str) -> float:
        value = blueprint[name]
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) > _MAX_LEAVES:
            return 0
        if name == "max_depth":
            return int(value) if int(value) > 0 else inf
        return int(value) if int(value) > 1 else 0

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        fold.workspace.require(SHARED_BINS)
        return LightGBMDataset.fit(KERNEL, blueprint, self.count(blueprint), fold)


def _why_unshared(blueprint: Blueprint) -> str | None:
    if unknown := blueprint.params.keys() - _KNOWN_PARAMS:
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
