"""A linear model's responses, from its coefficients and queries that are validated already."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.extmath import softmax

from foldwise.rules.base import Fit

Queries = Callable[[int], Any]


def regressor_fit(coef: np.ndarray, intercept: Any, queries: Queries, seconds: float) -> Fit:
    def respond(method: str, query: int) -> np.ndarray:
        if method != "predict":
            raise AttributeError(method)
        return queries(query) @ coef.T + intercept

    return Fit(respond, seconds)


def classifier_fit(coef: np.ndarray, intercept: Any, classes: np.ndarray, queries: Queries, seconds: float) -> Fit:
    def respond(method: str, query: int) -> np.ndarray:
        scores = queries(query) @ coef.T + intercept
        if len(classes) == 2:
            scores = scores.ravel()
        if method == "predict":
            return classes.take((scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1))
        return _FROM_SCORES[method](scores)

    return Fit(respond, seconds, classes)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.ndim == 2:
        return softmax(scores, copy=False)
    positive = expit(scores)
    return np.stack([1 - positive, positive], axis=1)


_FROM_SCORES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "decision_function": lambda scores: scores,
    "predict_proba": _probabilities,
    "predict_log_proba": lambda scores: np.log(_probabilities(scores)),
}
