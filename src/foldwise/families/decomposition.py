"""PCA: the exact solvers find all components and then keep some, so one fit serves every `n_components`."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.search import take_rows
from foldwise.compat.transformers import cumulative_variance_ratio, solver_used
from foldwise.families.common import NumpyRule
from foldwise.families.self_checks import are_identical, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.shortcuts import Shortcut

_EXACT_SOLVERS = ("full", "covariance_eigh")
_SMALL_SIDE = 500


def _self_check(solver: str) -> bool:
    fold, blueprint = small_fold(), Blueprint.of(PCA(0.6, svd_solver=solver, whiten=True))
    (_, ours), theirs = next(_truncations({0: blueprint}, fold, solver)), fold.fit_transform(blueprint)
    assert isinstance(ours, Fit)
    pairs = (ours.transformed, theirs.transformed), (ours.respond("transform", 0), theirs.respond("transform", 0))
    # The cases nearest to those for which "auto" means "randomized" must still get the full SVD.
    borders = ((_SMALL_SIDE, 1), (_SMALL_SIDE + 1, 4)) if solver == "full" else ()
    return all(a.strides == b.strides and are_identical(a, b) for a, b in pairs) and all(
        solver_used(PCA(size).fit(np.eye(5, n_features))) == "full" for n_features, size in borders
    )


TRUNCATION = Shortcut(
    "truncating one PCA", _self_check, cases=tuple((solver,) for solver in _EXACT_SOLVERS), releases=(SKLEARN_RELEASES,)
)


class PcaRule(NumpyRule):
    estimators = (PCA,)
    shares = "one decomposition for all n_components"
    free = ("n_components",)
    fit_params = ()
    transforms = True
    shortcuts = (TRUNCATION,)

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        super().check_data(X, y, fit_params)
        if sparse.issparse(X) or len(getattr(X, "shape", ())) != 2:
            raise Decline("the data is not a dense table")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        solvers = [_solver(blueprint, fold.X.shape) for blueprint in group]
        members = {position: group[position] for position, name in enumerate(solvers) if name in _EXACT_SOLVERS}
        if len(members) > 1:
            fold.workspace.require(TRUNCATION, solver := solvers[min(members)])
            yield from _truncations(members, fold, solver)
        if len(members) < len(group):
            raise Decline("the solver's components depend on n_components")
        if len(group) == 1:
            raise Decline("there is only one n_components")


def _solver(blueprint: Blueprint, shape: tuple[int, int]) -> str:
    """The solver that PCA's documentation promises for dense data."""
    (n_rows, n_features), wanted = shape, blueprint["n_components"]
    if blueprint["svd_solver"] != "auto":
        return blueprint["svd_solver"]
    if n_features <= 1000 and n_rows >= 10 * n_features:
        return "covariance_eigh"
    wants_few = isinstance(wanted, Integral) and 1 <= int(wanted) < 0.8 * min(shape)
    return "randomized" if wants_few and max(shape) > _SMALL_SIDE else "full"


def _truncations(members: Mapping[int, Blueprint], fold: Fold, solver: str) -> Iterator[tuple[int, Fit | Exception]]:
    first, (n_rows, n_features) = next(iter(members.values())), fold.X.shape
    n_values = min(n_rows, n_features) * (n_features + (n_rows if solver == "full" else 0))
    with fold.workspace.account.reserve(8 * n_values):
        whole, X = first.build(n_components=None), fold.fit_arguments(first.may_write)[0]
        elapsed = fold.workspace.stopwatch()
        # "full" takes the training features from its SVD, which rounds otherwise than `transform` does.
        features = whole.fit_transform(X) if solver == "full" else whole.fit(X)
        seconds = elapsed()
        if solver_used(whole) != solver:
            raise Decline("PCA chose another solver than expected")
        for position, blueprint in members.items():
            if 0 < (size := _n_kept(blueprint["n_components"], whole)) <= whole.n_components_:
                pca = _truncated(whole, size)
                kept = take_rows(features, slice(size), axis=1) if solver == "full" else pca.transform(X)
                yield position, fold.wrap(pca, seconds, transformed=kept)
            else:
                yield position, Decline("n_components is 'mle', zero or too large")


def _n_kept(wanted: Any, whole: PCA) -> int:
    """How many components `n_components` stands for. Zero leaves it to an ordinary fit."""
    if wanted is None:
        return whole.n_components_
    if isinstance(wanted, Integral | str):
        return 0 if wanted == "mle" else int(wanted)
    return int(np.searchsorted(cumulative_variance_ratio(whole), np.asarray(wanted), side="right")) + 1


def _truncated(whole: PCA, size: int) -> PCA:
    """A PCA that transforms as one fitted with `size` components does."""
    pca = copy(whole)
    pca.n_components_ = size
    pca.components_ = whole.components_[:size].copy(order="K")
    pca.explained_variance_ = whole.explained_variance_[:size]
    return pca


RULES = (PcaRule(),)
