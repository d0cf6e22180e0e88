"""AdaBoost. On decision trees, without cloning, validating and sorting anew for every round."""

from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from foldwise.compat.ensemble import checked_indices, fit_with_members
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.tree import Limits
from foldwise.families.boosting import StagedFit, with_arrays
from foldwise.families.ensemble.builders import KERNEL, RoundBuilder, allows_kernel, presorted_if_possible
from foldwise.families.ensemble.common import (
    EnsembleRule,
    first_draw,
    matches_shorter_fit,
    require_finite,
    staged_by_members,
)
from foldwise.families.self_checks import small_fold
from foldwise.rules import Blueprint, Decline, Fold
from foldwise.rules.shortcuts import Shortcut

_DEFAULT_TREES = {
    AdaBoostClassifier: DecisionTreeClassifier(max_depth=1),
    AdaBoostRegressor: DecisionTreeRegressor(max_depth=3),
}
_CRITERIA = ("gini", "entropy", "log_loss", "squared_error", "absolute_error")


def _self_check(cls: type) -> bool:
    model = cls(type(_DEFAULT_TREES[cls])(max_depth=2, max_features=2), n_estimators=3)
    return matches_shorter_fit(_fit_on_lean_trees, model, small_fold(3 if cls is AdaBoostClassifier else 0))


LEAN_FIT = Shortcut(
    "AdaBoost without validating each tree",
    _self_check,
    tuple((cls,) for cls in _DEFAULT_TREES),
    releases=(SKLEARN_RELEASES,),
)


class AdaBoostRule(EnsembleRule):
    estimators = (AdaBoostClassifier, AdaBoostRegressor)
    shares = "one fit, and each member's predictions, for all n_estimators"
    shortcuts = (LEAN_FIT, KERNEL)

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        require_finite(fold)
        if not (is_plain := _has_plain_trees(blueprint)):
            fold.workspace.skip(LEAN_FIT, Decline("the members are not plain trees"))
        if not (is_plain and fold.workspace.allows(LEAN_FIT, blueprint.cls)):
            return staged_by_members(fold.fit(blueprint).estimator, fold)
        uses_kernel = _tree_of(blueprint).criterion == "gini" and allows_kernel(blueprint, fold, "gini")
        return _fit_on_lean_trees(blueprint, with_arrays(fold), uses_kernel)


def _tree_of(blueprint: Blueprint) -> Any:
    return _DEFAULT_TREES[blueprint.cls] if blueprint["estimator"] is None else blueprint["estimator"]


def _has_plain_trees(blueprint: Blueprint) -> bool:
    tree = _tree_of(blueprint)
    if type(tree) is not type(_DEFAULT_TREES[blueprint.cls]) or not Blueprint.of(tree).is_valid:
        return False
    extras = "monotonic_cst", "class_weight", "categorical_features"
    is_unconstrained = all(getattr(tree, name, None) is None for name in extras)
    return is_unconstrained and tree.splitter == "best" and tree.criterion in _CRITERIA


def _fit_on_lean_trees(blueprint: Blueprint, fold: Fold, uses_kernel: bool = False) -> StagedFit:
    model, rounds = blueprint.build(), _Rounds(_tree_of(blueprint), fold, uses_kernel)
    fit_with_members(model, fold.fit_arguments(), lambda seed: _LeanTree(rounds, first_draw(seed)))
    return staged_by_members(model, fold)


class _Rounds:
    """What the trees of one fit share."""

    def __init__(self, tree: Any, fold: Fold, uses_kernel: bool) -> None:
        self._tree, self._params, self._fold, self._uses_kernel = tree, tree.get_params(), fold, uses_kernel
        self._last_rows: tuple[Any, Any] = None, None
        self.classes: Any = None

    def build(self, X: Any, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        if self.classes is None:  # a classifier's rounds all have the same rows; a regressor's each have new ones
            X, self._y, n_classes = checked_indices(check_array(X, accept_sparse="csc", dtype=np.float32)), y, 0
            if type(self._tree) is DecisionTreeClassifier:
                check_classification_targets(y)
                self.classes, self._y = np.unique(y, return_inverse=True)
                n_classes = len(self.classes)
            library = RoundBuilder(X, Limits.of(self._params, X.shape), self._tree.criterion, n_classes)
            self._build = presorted_if_possible(library, self._fold) if self._uses_kernel else library.build
        return self._build(self._y, weights, seed)

    def checked_rows(self, X: Any) -> Any:
        """`X` as a tree reads it. AdaBoost hands the same object to one member after another."""
        if X is not self._last_rows[0]:
            self._last_rows = X, checked_indices(check_array(X, accept_sparse="csr", dtype=np.float32))
        return self._last_rows[1]


class _LeanTree:
    """What AdaBoost uses of a decision tree."""

    def __init__(self, rounds: _Rounds, seed: int) -> None:
        self._rounds, self._seed = rounds, seed

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        self.tree_ = self._rounds.build(X, y, sample_weight, self._seed)
        self.classes_ = self._rounds.classes

    def predict(self, X: Any) -> np.ndarray:
        values = self.tree_.value[:, 0]
        by_node = values[:, 0] if self.classes_ is None else self.classes_.take(values.argmax(axis=1))
        return by_node.take(self.tree_.apply(self._rounds.checked_rows(X)))
