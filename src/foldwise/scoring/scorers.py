"""A search's scorers, and their use on one set of rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from foldwise.compat.scorers import (
    Recipe,
    calls_own_score,
    named_scorers,
    recipe_of,
    route_to_members,
    scorer_behind_score,
)
from foldwise.rules import Decline, Needs
from foldwise.scoring.callables import only_predicts
from foldwise.scoring.encoded_targets import EncodedTargets, Unusual, expect
from foldwise.scoring.metrics import Metric, quick_version
from foldwise.scoring.prediction_proxy import AsksForMore, Model, NeedsRealEstimator, StandIn
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, is_library_code
from foldwise.utils.identity import content_digest

SINGLE = ""
"""The name of the score in a search with one metric."""


@dataclass(frozen=True)
class Scoring:
    """Scorers by name, and the keyword arguments that each one gets, for all rows."""

    scorers: Mapping[str, Any]
    params: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(cls, scorer: Any, params: Mapping[str, Any]) -> "Scoring":
        members = named_scorers(scorer)
        if members is None:
            return cls({SINGLE: scorer}, {SINGLE: params})
        return cls(members, route_to_members(scorer, params))

    @cached_property
    def needs(self) -> Needs:
        preferences = []
        for scorer in self.scorers.values():
            recipe = recipe_of(scorer)
            if recipe is None and not calls_own_score(scorer):
                return Needs(None)
            preferences.append(recipe.methods if recipe else ("predict",))
        return Needs(tuple(preferences))

    @cached_property
    def looks_inside(self) -> bool:
        """Whether a scorer may need more of a model than its predictions."""
        return not all(_is_known(scorer) or only_predicts(scorer) for scorer in self.scorers.values())

    @cached_property
    def uses_own_score(self) -> bool:
        return any(map(calls_own_score, self.scorers.values()))

    def needs_of(self, cls: type) -> Needs:
        return Needs(None) if self.uses_own_score and scorer_behind_score(cls) is None else self.needs


class _Shortcut(NamedTuple):
    recipe: Recipe
    metric: Metric
    classifies: bool


class FoldScorer:
    """One scorer on one set of rows, put to candidate after candidate."""

    def __init__(
        self, scorer: Any, X: Any, y: Any, params: Mapping[str, Any], query: int, proofs: dict[Hashable, Any]
    ) -> None:
        self._scorer, self._X, self._y, self._params, self._query = scorer, X, y, params, query
        self._proofs = proofs
        self._recipe = recipe_of(scorer)
        self._is_known = _is_known(scorer)
        self._truth = EncodedTargets(y, params.get("sample_weight"))
        self._shortcuts: dict[type, _Shortcut | None] = {}

    def score(self, model: Model) -> float | dict[str, float]:
        """The score, by the cheapest way that is sure to give the scorer's own."""
        if self._is_known or not model.is_whole:
            try:
                return self._score_predictions(model)
            except Exception as error:
                # The real estimator either works, or raises the error that the user should see.
                if not model.is_whole:
                    if isinstance(error, AsksForMore):
                        raise
                    raise NeedsRealEstimator from error
        rows = copy_if_needed(model.fit.queries[self._query], model.blueprint.may_write or not self._is_known)
        return self._call(model.fit.estimator, rows)

    def _score_predictions(self, model: Model) -> float | dict[str, float]:
        cls = model.blueprint.cls
        if cls not in self._shortcuts:
            self._shortcuts[cls] = self._shortcut_for(model)
        if (shortcut := self._shortcuts[cls]) is None:
            return self._ask_stand_in(model)
        recipe, metric, classifies = shortcut
        try:
            response = (self._class_response if classifies else self._plain_response)(model, recipe)
            score = recipe.sign * metric(self._truth, response)
        except (Unusual, AttributeError, Decline):  # the scorer has its own words for a missing method
            return self._ask_stand_in(model)
        # Our metric is used only after it has matched scikit-learn's on this search's data, in this precision.
        proof = ("metric", id(self._scorer), cls, response.dtype, response.ndim)
        if proof not in self._proofs:
            self._proofs[proof] = score == self._ask_stand_in(model)
        return score if self._proofs[proof] else self._ask_stand_in(model)

    def _shortcut_for(self, model: Model) -> _Shortcut | None:
        own = calls_own_score(self._scorer)
        recipe = recipe_of(scorer_behind_score(model.blueprint.cls)) if own else self._recipe
        metric = quick_version(recipe.metric, recipe.options) if recipe else None
        if recipe is None or metric is None or self._params.keys() - {"sample_weight"}:
            return None
        return _Shortcut(recipe, metric, is_classifier(model.appearance))

    def _plain_response(self, model: Model, recipe: Recipe) -> np.ndarray:
        expect(recipe.methods == ("predict",))
        response = model.response("predict", self._query)
        expect(type(response) is np.ndarray)
        return response

    def _class_response(self, model: Model, recipe: Recipe) -> np.ndarray:
        """What a scorer hands to its metric: of two classes, only the positive one's side."""
        classes = model.fit.classes
        expect(type(classes) is np.ndarray and classes.ndim == 1 and len(classes) > 1)
        method = recipe.methods[0] if len(recipe.methods) == 1 else next(filter(model.has, recipe.methods))
        response = model.response(method, self._query)
        expect(type(response) is np.ndarray)
        if len(classes) > 2:
            return response
        expect(recipe.pos_label in (None, *(classes if method == "predict" else classes[1:]).tolist()))
        return response[:, 1] if method in ("predict_proba", "predict_log_proba") else response

    def _ask_stand_in(self, model: Model) -> float | dict[str, float]:
        if self._is_known:
            rows, is_query = self._X, lambda X: X is rows
        else:
            if not only_predicts(self._scorer):
                raise AsksForMore
            rows = private_copy(self._X)
            untouched = content_digest(rows)  # a scorer may edit the rows before it predicts
            is_query = lambda X: X is rows and content_digest(rows) == untouched  # noqa: E731
        stand_in = StandIn(model, self._query, is_query)
        try:
            return self._call(stand_in, rows)
        finally:
            if stand_in.has_refused:
                raise AsksForMore

    def _call(self, estimator: Any, rows: Any) -> float | dict[str, float]:
        may_write = self._recipe is None or not is_library_code(self._recipe.metric)
        targets = () if self._y is None else (copy_if_needed(self._y, may_write),)
        return self._scorer(estimator, rows, *targets, **copy_params_if_needed(self._params, may_write))


def _is_known(scorer: Any) -> bool:
    return recipe_of(scorer) is not None or calls_own_score(scorer)


def as_numbers(name: str, score: Any) -> dict[str, float]:
    """A scorer's answer as numbers by name. A lone callable may answer with a dict of them."""
    scores = score if name == SINGLE and isinstance(score, dict) else {name: score}
    return {metric: _as_number(value, metric) for metric, value in scores.items()}


def _as_number(score: Any, metric: str) -> float:
    if hasattr(score, "item") and np.size(score) == 1:
        score = score.item()
    if not isinstance(score, Number):
        which = f"The scorer {metric!r}" if metric else "The scorer"
        raise ValueError(
            f"scoring must return a number, got {score!r} ({type(score)}). "
            f"{which} should reduce its result to one value, for example with an average."
        )
    return float(score)  # type: ignore[arg-type]
