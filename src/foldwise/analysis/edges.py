"""Parameters whose best value may lie beyond the range that was searched."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from foldwise.analysis.axes import Axis, Space, is_distribution, is_number, last_part, unboxed
from foldwise.analysis.ranges import (
    Range,
    Side,
    is_evenly_spaced,
    is_ignored,
    is_logarithmic,
    is_multiplicative,
    means_no_limit,
    next_values,
    valid_range,
)
from foldwise.analysis.table import ScoreTable
from foldwise.utils.identity import value_key

_FEW_INTEGERS = 12  # a discrete distribution with no more values is as good as a list
_OUTER_SHARE = 0.05
_OUTER_PROBABILITY = 0.15
_TREND_Z = 1.645
_NEGLIGIBLE = 0.01  # of a standard error
_SHRINKING = 0.9
_STEPS_IN_A_RANGE = 4


@dataclass(frozen=True)
class Edge:
    """A parameter whose winning value is at one end of those searched."""

    parameter: str
    value: Any
    side: Side
    suggestion: list[Any]
    """The next values to try, nearest first: never empty, and valid for the parameter."""


@dataclass(frozen=True)
class _Line:
    """What the winner's family offers along one numeric parameter."""

    axis: Axis
    winner: int
    value: float
    """The winner's."""
    values: list[float]
    """All that compare with the winner's, ascending, whether tried or only listed."""
    distribution: Any
    unlimited: bool
    """Whether a value above all numbers, such as None, is among them."""
    valid: Range


def find_edges(table: ScoreTable) -> list[Edge]:
    """The parameters for which the winner lies at the end of its own grid or distribution.

    There is no edge where the winner ignores the parameter, where the end is a natural limit, or
    where a value further in scores the same. A sample from a distribution is at its end if it is
    among the outer 5% of the samples and 15% of the distribution, and the scores rise towards that side.
    """
    return [edge for line in _lines(table) if (edge := _edge(table, line))]


def searched_linearly(table: ScoreTable) -> list[str]:
    """The winner's multiplicative parameters, such as C, that were spaced by difference, not by ratio."""
    return [line.axis.name for line in _lines(table) if _is_linear_by_mistake(line)]


def _is_linear_by_mistake(line: _Line) -> bool:
    is_proportion = line.valid.high <= 1 and last_part(line.axis.name) == "alpha"
    if not is_multiplicative(line.axis.name) or is_proportion:
        return False
    if line.distribution is None:
        return is_evenly_spaced(line.values)
    return getattr(getattr(line.distribution, "dist", None), "name", "") in ("uniform", "randint")


def _lines(table: ScoreTable) -> Iterator[_Line]:
    if (winner := table.winner) is None:
        return
    family = table.relatives(winner, np.arange(len(table)))
    spaces = [space for space in table.spaces if _holds_family(space, table, winner)]
    for axis in table.axes:
        value = unboxed(table.params[winner].get(axis.name))
        if not axis.is_ordered or not is_number(value) or means_no_limit(axis.name, value):
            continue
        declared = [_listed(space[axis.name]) for space in spaces]
        offered = [axis.values[code] for code in np.unique(axis.codes[family])]
        offered += [unboxed(each) for values in declared if not is_distribution(values) for each in values]
        numbers = [each for each in offered if is_number(each) and not means_no_limit(axis.name, each)]
        valid = valid_range(table, winner, axis.name, numbers)
        values = sorted({each for each in numbers if valid.measures(each)})
        if len(values) > 1 and value in values:
            distribution = next(filter(is_distribution, declared), None)
            unlimited = any(means_no_limit(axis.name, each) for each in offered)
            yield _Line(axis, winner, value, values, distribution, unlimited, valid)


def _holds_family(space: Space, table: ScoreTable, winner: int) -> bool:
    params = table.params[winner]
    if space.keys() != {axis.name for axis in table.axes if axis.name in params}:
        return False
    return all(
        is_distribution(space[axis.name])
        or value_key(unboxed(params[axis.name])) in {value_key(unboxed(each)) for each in space[axis.name]}
        for axis in table.branches
        if axis.name in params
    )


def _listed(values: Any) -> Any:
    """A distribution over a few integers as a list of them. Anything else as it is."""
    if hasattr(values, "pmf") and hasattr(values, "support"):
        low, high = values.support()
        if high - low < _FEW_INTEGERS:
            return range(int(low), int(high) + 1)
    return values


def _edge(table: ScoreTable, line: _Line) -> Edge | None:
    name = line.axis.name
    ends: dict[float, Side] = {line.values[0]: "low", line.values[-1]: "high"}
    side = ends.get(line.value) if line.distribution is None else _sampled_side(table, line)
    is_choice_of_norm = last_part(name) == "p" and line.values == [1, 2]  # Manhattan or Euclidean: not a range
    if side is None or (side == "high" and line.unlimited) or is_choice_of_norm:
        return None
    judged = table.relatives(line.winner, np.flatnonzero(table.status != "unfinished"))
    if len(table.unfinished) and not line.axis.varies(judged):  # the search stopped before any other value
        return None
    suggestion = next_values(name, line.values if line.distribution is None else _as_grid(line), side, line.valid)
    if not suggestion or _levels_off(table, line, side) or is_ignored(table, line.winner, name, suggestion[0]):
        return None
    return Edge(name, line.value, side, suggestion)


def _sampled_side(table: ScoreTable, line: _Line) -> Side | None:
    rows = table.relatives(line.winner, table.survey)
    rows = rows[np.isfinite(line.axis.numbers[rows])]
    numbers, means = line.axis.numbers[rows], table.means[rows]
    if len(rows) < 3 or np.ptp(numbers) == 0 or np.ptp(means) == 0:
        return None
    trend = spearmanr(numbers, means).statistic * math.sqrt(len(rows) - 1)
    if abs(trend) <= _TREND_Z:
        return None
    side: Side = "high" if trend > 0 else "low"
    is_outermost = np.mean((numbers - line.value) * trend > 0) <= _OUTER_SHARE
    return side if is_outermost and _probability_beyond(line, side) <= _OUTER_PROBABILITY else None


def _probability_beyond(line: _Line, side: Side) -> float:
    """The outermost of a few samples can lie far inside the range. 0 if the distribution does not tell."""
    if not hasattr(line.distribution, "cdf"):
        return 0.0
    at_most = float(line.distribution.cdf(line.value))
    return at_most if side == "low" else 1 - at_most


def _as_grid(line: _Line) -> list[float]:
    """A distribution as a coarse grid from end to end. Its samples stand in for an infinite end."""
    low, high = line.distribution.support() if hasattr(line.distribution, "support") else (math.nan,) * 2
    low = line.values[0] if not math.isfinite(low) else min(unboxed(low), line.values[0])
    high = line.values[-1] if not math.isfinite(high) else max(unboxed(high), line.values[-1])
    middle = line.distribution.median() if hasattr(line.distribution, "median") else np.median(line.values)
    if low > 0 and low < middle < high and is_logarithmic("", [low, middle, high]):
        ratio = 10 if high >= 100 * low else 2
        return sorted({low, min(low * ratio, high), max(high / ratio, low), high})
    step = float(f"{(high - low) / _STEPS_IN_A_RANGE:.1g}")
    return [low, low + step, high - step, high]


def _levels_off(table: ScoreTable, line: _Line, side: Side) -> bool:
    """Whether a value further in scores as well, or the gains have dwindled to nothing."""
    winner, axis = line.winner, line.axis
    rows = table.relatives(winner, table.finalists)
    inward = (axis.numbers[rows] - axis.numbers[winner]) * (1 if side == "low" else -1)
    rows, inward = rows[inward > 0], inward[inward > 0]
    if not len(rows):
        return False
    if line.distribution is not None:  # the nearest samples are themselves at the end
        inside = inward >= np.quantile(inward, 1 / _STEPS_IN_A_RANGE)
        rows, inward = rows[inside], inward[inside]
    gain = table.means[winner] - table.means[rows].max()
    if gain <= table.rounding:
        return True
    further = rows[inward > np.median(inward) if line.distribution is not None else inward > inward.min()]
    if not len(further) or gain > _NEGLIGIBLE * table.standard_error:
        return False
    # Tiny gains that do not shrink towards the edge may lead anywhere.
    previous_gain = table.means[rows].max() - table.means[further].max()
    return bool(gain < _SHRINKING * previous_gain)
