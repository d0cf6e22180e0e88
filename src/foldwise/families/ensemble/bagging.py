"""Bagged trees, grown as a forest's are. The library fits the first, and so checks all that it would."""

import copy
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, chain, islice
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs
from scipy import sparse
from sklearn import get_config, tree
from sklearn.base import is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.utils import check_random_state

from foldwise.compat.ensemble import SEED_LIMIT, bag_size, draw_bag, first_members
from foldwise.compat.tree import Limits
from foldwise.families.boosting import StagedFit, kept, with_arrays
from foldwise.families.ensemble.common import first_draw
from foldwise.families.tree.family import Family, Member
from foldwise.families.tree.growers import Grower
from foldwise.families.tree.rule import TreeRule
from foldwise.families.tree.samples import Sample
from foldwise.families.tree.self_check import probed_growers
from foldwise.families.tree.table import Table
from foldwise.families.validation import declining_bad_data
from foldwise.rules.allowance import modest_memory
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_TREES = {  # the default first
    BaggingClassifier: (tree.DecisionTreeClassifier, tree.ExtraTreeClassifier),
    BaggingRegressor: (tree.DecisionTreeRegressor, tree.ExtraTreeRegressor),
}
_FEWEST_TREES = 4  # fewer would not repay a second check of the data


class _Bag(NamedTuple):
    columns: np.ndarray
    sample: Sample


@dataclass(frozen=True)
class _BaggedFamily(Family):
    draws: int

    @property
    def whole_total(self) -> int:
        return self.draws


@dataclass(frozen=True)
class _Answers:
    """The sum of some trees' answers to one query, in place of the trees."""

    rows: np.ndarray  # [row, class]

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(self.rows.shape[1])

    def predict(self, X: Any) -> np.ndarray:
        return self.rows[:, 0]

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.rows


def run_on_shared_table(blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit | None:
    """None where the library had better fit every member."""
    try:
        member, fold = _plain_tree(blueprint), with_arrays(fold)
        table = _table(member, len(counts), fold)
        model = fold.fit(blueprint.replace(n_estimators=1)).estimator
        family = _family(member, blueprint["n_estimators"], model, table)
        grower = _proven_grower(family, model, blueprint, fold)
    except Decline:
        return None
    later = _grow(grower, family, islice(_bags(model, blueprint, table), 1, None), fold.workspace.memory)
    sums = _running_sums(chain([_first_answers(model, table)], later), counts)
    return _run_of(model, blueprint, sums, table, fold)


def _plain_tree(blueprint: Blueprint) -> Blueprint:
    classes, given = _TREES[blueprint.cls], blueprint["estimator"]
    member = classes[0]() if given is None else given
    if type(member) not in classes or getattr(member, "class_weight", None) is not None:
        raise Decline("the members are not plain trees")
    if blueprint["oob_score"] or blueprint["verbose"] or get_config()["enable_metadata_routing"]:
        raise Decline("the library does more than weight each tree's rows")
    if blueprint["n_estimators"] < _FEWEST_TREES or effective_n_jobs(blueprint["n_jobs"]) > 1:
        raise Decline("the library may be as quick")
    if not (plain := Blueprint.of(member)).is_valid:
        raise Decline("the members have invalid parameters")
    TreeRule().group(plain)  # declines the trees that are not mirrored
    return plain


def _table(member: Blueprint, n_sums: int, fold: Fold) -> Table:
    if not all(isinstance(X, np.ndarray) or sparse.issparse(X) for X in (fold.X, *fold.queries)):
        raise Decline("bagging converts other containers in two steps, which may round twice")
    TreeRule().check_data(fold.X, fold.y, fold.fit_params)
    with declining_bad_data():
        table = kept(fold, "table", member.cls, lambda: Table.of(fold, member.cls()))
    room = modest_memory(table.X, fold.workspace.memory)
    if table.y.shape[1] > 1 or 8 * n_sums * math.prod(table.prediction_shape) > room:
        raise Decline("there are several targets, or too many answers to keep")
    return table


def _family(member: Blueprint, n_trees: int, model: Any, table: Table) -> Family:
    limits = Limits.of(member.params, (len(table.y), len(model.estimators_features_[0])))
    return _BaggedFamily(table, [Member(0, member, limits, n_trees)], bag_size(model))


def _proven_grower(family: Family, model: Any, blueprint: Blueprint, fold: Fold) -> Grower:
    """The quickest that gives the library's first member, which is checked once in a search."""
    memo, table = fold.workspace.memo, family.table
    sampling = model.bootstrap, model.bootstrap_features, len(model.estimators_features_[0]) < table.X.shape[1]
    for grower in probed_growers(family, fold):
        key = __name__, grower, family.blueprint.cls, family.criterion, family.splitter, sampling
        if key not in memo:
            ours = next(_grow(grower, family, _bags(model, blueprint, table), fold.workspace.memory))
            memo[key] = np.array_equal(ours, _first_answers(model, table))
        if memo[key]:
            return grower
    raise Decline("our way of bagging does not match the installed library")


def _bags(model: Any, blueprint: Blueprint, table: Table) -> Iterator[_Bag]:
    generator = check_random_state(copy.deepcopy(blueprint["random_state"]))
    for seed in generator.randint(SEED_LIMIT, size=blueprint["n_estimators"]).tolist():
        generator.seed(seed)
        columns, rows = draw_bag(model, generator)
        weights = np.bincount(rows, minlength=len(table.y)).astype(np.float64)
        yield _Bag(columns, Sample(weights, first_draw(first_draw(seed))))  # the tree's seed gives its splitter's


def _grow(grower: Grower, family: Family, bags: Iterator[_Bag], memory: int) -> Iterator[np.ndarray]:
    """Each tree's answers, as [row of the queries, class]."""
    limits, every_column = tuple(family.trees_by_limits), np.arange(family.table.X.shape[1])
    grow, columns = None, every_column
    for bag in bags:
        if grow is None or not np.array_equal(bag.columns, columns):
            columns = bag.columns
            table = family.table if np.array_equal(columns, every_column) else family.table.of_columns(columns)
            grow = grower(replace(family, table=table), memory)
        yield grow(bag.sample, limits).predictions[0, :, 0]


def _first_answers(model: Any, table: Table) -> np.ndarray:
    first, queries = model.estimators_[0], table.queries[:, model.estimators_features_[0]]
    return first.predict_proba(queries) if is_classifier(first) else first.predict(queries)[:, np.newaxis]


def _running_sums(answers: Iterable[np.ndarray], counts: Collection[int]) -> dict[int, np.ndarray]:
    return {count: total for count, total in enumerate(accumulate(answers), start=1) if count in counts}


def _run_of(model: Any, blueprint: Blueprint, sums: dict[int, np.ndarray], table: Table, fold: Fold) -> StagedFit:
    """The library still checks each query, and turns the sums into its answers."""
    model.estimators_features_ = [slice(0)]  # the answers are known, so copy no columns

    @lru_cache(maxsize=1)
    def ordinary(rounds: int) -> Fit:
        return fold.fit(blueprint.replace(n_estimators=rounds))

    def respond(rounds: int, method: str, query: int) -> Any:
        if method == "predict_log_proba":  # it is added up in another way, and no named metric asks for it
            return ordinary(rounds).respond(method, query)
        total = _Answers(sums[rounds][slice(*table.query_starts[query : query + 2])])
        return getattr(first_members(model, [total], rounds), method)(fold.queries[query])

    return StagedFit(respond, getattr(model, "classes_", None))
