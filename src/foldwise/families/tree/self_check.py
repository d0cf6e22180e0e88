"""Comparisons with scikit-learn: of each shortcut on a tiny table, and of one tree on the user's data."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import product
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise.compat.tree import SUMS_MISSING_APART, Limits
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.forest import fit_group
from foldwise.families.tree.group import TreeCandidate, TreeGroup, TreeSample, tree_groups
from foldwise.families.tree.growers import Grower, HistogramGrower, LibraryGrower, SortGrower
from foldwise.rules import Blueprint, Fold
from foldwise.rules.memory import SMALL_BYTES

_MODULES = {"DecisionTree": "tree", "ExtraTree": "tree", "RandomForest": "ensemble", "ExtraTrees": "ensemble"}
_CLASSES = {name + task: module for name, module in _MODULES.items() for task in ("Classifier", "Regressor")}
BUILDER_CASES = tuple(product(_CLASSES, (False, True)))

_TREES_FOR_DEEP_CHECK = 500
_SHALLOW_DEPTH = 3
_VALUES_FOR_SHALLOW_CHECK = 200_000  # of larger data, each node tries only some features


def check_on_data(group: TreeGroup, fold: Fold, grower: type[Grower]) -> bool:
    """The deepest member as one tree, which is kept shallow and narrow where its cost would be felt."""
    if grower is LibraryGrower and "n_estimators" not in group.blueprint:
        return True  # it is the library's own tree, and to grow it twice could make a small search slower
    _, blueprint, limits, _ = max(group.members, key=lambda member: member.limits.max_depth)
    if fold.workspace.n_folds * sum(group.trees_by_limits.values()) < _TREES_FOR_DEEP_CHECK:
        n_features = min(limits.max_features, max(2, _VALUES_FOR_SHALLOW_CHECK // len(group.data.y)))
        limits = limits._replace(max_depth=min(limits.max_depth, _SHALLOW_DEPTH), max_features=n_features)
        blueprint = blueprint.replace(max_depth=limits.max_depth, max_features=n_features)
    if "n_estimators" in blueprint:
        blueprint = blueprint.replace(n_estimators=1, oob_score=False, n_jobs=1, verbose=0)
    return _predicts_alike(grower, replace(group, members=[TreeCandidate(0, blueprint, limits, 1)]), fold)


def check_builder(class_name: str, is_cut_back: bool) -> bool:
    """The samples, seeds and calls of the library's builder, against an ordinary fit."""
    estimator = getattr(import_module(f"sklearn.{_CLASSES[class_name]}"), class_name)(random_state=0)
    blueprint = Blueprint.of(estimator).replace(max_features=3, min_samples_split=3)
    if "n_estimators" in blueprint:
        blueprint = blueprint.replace(n_estimators=2)
    if is_cut_back:
        blueprint = blueprint.replace(max_leaf_nodes=20, ccp_alpha=1e-3)
    fold = _awkward_fold(3 if class_name.endswith("Classifier") else 1, is_whole=False, has_missing=True)
    return _predicts_alike(LibraryGrower, tree_groups([blueprint], TreeData.of(fold, estimator))[0], fold)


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
        if not are_identical(*_raw_numbers(ours, theirs.build(sample, deep), sample, deep)):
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


def _raw_numbers(ours: Grower, theirs: Any, sample: TreeSample, limits: Limits) -> list[list[np.ndarray]]:
    """What a kernel's tree and the library's have computed, as far as the kernel keeps it."""
    if isinstance(ours, SortGrower):
        trees = ours.build(sample, limits), theirs
        return [[*_splits(tree), tree.children_left, tree.value, tree.weighted_n_node_samples] for tree in trees]
    assert isinstance(ours, HistogramGrower)
    ours.grow(sample, [limits])
    memo = ours.buffers.memo
    nodes = memo.nodes[: memo.counts[0]["nodes"]]
    return [
        [*(nodes[name][1::2] for name in ("feature", "threshold", "missing_left")), nodes["impurity"]],
        _splits(theirs),
    ]


def _splits(tree: Any) -> list[np.ndarray]:
    """Each split, and the impurities of the root and then of each split's children."""
    is_split = tree.children_left > 0
    children = np.column_stack([tree.children_left, tree.children_right])[is_split]
    impurities = tree.impurity[[0, *children.flat]]
    return [tree.feature[is_split], tree.threshold[is_split], tree.missing_go_to_left[is_split], impurities]


def _borderline_limits(library: LibraryGrower, sample: TreeSample, limits: Limits) -> Iterator[Limits]:
    """Values of `min_impurity_decrease` that just allow a split, and just forbid it: they show its improvement."""
    from foldwise.families.tree.kernels.impurity import EPSILON, impurity_improvement

    tree, lowest = library.build(sample, limits), np.inf
    nodes = list(zip(tree.weighted_n_node_samples, tree.impurity, strict=True))
    for node, left, right in zip(nodes, tree.children_left, tree.children_right, strict=True):
        if left > 0 and (edge := impurity_improvement(nodes[0][0], node, nodes[left], nodes[right]) + EPSILON) < lowest:
            lowest = edge  # so no earlier split is forbidden
            yield from (limits._replace(min_impurity_decrease=float(x)) for x in (edge, np.nextafter(edge, np.inf)))
