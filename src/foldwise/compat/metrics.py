"""Where the arithmetic of scikit-learn's metrics differs between its releases."""

import numpy as np
from scipy.special import xlogy

from foldwise.compat.releases import SINCE_1_8, SINCE_1_9, SINCE_1_10

REGRESSION_IN_PRECISION_OF_PREDICTIONS = SINCE_1_10
"""Earlier releases compute in the widest precision of targets, predictions and weights."""
CURVES_IN_PRECISION_OF_SCORES = SINCE_1_10
"""Earlier releases compute precision and recall in float64."""
CHECKS_POS_LABEL_OF_MULTICLASS = not SINCE_1_9
"""A scorer's `pos_label` must then be one of the classes, even where it has no effect."""


def descending_order(scores: np.ndarray) -> np.ndarray:
    """The order of ties decides how their weights round."""
    return np.argsort(-scores, kind="stable") if SINCE_1_8 else np.argsort(scores, kind="stable")[::-1]


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    """As the log loss takes them. SciPy's logarithm can differ from NumPy's in the last bit."""
    return np.log(probabilities) if SINCE_1_9 else xlogy(1.0, probabilities.astype(np.float64))
