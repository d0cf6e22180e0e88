"""What PCA and the univariate selectors keep to themselves."""

from typing import Any

import numpy as np


def solver_used(pca: Any) -> str | None:
    """What a fitted PCA made of `svd_solver="auto"`."""
    return getattr(pca, "_fit_svd_solver", None)


def warn_of_selection_size(selector: Any) -> None:
    """Warn as a selector's `fit` does when it is asked for more features than there are."""
    selector._check_params(np.empty((0, selector.n_features_in_)), None)
