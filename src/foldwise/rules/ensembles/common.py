"""What the rules for scikit-learn's ensembles have in common."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from foldwise._sklearn.ensembles import Stages, respond_from_scores
from foldwise.basics.blueprint import Blueprint
from foldwise.basics.copies import holds_user_code
from foldwise.rules.base import Decline
from foldwise.rules.fold import Fold
from foldwise.rules.rounds import RoundsRule, RunningScores


class EnsembleRule(RoundsRule):
    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True


def refuse_user_code(blueprint: Blueprint) -> None:
    if holds_user_code(dict(blueprint.params)):
        raise Decline("a custom estimator or function inside the ensemble may keep state between fits")


def defaults(blueprint: Blueprint, names: Iterable[str]) -> dict[str, Any]:
    return {name: _default_parameters(blueprint.cls)[name] for name in names}


@cache
def _default_parameters(cls: type) -> dict[str, Any]:
    return dict(cls().get_params(deep=False))


def incremental_responder(
    model: Any, fold: Fold, stages_of: Callable[[Any, Any], Stages]
) -> Callable[[int, str, int], Any]:
    scores = cache(lambda query: RunningScores(*stages_of(model, fold.queries[query])))

    def respond(rounds: int, method: str, query: int) -> Any:
        return respond_from_scores(model, scores(query).after(rounds), method, fold.queries[query])

    return respond
