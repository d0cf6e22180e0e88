"""Takes the place of the TreeGrower that scikit-learn's histogram boosters make for every tree."""

from collections.abc import Mapping
from importlib import import_module
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from foldwise.compat.ensemble import histogram_predictor
from foldwise.rules.memory import MemoryAccount

KERNEL_MODULE = "foldwise.families.ensemble.hist_gradient_boosting.kernel"


class CompiledGrower:
    """Serves one fit, a tree at a time. Of TreeGrower's arguments, only the gradients and hessians vary."""

    total_apply_split_time = total_find_split_time = total_compute_hist_time = 0.0

    def __init__(self, arguments: Mapping[str, Any], account: MemoryAccount) -> None:
        binned, n_bins, min_leaf = arguments["X_binned"], arguments["n_bins_non_missing"], arguments["min_samples_leaf"]
        n_rows, starts = len(binned), np.concatenate([[0], np.cumsum(n_bins + 1)]).astype(np.uint32)
        max_depth = min(int(arguments["max_depth"] or n_rows), n_rows)
        max_leaves = min(max(1, n_rows // min_leaf), 2 ** min(max_depth, 62), arguments["max_leaf_nodes"] or n_rows)
        shape = int(max_leaves), int(starts[-1]), 3 if len(arguments["hessians"]) > 1 else 2
        self._reservation = account.reserve(8 * int(np.prod(shape)) + binned.size)
        self._histograms, self._kernel = np.empty(shape), import_module(KERNEL_MODULE)
        # Each feature's bin for missing values moves up to follow its other bins.
        codes = np.minimum(binned, n_bins.astype(np.uint8), order="C")
        self._bins = self._kernel.BinnedFeatures(codes, starts, arguments["has_missing_values"], arguments["n_bins"])
        self._params = self._kernel.GrowerParams(max_depth, int(min_leaf), float(arguments["l2_regularization"]))
        self._thresholds: np.ndarray | None = None
        self.shrinkage = arguments["shrinkage"]

    def __call__(self, *, gradients: np.ndarray, hessians: np.ndarray, **_: Any) -> Self:
        self._derivatives = gradients, hessians
        self._leaves: dict[int, SimpleNamespace] = {}
        return self

    def grow(self) -> None:
        nodes = np.zeros(2 * len(self._histograms) - 1, self._kernel.NODE)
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
