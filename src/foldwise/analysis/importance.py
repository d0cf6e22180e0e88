"""How much each parameter moved the score."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from foldwise.analysis.axes import Axis, combine, is_full_grid
from foldwise.analysis.table import ScoreTable

_MOST_BINS = 10
_FLAT = 0.25  # of a standard error


@dataclass(frozen=True)
class Effect:
    """One parameter's main effect."""

    parameter: str
    share: float
    """Of the variance of the candidates' mean scores."""
    span: float
    """From its worst value to its best, averaged over the other parameters, in the score's units."""
    is_flat: bool
    """Whether it moves the score by too little to notice, alone or through other parameters."""


@dataclass(frozen=True)
class _Part:
    """A parameter's effect within one grid of a union."""

    squares: float
    span: float
    reach: float
    """The most that it moves the average score, the best score, or a typical candidate's."""


def find_effects(table: ScoreTable) -> list[Effect]:
    """Each varied parameter's main effect, greatest first. Interactions make up the remainder.

    This is functional ANOVA (Hutter, Hoos and Leyton-Brown, 2014), which on a full grid is exact
    and needs no surrogate model. Samples, and grids with holes, are binned and the share expected
    from chance is taken off, so their shares are estimates. Each grid of a union is treated apart,
    and the variance between them goes to the choices that tell them apart. All shares depend on the
    ranges searched.
    """
    rows, means = _comparable_means(table)
    if len(rows) < 2:
        return []
    parts: dict[str, list[_Part]] = defaultdict(list)
    for family in np.unique(table.families[rows]):
        members = rows[table.families[rows] == family]
        for name, part in _within_family(table, members, means[members]).items():
            parts[name].append(part)
    branches = [axis for axis in table.branches if len(np.unique(axis.codes[rows])) > 1]
    between = _part(combine([axis.codes[rows] for axis in branches], len(rows)), means[rows], is_exact=True)
    for axis in branches:
        parts[axis.name].append(replace(between, squares=between.squares / len(branches)))
    total = _squares(means[rows]) if np.ptp(means[rows]) > table.rounding else math.inf
    noticeable = max(_FLAT * table.standard_error, table.rounding)
    effects = []
    for name, found in parts.items():
        share = min(sum(part.squares for part in found) / total, 1.0)
        is_flat = all(part.reach <= noticeable for part in found)
        effects.append(Effect(name, share, max(part.span for part in found), is_flat))
    return sorted(effects, key=lambda effect: -effect.share)


def _comparable_means(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    """Leaving out raced-out candidates would hide the very values that hurt, so use the folds all have."""
    rows = np.union1d(table.survey, np.flatnonzero(table.status == "dropped"))
    shared = np.isfinite(table.scores[rows]).all(axis=0)
    return (rows, table.scores[:, shared].mean(axis=1)) if shared.any() else (table.survey, table.means)


def _within_family(table: ScoreTable, rows: np.ndarray, means: np.ndarray) -> dict[str, _Part]:
    axes: list[Axis] = [axis for axis in table.axes if axis.varies(rows)]
    is_exact = is_full_grid(axes, rows)
    n_bins = len(rows) if is_exact else min(max(math.isqrt(len(rows)), 2), _MOST_BINS)
    parts = {}
    for axis in axes:
        part = _part(axis.bins(rows, n_bins), means, is_exact)
        parts[axis.name] = replace(part, reach=max(part.reach, _typical_change(axis, axes, rows, means)))
    # Parameters that happen to move together each claim the same variance.
    claimed, available = sum(part.squares for part in parts.values()), _squares(means)
    scale = available / claimed if claimed > available else 1.0
    return {name: replace(part, squares=part.squares * scale) for name, part in parts.items()}


def _part(codes: np.ndarray, means: np.ndarray, is_exact: bool) -> _Part:
    groups = np.unique(codes, return_inverse=True)[1]
    counts = np.bincount(groups)
    averages = np.bincount(groups, weights=means) / counts
    squares = float(counts @ (averages - means.mean()) ** 2)
    if not is_exact and len(means) > len(counts):
        squares -= (len(counts) - 1) * _squares(means - averages[groups]) / (len(means) - len(counts))
    span = float(np.ptp(averages))
    return _Part(max(squares, 0.0), span, reach=max(span, float(np.ptp(_bests(groups, means)))))


def _bests(groups: np.ndarray, means: np.ndarray) -> np.ndarray:
    bests = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(bests, groups, means)
    return bests


def _typical_change(axis: Axis, axes: list[Axis], rows: np.ndarray, means: np.ndarray) -> float:
    """How far it moves the score with the others held fixed, which interactions cannot cancel out."""
    lines = combine([other.codes[rows] for other in axes if other is not axis], len(rows))
    return float((_bests(lines, means) + _bests(lines, -means)).mean())


def _squares(values: np.ndarray) -> float:
    return float(values.var() * len(values))
