"""LightGBM's bins of one fold, and the library's own training and predictions."""

import math
import re
from functools import partial
from typing import TYPE_CHECKING, Any

import lightgbm
import numpy as np

from foldwise.compat.estimators import with_booster
from foldwise.families.boosting import StagedFit
from foldwise.families.boosting.dataset import MAX_VALUES, BoosterDataset, require_covered
from foldwise.rules import Blueprint, Decline, Fold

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


class LightGBMDataset(BoosterDataset):
    estimators = (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)
    booster_params = _BOOSTER_PARAMS
    rounds_checked = 3

    def __init__(self, blueprint: Blueprint, fold: Fold) -> None:
        """A fit of one round checks and bins the data, and leaves an estimator that can predict."""
        super().__init__(blueprint, fold)
        X, y, fit_params = fold.fit_arguments()
        seen = []
        self.estimator.set_params(n_estimators=1)
        self.estimator.fit(X, y, callbacks=[lambda env: seen.append((env.model.train_set, env.params))], **fit_params)
        self.train_set, self.params = seen[0]

    def train(self, blueprint: Blueprint, rounds: int) -> lightgbm.Booster:
        common = {name: value for name, value in self.params.items() if name not in _BOOSTER_PARAMS}
        own = {name: blueprint[name] for name in _BOOSTER_PARAMS if name in blueprint}
        booster = lightgbm.Booster(common | own, self.train_set)
        for _ in range(rounds):
            booster.update()
        return booster

    def raw_scores(self, booster: Any, X: np.ndarray) -> np.ndarray:
        return booster.predict(X, raw_score=True, num_threads=1)

    def split_gains(self, booster: lightgbm.Booster) -> list[str]:
        return re.findall(r"'split_gain': ([^,]+)", repr(booster.dump_model()))

    def fit_with_library(self, blueprint: Blueprint, rounds: int, fold: Fold) -> StagedFit:
        booster, iterations = self.train(blueprint, 0), []
        for _ in range(rounds):
            booster.update()
            iterations.append(booster.current_iteration())  # a round that finds no split adds none
        booster.model_from_string(booster.model_to_string())  # as `lightgbm.train` ends, which rounds `sigmoid`
        estimator = with_booster(self.estimator, booster)

        def respond(rounds: int, method: str, query: int) -> Any:
            return getattr(estimator, method)(fold.queries[query], num_iteration=iterations[rounds - 1])

        return StagedFit(respond, getattr(estimator, "classes_", None), partial(_tree_sizes, booster))

    def check_kernel(self, blueprint: Blueprint, n_trees: int, fold: Fold) -> None:
        numbers = (*_BOOSTER_PARAMS, "scale_pos_weight", "min_child_samples", "min_child_weight")
        require_covered({name: _is_number(blueprint.get(name, 0)) for name in numbers})
        require_covered(
            {name: name in KERNEL_PARAMS for name in blueprint.params}
            | {name: name == "sample_weight" for name in fold.fit_params}
            | {
                "objective": self.params["objective"] in _OBJECTIVES[blueprint.cls],
                "boosting_type": blueprint["boosting_type"] == "gbdt",
                "min_child_samples": blueprint["min_child_samples"] > 0,
                "min_child_weight": blueprint["min_child_weight"] >= _MIN_CHILD_WEIGHT,
            }
        )
        n_features = self.train_set.num_feature()
        if self.train_set.num_data() * n_features > MAX_VALUES:
            raise Decline(f"on more than {MAX_VALUES:,} values, LightGBM is as fast")
        if self.params["num_threads"] != 1:
            raise Decline("it needs n_jobs=1 on the estimator, as LightGBM's sums depend on its number of threads")
        n_leaves = n_trees * blueprint["num_leaves"] * blueprint.get("feature_fraction", blueprint["colsample_bytree"])
        n_bins = map(self.train_set.feature_num_bin, range(n_features))
        if self._trainer is None and n_leaves < _LEAVES_OF_A_LONG_FIT and sum(n_bins) > _FEW_BINS:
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
