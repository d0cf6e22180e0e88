"""Candidates that differ only in their limits, and each tree's weights and seed, drawn as scikit-learn does."""

import copy
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_random_state, compute_sample_weight, get_tags

from foldwise.compat.tree import BOOTSTRAPS_BY_WEIGHT, Limits, bootstrap_size, forest_class_weights
from foldwise.families.common import declining_bad_data, warnings_may_raise
from foldwise.families.tree.data import TreeData, has_missing
from foldwise.rules import Blueprint, Decline

_SEEDS = 2**31 - 1

_WITHOUT_EFFECT = ("n_jobs", "oob_score", "verbose", "warm_start")
_VARYING = {*Limits._fields, "n_estimators", *_WITHOUT_EFFECT} - {"min_weight_fraction_leaf"}


class TreeSample(NamedTuple):
    weights: np.ndarray  # float64
    seed: int  # of the stream that draws features


class TreeSampler:
    def __init__(self, blueprint: Blueprint, data: TreeData) -> None:
        self._blueprint, self._data, n_rows = blueprint, data, len(data.y)
        self._weights = _fixed_weights(blueprint, data)
        self._unsampled = np.ones(n_rows) if self._weights is None else self._weights.astype(np.float64)
        self._bootstraps = bool(blueprint.get("bootstrap"))
        self._rebalances = self._bootstraps and blueprint.get("class_weight") == "balanced_subsample"
        self._scales = self._bootstraps and self._weights is not None and not BOOTSTRAPS_BY_WEIGHT
        self._draws = bootstrap_size(n_rows, blueprint["max_samples"], self._weights) if self._bootstraps else 0

    def check(self) -> None:
        if not (self._unsampled.min() >= 0 and 0 < self._unsampled.sum() < np.inf):
            raise Decline("some weights are negative or infinite, or all are zero")
        if self._blueprint["random_state"] is None:
            raise Decline("trees can only be shared under a common seed")

    @property
    def whole_total(self) -> int | None:
        """The most that a sample's total weight can be, if all of its weights are whole numbers."""
        if self._scales and not self._rebalances:
            return None if (self._unsampled % 1).any() else self._draws * int(self._unsampled.max())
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
        if self._weights is None or self._scales:
            rows = generator.randint(0, n_rows, self._draws)
        else:  # only the counts matter, and sorted draws are found much sooner
            rows = self._cumulative_shares.searchsorted(np.sort(generator.random_sample(self._draws)), "right")
        counts = np.bincount(rows, minlength=n_rows).astype(np.float64)
        weights = counts * self._unsampled if self._scales else counts
        if self._scales and not weights.any():
            raise Decline("a tree's sample has no weight")
        return weights * self._balancing_weights(counts) if self._rebalances else weights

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
    weights, by_class = data.sample_weight, None
    if (class_weight := blueprint.get("class_weight")) is not None:
        if "n_estimators" in blueprint:
            by_class = forest_class_weights(blueprint.build(), data.labels, weights)
        else:
            by_class = compute_sample_weight(class_weight, data.labels)
    if by_class is None or weights is None:
        return weights if by_class is None else by_class
    return weights * by_class


class TreeCandidate(NamedTuple):
    position: int
    blueprint: Blueprint
    limits: Limits
    n_trees: int


@dataclass(frozen=True)
class TreeGroup:
    data: TreeData
    members: Sequence[TreeCandidate]

    @property
    def blueprint(self) -> Blueprint:
        """Any member's, for the parameters that all have in common."""
        return self.members[0].blueprint

    @property
    def criterion(self) -> str:
        return str(self.blueprint["criterion"])

    @cached_property
    def splitter(self) -> str:
        default = "random" if self.blueprint.cls.__name__.startswith("Extra") else "best"
        return str(self.blueprint.get("splitter", default))

    @cached_property
    def sampler(self) -> TreeSampler:
        return TreeSampler(self.blueprint, self.data)

    @property
    def whole_total(self) -> int | None:
        """The most that the total weight of a tree's sample can be, if all of its weights are whole numbers."""
        return self.sampler.whole_total

    def check(self) -> None:
        """Decline data or weights that the estimator would reject."""
        if self.criterion == "poisson" and (self.data.y.min() < 0 or self.data.y.sum() <= 0):
            raise Decline("the Poisson criterion needs a positive target")
        has_gaps = self.data.has_missing or has_missing(self.data.queries)
        if has_gaps and not get_tags(self.blueprint.build()).input_tags.allow_nan:
            raise Decline("the criterion does not support missing values")
        with declining_bad_data():
            self.sampler.check()

    @cached_property
    def trees_by_limits(self) -> dict[Limits, int]:
        """How many trees the largest forest with each set of limits has."""
        return {member.limits: member.n_trees for member in sorted(self.members, key=lambda m: m.n_trees)}

    @cached_property
    def tightest(self) -> Limits:
        """Limits that stop a branch wherever any member's depth or `min_samples_split` would."""
        return self.members[0].limits._replace(
            max_depth=min(limits.max_depth for limits in self.trees_by_limits),
            min_samples_split=max(limits.min_samples_split for limits in self.trees_by_limits),
        )


def tree_groups(blueprints: Sequence[Blueprint], data: TreeData) -> list[TreeGroup]:
    """The valid candidates, in as few groups as may be."""
    members: defaultdict[Hashable, list[TreeCandidate]] = defaultdict(list)
    for position, blueprint in enumerate(blueprints):
        if is_consistent(blueprint, data):
            limits = Limits.of(blueprint.params, data.X.shape)
            key = blueprint.key_without(*_VARYING), needs_whole_tree(limits)
            members[key].append(TreeCandidate(position, blueprint, limits, int(blueprint.get("n_estimators", 1))))
    return [TreeGroup(data, related) for related in members.values()]


def needs_whole_tree(limits: Limits) -> bool:
    """Whether a node's fate depends on other branches, so that one walk from the root cannot settle it."""
    return limits.ccp_alpha > 0 or limits.max_leaf_nodes is not None


def is_consistent(blueprint: Blueprint, data: TreeData) -> bool:
    oob_score = blueprint.get("oob_score")
    if (oob_score or blueprint.get("warm_start")) and warnings_may_raise():
        return False  # neither changes a tree, but both can make a forest warn
    if not blueprint.get("bootstrap"):
        return not oob_score and blueprint.get("max_samples") is None
    # The user's own out-of-bag metric may raise, and the default one does for several labels a row.
    return not oob_score or (not callable(oob_score) and (data.classes is None or len(data.classes) == 1))
