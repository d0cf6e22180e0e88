"""The training loss, which decides when a perceptron stops. Its terms are taken for a whole epoch at once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy


class Loss(NamedTuple):
    terms: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """One term for each row and output, from the targets and the outputs."""
    combine: Callable[[np.ndarray], Any]
    """One number, from each output's average term."""

    def of_batch(self, terms: np.ndarray, row_weights: np.ndarray | None) -> Any:
        if row_weights is None:
            return self.combine(np.add.reduce(terms) / len(terms))
        return self.combine(np.average(terms, weights=row_weights, axis=0))


def _clipped(probabilities: np.ndarray) -> np.ndarray:
    margin = np.finfo(probabilities.dtype).eps
    return probabilities.clip(margin, 1 - margin)


def _binary_terms(y: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    chances = _clipped(outputs)
    return xlogy(y, chances) + xlogy(1 - y, 1 - chances)


LOSS_FOR_OUTPUT = {
    "logistic": Loss(_binary_terms, lambda means: -means.sum()),
    "softmax": Loss(lambda y, outputs: xlogy(y, _clipped(outputs)), lambda means: -means.sum()),
    "identity": Loss(lambda y, outputs: (y - outputs) ** 2, lambda means: 0.5 * (means.sum() / len(means))),
    "exp": Loss(lambda y, outputs: xlogy(y, y / outputs) - y + outputs, lambda means: means.sum()),
}
