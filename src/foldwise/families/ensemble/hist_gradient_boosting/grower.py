"""A compiled stand-in for the TreeGrower that scikit-learn's histogram boosters call for every tree."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from foldwise.compat.ensemble import fit_histogram_booster, histogram_predictor
from foldwise.compat.releases import SINCE_1_10
from foldwise.compat.threads import openmp_threads
from foldwise.families.boosting import kernel_for
from foldwise.jit.loading import MODULES
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint

KERNEL = "boosting_histograms"
_SECONDS_SAVED_PER_TREE = 1e-3
# Past this many values, scikit-learn's threads can outrun the kernel, which has one.
_MOST_VALUES_AGAINST_THREADS = 200_000
_MOST_ROWS = 2**24  # scikit-learn counts the rows of a root in single precision


def grower_for(blueprint: Blueprint, fold: Fold) -> "Grower | None":
    """The compiled grower, where it applies and is the faster one."""
    if SINCE_1_10:  # it adds up histograms and scans missing values in another order, which a probe seldom sees
        return None
    constraints = blueprint["monotonic_cst"], blueprint["interaction_cst"]
    if blueprint["verbose"] or blueprint["max_features"] < 1 or any(c is not None for c in constraints):
        return None
    kernel = kernel_for(KERNEL, fold, blueprint, _SECONDS_SAVED_PER_TREE * blueprint["max_iter"], _grower_matches)
    return Grower(kernel, fold.workspace.memory) if kernel else None


class Grower:
    """Serves one fit. It is called with TreeGrower's arguments, of which only the gradients vary."""

    def __init__(self, kernel: ModuleType, memory: int) -> None:
        self.kernel = kernel
        self.memory = memory
        self.bins: Any = None

    def __call__(self, original: Any, *, gradients: np.ndarray, hessians: np.ndarray, **settings: Any) -> Any:
        if self.bins is None:
            if not self._suits(settings):
                return original(gradients=gradients, hessians=hessians, **settings)
            self._prepare(settings, has_hessians=len(hessians) > 1)
        nodes, rows = self.kernel.grow(self.bins, self.limits, gradients, hessians, self.pool)
        return _Tree(self, nodes, rows, settings["shrinkage"])

    def _suits(self, settings: dict[str, Any]) -> bool:
        binned = settings["X_binned"]
        pool_bytes = 24 * _most_leaves(settings) * int(settings["n_bins_non_missing"].sum() + binned.shape[1])
        is_faster = openmp_threads() == 1 or binned.size <= _MOST_VALUES_AGAINST_THREADS
        if len(binned) > _MOST_ROWS:
            return False
        return settings["is_categorical"] is None and pool_bytes + binned.size <= self.memory and is_faster

    def _prepare(self, settings: dict[str, Any], has_hessians: bool) -> None:
        binned, counts = settings["X_binned"], settings["n_bins_non_missing"]
        # Each feature's bin for missing values moves up to follow its other bins.
        codes = np.minimum(binned, counts.astype(np.uint8), order="C")
        starts = np.concatenate([[0], np.cumsum(counts + 1)]).astype(np.uint32)
        self.bins = self.kernel.Bins(codes, starts, settings["has_missing_values"], settings["n_bins"])
        self.limits = self.kernel.Limits(
            _most_leaves(settings),
            min(int(settings["max_depth"] or len(binned)), len(binned)),
            int(settings["min_samples_leaf"]),
            float(settings["l2_regularization"]),
        )
        self.pool = np.empty((self.limits.leaves, int(starts[-1]), 3 if has_hessians else 2))

    def thresholds(self, edges: list[np.ndarray]) -> np.ndarray:
        """The upper edge of every bin, laid out like a histogram."""
        if not hasattr(self, "_thresholds"):
            self._thresholds = np.concatenate([part for own in edges for part in (own, [np.inf, np.inf])])
        return self._thresholds


def _most_leaves(settings: dict[str, Any]) -> int:
    by_rows = max(1, len(settings["X_binned"]) // int(settings["min_samples_leaf"]))
    by_depth = 2 ** min(int(settings["max_depth"] or 62), 62)
    return int(min(by_rows, by_depth, settings["max_leaf_nodes"] or by_rows))


@dataclass
class _Leaf:
    """A leaf whose value the losses without a second derivative may replace."""

    node: np.void
    sample_indices: np.ndarray

    @property
    def value(self) -> float:
        return float(self.node["value"])

    @value.setter
    def value(self, value: float) -> None:
        self.node["value"] = value


@dataclass
class _Tree:
    """What `fit` uses of a TreeGrower."""

    grower: Grower
    nodes: np.ndarray
    rows: np.ndarray
    shrinkage: float
    total_apply_split_time = total_find_split_time = total_compute_hist_time = 0.0

    def grow(self) -> None:
        self.nodes["value"] *= self.shrinkage

    @cached_property
    def finalized_leaves(self) -> list[_Leaf]:
        return [_Leaf(node, self.rows[node["start"] : node["stop"]]) for node in self.nodes if node["is_leaf"]]

    def make_predictor(self, binning_thresholds: list[np.ndarray]) -> Any:
        slots = self.grower.bins.starts[self.nodes["feature_idx"]] + self.nodes["bin_threshold"]
        self.nodes["num_threshold"] = self.grower.thresholds(binning_thresholds)[slots]
        predictor, nodes, predict = histogram_predictor(self.nodes), self.nodes, self.grower.kernel.predict
        predictor.predict = lambda X, **_: predict(nodes, X)
        return predictor

    def add_to(self, raw_scores: np.ndarray) -> None:
        self.grower.kernel.add_leaf_values(self.nodes, self.rows, raw_scores)


def _grower_matches() -> bool:
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 3)).round(1)
    y = X[:, 0] * X[:, 1] + random.normal(size=len(X))
    X[random.random(len(X)) < 0.2, 0] = np.nan
    queries = X[:, ::-1].copy()
    options = {"max_iter": 3, "min_samples_leaf": 3, "max_leaf_nodes": 9, "l2_regularization": 0.1}
    for cls, target, method in (
        (HistGradientBoostingRegressor, y, "predict"),
        (HistGradientBoostingClassifier, y > 0, "decision_function"),
    ):
        ours, theirs = cls(**options, random_state=0), cls(**options, random_state=0).fit(X, target)
        grower = Grower(import_module(MODULES[KERNEL]), 2**30)
        fit_histogram_booster(ours, (X, target, {}), lambda make: make(), grower)
        if not np.array_equal(getattr(ours, method)(queries), getattr(theirs, method)(queries)):
            return False
    return True
