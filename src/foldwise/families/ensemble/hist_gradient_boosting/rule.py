"""HistGradientBoostingClassifier and HistGradientBoostingRegressor: shared bins, and a compiled TreeGrower."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from foldwise.compat.ensemble import (
    INTERLEAVES_HISTOGRAMS,
    ROOT_SUMS_HISTOGRAM,
    SCANS_MISSING_FIRST,
    fit_histogram_booster,
    histogram_predictor,
    histogram_stages,
    histogram_trees,
)
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.boosting import StagedFit, reused, with_arrays
from foldwise.families.common import at_defaults
from foldwise.families.ensemble.common import EnsembleRule, matches_shorter_fit, staged_by_scores
from foldwise.families.ensemble.staged_methods import STAGED_METHODS, staged_by_methods
from foldwise.families.self_checks import are_identical, small_fold
from foldwise.rules import Blueprint, Decline, Fold, Needs
from foldwise.rules.memory import SMALL_BYTES, MemoryAccount
from foldwise.rules.shortcuts import Shortcut

KERNEL_MODULE = "foldwise.families.ensemble.hist_gradient_boosting.kernel"

_AFTER_BINNING = (
    *("learning_rate", "max_iter", "n_iter_no_change", "tol", "quantile", "l2_regularization"),
    *("max_leaf_nodes", "max_depth", "min_samples_leaf", "max_features", "monotonic_cst", "interaction_cst"),
)
_SECONDS_SAVED_PER_TREE = 1e-3
_MAX_VALUES_AGAINST_THREADS = 200_000  # past this, scikit-learn's threads can outrun the kernel, which has one
_MAX_ROWS = 2**24  # scikit-learn counts the rows of a root in single precision


class CompiledGrower:
    """Takes the place of all the TreeGrowers of one fit. Of their arguments, only the gradients and hessians vary."""

    total_apply_split_time = total_find_split_time = total_compute_hist_time = 0.0

    def __init__(self, arguments: Mapping[str, Any], account: MemoryAccount) -> None:
        binned, n_bins, min_leaf = arguments["X_binned"], arguments["n_bins_non_missing"], arguments["min_samples_leaf"]
        n_rows, starts = len(binned), np.concatenate([[0], np.cumsum(n_bins + 1)]).astype(np.uint32)
        max_depth = min(int(arguments["max_depth"] or n_rows), n_rows)
        max_leaves = min(max(1, n_rows // min_leaf), 2 ** min(max_depth, 62), arguments["max_leaf_nodes"] or n_rows)
        shape = int(max_leaves) + 1, int(starts[-1]), 3 if len(arguments["hessians"]) > 1 else 2
        self._reservation = account.reserve(8 * int(np.prod(shape)) + binned.size)
        self._histograms, self._kernel = np.zeros(shape), import_module(KERNEL_MODULE)
        # Each feature's bin for missing values moves up to follow its other bins.
        codes = np.minimum(binned, n_bins.astype(np.uint8), order="C")
        self._bins = self._kernel.BinnedFeatures(codes, starts, arguments["has_missing_values"], arguments["n_bins"])
        order = ROOT_SUMS_HISTOGRAM, INTERLEAVES_HISTOGRAMS, SCANS_MISSING_FIRST
        self._params = self._kernel.GrowerParams(
            max_depth, int(min_leaf), float(arguments["l2_regularization"]), *order
        )
        self._max_nodes = 2 * int(max_leaves) - 1
        self._thresholds: np.ndarray | None = None
        self.shrinkage = arguments["shrinkage"]

    def __call__(self, *, gradients: np.ndarray, hessians: np.ndarray, **_: Any) -> Self:
        self._derivatives = gradients, hessians
        self._leaves: dict[int, SimpleNamespace] = {}
        return self

    def grow(self) -> None:
        nodes = np.zeros(self._max_nodes, self._kernel.NODE)
        self._rows = np.arange(len(self._bins.codes), dtype=np.uint32)
        n_nodes = self._kernel.grow(self._bins, self._params, *self._derivatives, self._histograms, nodes, self._rows)
        self._nodes = nodes[:n_nodes]
        self._nodes["value"] *= self.shrinkage

    @property
    def finalized_leaves(self) -> list[SimpleNamespace]:
        """Losses without a second derivative give each of these a new `value`."""
        for index, node in enumerate(self._nodes):
            if node["is_leaf"]:
                self._leaves[index] = SimpleNamespace(sample_indices=self._rows[node["start"] : node["stop"]])
        return list(self._leaves.values())

    def make_predictor(self, binning_thresholds: list[np.ndarray]) -> Any:
        nodes, predict = self._nodes, self._kernel.predict
        for index, leaf in self._leaves.items():
            nodes["value"][index] = leaf.value
        if self._thresholds is None:  # the upper edge of every bin, laid out like a histogram
            self._thresholds = np.concatenate([np.r_[edges, np.inf, np.inf] for edges in binning_thresholds])
        nodes["num_threshold"] = self._thresholds[self._bins.starts[nodes["feature_idx"]] + nodes["bin_threshold"]]
        predictor = histogram_predictor(nodes, self._kernel.PREDICTOR_FIELDS)
        predictor.predict = lambda X, **_: predict(nodes, X)
        return predictor

    def update_raw_predictions(self, raw_predictions: np.ndarray) -> None:
        self._kernel.update_raw_predictions(self._nodes, self._rows, raw_predictions)


def kernel_matches() -> bool:
    """Few bins show the order of the rows within a bin, and many bins the order of the bins."""
    return _trees_match(102, scales=[1, 0.1, 0.1]) and _trees_match(200, scales=[1, 1, 1])


def _trees_match(n_rows: int, scales: list[float]) -> bool:
    """Compares gains, thresholds and leaf values. Sums of float32 derivatives are inexact only for unlike sizes."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 3), scale=scales).round(1)
    X[random.random(n_rows) < 0.2, 0] = np.nan
    sizes = 10 ** random.uniform(-12, 1, n_rows // 2)
    y, weights = random.permutation(np.r_[sizes, -sizes]), 10 ** random.uniform(-12, 1, n_rows)
    options = {"max_iter": 2, "min_samples_leaf": 3, "max_leaf_nodes": 12, "l2_regularization": 0.1}
    for fit_params in ({}, {"sample_weight": weights}):  # without weights, all hessians are 1
        ours, theirs = HistGradientBoostingRegressor(**options), HistGradientBoostingRegressor(**options)
        new_grower = partial(CompiledGrower, account=MemoryAccount(SMALL_BYTES))
        fit_histogram_booster(ours, (X, y, fit_params), lambda make: make(), new_grower)
        with threadpool_limits(1, "openmp"):  # 1.6 divides the root's sums among its threads
            theirs.fit(X, y, **fit_params)
        if not are_identical(_numbers(ours, X), _numbers(theirs, X)):
            return False
    return True


def _numbers(model: Any, X: np.ndarray) -> list[np.ndarray]:
    """Sorted, since the two number their nodes differently. Reversed columns bring missing values to every split."""
    nodes = np.concatenate([tree.nodes for tree in histogram_trees(model, model.n_iter_)])
    leaves, splits = nodes[nodes["is_leaf"] == 1], nodes[nodes["is_leaf"] == 0]
    return [*map(np.sort, (leaves["value"], splits["gain"], splits["num_threshold"])), model.predict(X[:, ::-1].copy())]


def _self_check() -> bool:
    model = HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=3)
    return matches_shorter_fit(_fit_staged, model, small_fold(n_classes=2), "max_iter")


SHARED_BINS = Shortcut("histogram boosting on shared bins", _self_check, releases=(SKLEARN_RELEASES,))
KERNEL = Shortcut("the histogram boosting kernel", kernel_matches, kernel=KERNEL_MODULE, releases=(SKLEARN_RELEASES,))


class HistGradientBoostingRule(EnsembleRule):
    estimators = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
    shares = "one fit for all max_iter and for limits never reached; bins across candidates"
    rounds = "max_iter"
    free = ("max_iter",)
    limits = ("max_depth", "max_leaf_nodes")
    fit_params = ("sample_weight", "X_val", "y_val", "sample_weight_val")
    shortcuts = (SHARED_BINS, KERNEL, STAGED_METHODS)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        unused = ["warm_start"]
        if blueprint["early_stopping"] is False:
            unused += ["tol", "validation_fraction", "n_iter_no_change"]
        if "quantile" in blueprint and blueprint["loss"] != "quantile":
            unused.append("quantile")
        changes = at_defaults(blueprint, unused)
        depth, leaves = blueprint["max_depth"], blueprint["max_leaf_nodes"]
        if depth and leaves and depth >= leaves:
            changes["max_depth"] = None
        elif depth and leaves and depth < int(leaves).bit_length():
            changes["max_leaf_nodes"] = None
        return changes

    def fit_staged(self, blueprint: Blueprint, fold: Fold, counts: Collection[int]) -> StagedFit:
        if not fold.workspace.allows(SHARED_BINS):
            return staged_by_methods(blueprint, fold)
        has_categories = not isinstance(blueprint["categorical_features"], str | None)
        if not (has_categories or blueprint["monotonic_cst"] is not None or "X_val" in fold.fit_params):
            fold = with_arrays(fold)  # nothing refers to a column by its name
        return _fit_staged(blueprint, fold, partial(_compiled_grower, blueprint, fold))


def _fit_staged(blueprint: Blueprint, fold: Fold, new_grower: Callable[[Any], Any] = lambda _: None) -> StagedFit:
    model = blueprint.build()
    keep_bins = partial(reused, fold, "binned rows", blueprint.key_without(*_AFTER_BINNING), bytes_per_value=1)
    fit_histogram_booster(model, fold.fit_arguments(), keep_bins, new_grower)
    return staged_by_scores(model, fold, histogram_stages, partial(_tree_sizes, model))


def _compiled_grower(blueprint: Blueprint, fold: Fold, arguments: Mapping[str, Any]) -> CompiledGrower | None:
    """For TreeGrower's `arguments`, where it applies and is the faster one."""
    binned, unsupported = arguments["X_binned"], (blueprint["monotonic_cst"], blueprint["interaction_cst"])
    with fold.workspace.trying(KERNEL):
        if blueprint["verbose"] or blueprint["max_features"] < 1 or any(each is not None for each in unsupported):
            raise Decline("it does not cover monotonic_cst, interaction_cst, max_features or verbose")
        if arguments["is_categorical"] is not None:
            raise Decline("it does not cover categorical features")
        if len(binned) > _MAX_ROWS or (arguments["n_threads"] > 1 and binned.size > _MAX_VALUES_AGAINST_THREADS):
            raise Decline("the table is so large that scikit-learn's own code may be faster")
        fold.workspace.require(KERNEL, seconds_saved=_SECONDS_SAVED_PER_TREE * blueprint["max_iter"], key=blueprint.key)
        return CompiledGrower(arguments, fold.workspace.account)
    return None


def _tree_sizes(model: Any, rounds: int) -> dict[str, float]:
    trees = histogram_trees(model, rounds)
    return {
        "max_depth": max(tree.get_max_depth() for tree in trees),
        "max_leaf_nodes": max(tree.get_n_leaf_nodes() for tree in trees),
    }
