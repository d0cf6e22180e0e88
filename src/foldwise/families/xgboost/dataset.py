"""XGBoost's matrix of one fold, and the library's own training and predictions."""

import re
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost

from foldwise.compat.estimators import with_booster
from foldwise.compat.threads import openmp_threads
from foldwise.compat.xgboost import fit_without_training, train
from foldwise.families.boosting import StagedFit, is_count
from foldwise.families.boosting.dataset import MAX_VALUES, BoosterDataset, require_covered
from foldwise.rules import Blueprint, Decline, Fold

if TYPE_CHECKING:
    from foldwise.families.xgboost.training import XGBoostTrainer

_MAX_VALUES_AGAINST_THREADS = 100_000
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


class XGBoostDataset(BoosterDataset):
    estimators = (xgboost.XGBClassifier, xgboost.XGBRegressor)
    booster_params = (
        *("learning_rate", "max_depth", "max_leaves", "grow_policy", "gamma", "min_child_weight", "max_delta_step"),
        *("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode", "reg_alpha", "reg_lambda"),
        *("scale_pos_weight", "base_score", "random_state"),
    )
    rounds_checked = 2

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        super().__init__(blueprint, fold)
        self.params, self.matrix = fit_without_training(self.estimator, *fold.fit_arguments())

    def train(self, blueprint: Blueprint, rounds: int) -> xgboost.Booster:
        with xgboost.config_context(verbosity=self.estimator.verbosity):
            return train(self.params | {name: blueprint[name] for name in self.booster_params}, self.matrix, rounds)

    def raw_scores(self, booster: xgboost.Booster, X: np.ndarray) -> np.ndarray:
        return booster.inplace_predict(X, predict_type="margin", validate_features=False)

    def split_gains(self, booster: xgboost.Booster) -> list[str]:
        return re.findall(r"gain=([^,]+)", "".join(booster.get_dump(with_stats=True)))

    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit:
        return staged_fit(with_booster(self.estimator, self.train(blueprint, rounds)), fold)

    def check_kernel(self, blueprint: Blueprint, n_trees: int, fold: Fold) -> None:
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
                "max_depth": is_count(depth) and depth <= 30,
                "min_child_weight": isinstance(weight, Real) and float(weight) >= _MIN_CHILD_WEIGHT,
            }
        )
        n_threads = given["n_jobs"] if is_count(given.get("n_jobs")) else openmp_threads()
        limit, threads = (MAX_VALUES, "one thread") if n_threads == 1 else (_MAX_VALUES_AGAINST_THREADS, "its threads")
        if self.matrix.num_row() * self.matrix.num_col() > limit:
            raise Decline(f"on more than {limit:,} values, XGBoost is as fast with {threads}")

    def new_trainer(self, matrices: list[np.ndarray], fold: Fold) -> "XGBoostTrainer":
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
