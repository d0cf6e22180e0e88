"""KernelDensity: one tree, and one walk through it for each row, serve every bandwidth."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.neighbors import KDTree, KernelDensity

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.search import count_rows
from foldwise.families.common import checked_queries, declining_bad_data
from foldwise.families.self_checks import are_identical
from foldwise.rules import Blueprint, Decline, Fit, Fold, Rule
from foldwise.rules.shortcuts import Shortcut

_KERNELS = ("gaussian", "exponential")
_SECONDS_SAVED_PER_PAIR = 2e-8
_SECONDS_SAVED_PER_FIT = 6e-4  # on validating the data and building the tree again
_PAIRS_PER_CALL = 1 << 24  # a fraction of a second, since Python sees Ctrl-C only between calls
_WIDTHS_AT_ONCE = 64
_LARGEST = 1e50  # within this, no logarithm of a kernel overflows


def _self_check() -> bool:
    """The first column is coarse, so that nodes tie in their distance. The others' sums are inexact."""
    X = np.random.default_rng(0).normal(size=(120, 3))
    X[:, 0] = X[:, 0].round()
    train, queries, bandwidths = X[:60], X[60:], [0.05, 0.7]
    models = [KernelDensity(kernel=k, bandwidth=b, leaf_size=2).fit(train) for k in _KERNELS for b in bandwidths]
    ours = [log_densities(models[0].tree_, kernel, bandwidths, queries) for kernel in _KERNELS]
    return are_identical(np.concatenate(ours), [model.score_samples(queries) for model in models])


KERNEL = Shortcut(
    "the KernelDensity kernel",
    _self_check,
    kernel="foldwise.families.neighbors.kde.kernel",
    releases=(SKLEARN_RELEASES,),
)


class KernelDensityRule(Rule):
    estimators = (KernelDensity,)
    shares = "the tree, and the walk through it, for every bandwidth"
    fit_params = ()
    thread_safe = True
    shortcuts = (KERNEL,)

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["kernel"] not in _KERNELS:
            raise Decline("the walk depends on the bandwidth for a kernel with finite support")
        if blueprint["atol"] or blueprint["rtol"] or not blueprint["breadth_first"]:
            raise Decline("only the breadth-first walk without tolerances is shared")
        is_euclidean = blueprint["metric"] == "euclidean" and not blueprint["metric_params"]
        if not is_euclidean or blueprint["algorithm"] == "ball_tree":
            raise Decline("only a k-d tree with the Euclidean metric is shared")
        if isinstance(blueprint["bandwidth"], str) or not 1 / _LARGEST < float(blueprint["bandwidth"]) < _LARGEST:
            raise Decline("the bandwidth is a rule of thumb, or extreme")
        return blueprint.key_without("bandwidth")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        n_pairs = count_rows(fold.X) * sum(map(count_rows, fold.queries))
        seconds_saved = len(group) * (_SECONDS_SAVED_PER_FIT + n_pairs * _SECONDS_SAVED_PER_PAIR)
        fold.workspace.require(KERNEL, seconds_saved=seconds_saved, key=group[0].key)
        with declining_bad_data():
            model = fold.fit(group[0]).estimator
            queries = list(map(checked_queries(model, fold, dtype=np.float64), range(len(fold.queries))))
        if not all(np.abs(X).max() <= _LARGEST for X in (model.tree_.data, *queries)):
            raise Decline("the data holds extreme or missing values")
        for first in range(0, len(group), _WIDTHS_AT_ONCE):
            elapsed = fold.workspace.stopwatch()
            bandwidths = [float(member["bandwidth"]) for member in group[first : first + _WIDTHS_AT_ONCE]]
            tables = [log_densities(model.tree_, model.kernel, bandwidths, rows) for rows in queries]
            seconds = elapsed() / len(bandwidths)
            for offset in range(len(bandwidths)):
                scored = _ScoredKernelDensity(fold.queries, [table[offset].sum() for table in tables])
                yield first + offset, Fit(_refuse, seconds, estimator=scored)


class _ScoredKernelDensity(KernelDensity):
    """As much of a fitted estimator as scoring needs: its `score` of a fold's queries."""

    def __init__(self, queries: Sequence[Any], scores: Sequence[float]) -> None:
        self.queries, self.scores = queries, scores

    def score(self, X: Any, y: Any = None) -> float:
        return self.scores[[query is X for query in self.queries].index(True)]


def _refuse(method: str, query: int) -> Any:
    raise Decline(f"{method} needs an ordinary fit")


def log_densities(tree: KDTree, kernel: str, bandwidths: list[float], queries: np.ndarray) -> np.ndarray:
    """For each bandwidth, a row with what `score_samples` returns."""
    from foldwise.families.neighbors.kde.kernel import DensityKernel, KDTreeArrays, log_sums

    points, order, nodes, (lower, upper) = tree.get_arrays()
    arrays = KDTreeArrays(points[order], nodes["idx_start"].copy(), nodes["idx_end"].copy(), lower, upper, p=2.0)
    function = DensityKernel(kernel == "gaussian", np.array(bandwidths))
    step = max(1, _PAIRS_PER_CALL // (len(points) * len(bandwidths)))
    batches = (queries[start : start + step].copy() for start in range(0, len(queries), step))
    sums = np.concatenate([log_sums(arrays, function, batch) for batch in batches])
    peaks = [_log_peak(kernel, bandwidth, points.shape[1]) for bandwidth in bandwidths]
    return np.ascontiguousarray((sums + peaks - np.log(len(points))).T)


@lru_cache(maxsize=1024)
def _log_peak(kernel: str, bandwidth: float, n_features: int) -> float:
    """The kernel's normalising factor, read off as the density of a lone point at that point."""
    point = np.zeros((1, n_features))
    return KDTree(point).kernel_density(point, bandwidth, kernel, return_log=True)[0]
