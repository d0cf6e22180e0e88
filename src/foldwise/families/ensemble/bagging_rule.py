"""Bagging: a smaller ensemble is the first members of a larger one."""

from collections.abc import Collection

from sklearn.ensemble import BaggingClassifier, BaggingRegressor

from foldwise.families.boosting import StagedFit
from foldwise.families.ensemble.bagging import run_on_shared_table
from foldwise.families.ensemble.common import EnsembleRule, refuse_unshareable_members, staged_by_members
from foldwise.families.validation import warnings_may_raise
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint


class BaggingRule(EnsembleRule):
    estimators = (BaggingClassifier, BaggingRegressor)
    shares = "one fit, and each member's predictions, for all n_estimators"

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        if blueprint["oob_score"] and warnings_may_raise():
            raise Decline("warnings are errors, and fewer members may leave a row without an out-of-bag score")
        if staged := run_on_shared_table(blueprint, fold, counts):
            return staged
        refuse_unshareable_members(blueprint)
        return staged_by_members(fold.fit(blueprint).estimator, fold)
