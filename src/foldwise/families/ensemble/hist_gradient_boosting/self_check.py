"""Compare the kernel's gains, thresholds and leaf values with scikit-learn's."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from foldwise.compat.ensemble import fit_histogram_booster, histogram_trees
from foldwise.families.ensemble.hist_gradient_boosting.grower import CompiledGrower
from foldwise.families.self_checks import are_identical
from foldwise.rules.memory import MemoryAccount


def kernel_matches() -> bool:
    """Derivatives are float32, so their sums in float64 are inexact only where their sizes differ greatly."""
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3)).round(1)
    X[random.random(200) < 0.2, 0] = np.nan
    sizes = 10 ** random.uniform(-12, 1, 100)
    y, weights = random.permutation(np.r_[sizes, -sizes]), 10 ** random.uniform(-12, 1, 200)
    options = {"max_iter": 2, "min_samples_leaf": 3, "max_leaf_nodes": 12, "l2_regularization": 0.1}
    for fit_params in ({}, {"sample_weight": weights}):  # without weights, all hessians are 1
        ours, theirs = HistGradientBoostingRegressor(**options), HistGradientBoostingRegressor(**options)
        new_grower = partial(CompiledGrower, account=MemoryAccount(2**26))
        fit_histogram_booster(ours, (X, y, fit_params), lambda make: make(), new_grower)
        if not are_identical(_numbers(ours, X), _numbers(theirs.fit(X, y, **fit_params), X)):
            return False
    return True


def _numbers(model: Any, X: np.ndarray) -> list[np.ndarray]:
    """Sorted, since the two number their nodes differently. Reversed columns bring missing values to every split."""
    nodes = np.concatenate([tree.nodes for tree in histogram_trees(model, model.n_iter_)])
    leaves, splits = nodes[nodes["is_leaf"] == 1], nodes[nodes["is_leaf"] == 0]
    return [*map(np.sort, (leaves["value"], splits["gain"], splits["num_threshold"])), model.predict(X[:, ::-1].copy())]
