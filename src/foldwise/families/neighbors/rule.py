"""Which candidates can read their neighbours from one search."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from foldwise.compat.neighbors import search_tree, votes_while_searching
from foldwise.compat.search import count_rows
from foldwise.families.neighbors.answers import Poll
from foldwise.families.neighbors.ranking import Ranking
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.rules.workspace import Workspace
from foldwise.utils.blueprint import Blueprint

_AS_MINKOWSKI = {"manhattan": 1, "euclidean": 2}
# Trees prune by the triangle inequality. Under a metric that breaks it, what they find depends on k.
_TRUE_METRICS = frozenset(
    {"euclidean", "l2", "manhattan", "cityblock", "l1", "chebyshev", "infinity", "minkowski"}
    | {"seuclidean", "hamming", "canberra"}
)

_Members = list[tuple[int, Blueprint]]


class NearestNeighbours(Rule):
    estimators = (KNeighborsClassifier, KNeighborsRegressor)
    shares = "one search for every number of neighbours, weighting and leaf size"
    free = ("n_neighbors", "weights")
    fit_params = ()
    thread_safe = True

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

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        if len(group) > 1:
            yield from _fit_together(group, fold, _require_probe)


def _require_probe(model: Any) -> None:
    require(_PROBES[type(model), search_tree(model) is not None], "the vote among neighbours")


def _fit_together(group: Sequence[Blueprint], fold: Fold, approve: Callable[[Any], None]) -> Iterator[tuple[int, Fit]]:
    by_index = _by_index(group, count_rows(fold.X))
    # Trees all compute the same distances; a comparison with every row rounds them otherwise.
    searches: dict[bool, _Search] = {}
    refusal = None
    for members in by_index:
        try:
            fitted = fold.fit(members[-1][1])
            approve(model := fitted.estimator)
            has_tree = search_tree(model) is not None
            _check_model(model, fold)
            if has_tree not in searches:
                searches[has_tree] = _Search(model, fold, _depth(model, by_index, fold))
        except Decline as decline:  # the group's other algorithms may still be served
            refusal = decline
        except (TypeError, ValueError):
            refusal = Decline("the estimator rejects the data or the metric")
        else:
            yield from searches[has_tree].serve(members, fitted)
    if refusal is not None:
        raise refusal


def _by_index(group: Sequence[Blueprint], n_rows: int) -> list[_Members]:
    """The candidates that build the same tree, or none, by rising k. A k beyond the fold is left to fail."""
    members = defaultdict(list)
    for position, blueprint in sorted(enumerate(group), key=lambda item: item[1]["n_neighbors"]):
        algorithm, k = blueprint["algorithm"], blueprint["n_neighbors"]
        if k <= n_rows:
            gives_up_on_trees = algorithm == "auto" and k >= n_rows // 2
            members[algorithm, blueprint["leaf_size"], gives_up_on_trees].append((position, blueprint))
    return list(members.values())


def _check_model(model: Any, fold: Fold) -> None:
    if isinstance(getattr(model, "classes_", None), list):
        raise Decline("there are several labels for each row")
    if model.metric == "precomputed" and sparse.issparse(fold.X):
        raise Decline("the precomputed distances are sparse")
    if search_tree(model) is not None and model.effective_metric_ not in _TRUE_METRICS:
        raise Decline("under this metric, what a tree finds may depend on k")


def _depth(model: Any, by_index: list[_Members], fold: Fold) -> int:
    """The largest k; and one more, to see ties at the cutoff, unless that is the model's own search."""
    largest = int(max(members[-1][1]["n_neighbors"] for members in by_index))
    is_own_search = len(by_index) == 1 and not votes_while_searching(model, fold.queries[0])
    return largest if is_own_search else min(largest + 1, count_rows(fold.X))


class _Search:
    """One model's rankings of a fold's queries, which serve all models that compute the same distances."""

    def __init__(self, model: Any, fold: Fold, depth: int) -> None:
        start = perf_counter()
        self._model = model
        self._rankings = [Ranking(model, query, depth) for query in fold.queries]
        self._seconds = perf_counter() - start

    def serve(self, members: _Members, fitted: Fit) -> Iterator[tuple[int, Fit]]:
        # Nothing but a tree sets one model apart from another.
        model = self._model if search_tree(fitted.estimator) is None else fitted.estimator
        for position, blueprint in members:
            respond = partial(self._respond, model, int(blueprint["n_neighbors"]), blueprint["weights"])
            yield position, Fit(respond, fitted.seconds + self._seconds, fitted.classes)

    def _respond(self, model: Any, k: int, weights: str | None, method: str, query: int) -> np.ndarray:
        return Poll(self._rankings[query], model, k, weights).answer(method)


def _matches(cls: type, **options: Any) -> bool:
    """On points of a small lattice, so that there are ties and rows at no distance."""
    random = np.random.default_rng(0)
    X, y = random.integers(4, size=(44, 3)) / 3, random.integers(3, size=32)
    workspace = Workspace(Needs(None), 1, MemoryAccount(2**20))
    fold = Fold(X[:32], y, (X[32:],), {}, workspace)
    group = [Blueprint.of(cls(k, weights=w, **options)) for k, w in [(4, "uniform"), (9, "distance")]]
    methods = [method for method in ("predict", "predict_proba") if hasattr(cls, method)]
    pairs = [(ours, fold.fit(group[position])) for position, ours in _fit_together(group, fold, lambda _: None)]
    return len(pairs) == len(group) and all(
        np.array_equal(ours.respond(method, 0), theirs.respond(method, 0))
        for ours, theirs in pairs
        for method in methods
    )


# Each is run only by a search that relies on it. The key holds the class, and whether there is a tree.
_PROBES = {
    (cls, has_tree): partial(_matches, cls, algorithm="kd_tree" if has_tree else "brute", p=1)
    for cls in NearestNeighbours.estimators
    for has_tree in (True, False)
}
