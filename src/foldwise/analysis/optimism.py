"""The best score without the optimism that comes from having picked the best, and when that is sound."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import chdtri, gammaln, ndtri

from foldwise.analysis.remedies import Remedy
from foldwise.analysis.table import ScoreTable
from foldwise.analysis.ties import LEVEL, critical_t

_RESAMPLES = 2000
_FEWEST_PER_REPEAT = 200
_CELLS_AT_ONCE = 1 << 20
_SHARED_TRAINING = 2
"""The variance of a cross-validated share over that of independent rows. docs/calibration.md measures the result."""
_BY_CHANCE = 0.05
SMALL_FOLD_ROWS = 200
"""Below this, R² on a fold is biased downward by more than selection biases it upward."""

Sentences = tuple[str | Remedy, ...]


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
    For accuracy on independent rows, the rows give a narrower one.
    """
    if reason := _reason_to_decline(table):
        return Correction(reason=reason)
    scores, best = table.scores[table.finalists], table.ranking[0]
    repeats = table.folds.repeats
    draws, weights = _resamples(table.n_splits // repeats, max(_RESAMPLES // repeats, _FEWEST_PER_REPEAT))
    held_out = np.array([_held_out(part, draws, table.rounding) for part in np.hsplit(scores, repeats)])
    # Measured against the leader on the same held-out folds, the noise of sampled draws cancels.
    leaders = np.array([_held_out(part, draws, 0.0) for part in np.hsplit(table.scores[[best]], repeats)])
    optimism = max(float(((leaders - held_out) @ weights).mean()), 0.0)
    score = float(table.means[best]) - optimism
    if table.metric.name.startswith("roc_auc") and table.folds.kind != "time":
        # AUC gains much from the rows that a fold's model lacks, unless there is nothing to learn.
        score += min(optimism, max(score - 0.5, 0.0)) * repeats / table.n_splits
    if table.folds.kind == "time":
        reason = ("There is no interval: past folds cannot show how the next stretch of time will differ.",)
        return Correction(score, reason=reason, caveats=tuple(_caveats(table)))
    low, high = _interval(table, score, held_out.ravel(), np.tile(weights, repeats))
    if high - low <= table.rounding:
        return Correction(
            score,
            reason=("The score is the same on every fold, which leaves no interval.", "Confirm it on a test set."),
        )
    return Correction(score, (low, high), caveats=tuple(_caveats(table)))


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
    by_rows = _interval_by_rows(table, score)
    if by_rows and _rows_explain_the_spread(table, score):
        return by_rows
    tails = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    low, high = np.quantile(held_out, tails, weights=weights, method="inverted_cdf")
    if by_rows:  # a few folds can agree by chance
        low, high = min(low, by_rows[0]), max(high, by_rows[1])
    reach = critical_t(table.n_splits) * table.standard_error
    lowest, highest = table.metric.bounds
    if table.scores[table.finalists].min() < lowest or table.scores[table.finalists].max() > highest:
        lowest, highest = -math.inf, math.inf  # the metric is not what its name suggests
    return float(max(min(low, score - reach), lowest)), float(min(max(high, score + reach), highest))


def _interval_by_rows(table: ScoreTable, score: float) -> tuple[float, float] | None:
    """Wilson's (1927) interval, which is what resampling the rows of a share comes to. None for other metrics."""
    if not (table.metric.is_share and table.folds.test_rows and 0 <= score <= 1):
        return None
    n_rows = table.folds.test_rows * table.n_splits / table.folds.repeats
    pull = ndtri((1 + LEVEL) / 2) ** 2 * _SHARED_TRAINING / n_rows
    reach = math.sqrt(pull * score * (1 - score) + pull**2 / 4)
    return max(float((score + pull / 2 - reach) / (1 + pull)), 0.0), min(
        float((score + pull / 2 + reach) / (1 + pull)), 1.0
    )


def _rows_explain_the_spread(table: ScoreTable, score: float) -> bool:
    """Whether it is plain accuracy, and the leader's folds differ no more than independent rows would make them."""
    if table.metric.name != "accuracy" or not table.has_independent_rows or table.halving or table.widened:
        return False
    by_chance, freedom = score * (1 - score) / (table.folds.test_rows or 1), table.n_splits - 1
    return bool(freedom * table.scores[table.leader].var(ddof=1) <= chdtri(freedom, _BY_CHANCE) * by_chance)


def _reason_to_decline(table: ScoreTable) -> Sentences:
    """Why no corrected score should be given, and what to do. Empty where it is sound."""
    if table.leader is None:
        return ("No candidate has a score on every fold.",)
    if len(table.excused_folds):
        return ("On some folds every candidate failed, so the means are not real.",)
    if "overlapping_splits" in table.cautions:
        return "Test rows are also training rows, and no correction undoes that.", "Fix the splits."
    if "copies" in table.cautions:
        return ("Test rows have copies among the training rows, and no correction undoes that.",)
    if "eval_set" in table.cautions:
        return ("The fits were stopped by their own test rows, and no correction undoes that.",)
    if table.is_upside_down:
        return ("The metric was optimised in the wrong direction.",)
    if "groups_ignored" in table.cautions:
        return "The folds ignore the groups, and no correction undoes that.", "Use a group splitter."
    if table.n_splits == 1:
        return "One split leaves no folds to resample.", "Use 5 or more folds, or assess on a test set."
    if table.folds.kind == "overlapping":
        return "The test sets overlap, so the folds are not separate evidence. Use K-fold splits.", Remedy.NESTED_CV
    if table.folds.kind == "unknown":
        advice = "Pass the splits as a list, or use foldwise's search, which keeps them."
        return "The search did not keep its splits, and its splitter is not a known one.", advice
    if table.chosen_by_rule:
        return "A refit rule, not the best score, chose the winner.", Remedy.NESTED_CV
    if table.halving and table.halving.resource != "n_samples":
        return "Halving chose the finalists by their scores on these same rows.", Remedy.NESTED_CV
    if len(table.dropped):
        return "Racing dropped candidates by these same scores.", Remedy.NESTED_CV
    if table.method not in ("grid", "random", "halving"):
        return "The search chose its candidates by the scores of earlier ones.", Remedy.NESTED_CV
    if table.metric.is_explained_share:
        if table.folds.test_rows is None:
            advice = "Pass n_samples to Report.from_search."
            return "Correcting R² is unsound on small folds, and the search did not keep their size.", advice
        if table.folds.test_rows < SMALL_FOLD_ROWS:
            reason = f"On folds of under {SMALL_FOLD_ROWS} rows R² is already too low, and correcting makes it worse."
            return reason, Remedy.SCORE_BY_ERROR
    return ()


def _caveats(table: ScoreTable) -> Iterator[str | Remedy]:
    """What a reader of the corrected score should also know."""
    if table.n_splits // table.folds.repeats < 4 and table.folds.kind != "time":
        yield from ("With under 4 folds the interval can be very wide.", Remedy.MORE_FOLDS)
    if table.folds.kind == "time":
        yield from ("For a time series the score is approximate, and can stay too hopeful.", Remedy.TEST_ON_LATEST)
    if table.metric.is_explained_share:
        yield "For R² it errs on the low side."
    if table.widened:
        yield "Widening followed these same scores, so a little optimism may remain."
    if table.halving:
        yield "It rests on halving's last round, and errs on the low side if that had only some of the rows."
    if (table.status != "complete").any():
        yield "Candidates without a score on every fold are left out."
