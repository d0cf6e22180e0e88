"""What trees and forests merge, what they decline, and one fold's fits."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any

from scipy import sparse
from sklearn import tree
from sklearn.utils import column_or_1d

from foldwise.families.tree.data import TreeData
from foldwise.families.tree.forest import fit_group
from foldwise.families.tree.group import tree_groups
from foldwise.families.tree.self_check import check_on_data
from foldwise.families.tree.shortcuts import TREE_SHORTCUTS, choose_grower
from foldwise.families.validation import declining_bad_data, require_numpy
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs, Rule

_EXTRA_TREES = (tree.ExtraTreeClassifier, tree.ExtraTreeRegressor)


class TreeRule(Rule):
    estimators: tuple[type, ...] = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, *_EXTRA_TREES)
    shares = "sorted features and split searches, and one tree for all ways of pruning it"
    free: tuple[str, ...] = ("ccp_alpha",)
    thread_safe = True
    shortcuts = TREE_SHORTCUTS

    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        changes: dict[str, Any] = {}
        if blueprint["criterion"] == "log_loss":
            changes["criterion"] = "entropy"
        if isinstance(blueprint["max_features"], float) and blueprint["max_features"] == 1:
            changes["max_features"] = None
        split, leaf = blueprint["min_samples_split"], blueprint["min_samples_leaf"]
        if isinstance(split, Integral) and isinstance(leaf, Integral) and int(split) <= 2 * int(leaf):
            changes["min_samples_split"] = 2
        return changes

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["monotonic_cst"] is not None:
            raise Decline("monotonic constraints are not covered")
        if blueprint.get("categorical_features") is not None:
            raise Decline("splits on categories are not covered")
        if not isinstance(blueprint["criterion"], str):
            raise Decline("the criterion is an object of the user's own")
        if blueprint.cls in _EXTRA_TREES and blueprint["splitter"] == "best":
            raise Decline("an extra tree with splitter='best' checks its data differently")
        return blueprint.key_without(*blueprint.params.keys() - {"random_state"})

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()
        if y is None or sparse.issparse(y):
            raise Decline("the target is missing or sparse")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        with declining_bad_data():
            groups = tree_groups(group, TreeData.of(fold, group[0].cls()))
        for trees in groups:
            sampling = tuple(repr(trees.blueprint.get(name)) for name in ("bootstrap", "class_weight"))
            try:
                trees.check()
                grower = choose_grower(trees, fold.workspace, sampling, partial(check_on_data, trees, fold))
            except Decline as decline:  # one invalid `class_weight` should not slow the others
                yield from ((member.position, decline) for member in trees.members)
            else:
                yield from fit_group(trees, grower, fold.workspace.memory)


class ForestRule(TreeRule):
    shares = "sorted features and split searches, and one forest for all numbers of trees"
    free = ("n_estimators", "ccp_alpha")

    @cached_property
    def estimators(self) -> tuple[type, ...]:  # type: ignore[override]
        from sklearn import ensemble  # takes longer than a small search over one tree

        forests = ensemble.RandomForestClassifier, ensemble.RandomForestRegressor
        return *forests, ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        if getattr(fold.y, "shape", ())[1:] == (1,):
            with declining_bad_data():
                column_or_1d(fold.y, warn=True)  # the warning that a forest gives
        yield from super().fit(group, fold)
