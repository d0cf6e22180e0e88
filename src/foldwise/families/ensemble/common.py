"""What the rules for scikit-learn's ensembles have in common."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from threading import local
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.utils import check_array

from foldwise.compat.ensemble import SEED_LIMIT, Stages, respond_from_scores
from foldwise.families.boosting import RoundsRule, RunningScores
from foldwise.families.validation import declining_bad_data
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import holds_user_code

_thread = local()


class EnsembleRule(RoundsRule):
    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True


@lru_cache(maxsize=4096)
def first_draw(seed: int) -> int:
    """The seed that an estimator with this `random_state` hands on."""
    if not hasattr(_thread, "generator"):  # making a generator costs more than a stump; reseeding does not
        _thread.generator = np.random.RandomState()
    _thread.generator.seed(seed)
    return int(_thread.generator.randint(0, SEED_LIMIT))


def refuse_user_code(blueprint: Blueprint) -> None:
    if holds_user_code(dict(blueprint.params)):
        raise Decline("a custom estimator or function inside the ensemble may keep state between fits")


def require_finite(fold: Fold) -> None:
    """Our trees rely on the estimator's check for gaps and infinities, which `assume_finite` turns off."""
    if get_config()["assume_finite"]:
        with config_context(assume_finite=False), declining_bad_data():
            for X in (fold.X, *fold.queries):
                check_array(X, accept_sparse="csr", dtype=np.float32)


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
