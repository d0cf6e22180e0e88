"""LogisticRegression's objective. L-BFGS amplifies any rounding, so each sum keeps scikit-learn's order.

Follows `LinearModelLoss.loss_gradient` in sklearn/linear_model/_linear_loss.py, releases 1.9 and 1.10.
"""

from typing import Any

import numpy as np
from sklearn.utils.extmath import squared_norm

from foldwise.compat.linear_model import pointwise_log_loss
from foldwise.compat.releases import SINCE_1_10


class LogLoss:
    """The mean log loss of a linear model with an L2 penalty, and its gradient.

    A point lists the coefficients feature by feature, then the intercepts. Two classes have one
    coefficient for a feature; more have one each.
    """

    def __init__(self, X: Any, codes: np.ndarray, n_classes: int, weights: Any, fit_intercept: bool) -> None:
        n_rows, n_features = X.shape
        self._X, self._transposed, self._weights = X, X.T, weights
        self._codes = codes.astype(X.dtype)
        self._pointwise = pointwise_log_loss(n_classes)
        self.sw_sum = n_rows if weights is None else weights.sum()
        self._per_feature = () if n_classes == 2 else (n_classes,)
        self._losses = np.empty(n_rows, X.dtype)
        self._grad_pointwise = np.empty((n_rows, *self._per_feature), X.dtype)
        self._n_outputs = 1 if n_classes == 2 else n_classes
        self._n_coefs = n_features * self._n_outputs
        self._fit_intercept = fit_intercept
        self.size = self._n_coefs + self._n_outputs * fit_intercept
        self.dtype = X.dtype

    def evaluate(self, strength: float, point: np.ndarray, gradient: np.ndarray) -> float:
        """The objective at `point`. Its gradient is written into `gradient`. `strength` scales the penalty."""
        coefs, grad_pointwise = point[: self._n_coefs], self._grad_pointwise
        scores = self._X @ coefs.reshape(-1, *self._per_feature)
        if self._fit_intercept:
            scores += point[self._n_coefs :]
        self._pointwise(self._codes, scores, self._weights, self._losses, grad_pointwise)
        grad_pointwise /= self.sw_sum
        X_grad = (grad_pointwise.T @ self._X).ravel("F") if self._per_feature else self._transposed @ grad_pointwise
        gradient[: self._n_coefs] = (X_grad + strength * coefs).astype(self.dtype, copy=False)
        if self._fit_intercept:
            gradient[self._n_coefs :] = np.add.reduce(grad_pointwise)
        return float(np.add.reduce(self._losses) / self.sw_sum) + float(0.5 * strength * self._norm(coefs))

    def _norm(self, coefs: np.ndarray) -> Any:
        """The sum of squares. From 1.10 on scikit-learn adds them up class by class."""
        if SINCE_1_10 and self._per_feature:
            return squared_norm(coefs.reshape(-1, self._n_outputs).T)
        return coefs @ coefs

    def model(self, point: np.ndarray) -> tuple[np.ndarray, Any]:
        """`coef_` and `intercept_` at a point, laid out in memory as the estimator's are."""
        if SINCE_1_10 and self._fit_intercept and self._n_outputs > 1:
            coefs, intercepts = np.split(point, [self._n_coefs])
            point = np.concatenate([coefs, intercepts - intercepts.mean()])
        table = point.astype(self.dtype).reshape(-1, self._n_outputs).T
        return (table[:, :-1], table[:, -1]) if self._fit_intercept else (table, 0.0)
