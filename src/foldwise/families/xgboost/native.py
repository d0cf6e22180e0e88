"""Let XGBoost's wrapper check the data and build the matrix once, then boost on it directly."""

import copy
from ctypes import c_int
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xgboost
from xgboost.core import _LIB, _check_call

from foldwise.compat.rebinding import rebound
from foldwise.utils.blueprint import Blueprint

# Parameters that the wrapper hands on as they are, and that play no part in the matrix.
BOOSTER_PARAMETERS = (
    "learning_rate",
    "max_depth",
    "max_leaves",
    "grow_policy",
    "gamma",
    "min_child_weight",
    "max_delta_step",
    "subsample",
    "colsample_bytree",
    "colsample_bylevel",
    "colsample_bynode",
    "reg_alpha",
    "reg_lambda",
    "scale_pos_weight",
    "base_score",
    "random_state",
)


@dataclass(frozen=True)
class Prepared:
    """What the wrapper's `fit` has at the point where it would start to train."""

    model: Any
    native_params: dict[str, Any]
    matrix: Any
    memo: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> "Prepared":
        seen = []
        owner = xgboost.XGBClassifier if isinstance(model, xgboost.XGBClassifier) else xgboost.XGBModel
        fit = rebound(owner.fit, train=lambda params, matrix, *_, **__: seen.append((params, matrix)))
        fit(model, X, y, **fit_params)
        return cls(model, *seen[0])

    def boost(self, blueprint: Blueprint, rounds: int) -> Any:
        """Unlike `xgboost.train`, this neither compares feature names every round nor serialises the model."""
        own = {name: blueprint[name] for name in BOOSTER_PARAMETERS}
        with xgboost.config_context(verbosity=self.model.verbosity):
            booster = xgboost.Booster(self.native_params | own, [self.matrix])
            booster.update(self.matrix, 0)
            for iteration in range(1, rounds):
                _check_call(_LIB.XGBoosterUpdateOneIter(booster.handle, c_int(iteration), self.matrix.handle))
        return booster

    def fitted(self, blueprint: Blueprint, rounds: int) -> Any:
        """A wrapper that predicts as the blueprint's fit would."""
        model = copy.copy(self.model)
        model._Booster = self.boost(blueprint, rounds)
        return model


def boosting_matches() -> bool:
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] > X[:, 1]
    first = Blueprint.of(xgboost.XGBClassifier(n_estimators=3, n_jobs=1))
    second = first.replace(learning_rate=0.2, subsample=0.8)
    ours = Prepared.of(first.build(), X, y, {}).fitted(second, 3)
    return np.array_equal(ours.predict_proba(X), second.build().fit(X, y).predict_proba(X))
