"""One fit for all numbers of rounds, on one matrix for all candidates. XGBoost is never seeded."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

from foldwise.compat.releases import Releases
from foldwise.families.boosting import RoundsRule, StagedFit, is_count
from foldwise.families.boosting.dataset import KERNEL_CASES, require_covered
from foldwise.families.boosting.self_check import kernel_matches, shared_bins_match
from foldwise.families.xgboost.dataset import XGBoostDataset, staged_fit
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

_CHECKED = {"n_jobs": 1, "min_child_weight": 0.1}

# Its self-check sees every failure, so it needs no list of releases.
SHARED_MATRIX = Shortcut("XGBoost's shared matrix", partial(shared_bins_match, XGBoostDataset, _CHECKED), releases=())
KERNEL = Shortcut(
    "the XGBoost kernel",
    partial(kernel_matches, XGBoostDataset, _CHECKED),
    cases=KERNEL_CASES,
    releases=(Releases("xgboost", ("3.2",)),),
    kernel="foldwise.families.xgboost.kernel",
)
# XGBoost samples columns with `std::shuffle`, which each C++ library does its own way.
COLUMN_SAMPLING_KERNEL = replace(
    KERNEL,
    name="the XGBoost kernel with colsample_bytree",
    self_check=partial(kernel_matches, XGBoostDataset, _CHECKED | {"colsample_bytree": 0.7}),
    platforms=("linux x86_64", "linux aarch64"),
)


class XGBoostRule(RoundsRule):
    estimators = XGBoostDataset.estimators
    shares = "one fit for all n_estimators and for depths never reached; one matrix for all candidates"
    limits = ("max_depth",)
    fit_params = ("sample_weight", "base_margin", "eval_set", "sample_weight_eval_set", "verbose")
    shortcuts = (SHARED_MATRIX, KERNEL, COLUMN_SAMPLING_KERNEL)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return {"importance_type": None}

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["booster"] not in (None, "gbtree"):
            raise Decline(f"booster={blueprint['booster']!r} revises its earlier rounds")
        metrics = blueprint["eval_metric"]
        functions = [blueprint["objective"], *(metrics if isinstance(metrics, list | tuple) else [metrics])]
        hooks = map(blueprint.get, ("callbacks", "updater", "process_type"))
        if any(map(callable, functions)) or any(hook is not None for hook in hooks):
            raise Decline("callbacks, custom functions and updaters may depend on the number of rounds")
        if blueprint["device"] not in (None, "cpu"):
            raise Decline("only fits on the CPU are shared")
        if not isinstance(blueprint["random_state"], Integral | None):
            raise Decline("XGBoost draws a new seed from a random generator for every fit")
        if not (blueprint["n_estimators"] is None or is_count(blueprint["n_estimators"])):
            raise Decline("n_estimators is not a positive integer")
        return super().group(blueprint)

    def count(self, blueprint: Blueprint) -> int:
        return int(blueprint["n_estimators"] or blueprint.prototype.get_num_boosting_rounds())

    def limit(self, blueprint: Blueprint, name: str) -> float:
        return blueprint[name] if is_count(blueprint[name]) else 0

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        kernel = KERNEL if blueprint["colsample_bytree"] in (None, 1) else COLUMN_SAMPLING_KERNEL
        try:
            if "eval_set" in fold.fit_params or blueprint["early_stopping_rounds"]:
                raise Decline("it does not cover eval_set or early stopping")
            # "approx" leaves bins in the matrix that are weighted by one candidate's hessians.
            require_covered({"tree_method": blueprint["tree_method"] in (None, "auto", "hist", "exact")})
            fold.workspace.require(SHARED_MATRIX)
        except Decline as decline:
            for shortcut in (SHARED_MATRIX, kernel):
                fold.workspace.skip(shortcut, decline)
            return staged_fit(fold.fit(blueprint).estimator, fold)
        return XGBoostDataset.fit(kernel, blueprint, self.count(blueprint), fold)
