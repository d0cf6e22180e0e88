"""XGBoost's private names: the steps of its estimators' `fit`, one at a time."""

from ctypes import c_int
from typing import Any

import xgboost
from xgboost.core import _LIB, _check_call

from foldwise.compat.rebinding import rebound


def fit_without_training(estimator: Any, X: Any, y: Any, fit_params: dict[str, Any]) -> tuple[dict[str, Any], Any]:
    """Let `fit` check the data, and return the parameters and the matrix that it passes to `xgboost.train`."""
    seen = []
    owner = xgboost.XGBClassifier if isinstance(estimator, xgboost.XGBClassifier) else xgboost.XGBModel
    fit = rebound(owner.fit, train=lambda params, matrix, *_, **__: seen.append((params, matrix)))
    fit(estimator, X, y, **fit_params)
    return seen[0]


def train(params: dict[str, Any], matrix: Any, rounds: int) -> xgboost.Booster:
    """Unlike `xgboost.train`, this neither compares feature names every round nor serialises the model."""
    booster = xgboost.Booster(params, [matrix])
    booster.update(matrix, 0)
    for iteration in range(1, rounds):
        _check_call(_LIB.XGBoosterUpdateOneIter(booster.handle, c_int(iteration), matrix.handle))
    return booster
