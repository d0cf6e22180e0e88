"""Grow the trees of the winner's own `fit`. All else stays the library's: checks, samples, attributes, warnings."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from foldwise.compat.tree import Limits
from foldwise.compat.tree_fit import TreeRequest
from foldwise.families.self_checks import are_identical
from foldwise.families.tree.data import TreeData
from foldwise.families.tree.group import TreeCandidate, TreeGroup, TreeSample
from foldwise.families.tree.growers import Grower, LibraryGrower, shallow_limits
from foldwise.rules import Blueprint, Decline

Choice = Callable[[TreeGroup, Callable[[type[Grower]], bool]], type[Grower]]
"""Picks a grower for a group, given a comparison with the library on the user's data."""


@dataclass(frozen=True)
class _RefitGroup(TreeGroup):
    most_weight: int | None

    @property
    def whole_total(self) -> int | None:
        return self.most_weight


class Refit:
    """Answers the requests of one `fit`, from any of its threads. They differ only in their weights and seeds."""

    def __init__(self, blueprint: Blueprint, choose: Choice, skip: Callable[[Exception], None], memory: int) -> None:
        self._blueprint, self._choose, self._skip, self._memory = blueprint, choose, skip, memory
        self._lock = threading.Lock()
        self._data: TreeData | None = None
        self._choices: dict[int | None, tuple[type[Grower], TreeGroup]] = {}
        self._growers: dict[tuple[int, int | None], Grower] = {}
        self._has_given_up = False

    def grow(self, request: TreeRequest) -> Any:
        """The unpruned `tree_`, or None to leave it to the library."""
        if self._has_given_up:
            return None
        try:
            weights = np.ones(len(request.y)) if request.sample_weight is None else request.sample_weight
            sample = TreeSample(np.require(weights, np.float64, ["C", "W"]), request.seed)
            grower = self._grower_for(request, sample)
            return grower.build(sample, grower.group.members[0].limits)
        except Exception as error:
            with self._lock:
                self._has_given_up = True
                self._skip(error)
            return None

    def _grower_for(self, request: TreeRequest, sample: TreeSample) -> Grower:
        most_weight = _most_weight(sample.weights)
        key = threading.get_ident(), most_weight
        with self._lock:
            if most_weight not in self._choices:
                group = self._group(request, most_weight)
                self._choices[most_weight] = self._choose(group, partial(self._matches, group, sample)), group
            if key not in self._growers:
                cls, group = self._choices[most_weight]
                self._growers[key] = cls(group, self._memory)
            return self._growers[key]

    def _group(self, request: TreeRequest, most_weight: int | None) -> TreeGroup:
        if self._data is None:
            self._data = TreeData.of_validated(request.X, request.y, request.n_classes)
        limits = Limits.of(self._blueprint.params, request.X.shape)._replace(ccp_alpha=0.0)
        member = TreeCandidate(0, self._blueprint, limits, int(self._blueprint.get("n_estimators", 1)))
        return _RefitGroup(self._data, [member], most_weight)

    def _matches(self, group: TreeGroup, sample: TreeSample, grower: type[Grower]) -> bool:
        limits = shallow_limits(group.members[0].limits, len(sample.weights))
        trees = (cls(group, self._memory).build(sample, limits) for cls in (grower, LibraryGrower))
        return grower is LibraryGrower or are_same_trees(*trees)


def _most_weight(weights: np.ndarray) -> int | None:
    """If all weights are whole, a bound on their total that the samples of a forest mostly have in common."""
    total = weights.sum()
    if not (weights.min() >= 0 and 0 < total < np.inf):
        raise Decline("some weights are negative or infinite, or all are zero")
    return 2 ** int(total).bit_length() - 1 if (weights == np.floor(weights)).all() else None


def are_same_trees(ours: Any, theirs: Any) -> bool:
    """Whether two `tree_` objects agree in every field of every node."""
    states = ours.__getstate__(), theirs.__getstate__()
    fields = ([s["max_depth"], s["values"], *(s["nodes"][name] for name in s["nodes"].dtype.names)] for s in states)
    return are_identical(*fields)
