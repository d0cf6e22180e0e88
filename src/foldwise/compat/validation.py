"""The private part of scikit-learn's input validation."""

from typing import Any

import numpy as np
from sklearn.utils import validation


def check_sample_weight(sample_weight: Any, X: Any, dtype: Any) -> np.ndarray:
    return validation._check_sample_weight(sample_weight, X, dtype=dtype, copy=True)
