"""Which candidates can read their neighbours from one search."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from foldwise.compat.neighbors import search_tree, votes_while_searching
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.search import count_rows
from foldwise.families.common import Member, declining_bad_data, group_by
from foldwise.families.neighbors.predictions import NeighborsPredictor
from foldwise.families.neighbors.ranking import NeighborRanking
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs, Rule
from foldwise.rules.shortcuts import Shortcut

_AS_MINKOWSKI = {"manhattan": 1, "euclidean": 2}
# Trees prune by the triangle inequality. Under a metric that breaks it, what they find depends on k.
_TRUE_METRICS = frozenset(
    {"euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "infinity", "minkowski"}
    | {"seuclidean", "hamming", "canberra"}
)

_ESTIMATORS = (KNeighborsClassifier, KNeighborsRegressor)
_BYTES_PER_NEIGHBOUR = 24  # its distance, its row and the marks of its ties


def _self_check(cls: type, algorithm: str) -> bool:
    """On points of a small lattice, so that there are ties and rows at no distance."""
    random = np.random.default_rng(0)
    X = random.integers(4, size=(44, 3)) / 3
    fold = fold_of(X[:32], random.integers(3, size=32), X[32:])
    group = [Blueprint.of(cls(k, weights=w, algorithm=algorithm, p=1)) for k, w in [(4, "uniform"), (9, "distance")]]
    ours, theirs = dict(_fit_together(group, fold, require=lambda *_: None)), map(fold.fit, group)
    return all(
        isinstance(shared := ours[position], Fit) and are_identical(shared.respond(method, 0), fit.respond(method, 0))
        for position, fit in enumerate(theirs)
        for method in ("predict", "predict_proba")
        if hasattr(cls, method)
    )


SHARED_QUERY = Shortcut(
    "the shared query for neighbours",
    _self_check,
    tuple(product(_ESTIMATORS, ("kd_tree", "brute"))),
    releases=(SKLEARN_RELEASES,),
)


class KNeighborsRule(Rule):
    estimators = _ESTIMATORS
    shares = "one search for every number of neighbours, weighting and leaf size"
    free = ("n_neighbors", "weights")
    fit_params = ()
    thread_safe = True
    shortcuts = (SHARED_QUERY,)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        changes: dict[str, Any] = {"leaf_size": 30} if blueprint["algorithm"] == "brute" else {}
        metric = blueprint["metric"]
        if blueprint["metric_params"] is not None or not isinstance(metric, str) or metric == "minkowski":
            return changes
        if metric in _AS_MINKOWSKI:
            return changes | {"metric": "minkowski", "p": _AS_MINKOWSKI[metric]}
        return changes | {"p": 2}

    def group(self, blueprint: Blueprint) -> Hashable:
        if callable(blueprint["weights"]):
            raise Decline("the weights are a function")
        if isinstance(blueprint["metric"], np.str_):
            raise Decline("the metric's name is a NumPy string, which some ways of predicting refuse")
        if blueprint["n_neighbors"] is None:
            raise Decline("n_neighbors is None")
        if blueprint["metric_params"] and blueprint["metric"] == "minkowski":
            raise Decline("metric_params changes the Minkowski metric")
        return blueprint.key_without(*self.free, "algorithm", "leaf_size")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        if len(group) == 1:
            raise Decline("no other candidate has the same distances")
        return _fit_together(group, fold, partial(fold.workspace.require, SHARED_QUERY))


def _fit_together(
    group: Sequence[Blueprint], fold: Fold, require: Callable[[type, str], None]
) -> Iterator[tuple[int, Fit | Exception]]:
    by_index = _by_index(group, n_rows := count_rows(fold.X))
    too_many = Decline("n_neighbors exceeds the fold's rows")
    yield from ((position, too_many) for position, member in enumerate(group) if member["n_neighbors"] > n_rows)
    # Trees all compute the same distances; a comparison with every row rounds them otherwise.
    rankings: dict[bool, list[NeighborRanking]] = {}
    query_seconds: dict[bool, float] = {}
    with ExitStack() as reservations:
        for members in by_index:
            try:
                with declining_bad_data():
                    fitted = fold.fit(members[-1][1])
                model, has_tree = fitted.estimator, search_tree(fitted.estimator) is not None
                require(type(model), "kd_tree" if has_tree else "brute")
                _check_model(model, fold)
                if has_tree not in rankings:
                    depth, elapsed = _depth(model, by_index, fold), fold.workspace.stopwatch()
                    n_bytes = _BYTES_PER_NEIGHBOUR * depth * sum(map(count_rows, fold.queries))
                    reservations.enter_context(fold.workspace.account.reserve(n_bytes))
                    rankings[has_tree] = [NeighborRanking(model, query, depth) for query in fold.queries]
                    query_seconds[has_tree] = elapsed()
            except Decline as decline:  # the group's other algorithms may still be served
                yield from ((position, decline) for position, _ in members)
                continue
            for position, blueprint in members:
                respond = partial(_respond, rankings[has_tree], model, blueprint)
                yield position, Fit(respond, fitted.seconds + query_seconds[has_tree], fitted.classes)


def _respond(rankings: list[NeighborRanking], model: Any, blueprint: Blueprint, method: str, query: int) -> np.ndarray:
    if search_tree(model) is None:  # nothing but a tree sets one model apart from another
        model = rankings[query].model
    predictor = NeighborsPredictor(rankings[query], model, int(blueprint["n_neighbors"]), blueprint["weights"])
    return predictor.predict(method)


def _by_index(group: Sequence[Blueprint], n_rows: int) -> list[list[Member]]:
    """The candidates that build the same tree, or none, by rising k. A k beyond the fold is left to fail."""

    def index(blueprint: Blueprint) -> Hashable:
        gives_up_on_trees = blueprint["algorithm"] == "auto" and blueprint["n_neighbors"] >= n_rows // 2
        return blueprint["algorithm"], blueprint["leaf_size"], gives_up_on_trees

    members = sorted(enumerate(group), key=lambda member: member[1]["n_neighbors"])
    return group_by((member for member in members if member[1]["n_neighbors"] <= n_rows), index)


def _check_model(model: Any, fold: Fold) -> None:
    if isinstance(getattr(model, "classes_", None), list):
        raise Decline("there are several labels for each row")
    if model.metric == "precomputed" and sparse.issparse(fold.X):
        raise Decline("the precomputed distances are sparse")
    if search_tree(model) is not None and model.effective_metric_ not in _TRUE_METRICS:
        raise Decline("under this metric, what a tree finds may depend on k")


def _depth(model: Any, by_index: list[list[Member]], fold: Fold) -> int:
    """The largest k; and one more, to see ties at the cutoff, unless that is the model's own search."""
    largest = int(max(members[-1][1]["n_neighbors"] for members in by_index))
    is_own_search = len(by_index) == 1 and not votes_while_searching(model, fold.queries[0])
    return largest if is_own_search else min(largest + 1, count_rows(fold.X))
