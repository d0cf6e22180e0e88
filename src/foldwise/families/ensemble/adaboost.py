"""AdaBoost on decision trees, without cloning, validating and sorting anew for every round."""

from typing import Any

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import check_array
from sklearn.utils.multiclass import check_classification_targets

from foldwise.compat.ensemble import checked_indices, fit_with_members
from foldwise.compat.tree import Limits
from foldwise.families.ensemble.builders import Presorted, RoundBuilder, tree_kernel
from foldwise.families.ensemble.common import first_draw
from foldwise.families.self_checks import small_fold
from foldwise.rules.allowance import modest_memory
from foldwise.rules.fold import Fold
from foldwise.rules.probes import passes
from foldwise.utils.blueprint import Blueprint

_DEFAULT_TREES = {
    AdaBoostClassifier: DecisionTreeClassifier(max_depth=1),
    AdaBoostRegressor: DecisionTreeRegressor(max_depth=3),
}
_CRITERIA = ("gini", "entropy", "log_loss", "squared_error", "absolute_error")


def fit_on_lean_trees(blueprint: Blueprint, fold: Fold) -> Any:
    if not passes(_lean_fit_matches):
        return fold.fit(blueprint).estimator
    return _fit(blueprint, fold, tree_kernel(fold, blueprint) if blueprint.cls is AdaBoostClassifier else None)


def _tree_of(blueprint: Blueprint) -> Any:
    return _DEFAULT_TREES[blueprint.cls] if blueprint["estimator"] is None else blueprint["estimator"]


def has_plain_trees(blueprint: Blueprint) -> bool:
    tree = _tree_of(blueprint)
    if type(tree) is not type(_DEFAULT_TREES[blueprint.cls]) or not Blueprint.of(tree).is_valid:
        return False
    extras = "monotonic_cst", "class_weight", "categorical_features"
    is_unconstrained = all(getattr(tree, name, None) is None for name in extras)
    return is_unconstrained and tree.splitter == "best" and tree.criterion in _CRITERIA


def _fit(blueprint: Blueprint, fold: Fold, kernel: Any) -> Any:
    params, model = _tree_of(blueprint).get_params(), blueprint.build()
    trees = _Classifiers(params, fold, kernel) if blueprint.cls is AdaBoostClassifier else _Regressors(params)
    fit_with_members(model, fold.fit_arguments(), lambda seed: _Member(trees, first_draw(seed)))
    return model


class _Trees:
    """Grows and consults the trees of one fit."""

    classes: Any = None

    def __init__(self, params: dict[str, Any]) -> None:
        self.params = params
        self._last_rows: tuple[Any, Any] = None, None

    def grow(self, X: Any, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        raise NotImplementedError

    def predict(self, tree: Any, X: Any) -> np.ndarray:
        raise NotImplementedError

    def rows(self, X: Any) -> Any:
        """`X` as a tree reads it. AdaBoost hands the same object to one member after another."""
        if X is not self._last_rows[0]:
            self._last_rows = X, checked_indices(check_array(X, accept_sparse="csr", dtype=np.float32))
        return self._last_rows[1]

    def columns(self, X: Any) -> Any:
        """`X` as a tree is grown on it."""
        return checked_indices(check_array(X, accept_sparse="csc", dtype=np.float32))


class _Classifiers(_Trees):
    """Every round has the same rows, with new weights."""

    def __init__(self, params: dict[str, Any], fold: Fold, kernel: Any) -> None:
        super().__init__(params)
        self._fold, self._kernel = fold, kernel

    def grow(self, X: Any, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        if self.classes is None:
            self._prepare(self.columns(X), y)
        return self._builder.build(self._labels, weights, seed)

    def _prepare(self, X: Any, y: np.ndarray) -> None:
        check_classification_targets(y)
        self.classes, self._labels = np.unique(y, return_inverse=True)
        limits, criterion = Limits.of(self.params, X.shape), self.params["criterion"]
        if len(self.classes) * X.shape[0] * 8 > modest_memory(X, self._fold.workspace.memory):
            self._kernel = None
        presorted = Presorted.of(self._kernel if criterion == "gini" else None, X, limits, self._fold, __name__)
        self._builder = RoundBuilder(X, limits, criterion, presorted, n_classes=len(self.classes))

    def predict(self, tree: Any, X: Any) -> np.ndarray:
        return self.classes.take(tree.value[:, 0].argmax(axis=1)).take(tree.apply(self.rows(X)))


class _Regressors(_Trees):
    """Every round has a new sample of the rows."""

    def grow(self, X: Any, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
        builder = RoundBuilder(self.columns(X), Limits.of(self.params, X.shape), self.params["criterion"], None)
        return builder.build(y, weights, seed)

    def predict(self, tree: Any, X: Any) -> np.ndarray:
        return tree.predict(self.rows(X))[:, 0]


class _Member:
    """What AdaBoost uses of a decision tree."""

    def __init__(self, trees: _Trees, seed: int) -> None:
        self._trees, self._seed = trees, seed

    def fit(self, X: Any, y: np.ndarray, sample_weight: np.ndarray | None = None) -> None:
        self._tree = self._trees.grow(X, y, sample_weight, self._seed)
        self.classes_ = self._trees.classes

    def predict(self, X: Any) -> np.ndarray:
        return self._trees.predict(self._tree, X)


def _lean_fit_matches() -> bool:
    for cls, tree, fold, method in (
        (AdaBoostClassifier, DecisionTreeClassifier, small_fold(n_classes=3), "decision_function"),
        (AdaBoostRegressor, DecisionTreeRegressor, small_fold(), "predict"),
    ):
        blueprint = Blueprint.of(cls(tree(max_depth=2, max_features=2), n_estimators=3, random_state=0))
        ours, theirs = _fit(blueprint, fold, None), fold.fit(blueprint)
        if not np.array_equal(getattr(ours, method)(fold.queries[0]), theirs.respond(method, 0)):
            return False
    return True
