"""What scikit-learn's transformers keep to themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from foldwise.compat.releases import SINCE_1_8


def solver_used(pca: Any) -> str | None:
    """What a fitted PCA made of `svd_solver="auto"`."""
    return getattr(pca, "_fit_svd_solver", None)


def cumulative_variance_ratio(pca: Any) -> np.ndarray:
    """What a PCA compares a fractional `n_components` with. Up to 1.7 it is in double precision for any data."""
    return np.cumsum(pca.explained_variance_ratio_, dtype=None if SINCE_1_8 else np.float64)


def csr_container() -> type:
    """The class of the sparse matrices that transformers return. It can be configured from 1.9 on."""
    return csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix


def remainder_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    """Those that a ColumnTransformer has up to 1.8 for naming its remaining columns. They may make it warn."""
    return {name: params[name] for name in params.keys() & {"force_int_remainder_cols"}}


def warn_of_selection_size(selector: Any) -> None:
    """Warn as a selector's `fit` does when it is asked for more features than there are."""
    selector._check_params(np.empty((0, selector.n_features_in_)), None)


def asks_for_data_frames(transformer: Any) -> bool:
    """Whether its own `set_output`, or the global `transform_output`, names a data frame library."""
    own = getattr(transformer, "_sklearn_output_config", {}).get("transform", "default")
    return {own, get_config()["transform_output"]} != {"default"}
