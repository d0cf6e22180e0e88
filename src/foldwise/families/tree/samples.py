"""The weights and the seed of each tree, drawn as scikit-learn draws them."""

import copy
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state, compute_sample_weight

from foldwise.compat.tree import bootstrap_size, forest_class_weights
from foldwise.families.tree.data import TreeData
from foldwise.rules import Blueprint, Decline

_SEEDS = 2**31 - 1


class TreeSample(NamedTuple):
    weights: np.ndarray  # float64
    seed: int  # of the stream that draws features


class TreeSampler:
    def __init__(self, blueprint: Blueprint, data: TreeData) -> None:
        self._blueprint = blueprint
        self._data = data
        self._weights = _fixed_weights(blueprint, data)
        n_rows = len(data.y)
        self._draws = bootstrap_size(n_rows, blueprint["max_samples"], self._weights) if self._bootstraps else 0

    def check(self) -> None:
        if not (self._unsampled.min() >= 0 and 0 < self._unsampled.sum() < np.inf):
            raise Decline("some weights are negative or infinite, or all are zero")
        if self._blueprint["random_state"] is None:
            raise Decline("trees can only be shared under a common seed")

    @property
    def _bootstraps(self) -> bool:
        return bool(self._blueprint.get("bootstrap"))

    @property
    def _rebalances(self) -> bool:
        return self._bootstraps and self._blueprint.get("class_weight") == "balanced_subsample"

    @cached_property
    def _unsampled(self) -> np.ndarray:
        return np.ones(len(self._data.y)) if self._weights is None else self._weights.astype(np.float64)

    @property
    def whole_total(self) -> int | None:
        """The total weight of each sample, if all of its weights are whole numbers."""
        if self._bootstraps:
            return None if self._rebalances else self._draws
        return None if (self._unsampled % 1).any() else int(self._unsampled.sum())

    def samples(self, n_trees: int) -> Iterator[TreeSample]:
        generator = check_random_state(copy.deepcopy(self._blueprint["random_state"]))
        if "n_estimators" not in self._blueprint:
            yield TreeSample(self._unsampled, generator.randint(_SEEDS))
            return
        tree_seeds = generator.randint(_SEEDS, size=n_trees).tolist()
        generator = np.random.RandomState(0)  # to seed it again is many times quicker than to make another
        for tree_seed in tree_seeds:
            weights = self._unsampled
            if self._bootstraps:
                generator.seed(tree_seed)
                weights = self._bootstrap(generator)
            generator.seed(tree_seed)
            yield TreeSample(weights, generator.randint(_SEEDS))

    def _bootstrap(self, generator: np.random.RandomState) -> np.ndarray:
        n_rows = len(self._data.y)
        if self._weights is None:
            rows = generator.randint(0, n_rows, self._draws)
        else:  # only the counts matter, and sorted draws are found much sooner
            rows = self._cumulative_shares.searchsorted(np.sort(generator.random_sample(self._draws)), "right")
        counts = np.bincount(rows, minlength=n_rows).astype(np.float64)
        return counts * self._balancing_weights(counts) if self._rebalances else counts

    @cached_property
    def _cumulative_shares(self) -> np.ndarray:
        assert self._weights is not None
        cumulative = (self._weights / self._weights.sum()).astype(np.float64).cumsum()
        return cumulative / cumulative[-1]

    def _balancing_weights(self, counts: np.ndarray) -> np.ndarray:
        weights = np.ones(len(counts))
        for numbers in self._data.y.T.astype(np.intp):
            sizes = np.bincount(numbers, counts)
            weights *= (self._draws / (np.count_nonzero(sizes) * np.maximum(sizes, 1)))[numbers]
        return weights


def _fixed_weights(blueprint: Blueprint, data: TreeData) -> np.ndarray | None:
    """The product of the sample weights and the class weights, if there are any."""
    weights, by_class = data.sample_weight, _class_weights(blueprint, data)
    if by_class is None or weights is None:
        return weights if by_class is None else by_class
    return weights * by_class


def _class_weights(blueprint: Blueprint, data: TreeData) -> np.ndarray | None:
    if blueprint.get("class_weight") is None:
        return None
    if "n_estimators" in blueprint:
        return forest_class_weights(blueprint.build(), data.labels, data.sample_weight)
    return compute_sample_weight(blueprint["class_weight"], data.labels)
