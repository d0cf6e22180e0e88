"""Carry a fold's bins, matrices and arrays from one group of candidates to the next."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from threading import get_ident
from typing import Any, TypeVar

import numpy as np

from foldwise.rules.fold import Fold

T = TypeVar("T")


def kept(fold: Fold, what: str, key: Hashable, make: Callable[[], T]) -> T:
    """`make()`, or its last result if that was for the same key and the same data.

    A thread keeps one item for each `what`.
    """
    data = (fold.X, fold.y, *fold.queries, *fold.fit_params.values())
    identity = key, tuple(fold.fit_params), tuple(map(id, data))
    memo, slot = fold.workspace.memo, (__name__, what, get_ident())
    if slot not in memo or memo[slot][0] != identity:
        memo.pop(slot, None)  # free the old item before making the new
        memo[slot] = identity, make(), data  # holding the data keeps its ids from being reused
    item: T = memo[slot][1]
    return item


def with_arrays(fold: Fold) -> Fold:
    """The fold with arrays for its DataFrames of plain numbers, whose checks can cost more than a small fit.

    Only for estimators that refer to no column by name, and whose sums do not depend on memory layout.
    """
    return kept(fold, "arrays", None, partial(_as_arrays, fold))


def _as_arrays(fold: Fold) -> Fold:
    frames = (fold.X, *fold.queries)
    if not all(_is_plain_frame(frame) and frame.columns.equals(fold.X.columns) for frame in frames):
        return fold
    X, *queries = (frame.to_numpy(np.result_type(np.float32, *frame.dtypes)) for frame in frames)
    return replace(fold, X=X, queries=tuple(queries))


def _is_plain_frame(X: Any) -> bool:
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or not X.columns.is_unique:
        return False
    if {type(name) for name in X.columns} not in ({str}, {int}):
        return False
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8 for dtype in X.dtypes):
        return False
    # Longer integers would round twice on their way through double to single precision.
    integers = [X[name].to_numpy() for name, dtype in X.dtypes.items() if dtype.kind in "iu"]
    return all(np.abs(column, dtype=np.float64).max(initial=0) < 2**53 for column in integers)
