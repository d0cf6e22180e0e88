"""Let LightGBM's wrapper check and bin the data once, then boost on those bins directly."""

import copy
from dataclasses import dataclass, field
from typing import Any

import lightgbm
import numpy as np

from foldwise.utils.blueprint import Blueprint

# Parameters that the wrapper hands on as they are, and that play no part in binning.
BOOSTER_PARAMETERS = (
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


@dataclass(frozen=True)
class Prepared:
    """What a fit of one round leaves behind: a wrapper that can predict, and the binned data."""

    model: Any
    dataset: Any
    native_params: dict[str, Any]
    memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> "Prepared":
        seen = []
        model.set_params(n_estimators=1)
        model.fit(X, y, callbacks=[lambda state: seen.append((state.model.train_set, state.params))], **fit_params)
        return cls(model, *seen[0])

    def boost(self, blueprint: Blueprint, rounds: int) -> tuple[Any, list[int]]:
        """A booster, and its iterations after each round: a round that finds no split adds none."""
        common = {name: value for name, value in self.native_params.items() if name not in BOOSTER_PARAMETERS}
        own = {name: blueprint[name] for name in BOOSTER_PARAMETERS if name in blueprint}
        booster, iterations = lightgbm.Booster(common | own, self.dataset), []
        for _ in range(rounds):
            booster.update()
            iterations.append(booster.current_iteration())
        return booster, iterations

    def fitted(self, blueprint: Blueprint, rounds: int) -> tuple[Any, list[int]]:
        """As `boost`, with the booster inside a wrapper."""
        model = copy.copy(self.model)
        booster, iterations = self.boost(blueprint, rounds)
        model._Booster = booster.model_from_string(booster.model_to_string())  # as `train` ends, rounding `sigmoid`
        return model, iterations


def boosting_matches() -> bool:
    X = np.random.default_rng(0).normal(size=(60, 3))
    y = X[:, 0] + X[:, 1]
    first = Blueprint.of(lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=5, n_jobs=1, verbose=-1))
    second = first.replace(learning_rate=0.3, colsample_bytree=0.7)
    ours, _ = Prepared.of(first.build(), X, y, {}).fitted(second, 3)
    return np.array_equal(ours.predict(X), second.build().fit(X, y).predict(X))
