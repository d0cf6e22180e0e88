"""A candidate's predictions, in an object that a scorer can call like the estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from foldwise.compat.scorers import scorer_behind_score
from foldwise.rules import Blueprint, Fit, Fold
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_if_needed

RESPONSE_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")


class NeedsRealEstimator(Exception):
    """Predictions were not enough for a scorer, so the candidate needs an ordinary fit."""


class AsksForMore(NeedsRealEstimator):
    """A scorer asked for more than predictions on its rows, and is likely to ask every candidate."""


@dataclass
class FittedCandidate:
    """The last step of a candidate, fitted on one fold. Each prediction is made once."""

    blueprint: Blueprint
    fit: Fit
    fold: Fold
    is_whole: bool
    """Whether `fit.estimator` is the whole candidate, just as scikit-learn would have fitted it."""
    error: Exception | None = None
    """What `fit.respond` raised, if anything."""
    _responses: dict[tuple[str, int], Any] = field(default_factory=dict)

    @property
    def estimator(self) -> Any:
        """An estimator with the candidate's tags and methods. It may be unfitted."""
        return self.blueprint.prototype if self.fit.estimator is None else self.fit.estimator

    def has(self, method: str) -> bool:
        return hasattr(self.estimator, method)

    def rows(self, query: int) -> Any:
        if self.fit.rows is not None:
            return self.fit.rows(query)
        return copy_if_needed(self.fold.queries[query], self.blueprint.may_write)

    def response(self, method: str, query: int) -> Any:
        if (method, query) not in self._responses:
            try:
                self._responses[method, query] = self.fit.respond(method, query)
            except Exception as error:
                self.error = error
                raise
        return self._responses[method, query]


class PredictionProxy:
    """Answers a scorer's calls for predictions on the rows being scored, and refuses all else.

    A scorer can swallow the refusal, so `has_refused` remembers it.
    """

    def __init__(self, model: FittedCandidate, query: int, is_query: Callable[[Any], bool]) -> None:
        self.has_refused = False
        self._model, self._query, self._is_query = model, query, is_query

    def __sklearn_tags__(self) -> Any:
        return self._model.estimator.__sklearn_tags__()

    def __getattr__(self, name: str) -> Any:
        if name == "classes_" and self._model.fit.classes is not None:
            return private_copy(self._model.fit.classes)
        if name not in RESPONSE_METHODS or not self._model.has(name):
            raise AttributeError(name)

        def method(X: Any, *args: Any, **kwargs: Any) -> Any:
            if args or kwargs or not self._is_query(X):
                self._refuse()
            return private_copy(self._model.response(name, self._query))

        method.__name__ = name  # scikit-learn's scorers tell the methods apart by it
        return method

    def score(self, X: Any, *targets: Any, **params: Any) -> Any:
        model = self._model
        if len(targets) == 1 and (scorer := scorer_behind_score(model.blueprint.cls)):
            return scorer(self, X, *targets, **params)
        if model.fit.estimator is None or not self._is_query(X):
            self._refuse()
        if not targets and "y" not in params and model.fold.in_pipeline:
            targets = (None,)
        return model.fit.estimator.score(model.rows(self._query), *targets, **params)

    def _refuse(self) -> NoReturn:
        self.has_refused = True
        raise AsksForMore
