"""Carry a fold's bins, matrices and arrays from one group of candidates to the next."""

import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.sparse import issparse

from foldwise.rules import Fold
from foldwise.rules.memory import Reservation

T = TypeVar("T")


class _KeptItem(NamedTuple):
    identity: Hashable
    item: Any
    reservation: Reservation
    data: tuple[Any, ...]  # the fold's, whose ids cannot be reused while they are held


class _KeptItems(dict[str, _KeptItem]):
    """The last item of each kind."""


def reused(fold: Fold, kind: str, key: Hashable, make: Callable[[], T], bytes_per_value: float) -> T:
    """`make()`, or the last item of this kind if that was for the same key and the same data.

    An item takes about `bytes_per_value` for each stored value of `fold.X`, and None takes nothing. It is kept if
    memory allows. It must not refer to the fold, as that cycle would keep both alive when the workspace is dropped.
    """
    kept, data = fold.workspace.cache(_KeptItems), (fold.X, fold.y, *fold.queries, *fold.fit_params.values())
    identity = key, tuple(fold.fit_params), tuple(map(id, data))
    if kind in kept and kept[kind].identity == identity:
        return kept[kind].item
    kept.pop(kind, None)  # free the old item before making the new
    item = make()
    n_bytes = 0 if item is None else int(bytes_per_value * n_values(fold.X))
    if n_bytes <= fold.workspace.memory:
        kept[kind] = _KeptItem(identity, item, fold.workspace.account.reserve(n_bytes), data)
    return item


def n_values(X: Any) -> int:
    """Of a sparse matrix, only those that are stored."""
    return int(X.nnz if issparse(X) else prod(X.shape) if hasattr(X, "shape") else len(X) * np.size(X[0]))


def with_arrays(fold: Fold) -> Fold:
    """The fold with arrays for its DataFrames of plain numbers, whose checks can cost more than a small fit.

    Only for estimators that refer to no column by name, and whose sums do not depend on memory layout.
    """
    if type(fold.X) is not getattr(sys.modules.get("pandas"), "DataFrame", None):
        return fold
    frames = (fold.X, *fold.queries)
    bytes_per_value = 8 * sum(map(len, frames)) / max(len(fold.X), 1)
    arrays = reused(fold, "arrays", None, lambda: _as_arrays(frames), bytes_per_value)
    return fold if arrays is None else replace(fold, X=arrays[0], queries=arrays[1:])


def _as_arrays(frames: tuple[Any, ...]) -> tuple[np.ndarray, ...] | None:
    first = frames[0]
    if not all(type(X) is type(first) and X.columns.equals(first.columns) and _is_plain_frame(X) for X in frames):
        return None
    return tuple(X.to_numpy(np.result_type(np.float32, *X.dtypes)) for X in frames)


def _is_plain_frame(X: Any) -> bool:
    if not X.columns.is_unique or {type(name) for name in X.columns} not in ({str}, {int}):
        return False
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.itemsize <= 8 for dtype in X.dtypes):
        return False
    # Longer integers would round twice on their way through double to single precision.
    integers = [X[name].to_numpy() for name, dtype in X.dtypes.items() if dtype.kind in "iu"]
    return all(np.abs(column, dtype=np.float64).max(initial=0) < 2**53 for column in integers)
