"""HistGradientBoostingClassifier and HistGradientBoostingRegressor."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from foldwise.compat.ensemble import (
    fit_histogram_booster,
    histogram_stages,
    histogram_trees,
)
from foldwise.families.boosting import StagedFit, kept, with_arrays
from foldwise.families.ensemble.common import EnsembleRule, defaults, incremental_responder, refuse_user_code
from foldwise.families.ensemble.hist_gradient_boosting.grower import grower_for
from foldwise.families.self_checks import small_fold
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.utils.blueprint import Blueprint

_AFTER_BINNING = (
    "learning_rate",
    "max_iter",
    "max_leaf_nodes",
    "max_depth",
    "min_samples_leaf",
    "l2_regularization",
    "max_features",
    "monotonic_cst",
    "interaction_cst",
    "n_iter_no_change",
    "tol",
    "quantile",
)


class HistogramBoostingRule(EnsembleRule):
    estimators = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    shares = "one fit for all max_iter and for limits never reached; bins across candidates"
    rounds = "max_iter"
    free = ("max_iter",)
    limits = ("max_depth", "max_leaf_nodes")
    fit_params = ("sample_weight", "X_val", "y_val", "sample_weight_val")

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        idle = ["warm_start"]
        if blueprint["early_stopping"] is False:
            idle += ["tol", "validation_fraction", "n_iter_no_change"]
        if "quantile" in blueprint and blueprint["loss"] != "quantile":
            idle.append("quantile")
        changes = defaults(blueprint, idle)
        depth, leaves = blueprint["max_depth"], blueprint["max_leaf_nodes"]
        if depth and leaves and depth >= leaves:
            changes["max_depth"] = None
        elif depth and leaves and depth < int(leaves).bit_length():
            changes["max_leaf_nodes"] = None
        return changes

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        refuse_user_code(blueprint)
        require(_shared_fit_matches, "boosting on shared bins")
        if not (_may_name_columns(blueprint) or "X_val" in fold.fit_params):
            fold = with_arrays(fold)
        model = blueprint.build()
        keep_bins = partial(kept, fold, "bins", blueprint.key_without(*_AFTER_BINNING))
        fit_histogram_booster(model, fold.fit_arguments(), keep_bins, grower_for(blueprint, fold))
        respond = incremental_responder(model, fold, histogram_stages)
        return StagedFit(respond, getattr(model, "classes_", None), partial(_extents, model))


def _may_name_columns(blueprint: Blueprint) -> bool:
    has_categories = not isinstance(blueprint["categorical_features"], str | None)
    return has_categories or blueprint["monotonic_cst"] is not None


def _extents(model: Any, rounds: int) -> dict[str, float]:
    trees = histogram_trees(model, rounds)
    return {
        "max_depth": max(tree.get_max_depth() for tree in trees),
        "max_leaf_nodes": max(tree.get_n_leaf_nodes() for tree in trees),
    }


def _shared_fit_matches() -> bool:
    fold = small_fold(n_classes=2)
    short, long = (HistGradientBoostingClassifier(max_iter=n, min_samples_leaf=3, random_state=0) for n in (1, 2))
    fit_histogram_booster(long, fold.fit_arguments(), lambda make: make(), None)
    respond = incremental_responder(long, fold, histogram_stages)
    return np.array_equal(respond(1, "predict_proba", 0), fold.fit(Blueprint.of(short)).respond("predict_proba", 0))
