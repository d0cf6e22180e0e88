"""The one look at the test set."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_consistent_length, indexable

from foldwise.analysis.metrics import Metric
from foldwise.assessment import bootstrap
from foldwise.assessment.dependence import RowStructure, hash_groups
from foldwise.assessment.plain_fits import fit_safely
from foldwise.assessment.refit_metric import RefitMetric
from foldwise.assessment.row_hashes import RowHashes
from foldwise.compat.mlflow import unlogged
from foldwise.reporting import words
from foldwise.store import Store, fingerprint

_LARGELY = 0.5
_RESAMPLES, _FEWEST_RESAMPLES = 1000, 200
_RESAMPLED_ROWS = 20_000_000
_FEWEST_GROUPS = 5
_FEW_MISTAKES = 5
_COLLISIONS = 1e-4  # the share of groups that may match only by a pickle's shortened hashes
_WHAT_MAKES_A_SEARCH = ("method", "estimator", "space", "scoring", "refit", "data", "n_candidates")
_NO_INTERVAL = "There is no interval: resamples of these rows cannot show the doubt. Use more test rows or groups."

Ends = tuple[float, float]


@dataclass(frozen=True, repr=False)
class Assessment:
    """A search's winner on a test set. Print it.

    Scores are on the scale of `best_score_`, so a loss is negated.

    Attributes
    ----------
    score : float
    interval : (float, float) or None
        A 95% bootstrap interval. It shows the luck of the test rows, not that of the training rows.
        None, with a caution, where the rows or groups are too few for one.
    looks : int
        How often these test rows have been assessed, this time included.
    is_development_data : bool
        Whether a different search has been assessed on them, or the fits had them as an `eval_set`.
    baseline_score : float or None
        The untuned estimator's score, if `train` was given.
    gain_interval : (float, float) or None
        A 95% interval for `score - baseline_score`, from the same resamples.
    n_rows : int
    metric : Metric
    cautions : tuple of str
    """

    score: float
    interval: Ends | None
    looks: int
    is_development_data: bool
    baseline_score: float | None
    gain_interval: Ends | None
    n_rows: int
    metric: Metric
    cautions: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.result, *self.remarks])

    @property
    def remarks(self) -> list[str]:
        """The sentences that follow `result` in print."""
        return [*self._comparison(), self._looks(), *self.cautions]

    @property
    def result(self) -> str:
        """The score and its interval, as a sentence."""
        ends = f" (95% interval {words.interval(self.interval, self.metric)})" if self.interval else ""
        score = words.score(self.score, self.metric)
        return f"On {words.count(self.n_rows, 'test row')} the {self.metric.label} is {score}{ends}."

    def _comparison(self) -> Iterator[str]:
        if self.baseline_score is None:
            return
        verdict = ""
        if self.gain_interval:
            low, high = self.gain_interval
            effect = "helped" if low > 0 else "did harm" if high < 0 else "made no difference that these rows can show"
            verdict = f": tuning {effect}"
        yield f"The untuned estimator has {words.score(self.baseline_score, self.metric)}{verdict}."

    def _looks(self) -> str:
        if self.is_development_data:
            return (
                f"This is look {self.looks} at these rows, and an earlier one may have shaped the search, so they are "
                "now development data. Report a score from fresh rows."
            )
        if self.looks > 1:
            return f"This is look {self.looks} at these rows, with the search unchanged."
        return "This is the first look at these rows. Change the search now, and they stop being a test set."


@dataclass(frozen=True)
class Winner:
    """What an assessment needs to know of a tuned model."""

    model: Any
    refit_metric: RefitMetric
    training_rows: RowHashes | None
    untuned: Any = None
    count_look: Callable[[str], tuple[int, int]] = lambda test_set: (1, 1)
    dependence: RowStructure = field(default_factory=RowStructure)


def count_look(
    record: Mapping[str, Any], looks: dict[str, list[str]], path: str | PathLike[str] | None, test_set: str
) -> tuple[int, int]:
    """Add a look to `looks` and to the store. Return how many this test set has had, and by how many searches."""
    this = fingerprint([record.get(part) for part in _WHAT_MAKES_A_SEARCH], record["choice"]["params"])
    remembered, stored = looks.setdefault(test_set, []), []
    remembered.append(this)
    if path is not None and Path(path).expanduser().is_file():
        with Store(path) as store:
            stored = store.add_look(test_set, this)
    elif path is not None:
        warnings.warn(f"The store {path} is not there, so only this search's own looks are counted.", stacklevel=4)
    return max(len(remembered), len(stored)), len({*remembered, *stored})


def assess(
    winner: Winner,
    X: Any,
    y: Any,
    train: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    n_resamples: int | None = None,
    seed: int = 0,
) -> Assessment:
    """See `GridSearchCV.assess`."""
    _check_options(train, n_resamples)
    X, y, sample_weight, groups = indexable(X, y, sample_weight, groups)
    test = bootstrap.HeldOut(X, y, {} if sample_weight is None else {"sample_weight": sample_weight})
    rows = RowHashes.of(X, y)
    cautions = list(_check_for_leak(winner.training_rows, rows))
    _check_groups(winner.dependence.groups, groups)
    if groups is None and winner.dependence.is_in_time_order:
        groups = bootstrap.stretches(len(test))
    was_eval_set = rows is not None and any(seen.share_taken(rows) for seen in winner.dependence.eval_sets)
    if was_eval_set:
        cautions.append("The fits had these rows, or some of them, as their eval_set. That counts as a look.")
    models = [winner.model, *([] if train is None else [_untuned(winner.untuned, *train)])]
    scorers = [bootstrap.Rescorer(model, winner.refit_metric, test) for model in models]
    metric = winner.refit_metric.metric_of(winner.model)
    draws = bootstrap.ways_to_draw(winner.model, test, groups)
    affordable = _RESAMPLED_ROWS // len(test) if all(scorer.predicts_once for scorer in scorers) else 0
    n_resamples = n_resamples or int(np.clip(affordable, _FEWEST_RESAMPLES, _RESAMPLES))
    resampled = bootstrap.resampled_scores(scorers, draws, n_resamples, seed)
    n_units = len(test) if groups is None else len(np.unique(groups))
    is_enough = groups is None or n_units >= _FEWEST_GROUPS
    interval = _interval(scorers[0].score, resampled[0], metric, test, n_units) if is_enough else None
    has_gain = train is not None and interval is not None
    looks, n_searches = winner.count_look(rows.content if rows else fingerprint(X, y))
    final = Assessment(
        score=scorers[0].score,
        interval=interval,
        looks=looks + was_eval_set,
        is_development_data=n_searches > 1 or was_eval_set,
        baseline_score=None if train is None else scorers[1].score,
        gain_interval=bootstrap.percentile_interval(resampled[0] - resampled[1], n_units) if has_gain else None,
        n_rows=len(test),
        metric=metric,
        cautions=(*cautions, *([] if interval else [_NO_INTERVAL])),
    )
    if final.is_development_data:
        warnings.warn(final._looks(), stacklevel=3)
    return final


def _check_options(train: Any, n_resamples: int | None) -> None:
    if train is not None and not (isinstance(train, (tuple, list)) and len(train) in (2, 3)):
        raise TypeError(
            f"train must be the pair (X, y) that the search was fitted on, got a {type(train).__name__}. "
            "Weights and other arguments of `fit` go in a dict, as a third item."
        )
    if n_resamples is not None and not (isinstance(n_resamples, Integral) and n_resamples > 1):
        raise ValueError(f"n_resamples must be a whole number above 1, such as 1000, got {n_resamples!r}.")


def _check_for_leak(own: RowHashes | None, test: RowHashes | None) -> Iterator[str]:
    n_matching, n_compared = own.compare(test) if own and test else (0, 0)
    if not own or not test or not n_compared:
        yield "These rows could not be compared with the search's own. Make sure that it never saw them."
        return
    n_duplicated, which = own.n_duplicated, "test rows" if n_compared == len(test) else "sampled test rows"
    share = own.share_taken(test)
    facts = (
        f"{n_matching:,} of the {n_compared:,} {which} equal rows that the search was fitted on, where "
        f"ordinary duplicates would explain about {n_compared * n_duplicated / len(own):,.0f}."
    )
    if share >= _LARGELY:
        raise ValueError(
            f"This test set is largely the search's own rows: {facts} Set test rows aside before `fit`, "
            "or use nested_cv. For the bare number, call `score`."
        )
    if share:
        caution = f"{facts} The score is likely to be too good: assess without them."
        warnings.warn(caution, stacklevel=4)
        yield caution


def _check_groups(own: RowHashes | None, groups: Any) -> None:
    if own is None:
        return
    if groups is None:
        raise ValueError(
            "The search had groups, so its test rows need theirs: call assess(X, y, groups=...). Without them, "
            "shared groups would go unseen and the interval would be too narrow. For the bare number, call `score`."
        )
    n_shared, n_compared = own.compare(hash_groups(groups))
    if n_shared > (_COLLISIONS * n_compared if own.packed else 0):
        raise ValueError(
            f"This test set shares groups with the search ({n_shared:,} of the {n_compared:,} compared), so its score "
            "would be too good for new groups. Set whole groups aside before `fit`, as GroupShuffleSplit does. If "
            "other groups only have the same labels, give them their own. For the bare number, call `score`."
        )


@unlogged()
def _untuned(estimator: Any, X: Any, y: Any, fit_params: Mapping[str, Any] | None = None) -> Any:
    model = clone(estimator)
    try:
        check_consistent_length(X, y)
        fit_safely(model, X, y, fit_params or {})
    except Exception as error:
        error.add_note("This happened in fitting the untuned estimator on `train`. Leave that out to do without.")
        raise
    return model


def _interval(
    score: float, resampled: np.ndarray, metric: Metric, test: bootstrap.HeldOut, n_units: int
) -> Ends | None:
    """The bootstrap's interval, which near a share's bound is too narrow and so takes in the binomial one."""
    if (ends := bootstrap.percentile_interval(resampled, n_units)) is None:
        return None
    if metric.is_share and 0 <= score <= 1:
        by_rows = metric.is_share_of_rows or np.ndim(test.y) != 1
        n_trials = len(test) if by_rows else int(np.unique(test.y, return_counts=True)[1].min())
        if min(score, 1 - score) * n_trials < _FEW_MISTAKES:
            low, high = bootstrap.binomial_interval(score, min(n_trials, n_units) if ends[0] == ends[1] else n_trials)
            ends = min(ends[0], low), max(ends[1], high)
    return ends if ends[0] < ends[1] else None
