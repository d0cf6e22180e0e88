"""Every result of a search so far: who can win, and the tables that users read."""

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import rankdata

from foldwise.analysis.table import Failure, RepeatedWarning
from foldwise.compat.estimators import tells_counts_from_fractions
from foldwise.compat.search import format_results
from foldwise.execution import FitResult, FitWarning
from foldwise.scoring import SINGLE


class SearchResults:
    """A row for each candidate, with a result, or None so far, for each fold."""

    def __init__(
        self, n_splits: int, metrics: Sequence[str], error_score: Any, train_scores: bool, estimator: Any
    ) -> None:
        self.params: list[Mapping[str, Any]] = []
        self.rows: list[list[FitResult | None]] = []
        self.dropped: set[int] = set()
        """The rows that a race has left incomplete on purpose."""
        self.final_round: range | None = None
        """In a search by rounds, the only rows that may win."""
        self.n_splits = n_splits
        self._extra_columns: dict[str, list[Any]] = defaultdict(list)
        self._declared_metrics, self._train_scores, self._estimator = list(metrics), train_scores, estimator
        self._error_score = np.nan if error_score == "raise" else error_score

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, candidates: Sequence[Mapping[str, Any]], extra_columns: Mapping[str, Sequence[Any]]) -> range:
        """Open rows for new candidates, and return their numbers."""
        first = len(self)
        vars(self).pop("cv_results", None)
        self.params += candidates
        self.rows += [[None] * self.n_splits for _ in candidates]
        for name, values in extra_columns.items():
            self._extra_columns[name] += values
        return range(first, len(self))

    def fits(self, rows: range | None = None) -> Iterator[tuple[int, int, FitResult]]:
        """Each result that is in, with its row and fold."""
        for row in range(len(self)) if rows is None else rows:
            for fold, fit in enumerate(self.rows[row]):
                if fit is not None:
                    yield row, fold, fit

    @property
    def metrics(self) -> list[str]:
        """A lone callable shows only by its answers whether it gives several metrics."""
        if self._declared_metrics != [SINGLE]:
            return self._declared_metrics
        return next((list(fit.test) for *_, fit in self.fits() if fit.test), [SINGLE])

    @property
    def unfinished(self) -> list[int]:
        return [row for row in range(len(self)) if row not in self.dropped and self.n_missing(row)]

    def n_missing(self, row: int) -> int:
        return sum(fit is None for fit in self.rows[row])

    def scores(self, metric: str, rows: Sequence[int] | None = None) -> np.ndarray:
        """Test scores by candidate and fold. NaN, never `error_score`, where there is none."""
        chosen = self.rows if rows is None else [self.rows[row] for row in rows]
        return np.array([[fit.test.get(metric, math.nan) if fit else math.nan for fit in row] for row in chosen], float)

    def is_scored(self, row: int, metrics: Sequence[str]) -> bool:
        """Whether each fit so far has a score above -inf by each of the metrics, as `can_win` asks."""
        return all(fit.test.get(metric, math.nan) > -math.inf for fit in self.rows[row] if fit for metric in metrics)

    def can_win(self, metric: str, among: range | None = None) -> np.ndarray:
        """Which candidates have a score above -inf on every fold that is not excused, of those `among` any given."""
        is_able, excused = np.zeros((len(self), self.n_splits), dtype=bool), self.excused_folds(metric, among)
        for row, fold, fit in self.fits(among):
            is_able[row, fold] = fold in excused or fit.test.get(metric, math.nan) > -math.inf
        return np.all(is_able, axis=1)

    def excused_folds(self, metric: str, among: range | None = None) -> set[int]:
        """The folds on which every candidate failed, and a finite `error_score` stands in, as the user asked.

        They say nothing against any candidate. Where no fold has a score, none is excused.
        """
        if not math.isfinite(self._error_score):
            return set()
        scored = {fold for _, fold, fit in self.fits(among) if metric in fit.test}
        return {fold for _, fold, _ in self.fits(among)} - scored if scored else set()

    def failures(self, rows: range | None = None) -> list[Failure]:
        metrics = self.metrics
        return [
            Failure(
                row,
                failure.message,
                params=self.params[row],
                fold=fold,
                stage=failure.stage,
                step=failure.step,
                details=failure.details,
                metrics=tuple(metric or "score" for metric in metrics if metric not in fit.test),
            )
            for row, fold, fit in self.fits(rows)
            for failure in fit.failures
        ]

    def fit_warnings(self, rows: range | None = None) -> dict[FitWarning, list[int]]:
        """Each distinct warning, with the row of every fit that raised it."""
        raisers = defaultdict(list)
        for row, _, fit in self.fits(rows):
            for warning in fit.warnings:
                raisers[warning].append(row)
        return raisers

    def attributes(self) -> dict[str, Any]:
        """What a fitted search and a loaded one both show."""
        return {
            "cv_results_": self.cv_results,
            "n_splits_": self.n_splits,
            "multimetric_": self.metrics != [SINGLE],
            "failures_": self.failures(),
            "warnings_": [
                RepeatedWarning(warning.category.__name__, warning.message, len(rows), tuple(dict.fromkeys(rows)))
                for warning, rows in self.fit_warnings().items()
            ],
        }

    @cached_property
    def cv_results(self) -> dict[str, Any]:
        """scikit-learn's table, with those that cannot win ranked last, and the values' types kept.

        It is kept until the next `add`, so read it only between batches.
        """
        metrics = self.metrics
        cells = [self._cell(fit, metrics) for row in self.rows for fit in row]
        with warnings.catch_warnings():
            if self.dropped or self.unfinished:  # their NaN is no sign of a failure
                warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite")
            table = format_results(list(self.params), self.n_splits, cells, self._extra_columns, self._train_scores)
        for metric in metrics:
            key = metric or "score"
            table[f"rank_test_{key}"] = _ranks(table[f"mean_test_{key}"], self.can_win(metric))
        for column in [column for column in table if column.startswith("param_")]:
            table[column] = self._with_types_kept(column.removeprefix("param_"), table[column])
        if dropped := sorted(self.dropped):  # their cost is known from the folds that they ran on
            for stage in ("fit", "score"):
                seconds = [[getattr(fit, f"{stage}_seconds", np.nan) for fit in self.rows[row]] for row in dropped]
                table[f"mean_{stage}_time"][dropped] = np.nanmean(seconds, axis=1)
                table[f"std_{stage}_time"][dropped] = np.nanstd(seconds, axis=1)
        return table

    def _cell(self, fit: FitResult | None, metrics: Sequence[str]) -> dict[str, Any]:
        missing = np.nan if fit is None else self._error_score
        fit = fit or FitResult(fit_seconds=np.nan, score_seconds=np.nan)
        return {
            "fit_time": fit.fit_seconds,
            "score_time": fit.score_seconds,
            "test_scores": {metric or "score": fit.test.get(metric, missing) for metric in metrics},
            "train_scores": {metric or "score": fit.train.get(metric, missing) for metric in metrics},
        }

    def _with_types_kept(self, name: str, column: np.ma.MaskedArray) -> np.ma.MaskedArray:
        """A numeric column stays numeric, for plots and arithmetic, unless that changes what it says."""
        users = [params for params in self.params if name in params]
        kinds = {kind: np.dtype(kind).kind for kind in {type(params[name]) for params in users}}
        if column.dtype == object or len(set(kinds.values())) == 1:
            return column
        values = {(kinds[type(params[name])], params[name]) for params in users}
        is_ambiguous = "b" in kinds.values() or len(values) > len({value for _, value in values})
        estimator = self._estimator
        prefix = {key: value for key, value in users[0].items() if name.startswith(f"{key}__")}
        if not is_ambiguous and estimator is not None and not tells_counts_from_fractions(estimator, name, prefix):
            return column
        return np.ma.MaskedArray([params.get(name) for params in self.params], mask=column.mask, dtype=object)


def _ranks(means: np.ndarray, can_win: np.ndarray) -> np.ndarray:
    ranks = np.full(len(means), np.count_nonzero(can_win) + 1, dtype=np.int32)
    ranks[can_win] = rankdata(-means[can_win], method="min")
    return ranks
