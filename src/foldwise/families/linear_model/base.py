"""What the linear rules have in common."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.linear_model import SGDClassifier
from sklearn.utils.validation import validate_data

from foldwise.families.max_iter import Member, fit_until_converged, require_silence
from foldwise.families.validation import (
    at_defaults,
    checked_queries,
    declining_bad_data,
    require_numpy,
    sortable_labels,
)
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import copy_if_needed


class LinearRule(Rule):
    """Takes all of a class's candidates together, since validation can cost as much as a fit."""

    free: tuple[str, ...] = ("max_iter",)

    def unread(self, blueprint: Blueprint) -> list[str]:
        """The parameters that a first fit with these settings never reads."""
        raise NotImplementedError

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return at_defaults(blueprint, self.unread(blueprint))

    def needs_seed(self, blueprint: Blueprint) -> bool:
        return "random_state" not in self.unread(blueprint)

    def group(self, blueprint: Blueprint) -> Hashable:
        require_silence(blueprint)
        return blueprint.cls

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()


class CheckedFold:
    """A fold's data, validated and converted once to what the compiled solvers take."""

    def __init__(self, blueprint: Blueprint, fold: Fold, dtype: Any = (np.float64, np.float32)) -> None:
        start, witness = perf_counter(), blueprint.build()
        layout = {"accept_sparse": "csr", "dtype": dtype, "order": "C"}
        with declining_bad_data():
            y = sortable_labels(fold.y) if is_classifier(witness) else fold.y
            self.X, self.y = validate_data(witness, copy_if_needed(fold.X, False), y, **layout)
        # SGD turns labels into a text array of its own accord.
        self._has_object_classes = y is not fold.y and not isinstance(witness, SGDClassifier)
        self.sample_weight = fold.sample_weight
        self.queries = checked_queries(witness, fold, accept_sparse="csr")
        self._fold = replace(fold, X=self.X, y=self.y)
        self.seconds = perf_counter() - start

    def as_given(self, classes: np.ndarray) -> np.ndarray:
        """Distinct values of `y`, in the dtype of the ordinary fit's `classes_`."""
        return classes.astype(object) if self._has_object_classes else classes

    def fit_each(self, members: Iterable[Member]) -> Iterator[tuple[int, Fit]]:
        """The estimator's own fits, but none for limits that are never reached."""
        return fit_until_converged(members, self._fit)

    def _fit(self, blueprint: Blueprint) -> tuple[Fit, Any]:
        with config_context(skip_parameter_validation=True):
            fitted = self._fold.fit(blueprint)
        if fitted.classes is not None:
            fitted.estimator.classes_ = self.as_given(fitted.classes)
        return self.wrap(fitted.estimator, fitted.seconds), fitted.estimator.n_iter_

    def wrap(self, model: Any, seconds: float) -> Fit:
        def respond(method: str, query: int) -> Any:
            return getattr(model, method)(self.queries(query))

        return Fit(respond, seconds, getattr(model, "classes_", None))
