"""Every outcome of a search so far, and the tables that users read them from."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.stats import rankdata

from foldwise.compat.estimators import tells_counts_from_fractions
from foldwise.execution import FitResult, FitWarning
from foldwise.execution.fit_results import Stage
from foldwise.scoring import SINGLE


@dataclass(frozen=True)
class Failure:
    """One candidate's failure on one fold."""

    candidate: int
    params: Mapping[str, Any]
    fold: int
    stage: Stage
    step: str
    message: str
    details: str = field(repr=False)


@dataclass(frozen=True)
class RepeatedWarning:
    """A warning, and the fits that raised it."""

    category: str
    message: str
    count: int
    candidates: tuple[int, ...]


class SearchResults:
    """A row for each candidate, with an outcome, or None so far, for each fold."""

    def __init__(self, n_splits: int, declared_metrics: Sequence[str], error_score: Any) -> None:
        self.params: list[Mapping[str, Any]] = []
        self.rows: list[list[FitResult | None]] = []
        self.extra_columns: dict[str, list[Any]] = defaultdict(list)
        self.dropped: set[int] = set()
        """The rows that a race has left incomplete on purpose."""
        self.n_splits = n_splits
        self._declared_metrics = list(declared_metrics)
        self._error_score = np.nan if error_score == "raise" else error_score

    def add(self, candidates: Sequence[Mapping[str, Any]], extra_columns: Mapping[str, Sequence[Any]]) -> range:
        """Open rows for new candidates, and return their numbers."""
        first = len(self.rows)
        self.params += candidates
        self.rows += [[None] * self.n_splits for _ in candidates]
        for name, values in extra_columns.items():
            self.extra_columns[name] += values
        return range(first, len(self.rows))

    def outcomes(self, candidates: range | None = None) -> Iterator[tuple[int, int, FitResult]]:
        for index in range(len(self.rows)) if candidates is None else candidates:
            for fold, outcome in enumerate(self.rows[index]):
                if outcome is not None:
                    yield index, fold, outcome

    @property
    def metrics(self) -> list[str]:
        """A lone callable shows only by its answers whether it gives several metrics."""
        if self._declared_metrics != [SINGLE]:
            return self._declared_metrics
        return next((list(outcome.test) for *_, outcome in self.outcomes() if outcome.test), [SINGLE])

    @property
    def unfinished(self) -> list[int]:
        return [index for index in range(len(self.rows)) if index not in self.dropped and self.n_missing(index)]

    def n_missing(self, candidate: int) -> int:
        return sum(outcome is None for outcome in self.rows[candidate])

    def score(self, candidate: int, fold: int, metric: str) -> float:
        """What `cv_results_` shows there."""
        outcome = self.rows[candidate][fold]
        return math.nan if outcome is None else outcome.test.get(metric, self._error_score)

    def is_sound(self, candidate: int, metrics: Sequence[str]) -> bool:
        """Whether each outcome so far has a finite score by each of the metrics."""
        tests = [outcome.test for outcome in self.rows[candidate] if outcome is not None]
        return all(math.isfinite(test.get(metric, math.nan)) for test in tests for metric in metrics)

    def failures(self, candidates: range | None = None) -> list[Failure]:
        return [
            Failure(index, self.params[index], fold, fault.stage, fault.step, fault.message, fault.details)
            for index, fold, outcome in self.outcomes(candidates)
            for fault in outcome.failures
        ]

    def notices(self, candidates: range | None = None) -> dict[FitWarning, list[int]]:
        """Each distinct warning, with the candidate of every fit that raised it."""
        raisers = defaultdict(list)
        for index, _, outcome in self.outcomes(candidates):
            for notice in outcome.warnings:
                raisers[notice].append(index)
        return raisers

    def repeated_warnings(self) -> list[RepeatedWarning]:
        return [
            RepeatedWarning(notice.category.__name__, notice.message, len(raisers), tuple(dict.fromkeys(raisers)))
            for notice, raisers in self.notices().items()
        ]

    def can_win(self, metric: str, means: np.ndarray, among: range | None = None) -> np.ndarray:
        """Which candidates have a mean that is a number, have not failed, and are `among` any given rows.

        A fold on which every candidate fails says nothing against any of them. There a numeric
        `error_score` stands in, as the user asked. Where no mean is finite, nothing tells the candidates apart.
        """
        scored = np.zeros((len(self.rows), self.n_splits), dtype=bool)
        for index, fold, outcome in self.outcomes(among):
            scored[index, fold] = metric in outcome.test
        telling = scored.any(axis=0)
        is_able = ~np.isnan(means) & scored[:, telling].all(axis=1) & telling.any()
        return is_able & np.isfinite(means[is_able]).any()

    def cv_results(self, search: Any) -> dict[str, Any]:
        """scikit-learn's table, with failed candidates ranked last and the values' types kept."""
        metrics = self.metrics
        cells = [self._cell(outcome, metrics) for row in self.rows for outcome in row]
        with warnings.catch_warnings():
            if self.dropped or self.unfinished:  # their NaN is no sign of a fault
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            results = search._format_results(list(self.params), self.n_splits, cells, self.extra_columns)
        for metric in metrics:
            means = results[f"mean_test_{metric or 'score'}"]
            results[f"rank_test_{metric or 'score'}"] = _ranks(means, self.can_win(metric, means))
        for column in [column for column in results if column.startswith("param_")]:
            results[column] = self._with_types_kept(column.removeprefix("param_"), results[column], search.estimator)
        self._time_the_dropped(results)
        return results

    def _time_the_dropped(self, results: dict[str, Any]) -> None:
        """Their cost is known from the folds that they ran on."""
        if not (dropped := sorted(self.dropped)):
            return
        for stage in ("fit", "score"):
            seconds = [[getattr(outcome, f"{stage}_seconds", np.nan) for outcome in self.rows[at]] for at in dropped]
            results[f"mean_{stage}_time"][dropped] = np.nanmean(seconds, axis=1)
            results[f"std_{stage}_time"][dropped] = np.nanstd(seconds, axis=1)

    def _cell(self, outcome: FitResult | None, metrics: Sequence[str]) -> dict[str, Any]:
        missing = np.nan if outcome is None else self._error_score
        outcome = outcome or FitResult(fit_seconds=np.nan, score_seconds=np.nan)
        return {
            "fit_time": outcome.fit_seconds,
            "score_time": outcome.score_seconds,
            "test_scores": {metric or "score": outcome.test.get(metric, missing) for metric in metrics},
            "train_scores": {metric or "score": outcome.train.get(metric, missing) for metric in metrics},
        }

    def _with_types_kept(self, name: str, column: np.ma.MaskedArray, estimator: Any) -> np.ma.MaskedArray:
        """A numeric column stays numeric, for plots and arithmetic, unless that changes what it says."""
        users = [params for params in self.params if name in params]
        kinds = {kind: np.dtype(kind).kind for kind in {type(params[name]) for params in users}}
        if column.dtype == object or len(set(kinds.values())) == 1:
            return column
        values = {(kinds[type(params[name])], params[name]) for params in users}
        is_ambiguous = "b" in kinds.values() or len(values) > len({value for _, value in values})
        prefix = {key: value for key, value in users[0].items() if name.startswith(f"{key}__")}
        if not is_ambiguous and estimator is not None and not tells_counts_from_fractions(estimator, name, prefix):
            return column
        return np.ma.MaskedArray([params.get(name) for params in self.params], mask=column.mask, dtype=object)


def _ranks(means: np.ndarray, can_win: np.ndarray) -> np.ndarray:
    ranks = np.full(len(means), np.count_nonzero(can_win) + 1, dtype=np.int32)
    ranks[can_win] = rankdata(-means[can_win], method="min")
    return ranks
