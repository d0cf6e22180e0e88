"""Candidates whose trees grow on the same samples by the same criterion, and differ only in their limits."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from foldwise.compat.tree import Limits
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.samples import TreeSampler
from foldwise.families.validation import declining_bad_data, warnings_may_raise
from foldwise.rules import Blueprint, Decline

_WITHOUT_EFFECT = ("n_jobs", "oob_score", "verbose", "warm_start")
_VARYING = {*Limits._fields, "n_estimators", *_WITHOUT_EFFECT} - {"min_weight_fraction_leaf"}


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
        """The total weight of each tree's sample, if all of its weights are whole numbers."""
        return self.sampler.whole_total

    def check(self) -> None:
        """Decline a target or weights that the estimator would reject."""
        if self.criterion == "poisson" and (self.data.y.min() < 0 or self.data.y.sum() <= 0):
            raise Decline("the Poisson criterion needs a positive target")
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
        if _is_consistent(blueprint, data):
            limits = Limits.of(blueprint.params, data.X.shape)
            key = blueprint.key_without(*_VARYING), needs_whole_tree(limits)
            members[key].append(TreeCandidate(position, blueprint, limits, int(blueprint.get("n_estimators", 1))))
    return [TreeGroup(data, related) for related in members.values()]


def needs_whole_tree(limits: Limits) -> bool:
    """Whether a node's fate depends on other branches, so that one walk from the root cannot settle it."""
    return limits.ccp_alpha > 0 or limits.max_leaf_nodes is not None


def _is_consistent(blueprint: Blueprint, data: TreeData) -> bool:
    oob_score = blueprint.get("oob_score")
    if (oob_score or blueprint.get("warm_start")) and warnings_may_raise():
        return False  # neither changes a tree, but both can make a forest warn
    if not blueprint.get("bootstrap"):
        return not oob_score and blueprint.get("max_samples") is None
    # The user's own out-of-bag metric may raise, and the default one does for several labels a row.
    return not oob_score or (not callable(oob_score) and (data.classes is None or len(data.classes) == 1))
