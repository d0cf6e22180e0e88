"""XGBoost's private names, which run the steps of its estimators' `fit` one at a time, and how its releases differ."""

from ctypes import c_int
from typing import Any

import xgboost
from xgboost.core import _LIB, _check_call

from foldwise.compat.rebinding import rebound
from foldwise.compat.releases import installed_release

_SINCE_3_4 = installed_release("xgboost") >= (3, 4)

GAIN_GIVEN_WEIGHT = _SINCE_3_4
"""A gain is the fall in loss at the leaf's rounded weight, rather than gradient^2 / hessian."""
ZEROES_LIGHT_ROOT = not _SINCE_3_4
"""A root whose hessian is below `min_child_weight` predicts nothing."""
SEEDS_EACH_COLUMN_SAMPLE = _SINCE_3_4
"""Each sample of columns has a generator of its own, rather than one for the whole fit."""
SUMS_LARGE_HISTOGRAMS_IN_BLOCKS = _SINCE_3_4
"""A histogram that outgrows the processor's cache is summed in blocks of rows, whose size depends on the cache too."""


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
