"""What a fitted k-nearest-neighbours estimator keeps to itself."""

from typing import Any

import numpy as np


def search_tree(model: Any) -> Any:
    """The KDTree or BallTree that the model searches, or None if it compares with every row."""
    return model._tree


def training_targets(model: Any) -> np.ndarray:
    """The validated `y`; for a classifier, as positions in `classes_`."""
    return model._y
