"""PCA and univariate feature selection: one fit serves every number of features kept."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectFdr, SelectFpr, SelectFwe, SelectKBest, SelectPercentile

from foldwise.compat.reduction import solver_used, warn_of_selection_size
from foldwise.compat.search import take_rows
from foldwise.families.self_checks import small_fold
from foldwise.families.validation import declining_bad_data, require_numpy
from foldwise.rules.base import Fit, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_EXACT_SOLVERS = ("full", "covariance_eigh")
_SMALL_SIDE = 500


class _ReductionRule(Rule):
    fit_params = ()
    transforms = True


class ComponentsRule(_ReductionRule):
    """The exact solvers find all components and then keep some. The others depend on the number asked for."""

    estimators = (PCA,)
    shares = "one decomposition for all n_components"
    free = ("n_components",)

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()
        if sparse.issparse(X) or len(getattr(X, "shape", ())) != 2:
            raise Decline("the data is not a dense table")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        solvers = [_solver(blueprint, fold.X.shape) for blueprint in group]
        members = {position: group[position] for position, name in enumerate(solvers) if name in _EXACT_SOLVERS}
        if len(members) > 1:
            require(truncation_matches, "foldwise's truncation of a PCA")
            if group[0]["svd_solver"] == "auto" and "full" in solvers:
                require(choice_of_solver_matches, "foldwise's idea of svd_solver='auto'")
            yield from _truncations(members, fold)
        if len(members) < len(group):
            raise Decline("the solver's components depend on n_components")


def _solver(blueprint: Blueprint, shape: tuple[int, int]) -> str:
    """The solver that PCA's documentation promises for dense data."""
    (n_rows, n_columns), wanted = shape, blueprint["n_components"]
    if blueprint["svd_solver"] != "auto":
        return blueprint["svd_solver"]
    if n_columns <= 1000 and n_rows >= 10 * n_columns:
        return "covariance_eigh"
    wants_few = isinstance(wanted, Integral) and 1 <= int(wanted) < 0.8 * min(shape)
    return "randomized" if wants_few and max(shape) > _SMALL_SIDE else "full"


def _truncations(members: Mapping[int, Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
    first = next(iter(members.values()))
    solver, whole, X = (
        _solver(first, fold.X.shape),
        first.build(n_components=None),
        fold.fit_arguments(first.may_write)[0],
    )
    start = perf_counter()
    with declining_bad_data():
        # "full" takes the training features from its SVD, which rounds otherwise than `transform` does.
        features = whole.fit_transform(X) if solver == "full" else whole.fit(X)
    seconds = perf_counter() - start
    if solver_used(whole) != solver:
        raise Decline("PCA chose another solver than expected")
    for position, blueprint in members.items():
        size = _n_kept(blueprint["n_components"], whole)
        if 0 < size <= whole.n_components_:
            pca = _truncated(whole, size)
            kept = take_rows(features, slice(size), axis=1) if solver == "full" else pca.transform(X)
            yield position, fold.wrap(pca, seconds, transformed=kept)


def _n_kept(wanted: Any, whole: PCA) -> int:
    """How many components `n_components` stands for. Zero leaves it to an ordinary fit."""
    if wanted is None:
        return whole.n_components_
    if isinstance(wanted, str | bool):
        return 0
    if isinstance(wanted, Integral):
        return int(wanted)
    return int(np.searchsorted(np.cumsum(whole.explained_variance_ratio_), np.asarray(wanted), side="right")) + 1


def _truncated(whole: PCA, size: int) -> PCA:
    """A PCA that transforms as one fitted with `size` components does."""
    pca = copy.copy(whole)
    pca.n_components_ = size
    pca.components_ = whole.components_[:size].copy(order="K")
    pca.explained_variance_ = whole.explained_variance_[:size]
    return pca


def truncation_matches() -> bool:
    fold = small_fold()
    for solver in _EXACT_SOLVERS:
        blueprint = Blueprint.of(PCA(0.6, svd_solver=solver, whiten=True))
        (_, ours), theirs = next(_truncations({0: blueprint}, fold)), fold.fit_transform(blueprint)
        pairs = (ours.transformed, theirs.transformed), (ours.respond("transform", 0), theirs.respond("transform", 0))
        if not all(a.strides == b.strides and np.array_equal(a, b) for a, b in pairs):
            return False
    return True


def choice_of_solver_matches() -> bool:
    """Whether the cases nearest to "randomized" still get the full SVD."""
    cases = ((_SMALL_SIDE, 1), (_SMALL_SIDE + 1, 4))
    return all(solver_used(PCA(size).fit(np.eye(5, n_columns))) == "full" for n_columns, size in cases)


class SelectionRule(_ReductionRule):
    """A random `score_func` is drawn afresh on each fold, and all sizes meet that one draw."""

    estimators = (SelectKBest, SelectPercentile, SelectFpr, SelectFdr, SelectFwe)
    shares = "the features' scores, for all sizes of the selection"
    free = ("k", "percentile", "alpha")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        if len(group) > 1:
            require(selection_matches, "foldwise's reuse of feature scores")
            yield from _selections(group, fold)


def _selections(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
    name = next(name for name in SelectionRule.free if name in group[0])
    # A score function may sort sparse rows in place, and the selection is then taken from those rows.
    X, y, _ = fold.fit_arguments(group[0].may_write)
    scored = group[0].build(k="all") if name == "k" else group[0].build()
    start = perf_counter()
    with declining_bad_data():
        scored.fit(X, y)
    seconds = perf_counter() - start
    for position, blueprint in enumerate(group):
        selector = copy.copy(scored)
        setattr(selector, name, blueprint[name])
        with declining_bad_data():
            warn_of_selection_size(selector)
            selected = selector.transform(X)
        yield position, fold.wrap(selector, seconds, transformed=selected)


def selection_matches() -> bool:
    """Whether the size is read when transforming, not when fitting."""
    fold, blueprint = small_fold(n_classes=2), Blueprint.of(SelectKBest(k=2))
    _, ours = next(_selections([blueprint], fold))
    return np.array_equal(ours.transformed, fold.fit_transform(blueprint).transformed)


RULES = (ComponentsRule(), SelectionRule())
