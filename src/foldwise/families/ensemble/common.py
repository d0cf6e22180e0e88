"""What the rules for scikit-learn's ensembles have in common."""

from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from threading import local
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.utils import check_array

from foldwise.compat.ensemble import SEED_LIMIT, Stages, first_members, respond_from_scores
from foldwise.families.boosting import RoundsRule, RunningScores, StagedFit
from foldwise.families.common import declining_bad_data
from foldwise.families.self_checks import are_identical
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.rules.memory import Reservation, modest_memory
from foldwise.utils.copies import holds_user_code

_RESPONSE_METHODS = frozenset({"predict", "predict_proba", "predict_log_proba", "decision_function"})
_thread = local()


class EnsembleRule(RoundsRule):
    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True

    def group(self, blueprint: Blueprint) -> Hashable:
        if holds_user_code(dict(blueprint.params)):
            raise Decline("a custom estimator or function inside the ensemble may keep state between fits")
        if blueprint.may_write:
            raise Decline("members that work in place change the data for each other")
        return super().group(blueprint)


@lru_cache(maxsize=4096)
def first_draw(seed: int) -> int:
    """The seed that an estimator with this `random_state` hands on."""
    if not hasattr(_thread, "generator"):  # making a generator costs more than a stump; reseeding does not
        _thread.generator = np.random.RandomState()
    _thread.generator.seed(seed)
    return int(_thread.generator.randint(0, SEED_LIMIT))


def require_finite(fold: Fold) -> None:
    """Our trees rely on the estimator's check for missing and infinite values, which `assume_finite` turns off."""
    if get_config()["assume_finite"]:
        with config_context(assume_finite=False), declining_bad_data():
            for X in (fold.X, *fold.queries):
                check_array(X, accept_sparse="csr", dtype=np.float32)


def matches_shorter_fit(
    fit_staged: Callable[[Blueprint, Fold], StagedFit], estimator: Any, fold: Fold, rounds: str = "n_estimators"
) -> bool:
    """Whether a staged fit with one more round answers as an ordinary fit of the estimator does."""
    blueprint = Blueprint.of(estimator.set_params(random_state=0))
    ours, theirs = fit_staged(blueprint.replace(**{rounds: blueprint[rounds] + 1}), fold), fold.fit(blueprint)
    methods = [name for name in ("predict", "predict_proba", "decision_function") if hasattr(estimator, name)]
    return all(are_identical(ours.respond(blueprint[rounds], name, 0), theirs.respond(name, 0)) for name in methods)


def staged_by_scores(
    model: Any, fold: Fold, stages_of: Callable[[Any, Any], Stages], tree_sizes: Callable[[int], Any] | None
) -> StagedFit:
    """A fitted gradient booster, whose raw scores add up round by round."""
    scores = cache(lambda query: RunningScores(*stages_of(model, fold.queries[query])))

    def respond(rounds: int, method: str, query: int) -> Any:
        return respond_from_scores(model, scores(query).after(rounds), method, fold.queries[query])

    return StagedFit(respond, getattr(model, "classes_", None), tree_sizes)


def staged_by_members(model: Any, fold: Fold) -> StagedFit:
    """A fitted AdaBoost or Bagging model. A smaller ensemble is its first members, each of which predicts once."""
    reservation, most_bytes = fold.workspace.account.reserve(0), modest_memory(fold.X, fold.workspace.memory)
    cached = cache(lambda query: [_CachedMember(member, reservation, most_bytes) for member in model.estimators_])

    def respond(rounds: int, method: str, query: int) -> Any:
        # What members predict in other processes would not come back to their caches.
        members = cached(query) if getattr(model, "n_jobs", None) in (None, 1) else model.estimators_
        return getattr(first_members(model, members, rounds), method)(fold.queries[query])

    return StagedFit(respond, getattr(model, "classes_", None))


class _CachedMember:
    """A member of an ensemble that is only ever asked about one set of rows."""

    def __init__(self, member: Any, reservation: Reservation, most_bytes: int) -> None:
        self._member, self._reservation, self._most_bytes = member, reservation, most_bytes
        self._responses: dict[str, np.ndarray] = {}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(object.__getattribute__(self, "_member"), name)
        return (lambda X: self._respond(name, attribute, X)) if name in _RESPONSE_METHODS else attribute

    def _respond(self, name: str, method: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        if name in self._responses:
            return self._responses[name]
        response = method(X)
        if self._reservation.n_bytes + response.nbytes <= self._most_bytes:
            self._reservation.n_bytes += response.nbytes
            self._responses[name] = response
        return response
