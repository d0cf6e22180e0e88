"""The private parts of scikit-learn's multi-layer perceptrons that the training loop calls.

Each is looked up when used, so one that has moved fails its self-check and spares the other shortcuts.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import neural_network

from foldwise.compat.releases import SINCE_1_7

TAKES_WEIGHTS = SINCE_1_7
AVERAGES_EACH_OUTPUT = SINCE_1_7
"""A batch's loss starts from each output's mean over the rows. Before, all of its terms were one sum."""


def begin_fit(model: Any, X: Any, y: Any, **fit_params: Any) -> tuple[list[Any], np.random.RandomState]:
    """Run `fit` but for its epochs: validate, encode the labels and draw the first weights.

    Returns the `X`, `y` and any weights that the epochs would get, and their random generator.
    """
    rows: list[Any] = []
    model._fit_stochastic = lambda *arguments: rows.extend(arguments[: 3 if TAKES_WEIGHTS else 2])
    model.fit(X, y, **fit_params)
    return rows, model._random_state


def new_optimizer(model: Any, weights: np.ndarray) -> Any:
    """The model's optimizer, for one flat array of weights."""
    optimizers, rate = neural_network._stochastic_optimizers, model.learning_rate_init
    if model.solver == "adam":
        return optimizers.AdamOptimizer([weights], rate, model.beta_1, model.beta_2, model.epsilon)
    settings = model.learning_rate, model.momentum, model.nesterovs_momentum, model.power_t
    return optimizers.SGDOptimizer([weights], rate, *settings)


def activation(name: str) -> Callable[[np.ndarray], None]:
    """Applies the activation in place."""
    return neural_network._base.ACTIVATIONS[name]


def derivative(name: str) -> Callable[[np.ndarray, np.ndarray], None]:
    """Multiplies deltas (its second argument) in place by the derivative at the activated values."""
    return neural_network._base.DERIVATIVES[name]


def decode_labels(classifier: Any, encoded: np.ndarray) -> Any:
    return classifier._label_binarizer.inverse_transform(encoded)


def validation_score(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    return model._score(X, y) if sample_weight is None else model._score(X, y, sample_weight=sample_weight)
