"""Turn a sampler's points into candidates: each with its nearly free submodels, and none of them twice."""

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from foldwise.planning import Job, make_plan
from foldwise.planning.steps import fit_params_of
from foldwise.search.bayes.space import Listed, Point, Space
from foldwise.utils.identity import value_key

if TYPE_CHECKING:
    from foldwise.search.bayes.sampler import OptunaSampler

_MOST_SUBMODELS = 12
_ASKS = 2
_DRAWS_FOR_A_CANDIDATE = 20


class PointParams(NamedTuple):
    point: Point
    params: Mapping[str, Any]


Proposal = list[PointParams]
"""The point proposed, then its submodels."""


class Proposer:
    """Without a sampler it proposes at random, which is all that a plan can do."""

    def __init__(self, job: Job, space: Space, sampler: "OptunaSampler | None" = None) -> None:
        self._job, self._space, self._sampler = job, space, sampler
        self._seen: set[Hashable] = set()
        self._free: dict[Hashable, list[str]] = {}

    def propose(self) -> Proposal:
        """Empty once the space has nothing new to give."""
        for point in self._points():
            if first := self._if_new(point):
                submodels = self._space.submodel_points(point, self._free_names(first), _MOST_SUBMODELS)
                return [first, *filter(None, map(self._if_new, submodels))]
        return []

    def _points(self) -> Iterator[Point]:
        """In a space of lists a sampler keeps returning to its favourites, and chance must then take over."""
        if len(self._seen) >= self._space.size:
            return
        if self._sampler is not None:
            for _ in range(_ASKS):
                yield self._sampler.ask()
                self._sampler.withdraw()
        for _ in range(_DRAWS_FOR_A_CANDIDATE * len(self._space.branches) * len(self._seen) + 1):
            yield self._space.anywhere()

    def _if_new(self, point: Point) -> PointParams | None:
        params = self._space.params_at(point)
        key = tuple((name, value_key(value)) for name, value in params.items())
        if key in self._seen:
            return None
        self._seen.add(key)
        return PointParams(point, params)

    def _free_names(self, proposed: PointParams) -> list[str]:
        """Only a choice among kinds, such as a step or a solver, can change which rule applies."""
        branch, coordinates = proposed.point
        dimensions = self._space.branches[branch]
        kinds = [name for name, axis in dimensions.items() if isinstance(axis, Listed) and not axis.is_ordered]
        key = (branch, *(coordinates[name] for name in kinds))
        if key not in self._free:
            self._free[key] = [name for name in _free_parameters(self._job, proposed.params) if name in dimensions]
        return self._free[key]


def _free_parameters(job: Job, params: Mapping[str, Any]) -> list[str]:
    """Those of the last step. A leading step's free values would each need a fit of the steps after it."""
    *leading, last = make_plan(job, [params]).candidates[0].route
    if last.rule is None:
        return []
    try:
        if not leading:
            last.rule.check_data(job.X, job.y, fit_params_of(last.slot, job.fit_params))
    except Exception:  # declined, or data of which the fits will complain
        return []
    return [last.path + name for name in last.rule.free]
