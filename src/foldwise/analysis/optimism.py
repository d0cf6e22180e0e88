"""The best score without the optimism that comes from having picked the best, and when that is sound."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from foldwise.analysis.remedies import Remedy
from foldwise.analysis.table import ScoreTable
from foldwise.analysis.ties import LEVEL, critical_t

_RESAMPLES = 2000
_FEWEST_PER_REPEAT = 200
_CELLS_AT_ONCE = 1 << 20
SMALL_FOLD_ROWS = 200
"""Below this, R² on a fold is biased downward by more than selection biases it upward."""

Sentences = tuple[str | Remedy, ...]
Condition = Callable[[ScoreTable], bool]


@dataclass(frozen=True)
class Correction:
    """The corrected score and its interval, on the scale of the stored scores."""

    score: float | None = None
    interval: tuple[float, float] | None = None
    reason: Sentences = ()
    """Why the score or the interval is None."""
    caveats: Sentences = ()


def correct(table: ScoreTable) -> Correction:
    """Estimate the cross-validation score that the chosen candidate would get on fresh data.

    This is the fold-level bootstrap bias correction of Paraschakis, Castellani, Borboudakis and
    Tsamardinos (2024): resample the folds, pick the winner on those drawn, and score it on the rest.
    It assumes separate test sets, and candidates that were fixed before any was scored. It removes
    only the optimism of selection, and is itself noisy on small data.

    The interval spans both the bootstrap's 95% percentile interval, which is too narrow with few
    folds, and a corrected t interval, which collapses when the winner is perfect on every fold.
    """
    if reason := reason_to_decline(table):
        return Correction(reason=reason)
    scores, best = table.scores[table.finalists], table.ranking[0]
    repeats = table.folds.repeats
    draws, weights = _resamples(table.n_splits // repeats, max(_RESAMPLES // repeats, _FEWEST_PER_REPEAT))
    held_out = np.array([_held_out(part, draws, table.rounding) for part in np.hsplit(scores, repeats)])
    # Measured against the leader on the same held-out folds, the noise of sampled draws cancels.
    leaders = np.array([_held_out(part, draws, 0.0) for part in np.hsplit(table.scores[[best]], repeats)])
    optimism = max(float(((leaders - held_out) @ weights).mean()), 0.0)
    score = float(table.means[best]) - optimism
    low, high = _interval(table, score, held_out.ravel(), np.tile(weights, repeats))
    if high - low <= table.rounding:
        return Correction(score, reason=("The score is the same on every fold, which leaves no interval.",))
    return Correction(score, (low, high), caveats=caveats(table))


def _resamples(n_folds: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """How often each fold is drawn in each resample that leaves some out, and the resamples' weights.

    All are listed where there are few, so no seed is needed. Otherwise the seed is fixed.
    """
    if math.comb(2 * n_folds - 1, n_folds) <= most:
        choices = combinations_with_replacement(range(n_folds), n_folds)
        draws = np.array([np.bincount(choice, minlength=n_folds) for choice in choices])
        weights = np.exp(-gammaln(draws + 1).sum(axis=1))
    else:
        draws = np.random.default_rng(0).multinomial(n_folds, np.full(n_folds, 1 / n_folds), size=most)
        weights = np.ones(most)
    usable = (draws == 0).any(axis=1)
    return draws[usable], weights[usable] / weights[usable].sum()


def _held_out(scores: np.ndarray, draws: np.ndarray, rounding: float) -> np.ndarray:
    """For each resample, the mean on the folds left out of the first candidate that wins on those drawn."""
    winners = []
    for chunk in np.array_split(draws, min(len(draws), 1 + len(draws) * len(scores) // _CELLS_AT_ONCE)):
        means = (chunk / scores.shape[1]) @ scores.T
        winners.append((means >= means.max(axis=1, keepdims=True) - rounding).argmax(axis=1))
    return scores[np.concatenate(winners)].mean(axis=1, where=draws == 0)


def _interval(table: ScoreTable, score: float, held_out: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    low, high = np.quantile(held_out, tails, weights=weights, method="inverted_cdf")
    reach = critical_t(table.n_splits) * table.standard_error
    lowest, highest = table.metric.bounds
    if table.scores[table.finalists].min() < lowest or table.scores[table.finalists].max() > highest:
        lowest, highest = -math.inf, math.inf  # the metric is not what its name suggests
    return float(max(min(low, score - reach), lowest)), float(min(max(high, score + reach), highest))


def _is_r2_on_small_folds(table: ScoreTable) -> bool:
    rows = table.folds.test_rows
    return table.metric.is_explained_share and rows is not None and rows < SMALL_FOLD_ROWS


# The first that applies is the reason given.
_DECLINED: tuple[tuple[Condition, *tuple[str | Remedy, ...]], ...] = (
    (lambda table: table.leader is None, "No candidate has a score on every fold."),
    (lambda table: len(table.excused_folds) > 0, "On some folds every candidate failed, so the means are not real."),
    (
        lambda table: "overlapping_splits" in table.cautions,
        "Test rows are also training rows, and no correction undoes that. Fix the splits.",
    ),
    (
        lambda table: "groups_ignored" in table.cautions,
        "The folds ignore the groups, and no correction undoes that. Use a group splitter.",
    ),
    (
        lambda table: table.n_splits == 1,
        "One split leaves no folds to resample. Use 5 or more folds, or assess on a test set.",
    ),
    (
        lambda table: table.folds.kind == "overlapping",
        "The test sets overlap, so the folds are not separate evidence. Use K-fold splits.",
        Remedy.NESTED_CV,
    ),
    (
        lambda table: table.folds.kind == "unknown",
        "The search did not keep its splits, and its splitter is not a known one. Pass the splits as a "
        "list, or use foldwise's search, which keeps them.",
    ),
    (lambda table: table.chosen_by_rule, "A refit rule, not the best score, chose the winner.", Remedy.NESTED_CV),
    (
        lambda table: table.halving is not None and table.halving.resource != "n_samples",
        "Halving chose the finalists by their scores on these same rows.",
        Remedy.NESTED_CV,
    ),
    (lambda table: len(table.dropped) > 0, "Racing dropped candidates by these same scores.", Remedy.NESTED_CV),
    (
        lambda table: table.method not in ("grid", "random", "halving"),
        "The search chose its candidates by the scores of earlier ones.",
        Remedy.NESTED_CV,
    ),
    (
        _is_r2_on_small_folds,
        f"On folds of under {SMALL_FOLD_ROWS} rows R² is already too low, and correcting makes it worse.",
        Remedy.SCORE_BY_ERROR,
    ),
    (
        lambda table: table.metric.is_explained_share and table.folds.test_rows is None,
        "Correcting R² is unsound on small folds, and the search did not keep their size. "
        "Pass n_samples to Report.from_search.",
    ),
)

_CAVEATS: tuple[tuple[Condition, *tuple[str | Remedy, ...]], ...] = (
    (
        lambda table: table.n_splits // table.folds.repeats < 4,
        "With under 4 folds the interval is very wide.",
        Remedy.MORE_FOLDS,
    ),
    (
        lambda table: table.folds.kind == "time",
        "For a time series it is approximate, and can stay too hopeful.",
        Remedy.TEST_ON_LATEST,
    ),
    (lambda table: table.metric.is_explained_share, "For R² it errs on the low side."),
    (lambda table: table.metric.name.startswith("roc_auc"), "For AUC on small samples it errs on the low side."),
    (lambda table: table.widened > 0, "Widening followed these same scores, so a little optimism may remain."),
    (
        lambda table: table.halving is not None,
        "It rests on halving's last round, and errs on the low side if that had only some of the rows.",
    ),
    (
        lambda table: bool((table.status != "complete").any()),
        "Candidates without a score on every fold are left out.",
    ),
)


def reason_to_decline(table: ScoreTable) -> Sentences:
    """Why no corrected score should be given, and what to do. Empty where it is sound."""
    return next((entry[1:] for entry in _DECLINED if entry[0](table)), ())


def caveats(table: ScoreTable) -> Sentences:
    """What a reader of the corrected score should also know."""
    return tuple(sentence for entry in _CAVEATS if entry[0](table) for sentence in entry[1:])
