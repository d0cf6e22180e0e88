"""One fit for all numbers of rounds, on one matrix for all candidates. XGBoost is never seeded."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost

from foldwise.compat.estimators import with_booster
from foldwise.compat.releases import Releases
from foldwise.compat.threads import openmp_threads
from foldwise.compat.xgboost import fit_without_training, train
from foldwise.families.boosting import RoundsRule, StagedFit, is_count
from foldwise.families.boosting.dataset import (
    GAP_CASES,
    KERNEL_CASES,
    MAX_VALUES,
    BoosterDataset,
    kernel_matches,
    require_covered,
    shared_bins_match,
)
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

if TYPE_CHECKING:
    from foldwise.families.xgboost.training import XGBoostTrainer

_MAX_VALUES_WITH_GAPS = 4_000_000  # any gap puts the library on a slower path
_TREES_OF_A_LONG_FIT = 50
_MAX_CACHED_HIST_NODE = 2**16  # in a larger tree, the library sums some histograms that it would have subtracted
_MAX_SAMPLED_COLUMNS = 200  # every tree shuffles all columns in Python, and sums the histograms of all
# With less, rounding residue in an empty bin could pass for a leaf's weight.
_MIN_CHILD_WEIGHT = 1e-3
_OBJECTIVES: dict[type, tuple[str, ...]] = {
    xgboost.XGBRegressor: ("reg:squarederror",),
    xgboost.XGBClassifier: ("binary:logistic", "multi:softprob"),
}
_IGNORED_BY_KERNEL = {
    *("n_estimators", "n_jobs", "verbosity", "eval_metric", "max_bin", "use_label_encoder"),
    *("booster", "device", "enable_categorical", "validate_parameters"),
}
_ONLY_VALUES = {"colsample_bylevel": 1, "colsample_bynode": 1, "max_delta_step": 0, "max_leaves": 0}

_CHECKED = {"n_jobs": 1, "min_child_weight": 0.1}


class XGBoostDataset(BoosterDataset):
    estimators = (xgboost.XGBClassifier, xgboost.XGBRegressor)
    booster_params = (
        *("learning_rate", "max_depth", "max_leaves", "grow_policy", "gamma", "min_child_weight", "max_delta_step"),
        *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode", "reg_alpha", "reg_lambda"),
        *("scale_pos_weight", "base_score", "random_state"),
    )
    rounds_checked = 2
    takes_gaps = True

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        super().__init__(blueprint, fold)
        self.params, self.matrix = fit_without_training(self.estimator, *fold.fit_arguments())
        if self.n_threads() == 1 and self.matrix.num_nonmissing() < self.matrix.num_row() * self.matrix.num_col():
            self.max_values = _MAX_VALUES_WITH_GAPS

    def n_threads(self) -> int:
        return self.estimator.n_jobs if is_count(self.estimator.n_jobs) else openmp_threads()

    def train(self, blueprint: Blueprint, rounds: int, *, one_thread: bool) -> xgboost.Booster:
        own = {name: blueprint[name] for name in self.booster_params} | ({"n_jobs": 1} if one_thread else {})
        with xgboost.config_context(verbosity=self.estimator.verbosity):
            return train(self.params | own, self.matrix, rounds)

    def raw_scores(self, booster: xgboost.Booster, X: Any) -> np.ndarray:
        return booster.inplace_predict(X, predict_type="margin", validate_features=False)

    def split_gains(self, booster: xgboost.Booster) -> list[str]:
        return re.findall(r"gain=([^,]+)", "".join(booster.get_dump(with_stats=True)))

    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold, *, one_thread: bool) -> StagedFit:
        return staged_fit(with_booster(self.estimator, self.train(blueprint, rounds, one_thread=one_thread)), fold)

    def check_kernel(self, blueprint: Blueprint, fold: Fold) -> None:
        given = {name: value for name, value in blueprint.params.items() if value is not None}
        depth, weight = given.get("max_depth", 6), given.get("min_child_weight", 1)
        require_covered(
            {name: name in _IGNORED_BY_KERNEL or name in self.booster_params for name in given}
            | {name: name in ("sample_weight", "verbose") for name in fold.fit_params}
            | {name: given.get(name, value) == value for name, value in _ONLY_VALUES.items()}
            | {
                "grow_policy": given.get("grow_policy", "depthwise") == "depthwise",
                "objective": self.params["objective"] in _OBJECTIVES[blueprint.cls],
                "tree_method": isinstance(self.matrix, xgboost.QuantileDMatrix),
                "missing": blueprint["missing"] != blueprint["missing"],  # NaN
                "n_jobs": type(given.get("n_jobs", 1)) is int,
                "max_depth": is_count(depth) and depth <= 30,
                "min_child_weight": isinstance(weight, Real) and float(weight) >= _MIN_CHILD_WEIGHT,
            }
        )
        if 2 * min(2 ** int(depth), self.matrix.num_row()) > _MAX_CACHED_HIST_NODE:
            raise Decline(f"a tree could have more than {_MAX_CACHED_HIST_NODE:,} nodes")
        if given.get("colsample_bytree", 1) != 1 and self.matrix.num_col() > _MAX_SAMPLED_COLUMNS:
            raise Decline(f"XGBoost is faster at sampling from more than {_MAX_SAMPLED_COLUMNS} columns")

    def check_first_fit(self, blueprint: Blueprint, n_trees: int) -> None:
        if self.n_values > MAX_VALUES and n_trees < _TREES_OF_A_LONG_FIT:
            raise Decline("binning so large a table again would take longer than so short a fit saves")

    def new_trainer(self, matrices: list[Any], fold: Fold) -> "XGBoostTrainer":
        from foldwise.families.xgboost.training import XGBoostTrainer

        return XGBoostTrainer(self.matrix, fold, matrices)


def staged_fit(estimator: Any, fold: Fold) -> StagedFit:
    def respond(rounds: int, method: str, query: int) -> Any:
        return getattr(estimator, method)(fold.queries[query], iteration_range=(0, _rounds_used(estimator, rounds)))

    # The exact method prunes, and a pruned tree no longer shows how deep it grew.
    tree_sizes = None if estimator.tree_method == "exact" else partial(_tree_sizes, estimator.get_booster())
    return StagedFit(respond, getattr(estimator, "classes_", None), tree_sizes)


def _rounds_used(estimator: Any, rounds: int) -> int:
    """How many rounds a fit of at most `rounds` predicts with: up to the best, under early stopping."""
    if not estimator.early_stopping_rounds:
        return rounds
    best = int(estimator.best_iteration)
    if best < rounds:
        return best + 1
    *_, metrics_of_last_set = estimator.evals_result().values()
    *_, history = metrics_of_last_set.values()
    pick = np.nanargmax if history[best] > history[0] else np.nanargmin
    return int(pick(history[:rounds])) + 1


def _tree_sizes(booster: Any, rounds: int) -> dict[str, float]:
    trees = booster[: min(rounds, booster.num_boosted_rounds())].get_dump()
    return {"max_depth": max(line.count("\t") for tree in trees for line in tree.splitlines())}


# Its self-check sees every failure, so it needs no list of releases.
SHARED_MATRIX = Shortcut("XGBoost's shared matrix", partial(shared_bins_match, XGBoostDataset, _CHECKED), releases=())
KERNEL = Shortcut(
    "the XGBoost kernel",
    partial(kernel_matches, XGBoostDataset, _CHECKED),
    cases=KERNEL_CASES + GAP_CASES,
    releases=(Releases("xgboost", ("3.2", "3.4")),),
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
        if any(blueprint.get(name) is not None for name in ("rate_drop", "one_drop", "skip_drop")):
            raise Decline("dropout revises earlier rounds")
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
