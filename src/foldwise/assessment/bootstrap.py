"""A fitted model's score on a test set, and how much it varies over resamples of those rows."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any, cast

import numpy as np
from scipy.special import betaincinv, ndtr, stdtrit
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from foldwise.assessment.plain_fits import may_write
from foldwise.assessment.refit_metric import RefitMetric
from foldwise.compat.scorers import calls_own_score, scorer_spec
from foldwise.compat.search import count_rows, take_params, take_rows
from foldwise.rules import Blueprint, Fit, Fold, Needs
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.scoring import FittedCandidate, FoldScorer, NeedsRealEstimator
from foldwise.utils.copies import copy_if_needed, is_library_code

_TAIL = (1 - 0.95) / 2
_STRETCHES = 10  # few, so that each outlasts the likeness of neighbours

Draw = Callable[[np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class HeldOut:
    """Test rows, and the scorer's keyword arguments for them."""

    X: Any
    y: Any
    params: Mapping[str, Any]

    def __len__(self) -> int:
        return count_rows(self.X)


class Rescorer:
    """Predicts once. Only a scorer that looks inside the model makes it predict for each resample."""

    def __init__(self, model: Any, refit_metric: RefitMetric, test: HeldOut) -> None:
        self._model, self._refit_metric, self._test = model, refit_metric, test
        self._blueprint = Blueprint.of(_last_step(model))
        self._predict = cache(lambda method: getattr(model, method)(copy_if_needed(test.X, may_write(model))))
        self._classes = getattr(model, "classes_", None)
        self._reads_rows = not (scorer_spec(refit_metric.scorer) or calls_own_score(refit_metric.scorer))
        self._workspace = Workspace(Needs(None), 1, MemoryAccount(0))
        self.predicts_once = True
        try:
            self.score = self._score_predictions(np.arange(len(test)))
        except NeedsRealEstimator:
            self.predicts_once = False
        if not self.predicts_once:  # outside the handler, so that the scorer's own error stands alone
            self.score = refit_metric.score(model, test.X, test.y, test.params)

    def on_each(self, resamples: Iterable[np.ndarray]) -> np.ndarray:
        """The score of each resample. NaN where it has none, as when a class is missing from it."""
        with warnings.catch_warnings(action="ignore"):
            return np.array([self._score_or_nan(rows) for rows in resamples])

    def _score_or_nan(self, rows: np.ndarray) -> float:
        try:
            if self.predicts_once:
                return self._score_predictions(rows)
            return self._refit_metric.score(self._model, take_rows(self._test.X, rows), *self._answers(rows))
        except (NeedsRealEstimator, ValueError, ArithmeticError):
            return math.nan

    def _score_predictions(self, rows: np.ndarray) -> float:
        def respond(method: str, _: int) -> Any:
            response = self._predict(method)
            is_per_output = isinstance(response, list) and method != "predict"
            return [part[rows] for part in response] if is_per_output else _take(response, rows)

        # Without an estimator in the fit, nothing asks for the fold.
        model = FittedCandidate(self._blueprint, Fit(respond, 0.0, self._classes), cast(Fold, None), is_whole=False)
        X = take_rows(self._test.X, rows) if self._reads_rows else rows
        scorer = FoldScorer(self._refit_metric.scorer, X, *self._answers(rows), 0, self._workspace)
        return self._refit_metric.pick(scorer.score(model))

    def _answers(self, rows: np.ndarray) -> tuple[Any, Mapping[str, Any]]:
        test = self._test
        return None if test.y is None else _take(test.y, rows), test.params and take_params(test.X, test.params, rows)


def _take(values: Any, rows: np.ndarray) -> Any:
    return values[rows] if type(values) is np.ndarray else take_rows(values, rows)


def _last_step(model: Any) -> Any:
    """The estimator whose `score` a pipeline's is. A user's subclass may have its own."""
    while isinstance(model, Pipeline) and is_library_code(type(model)) and hasattr(model[-1], "get_params"):
        model = model[-1]
    return model


def resampled_scores(scorers: Sequence[Rescorer], draws: Iterable[Draw], count: int, seed: int) -> list[np.ndarray]:
    """Each model's scores on the same resamples, drawn in the first way that leaves the metric defined."""
    for draw in draws:
        scores = [scorer.on_each(map(draw, repeat(np.random.default_rng(seed), count))) for scorer in scorers]
        if _is_mostly_defined(scores[0]):
            break
    return scores


def ways_to_draw(model: Any, test: HeldOut, groups: Any) -> Iterator[Draw]:
    """The best first."""
    if groups is not None:
        yield _draw_groups(np.asarray(groups))
        return
    n_rows = len(test)
    yield lambda generator: generator.integers(n_rows, size=n_rows)
    if is_classifier(model) and np.ndim(test.y) == 1:  # every class keeps its count, for metrics that need them all
        order, starts, sizes = _runs(np.asarray(test.y))
        low, high = np.repeat(starts, sizes), np.repeat(starts + sizes, sizes)
        yield lambda generator: order[generator.integers(low, high)]


def stretches(n_rows: int) -> np.ndarray:
    """Groups of consecutive rows, for rows in time order."""
    return np.arange(n_rows) * _STRETCHES // n_rows


def _draw_groups(groups: np.ndarray) -> Draw:
    """Whole groups, since their rows are not separate evidence."""
    order, starts, sizes = _runs(groups)

    def draw(generator: np.random.Generator) -> np.ndarray:
        chosen = generator.integers(len(sizes), size=len(sizes))
        lengths = sizes[chosen]
        shifts = starts[chosen] - (np.cumsum(lengths) - lengths)
        return order[np.repeat(shifts, lengths) + np.arange(lengths.sum())]

    return draw


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows sorted by label, and where each label's run starts and how long it is."""
    _, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return np.argsort(codes, kind="stable"), np.cumsum(sizes) - sizes, sizes


def _is_mostly_defined(scores: np.ndarray) -> bool:
    return bool(np.isfinite(scores).mean() > 0.5)


def percentile_interval(scores: np.ndarray, n_units: int) -> tuple[float, float] | None:
    """Bootstrap percentiles, moved outward for few units as Hesterberg (2015) does. None if most have no score.

    It assumes that the units, rows or groups, are independent draws from the population of interest.
    """
    if n_units < 2 or not _is_mostly_defined(scores):
        return None
    tail = ndtr(stdtrit(n_units - 1, _TAIL) * math.sqrt(n_units / (n_units - 1)))
    low, high = np.quantile(scores[np.isfinite(scores)], [tail, 1 - tail])
    return float(low), float(high)


def binomial_interval(share: float, n_trials: float) -> tuple[float, float]:
    """Clopper and Pearson's (1934) interval. It allows for mistakes that no resample can show, as none was made."""
    hits, misses = share * n_trials, (1 - share) * n_trials
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 0 else 0.0
    return float(low), float(betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 0 else 1.0)
