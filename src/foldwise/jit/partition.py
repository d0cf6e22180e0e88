"""Dividing a tree node's rows between its children."""

import numpy as np

from foldwise.jit.decorators import compact_step
from foldwise.jit.intrinsics import signed, unsigned


@compact_step
def partition(rows: np.ndarray, spare: np.ndarray, values: np.ndarray, last_left: float, extra_left: float) -> int:
    """Move the rows with a value up to `last_left`, or equal to `extra_left`, to the front, and count them.

    It is stable, and has no branch to mispredict.
    """
    n_left = n_right = unsigned(0)
    for row in rows:
        goes_left = (values[row] <= last_left) | (values[row] == extra_left)
        rows[n_left] = spare[n_right] = row  # the wrong one gets overwritten
        n_left, n_right = n_left + unsigned(goes_left), n_right + unsigned(not goes_left)
    for i in range(n_right):
        rows[n_left + unsigned(i)] = spare[i]
    return signed(n_left)
