"""A candidate's predictions, in an object that a scorer can call like the estimator, and which scorers it serves."""

import dis
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType
from typing import Any, NoReturn

from foldwise.compat.scorers import scorer_behind_score
from foldwise.rules import Blueprint, Fit, Fold
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_if_needed

RESPONSE_METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function")
_SERVED = frozenset({*RESPONSE_METHODS, "score", "classes_"})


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


def only_predicts(scorer: Any) -> bool:
    """Whether the code of `scorer(model, ...)` uses `model` only as in `model.predict(...)`.

    Passing the model on, keeping it or asking for its type cannot be noticed as it happens, so this
    reads the bytecode. In doubt the answer is no.
    """
    position = 0
    while not isinstance(scorer, FunctionType):
        if isinstance(scorer, partial):
            scorer, position = scorer.func, position + len(scorer.args)
        elif isinstance(scorer, MethodType):
            scorer, position = scorer.__func__, position + 1
        elif isinstance(call := vars(type(scorer)).get("__call__"), FunctionType):
            scorer, position = call, position + 1
        else:
            return False
    return _only_reads_served_attributes(scorer.__code__, position)


@lru_cache
def _only_reads_served_attributes(code: CodeType, position: int) -> bool:
    if position >= code.co_argcount or (name := code.co_varnames[position]) in code.co_cellvars:
        return False
    if not {"locals", "vars", "eval"}.isdisjoint(code.co_names):
        return False
    for instruction, following in pairwise(dis.get_instructions(code)):
        if "FAST" not in instruction.opname:
            continue
        # Newer Pythons fuse two instructions on local variables into one.
        *others, last = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
        is_served = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in _SERVED
        if name in others or (name == last and not is_served):
            return False
    return True
