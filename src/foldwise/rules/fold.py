"""The data that one step meets on one fold, and the ordinary fit on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from foldwise.rules.base import Fit
from foldwise.rules.workspace import Workspace
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, is_unchanged


@dataclass(frozen=True)
class Origin:
    """Where the data of a first step comes from: the search's whole `X`, and row numbers in it."""

    X: Any
    train: np.ndarray
    queries: tuple[np.ndarray, ...]


@dataclass(frozen=True)
class Fold:
    """One step's input, exactly as scikit-learn would pass it. It is shared: never write to it."""

    X: Any
    y: Any
    queries: tuple[Any, ...]
    """What will be predicted or transformed: the test rows, then the training rows if they are scored."""
    fit_params: Mapping[str, Any]
    workspace: Workspace
    origin: Origin | None = None
    in_pipeline: bool = False

    @property
    def sample_weight(self) -> Any:
        return self.fit_params.get("sample_weight")

    def fit(self, blueprint: Blueprint) -> Fit:
        """The ordinary fit of a last step."""
        return self.fit_estimator(blueprint.build(), blueprint.may_write)

    def fit_estimator(self, estimator: Any, may_write: bool) -> Fit:
        X, y, fit_params = self.fit_arguments(may_write)
        start = perf_counter()
        if y is None and not self.in_pipeline:
            estimator.fit(X, **fit_params)
        else:
            estimator.fit(X, y, **fit_params)
        return self.wrap(estimator, perf_counter() - start, may_write=may_write, fitted_on=X)

    def fit_transform(self, blueprint: Blueprint) -> Fit:
        """The ordinary fit of a leading step."""
        estimator = blueprint.build()
        X, y, fit_params = self.fit_arguments(blueprint.may_write)
        start = perf_counter()
        if hasattr(estimator, "fit_transform"):
            transformed = estimator.fit_transform(X, y, **fit_params)
        else:
            transformed = estimator.fit(X, y, **fit_params).transform(X)
        seconds = perf_counter() - start
        fit = self.wrap(estimator, seconds, transformed=transformed, may_write=blueprint.may_write, fitted_on=X)
        if not blueprint.may_write:
            return replace(fit, targets=y)
        # Each output outlives the next call of `transform`, which may write to the same buffer.
        return replace(
            fit,
            respond=lambda method, query: private_copy(fit.respond(method, query)),
            transformed=private_copy(transformed),
            targets=y,
        )

    def fit_resample(self, blueprint: Blueprint) -> Fit:
        """The ordinary fit of an imbalanced-learn sampler, which leaves the queries as they are."""
        X, y, _ = self.fit_arguments(blueprint.may_write)
        start = perf_counter()
        X, y = blueprint.build().fit_resample(X, y)
        return Fit(lambda _, query: self.queries[query], perf_counter() - start, transformed=X, targets=y)

    def wrap(
        self, estimator: Any, seconds: float, *, transformed: Any = None, may_write: bool = False, fitted_on: Any = None
    ) -> Fit:
        """A fitted estimator as a `Fit`. `fitted_on` is the copy of `X` that its `fit` got, if it got one."""
        copy = fitted_on if fitted_on is not self.X and any(query is self.X for query in self.queries) else None

        def rows(query: int) -> Any:
            # scikit-learn takes train scores on the very object that was fitted. That shows: a fit may have sorted
            # a sparse matrix, and distances from a table to itself get an exact zero on the diagonal.
            if copy is not None and self.queries[query] is self.X and is_unchanged(copy, self.X):
                return copy
            return copy_if_needed(self.queries[query], may_write)

        def respond(method: str, query: int) -> Any:
            return getattr(estimator, method)(rows(query))

        return Fit(respond, seconds, getattr(estimator, "classes_", None), transformed, estimator, rows=rows)

    def fit_arguments(self, may_write: bool = False) -> tuple[Any, Any, dict[str, Any]]:
        """`X`, `y` and the fit parameters, for one call of an estimator's `fit`."""
        return (
            copy_if_needed(self.X, may_write),
            copy_if_needed(self.y, may_write),
            copy_params_if_needed(self.fit_params, may_write),
        )
