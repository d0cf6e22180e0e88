"""What trees and forests merge and decline, and which shortcut grows each group of them."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from scipy import sparse
from sklearn import tree
from sklearn.utils import column_or_1d

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.tree import SUMS_MISSING_APART, missing_values_mask
from foldwise.compat.tree_fit import growing_with
from foldwise.families.common import NumpyRule, declining_bad_data
from foldwise.families.tree import self_check
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.forest import ROWS_FOR_THREADS, fit_group
from foldwise.families.tree.group import TreeGroup, is_consistent, needs_whole_tree, tree_groups
from foldwise.families.tree.growers import Grower, HistogramGrower, LibraryGrower, SortGrower
from foldwise.families.tree.refit import Refit
from foldwise.families.tree.self_check import check_on_data
from foldwise.jit import loading
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs
from foldwise.rules.memory import modest_memory
from foldwise.rules.shortcuts import Shortcut
from foldwise.rules.workspace import Workspace

_KERNEL_CRITERIA = ("gini", "entropy", "log_loss", "squared_error")
_MOST_ROWS = 2**27  # a rank and a lane's number share an int32 in the sort
_LEAST_DENSITY = 0.01  # below it, scikit-learn's sparse splitter beats any dense one

# Rough costs, which only decide whether a kernel is loaded.
_SECONDS_PER_TREE = 5e-5
_SECONDS_PER_VISIT = {"best": 4e-8, "random": 1e-8}  # of one row for one feature in one node
_SECONDS_PER_CLASS = {"best": 2e-9, "random": 0.0}  # in each visit
_SECONDS_PER_RANK = 4e-8
_SECONDS_FOR_REFIT = 0.005  # its buffers, and its check on the data

_TARGETS = ("gini", 2), ("gini", 3), ("entropy", 2), ("entropy", 3), ("squared_error", 1)
_BEST, _RANDOM = (tuple((*target, splitter) for target in _TARGETS) for splitter in ("best", "random"))
_RELEASES = (SKLEARN_RELEASES,)
_KERNELS = "foldwise.families.tree.kernels"

TREE_BUILDER = Shortcut("the tree builder", self_check.check_builder, self_check.BUILDER_CASES, _RELEASES)
HISTOGRAM_KERNEL = Shortcut(
    "the histogram tree kernel",
    self_check.check_histogram_kernel,
    _BEST,
    _RELEASES,
    kernel=f"{_KERNELS}.histogram_builder",
)
SORT_KERNEL = Shortcut(
    "the sorting tree kernel",
    self_check.check_sort_kernel,
    _BEST + _RANDOM,
    _RELEASES,
    kernel=f"{_KERNELS}.sort_builder",
)
BEST_FIRST_KERNEL = Shortcut(
    "the sorting tree kernel with max_leaf_nodes",
    self_check.check_best_first_kernel,
    SORT_KERNEL.cases,
    _RELEASES,
    platforms=("linux x86_64", "linux aarch64"),  # the C++ library's heap decides between equal improvements
    kernel=SORT_KERNEL.kernel,
)
REFIT = Shortcut("the refit with tree kernels", self_check.check_refit, self_check.REFIT_CASES, _RELEASES)
TREE_SHORTCUTS = TREE_BUILDER, HISTOGRAM_KERNEL, SORT_KERNEL, BEST_FIRST_KERNEL

_EXTRA_TREES = (tree.ExtraTreeClassifier, tree.ExtraTreeRegressor)


def choose_grower(
    group: TreeGroup, workspace: Workspace, sampling: Hashable, matches: Callable[[type[Grower]], bool]
) -> type[Grower]:
    """The quickest that suits the group, passes the gate, and `matches` scikit-learn on the user's data.

    That is checked once in a search for each kind of tree and way of `sampling`.
    """
    cls, is_best_first = group.blueprint.cls, any(limits.max_leaf_nodes for limits in group.trees_by_limits)
    workspace.require(TREE_BUILDER, cls.__name__, needs_whole_tree(group.members[0].limits))
    kind = cls, group.criterion, group.splitter, sampling
    case = group.criterion, min(group.data.n_classes[0], 3), group.splitter
    for shortcut, grower, require_suitable, share_saved in (
        (HISTOGRAM_KERNEL, HistogramGrower, require_histograms, 0.9),
        (BEST_FIRST_KERNEL if is_best_first else SORT_KERNEL, SortGrower, require_sorting, 0.5),
    ):
        with workspace.trying(shortcut):
            require_suitable(group, workspace.memory)
            saved, key = _seconds_saved(group, share_saved), group.blueprint.key_without("random_state")
            workspace.require(shortcut, *case, seconds_saved=saved, key=key)
            workspace.require_match(shortcut, kind, partial(matches, grower))
            return grower
    workspace.require_match(TREE_BUILDER, kind, partial(matches, LibraryGrower))
    return LibraryGrower


def require_sorting(group: TreeGroup, memory: int) -> None:
    if sparse.issparse(group.data.X):
        raise Decline("the data is sparse")
    _require_kernels(group, 8 * math.prod(group.data.X.shape), memory)


def require_histograms(group: TreeGroup, memory: int) -> None:
    data, (n_rows, n_features) = group.data, group.data.X.shape
    columns = 4 * n_features * (3 * n_rows + data.queries.shape[0])
    class_weights = 8 * n_rows * data.n_classes[0]  # two arrays of int32, each padded with up to seven more
    _require_kernels(group, columns + class_weights + 8 * 7 * n_rows, memory)
    if group.splitter != "best" or needs_whole_tree(group.members[0].limits):
        raise Decline("it does not cover random splits, max_leaf_nodes or ccp_alpha")
    if SUMS_MISSING_APART and data.has_missing:
        raise Decline("with missing values, this release's trees depend on the order of the rows")
    if not _sums_are_exact(group):
        raise Decline("the weights or targets are not small whole numbers")
    if sparse.issparse(data.X) and data.X.nnz < _LEAST_DENSITY * n_rows * n_features:
        raise Decline("the data is very sparse")
    if class_weights > modest_memory(data.X, _room(group, memory)):
        raise Decline("there are too many classes")


def _require_kernels(group: TreeGroup, n_bytes: int, memory: int) -> None:
    data = group.data
    if len(data.n_classes) > 1 or (data.classes is not None and data.n_classes[0] == 1):
        raise Decline("there are several outputs, or only one class")
    if group.criterion not in _KERNEL_CRITERIA:
        raise Decline(f"it does not cover criterion={group.criterion!r}")
    if data.has_missing and (np.isnan(data.X).any(axis=0) != missing_values_mask(data.X)).any():
        raise Decline("this release of scikit-learn overlooks some of the missing values")
    if len(data.y) >= _MOST_ROWS or n_bytes > _room(group, memory):
        raise Decline("the data is too large for it (see FOLDWISE_MEMORY)")


def _room(group: TreeGroup, memory: int) -> int:
    """The bytes that a kernel's copy of the data may take. A few copies of a dense table are always fine."""
    return memory if sparse.issparse(group.data.X) else memory + 4 * group.data.X.nbytes


def _sums_are_exact(group: TreeGroup) -> bool:
    """Whether no sum of weights, targets or their squares is rounded, and a tally has room for them."""
    data, total_weight = group.data, group.whole_total
    if total_weight is None or total_weight > max(2**20, 4 * len(data.y)) or (data.y % 1).any():
        return False
    largest = 1 if data.classes is not None else int(np.abs(data.y).max())
    bits = sum(number.bit_length() for number in (len(data.y), total_weight, total_weight * largest))
    return bits < 64 and total_weight * largest**2 < 2**53


def _seconds_saved(group: TreeGroup, share_saved: float) -> float:
    """On one fold, by a kernel that saves this share of the library builder's time."""
    (n_rows, n_features), seconds = group.data.X.shape, 0.0
    per_visit = _SECONDS_PER_VISIT[group.splitter] + _SECONDS_PER_CLASS[group.splitter] * group.data.n_classes[0]
    for limits, n_trees in {each._replace(ccp_alpha=0.0): n for each, n in group.trees_by_limits.items()}.items():
        depth = min(limits.max_depth, math.log2(min(n_rows, limits.max_leaf_nodes or n_rows)))
        seconds += n_trees * (_SECONDS_PER_TREE + per_visit * n_rows * limits.max_features * depth)
    seconds = share_saved * seconds - (_SECONDS_PER_RANK * n_rows * n_features if group.splitter == "best" else 0.0)
    if seconds <= 0 and loading.policy() == "auto":
        raise Decline("sorting the features would take longer than it saves")
    return seconds


class TreeRule(NumpyRule):
    estimators: tuple[type, ...] = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, *_EXTRA_TREES)
    shares = "sorted features and split searches, and one tree for all ways of pruning it"
    free: tuple[str, ...] = ("ccp_alpha",)
    thread_safe = True
    shortcuts = (*TREE_SHORTCUTS, REFIT)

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
        super().check_data(X, y, fit_params)
        if y is None or sparse.issparse(y):
            raise Decline("the target is missing or sparse")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        with declining_bad_data():
            data = TreeData.of(fold, group[0].cls())
        for position, blueprint in enumerate(group):
            if not is_consistent(blueprint, data):
                yield position, Decline("oob_score, warm_start or max_samples may make the forest fail")
        for trees in tree_groups(group, data):
            sampling = tuple(repr(trees.blueprint.get(name)) for name in ("bootstrap", "class_weight"))
            try:
                trees.check()
                grower = choose_grower(trees, fold.workspace, sampling, partial(check_on_data, trees, fold))
            except Decline as decline:  # one invalid `class_weight` should not slow the others
                yield from ((member.position, decline) for member in trees.members)
            else:
                yield from fit_group(trees, grower, fold.workspace.memory)

    def refitting(self, estimator: Any, workspace: Workspace, n_threads: int) -> AbstractContextManager[None]:
        blueprint = Blueprint.of(estimator)
        self.group(blueprint)  # declines the trees that are not covered
        if not getattr(get_active_backend(prefer="threads")[0], "uses_threads", False):
            raise Decline("joblib is set to grow the trees in other processes")
        workspace.require(REFIT, blueprint.cls.__name__)

        def choose(group: TreeGroup, matches: Callable[[type[Grower]], bool]) -> type[Grower]:
            if loading.policy() == "auto" and _seconds_saved(group, 0.5) < _SECONDS_FOR_REFIT:
                raise Decline("the fit is too small to gain")
            return choose_grower(group, workspace, group.whole_total, matches)

        refit = Refit(blueprint, choose, partial(workspace.skip, REFIT), workspace.memory)
        return growing_with(estimator, refit.grow, lambda n_rows: n_threads if n_rows >= ROWS_FOR_THREADS else 1)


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
