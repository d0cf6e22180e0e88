"""What scikit-learn's transformers keep to themselves."""

from typing import Any

import numpy as np
from sklearn import get_config


def solver_used(pca: Any) -> str | None:
    """What a fitted PCA made of `svd_solver="auto"`."""
    return getattr(pca, "_fit_svd_solver", None)


def warn_of_selection_size(selector: Any) -> None:
    """Warn as a selector's `fit` does when it is asked for more features than there are."""
    selector._check_params(np.empty((0, selector.n_features_in_)), None)


def asks_for_data_frames(transformer: Any) -> bool:
    """Whether its own `set_output`, or the global `transform_output`, names a data frame library."""
    own = getattr(transformer, "_sklearn_output_config", {}).get("transform", "default")
    return {own, get_config()["transform_output"]} != {"default"}
