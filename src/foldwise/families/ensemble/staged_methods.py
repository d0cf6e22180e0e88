"""One fit for all numbers of rounds through a gradient booster's public `staged_*` methods, on any release."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import islice

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier

from foldwise.families.boosting import StagedFit
from foldwise.families.ensemble.common import matches_shorter_fit
from foldwise.families.self_checks import small_fold
from foldwise.rules import Blueprint, Fold
from foldwise.rules.shortcuts import Shortcut

_BOOSTERS = {
    ensemble.GradientBoostingClassifier: {"n_estimators": 2},
    ensemble.GradientBoostingRegressor: {"n_estimators": 2},
    ensemble.HistGradientBoostingClassifier: {"max_iter": 2, "min_samples_leaf": 3},
    ensemble.HistGradientBoostingRegressor: {"max_iter": 2, "min_samples_leaf": 3},
}


def _self_check(cls: type) -> bool:
    model, rounds = cls(**_BOOSTERS[cls]), next(iter(_BOOSTERS[cls]))
    targets = (2, 3) if is_classifier(model) else (0,)
    return all(matches_shorter_fit(_fit_staged, model, small_fold(n_classes), rounds) for n_classes in targets)


STAGED_METHODS = Shortcut("staged predictions", _self_check, tuple((cls,) for cls in _BOOSTERS), releases=())


def staged_by_methods(blueprint: Blueprint, fold: Fold) -> StagedFit:
    fold.workspace.require(STAGED_METHODS, blueprint.cls)
    return _fit_staged(blueprint, fold)


def _fit_staged(blueprint: Blueprint, fold: Fold) -> StagedFit:
    model = fold.fit(blueprint).estimator

    @cache
    def stages(method: str, query: int) -> _RunningStages:
        return _RunningStages(partial(getattr(model, f"staged_{method}"), fold.queries[query]))

    def respond(rounds: int, method: str, query: int) -> np.ndarray:
        if method == "predict_log_proba":  # it has no staged form
            return np.log(stages("predict_proba", query).after(rounds))
        response = stages(method, query).after(rounds)
        # For two classes, GradientBoostingClassifier stages its decisions as a column.
        return response.ravel() if method == "decision_function" and response.shape[1:] == (1,) else response

    return StagedFit(respond, getattr(model, "classes_", None))


class _RunningStages:
    """One method's responses on some rows. A later number of rounds costs only the stages in between."""

    def __init__(self, start: Callable[[], Iterator[np.ndarray]]) -> None:
        self._start, self._stages, self._rounds = start, start(), 0

    def after(self, rounds: int) -> np.ndarray:
        """A fit that stopped early answers with its last stage."""
        if rounds < self._rounds:
            self._stages, self._rounds = self._start(), 0
        for response in islice(self._stages, rounds - self._rounds):
            self._response = response
        self._rounds = rounds
        return self._response.copy(order="K")
