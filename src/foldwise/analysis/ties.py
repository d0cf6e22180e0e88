"""Which candidates the folds cannot tell from the best, and by how much the best leads."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from foldwise.analysis.table import ScoreTable

LEVEL = 0.95


@dataclass(frozen=True)
class Lead:
    """The leader against the best candidate whose scores are not a copy of its own."""

    runner_up: int
    margin: float
    is_clear: bool
    n_leaders: int
    """How many candidates share the best mean."""


def critical_t(n_splits: int) -> float:
    """The two-sided critical value for a mean over this many folds."""
    return float(stdtrit(n_splits - 1, (1 + LEVEL) / 2))


def find_ties(table: ScoreTable) -> list[int]:
    """The finalists not distinguishable from the best, best first and including it.

    Each is compared with the best by a two-sided paired t test on the folds, with Nadeau and
    Bengio's (2003) corrected variance. That ignores that the best was selected, so the result is no
    confidence set. With one split there is no test, and only equal scores tie.
    """
    rows, gaps = _behind_the_leader(table)
    allowance = table.rounding
    if table.n_splits > 1 and len(rows):
        variance = (table.scores[rows[0]] - table.scores[rows]).var(axis=1, ddof=1)
        error = np.sqrt(variance * table.folds.variance_factor(table.n_splits))
        allowance += critical_t(table.n_splits) * error
    return rows[gaps <= allowance].tolist()


def near_best(table: ScoreTable, distance: float) -> list[int]:
    """The finalists whose mean is within `distance` of the best, best first and including it."""
    if not distance >= 0:
        raise ValueError(f"distance must be zero or more, in the metric's own units, got {distance!r}.")
    rows, gaps = _behind_the_leader(table)
    return rows[gaps <= distance + table.rounding].tolist()


def find_lead(table: ScoreTable, ties: list[int]) -> Lead | None:
    """None where all finalists score alike on every fold."""
    rows, gaps = _behind_the_leader(table)
    differs = np.flatnonzero((table.scores[rows] != table.scores[rows[:1]]).any(axis=1))
    if not len(differs):
        return None
    runner_up, margin = int(rows[differs[0]]), float(gaps[differs[0]])
    margin = margin if margin > table.rounding else 0.0
    return Lead(runner_up, margin, runner_up not in ties, n_leaders=int((gaps <= table.rounding).sum()))


def _behind_the_leader(table: ScoreTable) -> tuple[np.ndarray, np.ndarray]:
    rows = table.ranking[: len(table.finalists)]
    return rows, table.means[rows[:1]] - table.means[rows]
