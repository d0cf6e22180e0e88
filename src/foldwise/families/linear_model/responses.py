"""A linear model's responses, from its coefficients and queries that are validated already."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.utils.extmath import softmax

from foldwise.rules import Fit


def linear_fit(coef: np.ndarray, intercept: Any, query: Callable[[int], Any], seconds: float, classes: Any) -> Fit:
    """`classes` is None for a regressor."""

    def respond(method: str, index: int) -> np.ndarray:
        scores = query(index) @ coef.T + intercept
        if classes is not None and len(classes) == 2:
            scores = scores.ravel()
        if classes is None or method == "decision_function":
            return scores
        if method == "predict":
            return classes.take((scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1))
        probabilities = _probabilities(scores)
        return np.log(probabilities) if method == "predict_log_proba" else probabilities

    return Fit(respond, seconds, classes)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.ndim == 2:
        return softmax(scores, copy=False)
    positive = expit(scores)
    return np.stack([1 - positive, positive], axis=1)
