"""KernelDensity: one tree, and one walk through it for each row, serve every bandwidth."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from time import perf_counter
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.neighbors import KDTree, KernelDensity
from sklearn.utils.validation import validate_data

from foldwise.compat.search import count_rows
from foldwise.jit import loading as kernels
from foldwise.rules.base import Fit, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint

_KERNELS = ("gaussian", "exponential")
_SECONDS_SAVED_PER_PAIR = 2e-8
_SECONDS_SAVED_PER_FIT = 6e-4  # on validating the data and building the tree again
_PAIRS_PER_CALL = 1 << 24  # a fraction of a second, since Python sees Ctrl-C only between calls
_WIDTHS_AT_ONCE = 64
_LARGEST = 1e50  # within this, no logarithm of a kernel overflows


class Densities(Rule):
    estimators = (KernelDensity,)
    shares = "the tree, and the walk through it, for every bandwidth"
    fit_params = ()
    thread_safe = True

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["kernel"] not in _KERNELS:
            raise Decline("the walk depends on the bandwidth for a kernel of bounded reach")
        if blueprint["atol"] or blueprint["rtol"] or not blueprint["breadth_first"]:
            raise Decline("only the breadth-first walk without tolerances is shared")
        is_euclidean = blueprint["metric"] == "euclidean" and not blueprint["metric_params"]
        if not is_euclidean or blueprint["algorithm"] == "ball_tree":
            raise Decline("only a k-d tree with the Euclidean metric is shared")
        if isinstance(blueprint["bandwidth"], str) or not 1 / _LARGEST < float(blueprint["bandwidth"]) < _LARGEST:
            raise Decline("the bandwidth is a rule of thumb, or extreme")
        return blueprint.key_without("bandwidth")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        compiled = _load(len(group), fold)
        require(_walk_matches, "the compiled walk through a k-d tree")
        tree, queries = _validated(group[0], fold)
        for first in range(0, len(group), _WIDTHS_AT_ONCE):
            start, members = perf_counter(), group[first : first + _WIDTHS_AT_ONCE]
            bandwidths = [float(member["bandwidth"]) for member in members]
            tables = [_log_densities(compiled, tree, group[0]["kernel"], bandwidths, rows) for rows in queries]
            seconds = (perf_counter() - start) / len(members)
            for offset in range(len(members)):
                scored = _Scored(fold.queries, [table[offset].sum() for table in tables])
                yield first + offset, Fit(_refuse, seconds, estimator=scored)


class _Scored(KernelDensity):
    """As much of a fitted estimator as scoring needs: its `score` of a fold's queries."""

    def __init__(self, queries: Sequence[Any], scores: Sequence[float]) -> None:
        self.queries, self.scores = queries, scores

    def score(self, X: Any, y: Any = None) -> float:
        return self.scores[[query is X for query in self.queries].index(True)]


def _refuse(method: str, query: int) -> Any:
    raise Decline(f"{method} needs an ordinary fit")


def _load(n_candidates: int, fold: Fold) -> ModuleType:
    n_pairs = count_rows(fold.X) * sum(map(count_rows, fold.queries))
    seconds_saved = n_candidates * (_SECONDS_SAVED_PER_FIT + n_pairs * _SECONDS_SAVED_PER_PAIR)
    compiled = fold.workspace.kernel("density", n_candidates, seconds_saved)
    if compiled is None:
        raise Decline("the search is too small to repay loading compiled code")
    return compiled


def _validated(blueprint: Blueprint, fold: Fold) -> tuple[KDTree, list[np.ndarray]]:
    try:
        model = fold.fit(blueprint).estimator
        queries = [validate_data(model, X, reset=False, dtype=np.float64) for X in fold.queries]
    except (TypeError, ValueError) as error:
        raise Decline("the estimator rejects the data") from error
    if not all(np.abs(X).max() <= _LARGEST for X in (model.tree_.data, *queries)):
        raise Decline("the data holds extreme or missing values")
    return model.tree_, queries


def _log_densities(
    compiled: ModuleType, tree: KDTree, kernel: str, bandwidths: list[float], queries: np.ndarray
) -> np.ndarray:
    """For each bandwidth, a row with what `score_samples` returns."""
    points, order, nodes, (lows, highs) = tree.get_arrays()
    layout = compiled.Tree(points[order], nodes["idx_start"].copy(), nodes["idx_end"].copy(), lows, highs, 2.0)
    shape = compiled.Shape(kernel == "gaussian", np.array(bandwidths))
    step = max(1, _PAIRS_PER_CALL // (len(points) * len(bandwidths)))
    batches = (queries[start : start + step].copy() for start in range(0, len(queries), step))
    sums = np.concatenate([compiled.log_sums(layout, shape, batch) for batch in batches])
    peaks = [_log_peak(kernel, bandwidth, points.shape[1]) for bandwidth in bandwidths]
    return np.ascontiguousarray((sums + peaks - np.log(len(points))).T)


@lru_cache(maxsize=1024)
def _log_peak(kernel: str, bandwidth: float, n_features: int) -> float:
    """The kernel's normalising factor, read off as the density of a lone point at that point."""
    point = np.zeros((1, n_features))
    return KDTree(point).kernel_density(point, bandwidth, kernel, return_log=True)[0]


def _walk_matches() -> bool:
    compiled = kernels.load_by_old_name("density", 0.0)
    assert compiled is not None, "only asked once the kernel is loaded"
    X = np.random.default_rng(0).normal(size=(90, 3)).round(1)
    train, queries, bandwidths = X[:60], X[60:], [0.05, 0.7]
    models = [KernelDensity(kernel=k, bandwidth=b, leaf_size=2).fit(train) for k in _KERNELS for b in bandwidths]
    ours = [_log_densities(compiled, models[0].tree_, kernel, bandwidths, queries) for kernel in _KERNELS]
    return np.array_equal(np.concatenate(ours), [model.score_samples(queries) for model in models])


RULES = (Densities(),)
