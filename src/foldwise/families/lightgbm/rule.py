"""One fit for all numbers of rounds, on bins shared between candidates. LightGBM is never seeded."""

import math
import re
from collections.abc import Collection, Hashable, Mapping
from functools import partial
from math import inf
from numbers import Integral
from typing import TYPE_CHECKING, Any

import lightgbm
import numpy as np

from foldwise.compat.estimators import with_booster
from foldwise.compat.lightgbm import requested_threads
from foldwise.compat.releases import Releases
from foldwise.compat.threads import openmp_threads, within_thread_share
from foldwise.families.boosting import RoundsRule, StagedFit, is_count
from foldwise.families.boosting.dataset import (
    KERNEL_CASES,
    BoosterDataset,
    kernel_matches,
    require_covered,
    shared_bins_match,
)
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

if TYPE_CHECKING:
    from foldwise.families.lightgbm.training import LightGBMTrainer

_BOOSTER_PARAMS = (
    *("learning_rate", "num_leaves", "max_depth", "min_split_gain", "subsample", "subsample_freq"),
    *("colsample_bytree", "reg_alpha", "reg_lambda", "feature_fraction", "bagging_fraction", "bagging_freq"),
    *("lambda_l1", "lambda_l2", "min_gain_to_split"),
)
KERNEL_PARAMS = {
    *(*lightgbm.LGBMModel().get_params(), *_BOOSTER_PARAMS, "scale_pos_weight", "seed", "metric", "verbose"),
    *("verbosity", "max_bin", "min_data_in_bin", "num_threads", "deterministic", "force_col_wise", "force_row_wise"),
}
_OBJECTIVES: dict[type, tuple[str, ...]] = {
    lightgbm.LGBMRegressor: ("regression",),
    lightgbm.LGBMClassifier: ("binary", "multiclass"),
}
# With less, rounding residue in an empty bin could pass for a leaf's weight.
_MIN_CHILD_WEIGHT = 1e-6
# The edges of the bins come out of the library byte by byte, which a short fit repays only for few bins.
_FEW_BINS, _LEAVES_OF_A_LONG_FIT = 2000, 1500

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


class LightGBMDataset(BoosterDataset):
    estimators = (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)
    booster_params = _BOOSTER_PARAMS
    rounds_checked = 3

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        """A fit of one round checks and bins the data, and leaves an estimator that can predict."""
        super().__init__(blueprint, fold)
        X, y, fit_params = fold.fit_arguments()
        seen, self._n_threads = [], self.n_threads()
        one_is_enough = self.n_values <= self.max_values and is_count(self._n_threads)  # to bin and to predict
        self.estimator.set_params(n_estimators=1, num_threads=1 if one_is_enough else self._n_threads)
        self.estimator.fit(X, y, callbacks=[lambda env: seen.append((env.model.train_set, env.params))], **fit_params)
        self.train_set, self.params = seen[0]

    def n_threads(self) -> Any:
        """LightGBM overrides a worker's limit, and then stalls as its threads wait for the other workers' cores."""
        requested = requested_threads(self.estimator)
        exceeds_share = is_count(requested) and within_thread_share(requested) < requested
        return min(requested, openmp_threads()) if exceeds_share else requested

    def train(self, blueprint: Blueprint, rounds: int, *, one_thread: bool) -> lightgbm.Booster:
        common = {name: value for name, value in self.params.items() if name not in _BOOSTER_PARAMS}
        own = {name: blueprint[name] for name in _BOOSTER_PARAMS if name in blueprint}
        booster = lightgbm.Booster(common | own | {"num_threads": 1 if one_thread else self._n_threads}, self.train_set)
        for _ in range(rounds):
            booster.update()
        return booster

    def raw_scores(self, booster: Any, X: np.ndarray) -> np.ndarray:
        return booster.predict(X, raw_score=True, num_threads=1)

    def split_gains(self, booster: lightgbm.Booster) -> list[str]:
        return re.findall(r"'split_gain': ([^,]+)", repr(booster.dump_model()))

    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold, *, one_thread: bool) -> StagedFit:
        booster, iterations = self.train(blueprint, 0, one_thread=one_thread), []
        for _ in range(rounds):
            booster.update()
            iterations.append(booster.current_iteration())  # a round that finds no split adds none
        booster.model_from_string(booster.model_to_string())  # as `lightgbm.train` ends, which rounds `sigmoid`
        estimator = with_booster(self.estimator, booster)

        def respond(rounds: int, method: str, query: int) -> Any:
            return getattr(estimator, method)(fold.queries[query], num_iteration=iterations[rounds - 1])

        return StagedFit(respond, getattr(estimator, "classes_", None), partial(_tree_sizes, booster))

    def check_kernel(self, blueprint: Blueprint, fold: Fold) -> None:
        numbers = (*_BOOSTER_PARAMS, "scale_pos_weight", "min_child_samples", "min_child_weight")
        require_covered({name: _is_number(blueprint.get(name, 0)) for name in numbers})
        require_covered(
            {name: name in KERNEL_PARAMS for name in blueprint.params}
            | {name: name == "sample_weight" for name in fold.fit_params}
            | {
                "objective": self.params["objective"] in _OBJECTIVES[blueprint.cls],
                "boosting_type": blueprint["boosting_type"] == "gbdt",
                "n_jobs": is_count(self._n_threads),
                "min_child_samples": blueprint["min_child_samples"] > 0,
                "min_child_weight": blueprint["min_child_weight"] >= _MIN_CHILD_WEIGHT,
            }
        )

    def check_first_fit(self, blueprint: Blueprint, n_trees: int) -> None:
        n_leaves = n_trees * blueprint["num_leaves"] * blueprint.get("feature_fraction", blueprint["colsample_bytree"])
        n_bins = map(self.train_set.feature_num_bin, range(self.train_set.num_feature()))
        if n_leaves < _LEAVES_OF_A_LONG_FIT and sum(n_bins) > _FEW_BINS:
            raise Decline("reading LightGBM's bins would take longer than so short a fit saves")

    def new_trainer(self, matrices: list[np.ndarray], fold: Fold) -> "LightGBMTrainer":
        from foldwise.families.lightgbm.training import LightGBMTrainer

        return LightGBMTrainer(self, fold, matrices)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and math.isfinite(value)


def _tree_sizes(booster: lightgbm.Booster, rounds: int) -> dict[str, float]:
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


# Its self-check sees every failure, so it needs no list of releases.
SHARED_BINS = Shortcut("LightGBM's shared bins", partial(shared_bins_match, LightGBMDataset, _CHECKED), releases=())
KERNEL = Shortcut(
    "the LightGBM kernel",
    partial(kernel_matches, LightGBMDataset, _CHECKED | {"colsample_bytree": 0.7}),
    cases=KERNEL_CASES,
    releases=(Releases("lightgbm", ("4.6", "4.7")),),
    kernel="foldwise.families.lightgbm.kernel",
)


class LightGBMRule(RoundsRule):
    estimators = LightGBMDataset.estimators
    shares = "one fit for all n_estimators and for limits never reached; bins across candidates"
    limits = ("max_depth", "num_leaves")
    fit_params = ("sample_weight", "init_score", "feature_name", "categorical_feature")
    shortcuts = (SHARED_BINS, KERNEL)
    thread_safe = False  # each fit sets the number of threads, which is one variable for the whole process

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
