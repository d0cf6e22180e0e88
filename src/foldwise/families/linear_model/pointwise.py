"""The log loss of each row and its gradient, for several candidates: by scikit-learn's routine, or by the kernel."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.logistic import pointwise_log_loss
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.self_checks import are_identical
from foldwise.rules.shortcuts import Shortcut


class PointwiseTerms(NamedTuple):
    """The first axis of each runs over the candidates. The gradients are those of the mean loss."""

    losses: np.ndarray
    grad_pointwise: np.ndarray
    intercept_grads: np.ndarray


class PointwiseLoss:
    def __init__(self, y: np.ndarray, n_classes: int, weights: Any) -> None:
        """`y` holds the classes' numbers, in the dtype of X."""
        self._y, self._weights, self.n_classes = y, weights, n_classes
        self.sw_sum = len(y) if weights is None else weights.sum()
        self._loss_gradient = pointwise_log_loss(n_classes)

    def terms(self, raw: np.ndarray, intercepts: np.ndarray) -> PointwiseTerms:
        """`raw` has the predictions without the intercepts. Its memory is reused for the gradient."""
        losses = np.empty(raw.shape[:2], raw.dtype)
        raw += intercepts[:, None]
        for own_raw, own_losses in zip(raw, losses, strict=True):
            self._loss_gradient(self._y, own_raw, self._weights, own_losses, own_raw)
        raw /= self.sw_sum
        return PointwiseTerms(losses, raw, np.add.reduce(raw, axis=1))


class CompiledPointwiseLoss(PointwiseLoss):
    """For float64 alone."""

    def __init__(self, y: np.ndarray, n_classes: int, weights: Any) -> None:
        super().__init__(y, n_classes, np.ones(len(y)) if weights is None else np.ascontiguousarray(weights))

    def terms(self, raw: np.ndarray, intercepts: np.ndarray) -> PointwiseTerms:
        from foldwise.families.linear_model.kernel import binomial, multinomial

        losses = np.empty(raw.shape[:2])
        arguments = intercepts, self._y, self._weights, float(self.sw_sum), losses
        if self.n_classes == 2:
            binomial(raw, *arguments)
            return PointwiseTerms(losses, raw, np.add.reduce(raw, axis=1))
        by_row = np.ascontiguousarray(raw.swapaxes(0, 1))
        return PointwiseTerms(losses, by_row.swapaxes(0, 1), multinomial(by_row, *arguments))


def _self_check(n_classes: int) -> bool:
    """On predictions of all sizes, and on those at which the binomial loss changes its formula."""
    random, n_rows, per_class = np.random.default_rng(0), 300, () if n_classes == 2 else (n_classes,)
    raw = random.normal(size=(2, n_rows, *per_class)) * 10 ** random.uniform(-1, 1.7, (2, n_rows, *per_class))
    intercepts = random.normal(size=(2, *per_class))
    y, weights = np.arange(float(n_rows)) % n_classes, random.random(n_rows)
    intercepts[0], raw[0, :6].T[...] = 0.0, [-37, -37, -2, -2, 18, 18]
    ours, theirs = (cls(y, n_classes, weights) for cls in (CompiledPointwiseLoss, PointwiseLoss))
    return are_identical(ours.terms(raw.copy(), intercepts), theirs.terms(raw, intercepts))


KERNEL = Shortcut(
    "the log loss kernel",
    _self_check,
    cases=((2,), (3,)),
    releases=(SKLEARN_RELEASES,),
    kernel="foldwise.families.linear_model.kernel",
)
