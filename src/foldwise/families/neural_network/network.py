"""Backpropagation over one flat array of weights, so that one optimiser step serves all layers."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from foldwise.compat.neural_network import activation, activation_slope

_ALIGNMENT = 16  # items; some BLAS kernels sum in another order when an array starts off a boundary


class Network:
    """Takes over a model's initial weights. `gradient` has the layout of `weights`."""

    def __init__(self, model: Any, gradient_dtype: Any) -> None:
        self._model = model
        initial = [*model.coefs_, *model.intercepts_]
        self._shapes = [array.shape for array in initial]
        self._starts = [0, *accumulate(array.size + -array.size % _ALIGNMENT for array in initial)]
        self.weights = np.zeros(self._starts[-1], initial[0].dtype)
        self.gradient = np.zeros(self._starts[-1], gradient_dtype)
        coefs, intercepts = self._unpack(self.weights)
        for view, values in zip([*coefs, *intercepts], initial, strict=True):
            view[...] = values
        self._layers = list(zip(coefs, intercepts, strict=True))
        self._layer_gradients = list(zip(*self._unpack(self.gradient), strict=True))
        self._flat_coefs = [coef.ravel() for coef in coefs]
        self._activations = [activation(model.activation)] * (len(coefs) - 1) + [activation(model.out_activation_)]
        self._apply_slope = _apply_relu_slope if model.activation == "relu" else activation_slope(model.activation)

    def _unpack(self, flat: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        views = [
            flat[start : start + np.prod(shape)].reshape(shape)
            for start, shape in zip(self._starts, self._shapes, strict=False)
        ]
        return views[: len(views) // 2], views[len(views) // 2 :]

    def show_model(self, weights: np.ndarray) -> None:
        """Make the model predict with these weights."""
        self._model.coefs_, self._model.intercepts_ = self._unpack(weights)

    def forward(self, X: Any) -> list[Any]:
        """The input, and each layer's output."""
        signals = [X]
        for (coef, intercept), activate in zip(self._layers, self._activations, strict=True):
            signal = signals[-1] @ coef
            signal += intercept
            activate(signal)
            signals.append(signal)
        return signals

    def backward(self, signals: Sequence[Any], errors: np.ndarray, total_weight: Any) -> None:
        """Fill `gradient`, given the weighted errors of the output."""
        for depth in reversed(range(len(self._layers))):
            coef, (coef_gradient, intercept_gradient) = self._layers[depth][0], self._layer_gradients[depth]
            np.add(signals[depth].T @ errors, self._model.alpha * coef, out=coef_gradient)
            np.add.reduce(errors, out=intercept_gradient)
            if depth:
                # With one output nothing is summed, so the quicker product rounds alike.
                errors = np.dot(errors, coef.T) if coef.shape[1] == 1 else errors @ coef.T
                self._apply_slope(signals[depth], errors)
        self.gradient /= total_weight

    def penalty(self, total_weight: Any) -> Any:
        """The L2 term of a batch's loss."""
        squares = 0
        for coef in self._flat_coefs:
            squares += coef.dot(coef)
        return 0.5 * self._model.alpha * squares / total_weight


def _apply_relu_slope(activated: np.ndarray, errors: np.ndarray) -> None:
    errors *= activated != 0  # several times quicker than assigning through a mask
