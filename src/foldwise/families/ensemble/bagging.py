"""Bagging: a smaller ensemble is the first members of a larger one, and bagged trees grow as a forest's do."""

import copy
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import get_config, tree
from sklearn.base import is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.utils import check_random_state

from foldwise.compat.ensemble import BAGGING_DRAWS_BY_WEIGHT, SEED_LIMIT, draw_bag, first_members
from foldwise.compat.tree import SUMS_MISSING_APART, Limits
from foldwise.families.boosting import StagedFit, reused, with_arrays
from foldwise.families.common import declining_bad_data, warnings_may_raise
from foldwise.families.ensemble.common import EnsembleRule, first_draw, staged_by_members
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.group import TreeCandidate, TreeGroup, TreeSample
from foldwise.families.tree.growers import Grower
from foldwise.families.tree.rule import TREE_BUILDER, TREE_SHORTCUTS, TreeRule, choose_grower
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.memory import modest_memory

_TREES = {  # the default first
    BaggingClassifier: (tree.DecisionTreeClassifier, tree.ExtraTreeClassifier),
    BaggingRegressor: (tree.DecisionTreeRegressor, tree.ExtraTreeRegressor),
}
_Bag = tuple[np.ndarray, TreeSample]  # a member's columns and rows
_FEWEST_TREES = 4  # fewer would not repay a second check of the data
_BYTES_PER_VALUE = 20  # in single precision by rows and by columns, its rank and level, and the queries


class BaggingRule(EnsembleRule):
    estimators = (BaggingClassifier, BaggingRegressor)
    shares = "one fit, and each member's predictions, for all n_estimators"
    shortcuts = TREE_SHORTCUTS

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        if blueprint["oob_score"] and warnings_may_raise():
            raise Decline("warnings are errors, and fewer members may leave a row without an out-of-bag score")
        with fold.workspace.trying(TREE_BUILDER):
            return _fit_as_forest(blueprint, fold, counts)
        return staged_by_members(fold.fit(blueprint).estimator, fold)


@dataclass(frozen=True)
class _BaggedGroup(TreeGroup):
    draws: int

    @property
    def whole_total(self) -> int:
        return self.draws


def _fit_as_forest(blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
    """The library fits the first member, and so checks all that it would."""
    member, fold = _plain_tree(blueprint), with_arrays(fold)
    data, memory = _tree_data(member, len(counts), fold), fold.workspace.memory
    model = fold.fit(blueprint.replace(n_estimators=1)).estimator
    tree, columns = model.estimators_[0], model.estimators_features_[0]
    limits = Limits.of(member.params, (len(data.y), len(columns)))
    n_draws = len(model.estimators_samples_[0])
    group = _BaggedGroup(data, [TreeCandidate(0, member, limits, blueprint["n_estimators"])], n_draws)
    queries = data.queries[:, columns]
    first = tree.predict_proba(queries) if is_classifier(tree) else tree.predict(queries)[:, np.newaxis]

    def matches(grower: type[Grower]) -> bool:
        return np.array_equal(next(_grow(grower, group, _bags(model, blueprint, data), memory)), first)

    sampling = model.bootstrap, model.bootstrap_features, len(columns) < data.X.shape[1]
    if SUMS_MISSING_APART and data.has_missing and (model.bootstrap_features or len(columns) < data.X.shape[1]):
        raise Decline("which missing values this release overlooks depends on the columns drawn")
    grower = choose_grower(group, fold.workspace, sampling, matches)
    model.reservation = fold.workspace.account.reserve(len(counts) * first.nbytes)  # it lives as long as the sums
    later = _grow(grower, group, islice(_bags(model, blueprint, data), 1, None), memory)
    sums = {count: total for count, total in enumerate(accumulate(later, initial=first), start=1) if count in counts}
    return _staged_by_sums(model, blueprint, sums, data, fold)


def _plain_tree(blueprint: Blueprint) -> Blueprint:
    classes, given = _TREES[blueprint.cls], blueprint["estimator"]
    member = classes[0]() if given is None else given
    if type(member) not in classes or getattr(member, "class_weight", None) is not None:
        raise Decline("the members are not plain trees")
    if blueprint["oob_score"] or blueprint["verbose"] or get_config()["enable_metadata_routing"]:
        raise Decline("it does not cover oob_score, verbose or metadata routing in bagging")
    if blueprint["n_estimators"] < _FEWEST_TREES or effective_n_jobs(blueprint["n_jobs"]) > 1:
        raise Decline("ordinary bagging is as quick for few trees or several jobs")
    if not (plain := Blueprint.of(member)).is_valid:
        raise Decline("the members have invalid parameters")
    TreeRule().group(plain)  # declines the trees that are not covered
    return plain


def _tree_data(member: Blueprint, n_sums: int, fold: Fold) -> TreeData:
    if not all(isinstance(X, np.ndarray) or sparse.issparse(X) for X in (fold.X, *fold.queries)):
        raise Decline("bagging converts other containers in two steps, which may round twice")
    if fold.sample_weight is not None and not BAGGING_DRAWS_BY_WEIGHT:
        raise Decline("this release of scikit-learn hands the rows' weights on to the members")
    TreeRule().check_data(fold.X, fold.y, fold.fit_params)
    with declining_bad_data():
        data = reused(fold, "tree data", member.cls, lambda: TreeData.of(fold, member.cls()), _BYTES_PER_VALUE)
    room = modest_memory(data.X, fold.workspace.memory)
    if data.y.shape[1] > 1 or 8 * n_sums * math.prod(data.prediction_shape) > room:
        raise Decline("there are several targets, or too many answers to keep")
    return data


def _bags(model: Any, blueprint: Blueprint, data: TreeData) -> Iterator[_Bag]:
    generator = check_random_state(copy.deepcopy(blueprint["random_state"]))
    for seed in generator.randint(SEED_LIMIT, size=blueprint["n_estimators"]).tolist():
        generator.seed(seed)
        columns, rows = draw_bag(model, generator)
        weights = np.bincount(rows, minlength=len(data.y)).astype(np.float64)
        yield columns, TreeSample(weights, first_draw(first_draw(seed)))  # the tree's seed gives its splitter's


def _grow(grower: type[Grower], group: TreeGroup, bags: Iterator[_Bag], memory: int) -> Iterator[np.ndarray]:
    """Each tree's answers, as [row of the queries, class]."""
    limits, every_column = tuple(group.trees_by_limits), np.arange(group.data.X.shape[1])
    grow, columns = None, every_column
    for drawn, sample in bags:
        if grow is None or not np.array_equal(drawn, columns):
            columns = drawn
            data = group.data if np.array_equal(columns, every_column) else group.data.of_columns(columns)
            grow = grower(replace(group, data=data), memory).grow
        yield grow(sample, limits).values[0, :, 0]


def _staged_by_sums(model: Any, blueprint: Blueprint, sums: dict[int, Any], data: TreeData, fold: Fold) -> StagedFit:
    """The library still checks each query, and turns the sums into its answers."""
    model.estimators_features_ = [slice(0)]  # the answers are known, so copy no columns
    classes = np.arange(data.n_classes[0])

    @lru_cache(maxsize=1)
    def ordinary(rounds: int) -> Fit:
        return fold.fit(blueprint.replace(n_estimators=rounds))

    def respond(rounds: int, method: str, query: int) -> Any:
        if method == "predict_log_proba":  # it is added up in another way, and no named metric asks for it
            return ordinary(rounds).respond(method, query)
        rows = sums[rounds][slice(*data.query_starts[query : query + 2])]  # [row, class]
        # One member that answers with the sum stands for all of the trees.
        total = SimpleNamespace(classes_=classes, predict=lambda _: rows[:, 0], predict_proba=lambda _: rows)
        return getattr(first_members(model, [total], rounds), method)(fold.queries[query])

    return StagedFit(respond, getattr(model, "classes_", None))
