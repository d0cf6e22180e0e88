"""GradientBoostingClassifier and GradientBoostingRegressor."""

from collections.abc import Collection, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from foldwise.compat.ensemble import Build, fit_gradient_booster, gradient_criterion, gradient_stages
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.tree import Limits
from foldwise.families.boosting import StagedFit, with_arrays
from foldwise.families.common import at_defaults
from foldwise.families.ensemble.builders import (
    KERNEL,
    KERNEL_MODULE,
    RoundBuilder,
    allows_kernel,
    presorted_if_possible,
)
from foldwise.families.ensemble.common import (
    EnsembleRule,
    matches_shorter_fit,
    require_finite,
    staged_by_scores,
)
from foldwise.families.ensemble.staged_methods import STAGED_METHODS, staged_by_methods
from foldwise.families.self_checks import small_fold
from foldwise.rules import Blueprint, Fold, Needs
from foldwise.rules.shortcuts import Shortcut
from foldwise.utils.identity import value_key


def _self_check() -> bool:
    model = GradientBoostingClassifier(n_estimators=2, subsample=0.9, max_features=3)
    return all(matches_shorter_fit(_fit_staged, model, small_fold(n_classes)) for n_classes in (2, 3))


LEAN_FIT = Shortcut("gradient boosting without validating each tree", _self_check, releases=(SKLEARN_RELEASES,))


class GradientBoostingRule(EnsembleRule):
    estimators = (GradientBoostingClassifier, GradientBoostingRegressor)
    shares = "one fit for all n_estimators and for depths never reached; sorted columns across candidates"
    limits = ("max_depth",)
    shortcuts = (LEAN_FIT, KERNEL, STAGED_METHODS)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        unused = ["warm_start"]
        if blueprint["n_iter_no_change"] is None:
            unused += ["tol", "validation_fraction"]
        if blueprint["loss"] in ("squared_error", "absolute_error"):
            unused.append("alpha")
        return at_defaults(blueprint, unused)

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        if not fold.workspace.allows(LEAN_FIT):
            return staged_by_methods(blueprint, fold)
        require_finite(fold)
        if blueprint["init"] is None:
            fold = with_arrays(fold)
        return _fit_staged(blueprint, fold, allows_kernel(blueprint, fold, gradient_criterion(blueprint.params)))


def _fit_staged(blueprint: Blueprint, fold: Fold, uses_kernel: bool = False) -> StagedFit:
    def new_builder(X: Any) -> Build:
        library = RoundBuilder(X, Limits.of(blueprint.params, X.shape), gradient_criterion(blueprint.params))
        if not uses_kernel:
            return library.build
        held_out = [blueprint["random_state"], blueprint["validation_fraction"]]  # decide which rows stop it early
        key = blueprint.cls, blueprint["n_iter_no_change"] and value_key(held_out)
        return presorted_if_possible(library, fold, key, exact_leaves=blueprint["loss"] == "squared_error")

    model, newton_steps = blueprint.build(), import_module(KERNEL_MODULE).newton_steps if uses_kernel else None
    fit_gradient_booster(model, fold.fit_arguments(), new_builder, newton_steps)
    # A pruned tree no longer shows how deep it grew.
    tree_sizes = None if blueprint["ccp_alpha"] else partial(_tree_sizes, model)
    return staged_by_scores(model, fold, gradient_stages, tree_sizes)


def _tree_sizes(model: Any, rounds: int) -> dict[str, float]:
    return {"max_depth": max(tree.tree_.max_depth for tree in model.estimators_[:rounds].flat)}
