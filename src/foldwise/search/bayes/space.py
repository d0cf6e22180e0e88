"""A user's lists and distributions as coordinates that a sampler can reason about."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from inspect import signature
from itertools import product
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rv_discrete
from sklearn.model_selection import ParameterSampler

from foldwise.utils.distributions import check_not_a_pair, in_scipy_terms
from foldwise.utils.identity import value_key

_POOL_SIZE = 256
_TAIL = 1e-9  # keeps a quantile off the ends, where `ppf` is infinite or outside the support


@dataclass(frozen=True)
class Listed:
    """Values by their position. Where they are ordered, neighbouring positions score alike."""

    values: Sequence[Any]
    is_ordered: bool

    @property
    def size(self) -> float:
        return len(self.values)

    def coordinate_at(self, quantile: float) -> float:
        return min(int(quantile * len(self.values)), len(self.values) - 1)

    def value_at(self, coordinate: float) -> Any:
        return self.values[int(coordinate)]


class Quantiles:
    """A distribution by its quantiles, on which it is uniform: a log-uniform one is searched by its logarithm."""

    size = math.inf

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution
        self.value_at = lru_cache(maxsize=16)(self._value_at)  # each submodel asks for the same value

    def coordinate_at(self, quantile: float) -> float:
        return float(quantile)

    def _value_at(self, coordinate: float) -> Any:
        value = self._distribution.ppf(min(max(coordinate, _TAIL), 1 - _TAIL))
        is_discrete = isinstance(getattr(self._distribution, "dist", self._distribution), rv_discrete)
        return int(value) if is_discrete and value == int(value) else float(value)


Dimension = Listed | Quantiles


class Point(NamedTuple):
    """One of the space's dicts, and a coordinate for each of its parameters."""

    branch: int
    coordinates: Mapping[str, float]


class Space:
    def __init__(self, param_distributions: Any, generator: np.random.RandomState) -> None:
        given = ParameterSampler(in_scipy_terms(param_distributions), 1).param_distributions
        if not given:
            raise ValueError("param_distributions holds no dict, so there is nothing to search. Give at least one.")
        self.branches = [{name: _dimension(name, part[name], generator) for name in sorted(part)} for part in given]
        self._generator = generator

    @property
    def size(self) -> float:
        return sum(math.prod(dimension.size for dimension in branch.values()) for branch in self.branches)

    def params_at(self, point: Point) -> dict[str, Any]:
        return {name: axis.value_at(point.coordinates[name]) for name, axis in self.branches[point.branch].items()}

    def anywhere(self) -> Point:
        branch = int(self._generator.randint(len(self.branches)))
        dimensions = self.branches[branch]
        return Point(branch, {name: axis.coordinate_at(self._generator.rand()) for name, axis in dimensions.items()})

    def submodel_points(self, point: Point, names: Sequence[str], most: int) -> list[Point]:
        """Up to `most` points that differ from this one only in `names`, spread over all of their values.

        The values are shifted at random each time, so that successive proposals fill each other's gaps.
        """
        dimensions, values = self.branches[point.branch], {}
        for n_done, name in enumerate(sorted(names, key=lambda name: dimensions[name].size)):
            count = int(min(dimensions[name].size, max(most ** (1 / (len(names) - n_done)), 1)))
            quantiles = (np.arange(count) + self._generator.rand()) / count
            values[name] = [dimensions[name].coordinate_at(quantile) for quantile in quantiles]
            most //= count
        changes = (dict(zip(values, coordinates, strict=True)) for coordinates in product(*values.values()))
        return [Point(point.branch, {**point.coordinates, **change}) for change in changes] if names else []


def _dimension(name: str, given: Any, generator: np.random.RandomState) -> Dimension:
    if not hasattr(given, "rvs"):
        check_not_a_pair(name, given)
        return _listed(name, given)
    if not hasattr(given, "ppf"):
        if "n_samples" in signature(given.rvs).parameters:  # it draws a list, as scikit-optimize's dimensions do
            return _listed(name, list(given.rvs(n_samples=_POOL_SIZE, random_state=generator)))
        return _listed(name, [given.rvs(random_state=generator) for _ in range(_POOL_SIZE)])
    if math.isnan(given.ppf(0.5)):
        raise ValueError(f"The distribution for {name!r} has no median, so its arguments are invalid. Check them.")
    if getattr(getattr(given, "dist", None), "name", None) == "randint":
        low, high = given.support()
        return Listed(range(int(low), int(high) + 1), is_ordered=True)
    return Quantiles(given)


def _listed(name: str, values: Any) -> Listed:
    if isinstance(values, str) or not isinstance(values, (Sequence, np.ndarray)) or not len(values):
        raise ValueError(
            f"The values for {name!r} must be a non-empty list or a distribution, got {values!r}. "
            "Wrap a single value in a list."
        )
    if isinstance(values, range):
        return Listed(values, is_ordered=len(values) > 2)
    distinct = list({value_key(value): value for value in values}.values())
    is_ordered = len(distinct) > 2 and all(isinstance(value, Real) for value in distinct)
    return Listed(sorted(distinct) if is_ordered else distinct, is_ordered)
