"""AdaBoost and Bagging: a smaller ensemble is the first members of a larger one."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor, BaggingClassifier, BaggingRegressor

from foldwise.compat.ensemble import first_members
from foldwise.families.boosting import StagedFit, with_arrays
from foldwise.families.ensemble.adaboost import fit_on_lean_trees, has_plain_trees
from foldwise.families.ensemble.bagging import run_on_shared_table
from foldwise.families.ensemble.common import EnsembleRule, refuse_user_code, require_finite
from foldwise.families.validation import warnings_may_raise
from foldwise.rules.allowance import modest_memory
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import may_write_to_input

_RESPONSE_METHODS = frozenset({"predict", "predict_proba", "predict_log_proba", "decision_function"})


class _VotingRule(EnsembleRule):
    shares = "one fit, and each member's predictions, for all n_estimators"

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        refuse_user_code(blueprint)
        if may_write_to_input(blueprint.cls, blueprint.params):
            raise Decline("members that work in place change the data for each other")
        model = self.fitted(blueprint, fold)
        allowance = _Allowance(modest_memory(fold.X, fold.workspace.memory))
        members = cache(lambda query: [_Remembering(member, allowance) for member in model.estimators_])

        def respond(rounds: int, method: str, query: int) -> Any:
            # Members that are sent to other processes could not bring their memory back.
            voters = members(query) if blueprint.get("n_jobs") in (None, 1) else model.estimators_
            return getattr(first_members(model, voters, rounds), method)(fold.queries[query])

        return StagedFit(respond, getattr(model, "classes_", None))

    def fitted(self, blueprint: Blueprint, fold: Fold) -> Any:
        return fold.fit(blueprint).estimator


class BaggingRule(_VotingRule):
    estimators = (BaggingClassifier, BaggingRegressor)

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        if blueprint["oob_score"] and warnings_may_raise():
            raise Decline("warnings are errors, and fewer members may leave a row without an out-of-bag score")
        return run_on_shared_table(blueprint, fold, counts) or super().fit_staged(blueprint, fold, counts)


class AdaBoostRule(_VotingRule):
    estimators = (AdaBoostClassifier, AdaBoostRegressor)

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        require_finite(fold)
        return super().fit_staged(blueprint, with_arrays(fold) if has_plain_trees(blueprint) else fold, counts)

    def fitted(self, blueprint: Blueprint, fold: Fold) -> Any:
        return fit_on_lean_trees(blueprint, fold) if has_plain_trees(blueprint) else super().fitted(blueprint, fold)


class _Allowance:
    def __init__(self, n_bytes: int) -> None:
        self.n_bytes = n_bytes

    def grants(self, array: np.ndarray) -> bool:
        self.n_bytes -= array.nbytes
        return self.n_bytes >= 0


class _Remembering:
    """A member of an ensemble that is only ever asked about one set of rows."""

    def __init__(self, member: Any, allowance: _Allowance) -> None:
        self._member = member
        self._allowance = allowance
        self._answers: dict[str, np.ndarray] = {}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(object.__getattribute__(self, "_member"), name)
        return (lambda X: self._answer(name, attribute, X)) if name in _RESPONSE_METHODS else attribute

    def _answer(self, name: str, method: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
        if name in self._answers:
            return self._answers[name]
        answer = method(X)
        if self._allowance.grants(answer):
            self._answers[name] = answer
        return answer
