"""The comparison and the small table that self-checks use."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.rules import Blueprint, Fit, Fold, Needs
from foldwise.rules.memory import SMALL_BYTES, MemoryAccount
from foldwise.rules.workspace import Workspace

FitGroup = Callable[[Sequence[Blueprint], Fold], Iterator[tuple[int, Fit | Exception]]]
"""Like `Rule.fit`, but it does not ask the gate."""


def are_identical(ours: Any, theirs: Any) -> bool:
    """Whether numbers, arrays, sparse matrices, or lists or tuples of them, agree to the last bit. NaN equals NaN."""
    if isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(are_identical, ours, theirs))
    ours, theirs = (each.toarray() if sparse.issparse(each) else np.asarray(each) for each in (ours, theirs))
    return np.array_equal(ours, theirs, equal_nan=ours.dtype.kind == theirs.dtype.kind == "f")


def matches_ordinary_fit(
    fit_group: FitGroup, estimator: Any, fold: Fold, methods: Iterable[str] = ("predict",)
) -> bool:
    """Whether `fit_group` answers the fold's first query exactly as an ordinary fit of the estimator does."""
    blueprint = Blueprint.of(estimator)
    _, ours = next(fit_group([blueprint], fold))
    if isinstance(ours, Exception):
        raise ours
    theirs = fold.fit(blueprint)
    return all(are_identical(ours.respond(method, 0), theirs.respond(method, 0)) for method in methods)


def fold_of(X: Any, y: Any, *queries: Any, **fit_params: Any) -> Fold:
    """A fold that belongs to no search."""
    return Fold(X, y, queries, fit_params, Workspace(Needs(None), 1, MemoryAccount(SMALL_BYTES)))


def small_fold(n_classes: int = 0, *, n_rows: int = 24, n_features: int = 5, **fit_params: Any) -> Fold:
    """Numbers between 0 and 1 whose sums are inexact. The target is continuous unless `n_classes` is given."""
    noise = np.sin(np.arange(1.0, n_rows * (n_features + 1) + 1) ** 2).reshape(n_rows, -1)
    X = np.abs(noise[:, 1:])
    y = np.arange(n_rows) % 5 % n_classes if n_classes else noise[:, 0]
    return fold_of(X, y, X[::2] + 0.1, **fit_params)
