"""LogisticRegression's objective. L-BFGS amplifies any rounding, so each sum keeps scikit-learn's order.

That follows `LinearModelLoss.loss_gradient` in sklearn/linear_model/_linear_loss.py, releases 1.6 to 1.10.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.logistic import fitted_model, sum_of_squares
from foldwise.families.linear_model.pointwise import PointwiseLoss
from foldwise.families.linear_model.products import Products

_N_COMMON_POINTS = 2  # the penalty has no slope at zero, so the first step from there is the same for all


class _DataTerm(NamedTuple):
    """The part of the objective at a point that does not depend on the penalty."""

    mean_loss: float
    X_grad: np.ndarray
    intercept_grad: Any


class LogLoss:
    """The mean log loss of a linear model with an L2 penalty, and its gradient.

    A point lists the coefficients feature by feature, then the intercepts. Two classes have one
    coefficient for a feature; more have one each.
    """

    def __init__(self, products: Products, pointwise: PointwiseLoss, fit_intercept: bool) -> None:
        n_features, n_classes = products.X.shape[1], pointwise.n_classes
        self.dtype, self.width, self.sw_sum = products.X.dtype, products.width, pointwise.sw_sum
        self._products, self._pointwise = products, pointwise
        self._per_feature = () if n_classes == 2 else (n_classes,)
        self._n_outputs = 1 if n_classes == 2 else n_classes
        self._n_coefs = n_features * self._n_outputs
        self._fit_intercept = fit_intercept
        self.size = self._n_coefs + self._n_outputs * fit_intercept
        self._common: dict[bytes, _DataTerm] = {}

    def evaluate(self, strengths: Sequence[float], points: Sequence[np.ndarray]) -> list[tuple[float, np.ndarray]]:
        """The objective and its gradient at each point, under the penalty that its strength scales."""
        keys, terms = [point.tobytes() for point in points], dict(self._common)
        if new := {key: point for key, point in zip(keys, points, strict=True) if key not in terms}:
            terms.update(zip(new, self._data_terms(np.array(list(new.values()))), strict=True))
            if len(self._common) < _N_COMMON_POINTS:
                self._common = terms
        return list(map(self._penalised, map(terms.__getitem__, keys), strengths, points))

    def model(self, point: np.ndarray) -> tuple[np.ndarray, Any]:
        return fitted_model(point, self._n_outputs, self._fit_intercept, self.dtype)

    def _data_terms(self, points: np.ndarray) -> list[_DataTerm]:
        tables = points.reshape(len(points), -1, *self._per_feature)
        raw = self._products.raw_predictions(tables[:, :-1] if self._fit_intercept else tables)
        intercepts = tables[:, -1].copy() if self._fit_intercept else np.zeros_like(tables[:, -1])
        losses, grad_pointwise, intercept_grads = self._pointwise.terms(raw, intercepts)
        mean_losses = (np.add.reduce(losses, axis=1) / self.sw_sum).tolist()
        X_grads = self._products.gradients(grad_pointwise).reshape(len(points), -1)
        return list(map(_DataTerm, mean_losses, X_grads, intercept_grads))

    def _penalised(self, term: _DataTerm, strength: float, point: np.ndarray) -> tuple[float, np.ndarray]:
        coefs, gradient = point[: self._n_coefs], np.empty_like(point)
        gradient[: self._n_coefs] = term.X_grad + strength * coefs
        if self._fit_intercept:
            gradient[self._n_coefs :] = term.intercept_grad
        penalty = 0.5 * strength * sum_of_squares(coefs, self._n_outputs)
        return term.mean_loss + float(penalty), gradient
