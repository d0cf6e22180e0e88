"""The loss and backpropagation, over one flat array of weights, so that one optimizer step serves all layers."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from scipy.special import xlogy

from foldwise.compat.neural_network import activation, derivative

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
        self._functions = [activation(model.activation)] * (len(coefs) - 1) + [activation(model.out_activation_)]
        self._derivative = _relu_derivative if model.activation == "relu" else derivative(model.activation)

    def _unpack(self, flat: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
        views = [
            flat[start : start + np.prod(shape)].reshape(shape)
            for start, shape in zip(self._starts, self._shapes, strict=False)
        ]
        return views[: len(views) // 2], views[len(views) // 2 :]

    def set_model_weights(self, weights: np.ndarray) -> None:
        """Make the model predict with these weights."""
        self._model.coefs_, self._model.intercepts_ = self._unpack(weights)

    def forward(self, X: Any) -> list[Any]:
        """The input, and each layer's output."""
        activations = [X]
        for (coef, intercept), activate in zip(self._layers, self._functions, strict=True):
            output = activations[-1] @ coef
            output += intercept
            activate(output)
            activations.append(output)
        return activations

    def backward(self, activations: Sequence[Any], deltas: np.ndarray, sw_sum: Any) -> None:
        """Fill `gradient`, given the weighted deltas of the output layer."""
        for depth in reversed(range(len(self._layers))):
            coef, (coef_gradient, intercept_gradient) = self._layers[depth][0], self._layer_gradients[depth]
            np.add(activations[depth].T @ deltas, self._model.alpha * coef, out=coef_gradient)
            np.add.reduce(deltas, out=intercept_gradient)
            if depth:
                # With one output nothing is summed, so the quicker product rounds alike.
                deltas = np.dot(deltas, coef.T) if coef.shape[1] == 1 else deltas @ coef.T
                self._derivative(activations[depth], deltas)
        self.gradient /= sw_sum

    def penalty(self, sw_sum: Any) -> Any:
        """The L2 term of a batch's loss."""
        squares = 0
        for coef in self._flat_coefs:
            squares += coef.dot(coef)
        return 0.5 * self._model.alpha * squares / sw_sum


def _relu_derivative(activated: np.ndarray, deltas: np.ndarray) -> None:
    deltas *= activated != 0  # several times quicker than assigning through a mask


def loss_terms(out_activation: str, y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """A term of the training loss for each row and output."""
    if out_activation == "identity":
        return (y - outputs) ** 2
    if out_activation == "exp":
        return xlogy(y, y / outputs) - y + outputs
    eps = np.finfo(outputs.dtype).eps
    probabilities = outputs.clip(eps, 1 - eps)
    terms = xlogy(y, probabilities)
    return -(terms if out_activation == "softmax" else terms + xlogy(1 - y, 1 - probabilities))


def batch_loss(out_activation: str, terms: np.ndarray, row_weights: np.ndarray | None) -> Any:
    means = np.add.reduce(terms) / len(terms) if row_weights is None else np.average(terms, 0, row_weights)
    return 0.5 * (means.sum() / len(means)) if out_activation == "identity" else means.sum()
