"""Comparisons with scikit-learn: of each shortcut on a tiny table, and of one tree on the user's data."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise.compat.tree import SUMS_MISSING_APART, Limits
from foldwise.compat.tree_fit import TreeRequest, growing_with
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.forest import fit_group
from foldwise.families.tree.group import TreeCandidate, TreeGroup, TreeSample, tree_groups
from foldwise.families.tree.growers import Grower, HistogramGrower, LibraryGrower, SortGrower, shallow_limits
from foldwise.families.tree.refit import Refit, are_same_trees
from foldwise.rules import Blueprint, Fold
from foldwise.rules.memory import SMALL_BYTES

_MODULES = {"DecisionTree": "tree", "ExtraTree": "tree", "RandomForest": "ensemble", "ExtraTrees": "ensemble"}
_CLASSES = {name + task: module for name, module in _MODULES.items() for task in ("Classifier", "Regressor")}
REFIT_CASES = tuple(product(_CLASSES))
BUILDER_CASES = tuple(product(_CLASSES, (False, True)))

_TREES_FOR_DEEP_CHECK = 500


def check_on_data(group: TreeGroup, fold: Fold, grower: type[Grower]) -> bool:
    """The deepest member as one tree, which is kept shallow and narrow where its cost would be felt."""
    if grower is LibraryGrower and "n_estimators" not in group.blueprint:
        return True  # it is the library's own tree, and to grow it twice could make a small search slower
    _, blueprint, limits, _ = max(group.members, key=lambda member: member.limits.max_depth)
    if fold.workspace.n_folds * sum(group.trees_by_limits.values()) < _TREES_FOR_DEEP_CHECK:
        limits = shallow_limits(limits, len(group.data.y))
        blueprint = blueprint.replace(max_depth=limits.max_depth, max_features=limits.max_features)
    if "n_estimators" in blueprint:
        blueprint = blueprint.replace(n_estimators=1, oob_score=False, n_jobs=1, verbose=0)
    return _predicts_alike(grower, replace(group, members=[TreeCandidate(0, blueprint, limits, 1)]), fold)


def check_builder(class_name: str, is_cut_back: bool) -> bool:
    """The samples, seeds and calls of the library's builder, against an ordinary fit."""
    blueprint, fold = _small_fit(class_name)
    if is_cut_back:
        blueprint = blueprint.replace(max_leaf_nodes=20, ccp_alpha=1e-3)
    return _predicts_alike(LibraryGrower, tree_groups([blueprint], TreeData.of(fold, blueprint.cls()))[0], fold)


def check_refit(class_name: str) -> bool:
    """A `fit` that is given its trees, against an ordinary one."""
    blueprint, fold = _small_fit(class_name)
    ours, theirs, errors = blueprint.build(), fold.fit(blueprint).estimator, list[Exception]()
    refit, grown = Refit(blueprint, lambda *_: LibraryGrower, errors.append, SMALL_BYTES), []

    def grow(request: TreeRequest) -> Any:
        grown.append(refit.grow(request))
        return grown[-1]

    with growing_with(ours, grow, lambda _: 1):
        ours.fit(fold.X, fold.y)
    if errors:
        raise errors[0]
    trees = zip(grown, *(getattr(model, "estimators_", [model]) for model in (ours, theirs)), strict=True)
    return all(
        one.tree_ is given and vars(one).keys() == vars(other).keys() and are_same_trees(given, other.tree_)
        for given, one, other in trees
    )


def _small_fit(class_name: str) -> tuple[Blueprint, Fold]:
    estimator = getattr(import_module(f"sklearn.{_CLASSES[class_name]}"), class_name)(random_state=0)
    blueprint = Blueprint.of(estimator).replace(max_features=3, min_samples_split=3)
    if "n_estimators" in blueprint:
        blueprint = blueprint.replace(n_estimators=2, n_jobs=1)
    return blueprint, _awkward_fold(3 if class_name.endswith("Classifier") else 1, is_whole=False, has_missing=True)


def _predicts_alike(grower: type[Grower], group: TreeGroup, fold: Fold) -> bool:
    method = "predict" if group.data.classes is None else "predict_proba"
    _, ours = next(fit_group(group, grower, fold.workspace.memory))
    return are_identical(ours.respond(method, 0), fold.fit(group.blueprint).respond(method, 0))


def check_histogram_kernel(criterion: str, n_classes: int, splitter: str) -> bool:
    return _check_kernel(HistogramGrower, criterion, n_classes, splitter, is_whole=True)


def check_sort_kernel(criterion: str, n_classes: int, splitter: str) -> bool:
    return _check_kernel(SortGrower, criterion, n_classes, splitter, is_whole=False)


def check_best_first_kernel(criterion: str, n_classes: int, splitter: str) -> bool:
    """With whole numbers many improvements are equal, so the order of the nodes shows how the heap moves."""
    case = criterion, n_classes, splitter
    return _check_kernel(SortGrower, *case, is_whole=True, max_leaf_nodes=200) and check_sort_kernel(*case)


def _check_kernel(
    grower: type[Grower], criterion: str, n_classes: int, splitter: str, is_whole: bool, **params: Any
) -> bool:
    """Compare the nodes of deep trees, and the predictions of shallow ones whose limits are borderline."""
    estimator = (DecisionTreeRegressor if n_classes == 1 else DecisionTreeClassifier)(criterion=criterion, **params)
    awkward = _awkward_fold(n_classes, is_whole, has_missing=not (SUMS_MISSING_APART and grower is HistogramGrower))
    trials: list[tuple[Fold, dict[str, Any]]] = [
        (awkward, {"splitter": splitter, "max_features": k}) for k in (2, 4, 5)
    ]
    trials.append((_mirrored_fold(n_classes, is_whole), {"min_samples_leaf": 4}))
    for seed, (fold, settings) in enumerate(trials, start=1):
        noise = _noise(len(fold.y), seed)
        sample = TreeSample(np.floor(noise + 0.8) if is_whole else noise * (noise > 0.1), seed)
        data = replace(TreeData.of(fold, estimator), sample_weight=sample.weights)
        (group,) = tree_groups([Blueprint.of(estimator).replace(**settings)], data)
        ours, theirs, deep = grower(group, SMALL_BYTES), LibraryGrower(group, SMALL_BYTES), group.members[0].limits
        if not are_same_trees(ours.build(sample, deep), theirs.build(sample, deep)):
            return False
        if fold is awkward:
            wanted = list(
                _borderline_limits(theirs, sample, deep._replace(max_depth=3, min_samples_leaf=6, min_samples_split=12))
            )
            if not are_identical(ours.grow(sample, wanted).values, theirs.grow(sample, wanted).values):
                return False
    return True


def _awkward_fold(n_classes: int, is_whole: bool, has_missing: bool) -> Fold:
    """Ties, a dummy, a rare value, values too close to part, and missing values."""
    noise = _noise(5 * 64, 5).reshape(5, 64)
    X = np.column_stack([noise[0], (noise[1] * 4).round(), noise[2] > 1, noise[3] > 1.95, noise[4] * 2e-6])
    if has_missing:
        X[::7, 1] = np.nan
    return fold_of(X, _target(len(X), n_classes, is_whole), np.vstack([X, X[::-1] * noise[0, :5]]))


def _mirrored_fold(n_classes: int, is_whole: bool) -> Fold:
    """For the proxy improvements, which scikit-learn does not show.

    A feature and its negative have the same splits with the sides swapped, so at every node the last bit of
    their proxies decides which is taken.
    """
    X = np.outer(np.arange(800.0), [1, -1])
    return fold_of(X, _target(len(X), n_classes, is_whole), X[:1])


def _target(n_rows: int, n_classes: int, is_whole: bool) -> np.ndarray:
    noise = _noise(n_rows, 6)
    return np.floor(noise * n_classes / 2) if n_classes > 1 else np.floor(noise * 3) if is_whole else noise


def _noise(size: int, seed: int) -> np.ndarray:
    return np.random.RandomState(seed).uniform(0, 2, size)


def _borderline_limits(library: LibraryGrower, sample: TreeSample, limits: Limits) -> Iterator[Limits]:
    """Values of `min_impurity_decrease` that just allow a split, and just forbid it: they show its improvement."""
    from foldwise.families.tree.kernels.impurity import EPSILON, impurity_improvement

    tree, lowest = library.build(sample, limits), np.inf
    nodes = list(zip(tree.weighted_n_node_samples, tree.impurity, strict=True))
    for node, left, right in zip(nodes, tree.children_left, tree.children_right, strict=True):
        if left > 0 and (edge := impurity_improvement(nodes[0][0], node, nodes[left], nodes[right]) + EPSILON) < lowest:
            lowest = edge  # so no earlier split is forbidden
            yield from (limits._replace(min_impurity_decrease=float(x)) for x in (edge, np.nextafter(edge, np.inf)))
