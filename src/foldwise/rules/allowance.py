"""The memory for sharing whose gain does not grow with its size, such as an answer for each of many classes."""

import math
from typing import Any

from scipy import sparse

_BYTES_ANYWAY = 2**26  # well under what Python takes once scikit-learn is imported
_BYTES_PER_VALUE = 16  # an ordinary search holds the data, a fold's rows and a converted copy


def modest_memory(X: Any, memory: int) -> int:
    """As much of `memory` as keeps a search on `X` within twice the peak of ordinary fits."""
    n_values = X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", ()))
    return min(memory, _BYTES_ANYWAY + _BYTES_PER_VALUE * int(n_values))
