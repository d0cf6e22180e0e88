"""A search's scorers, and their use on one set of rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from foldwise.compat.metrics import CHECKS_POS_LABEL_OF_MULTICLASS
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.scorers import (
    ScorerSpec,
    calls_own_score,
    named_scorers,
    route_to_members,
    scorer_behind_score,
    scorer_spec,
)
from foldwise.rules import Decline, Needs
from foldwise.rules.shortcuts import Shortcut
from foldwise.rules.workspace import Workspace
from foldwise.scoring.metrics import EncodedTargets, MetricFunction, UnsupportedInput, expect, quick_version
from foldwise.scoring.prediction_proxy import (
    AsksForMore,
    FittedCandidate,
    NeedsRealEstimator,
    PredictionProxy,
    only_predicts,
)
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_if_needed, copy_params_if_needed, is_library_code
from foldwise.utils.identity import content_digest

SINGLE = ""
"""The name of the score in a search with one metric."""

QUICK_METRICS = Shortcut("the quick metrics", self_check=None, releases=(SKLEARN_RELEASES,))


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
            spec = scorer_spec(scorer)
            if spec is None and not calls_own_score(scorer):
                return Needs(None)
            preferences.append(spec.methods if spec else ("predict",))
        return Needs(tuple(preferences))

    @cached_property
    def looks_inside(self) -> bool:
        """Whether a scorer may need more of a model than its predictions."""
        return not all(_is_known(scorer) or only_predicts(scorer) for scorer in self.scorers.values())

    @cached_property
    def may_write(self) -> bool:
        """Whether a scorer is a function of the user's, which gets the rows and may change them."""
        return not all(map(_is_known, self.scorers.values()))

    @cached_property
    def uses_own_score(self) -> bool:
        return any(map(calls_own_score, self.scorers.values()))

    def needs_of(self, cls: type) -> Needs:
        return Needs(None) if self.uses_own_score and scorer_behind_score(cls) is None else self.needs


class _QuickScorer(NamedTuple):
    spec: ScorerSpec
    metric: MetricFunction
    classifies: bool


class FoldScorer:
    """One scorer on one set of rows, for candidate after candidate."""

    def __init__(
        self, scorer: Any, X: Any, y: Any, params: Mapping[str, Any], query: int, workspace: Workspace
    ) -> None:
        self._scorer, self._X, self._y, self._params, self._query = scorer, X, y, params, query
        self._workspace = workspace
        self._spec = scorer_spec(scorer)
        self._is_known = _is_known(scorer)
        self._targets = EncodedTargets(y, params.get("sample_weight"))
        self._quick_scorers: dict[type, _QuickScorer | None] = {}

    def score(self, model: FittedCandidate) -> float | dict[str, float]:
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
        rows = model.rows(self._query)
        return self._call(model.fit.estimator, copy_if_needed(rows, not self._is_known) if rows is self._X else rows)

    def _score_predictions(self, model: FittedCandidate) -> float | dict[str, float]:
        cls = model.blueprint.cls
        if cls not in self._quick_scorers:
            self._quick_scorers[cls] = self._quick_scorer_for(model)
        if (quick := self._quick_scorers[cls]) is None:
            return self._call_with_proxy(model)
        try:
            return self._score_quickly(model, quick)
        except UnsupportedInput:
            reason: Exception = Decline("the targets or predictions need scikit-learn's own checks")
        except Exception as error:
            reason = error
        score = self._call_with_proxy(model)  # if this raises too, the error was not the quick metric's
        self._workspace.skip(QUICK_METRICS, reason)
        return score

    def _score_quickly(self, model: FittedCandidate, quick: _QuickScorer) -> float:
        response = (self._class_response if quick.classifies else self._plain_response)(model, quick.spec)
        score = quick.spec.sign * quick.metric(self._targets, response)
        kind = id(self._scorer), model.blueprint.cls, response.dtype, response.ndim
        self._workspace.require_match(QUICK_METRICS, kind, lambda: score == self._call_with_proxy(model))
        return score

    def _quick_scorer_for(self, model: FittedCandidate) -> _QuickScorer | None:
        own = calls_own_score(self._scorer)
        spec = scorer_spec(scorer_behind_score(model.blueprint.cls)) if own else self._spec
        metric = quick_version(spec.metric, spec.options) if spec else None
        if spec is None or metric is None or self._params.keys() - {"sample_weight"}:
            return None
        is_allowed = self._workspace.allows(QUICK_METRICS)
        return _QuickScorer(spec, metric, is_classifier(model.estimator)) if is_allowed else None

    def _plain_response(self, model: FittedCandidate, spec: ScorerSpec) -> np.ndarray:
        expect(spec.methods == ("predict",))
        response = model.response("predict", self._query)
        expect(type(response) is np.ndarray)
        return response

    def _class_response(self, model: FittedCandidate, spec: ScorerSpec) -> np.ndarray:
        """What a scorer hands to its metric: of two classes, only the positive one's side."""
        classes = model.fit.classes
        expect(type(classes) is np.ndarray and classes.ndim == 1 and len(classes) > 1)
        method = spec.methods[0] if len(spec.methods) == 1 else next(filter(model.has, spec.methods), "")
        expect(method)
        response = model.response(method, self._query)
        expect(type(response) is np.ndarray)
        if len(classes) > 2:
            expect(not CHECKS_POS_LABEL_OF_MULTICLASS or spec.pos_label in (None, *classes.tolist()))
            return response
        expect(spec.pos_label in (None, *(classes if method == "predict" else classes[1:]).tolist()))
        return response[:, 1] if method in ("predict_proba", "predict_log_proba") else response

    def _call_with_proxy(self, model: FittedCandidate) -> float | dict[str, float]:
        if self._is_known:
            rows, is_query = self._X, lambda X: X is rows
        else:
            if not only_predicts(self._scorer):
                raise AsksForMore
            rows = private_copy(self._X)
            untouched = content_digest(rows)  # a scorer may edit the rows before it predicts
            is_query = lambda X: X is rows and content_digest(rows) == untouched  # noqa: E731
        proxy = PredictionProxy(model, self._query, is_query)
        try:
            return self._call(proxy, rows)
        finally:
            if proxy.has_refused:
                raise AsksForMore

    def _call(self, estimator: Any, rows: Any) -> float | dict[str, float]:
        may_write = self._spec is None or not is_library_code(self._spec.metric)
        targets = () if self._y is None else (copy_if_needed(self._y, may_write),)
        return self._scorer(estimator, rows, *targets, **copy_params_if_needed(self._params, may_write))


def _is_known(scorer: Any) -> bool:
    return scorer_spec(scorer) is not None or calls_own_score(scorer)


def as_numbers(name: str, score: Any) -> dict[str, float]:
    """A scorer's answer as numbers by name. A lone callable may answer with a dict of them."""
    scores = score if name == SINGLE and isinstance(score, dict) else {name: score}
    numbers = {}
    for metric, answer in scores.items():
        value = answer.item() if hasattr(answer, "item") and np.size(answer) == 1 else answer
        if not isinstance(value, Number):
            which = f"The scorer {metric!r}" if metric else "The scorer"
            raise ValueError(
                f"scoring must return a number, got {value!r} ({type(value)}). "
                f"{which} should reduce its result to one value, for example with an average."
            )
        numbers[metric] = float(value)  # type: ignore[arg-type]
    return numbers
