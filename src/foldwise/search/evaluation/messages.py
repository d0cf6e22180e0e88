"""What a running search prints and warns of. Programs parse these, so they keep scikit-learn's forms."""

import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from joblib.logger import short_format_time

from foldwise.compat.search import announce_fit_failures
from foldwise.execution import FitResult, FitWarning
from foldwise.scoring import SINGLE
from foldwise.search.results.results import SearchResults

_WIDTH = 80


class IncompleteScoresWarning(UserWarning):
    """Some scores are missing, as a scorer failed or the time ran out."""


@dataclass(frozen=True)
class VerbosePrinter:
    """The lines of `verbose` for one batch."""

    verbose: int
    n_candidates: int
    n_splits: int
    error_score: Any

    def begin(self) -> None:
        if self.verbose > 0:
            n_fits = self.n_candidates * self.n_splits
            print(f"Fitting {self.n_splits} folds for each of {self.n_candidates} candidates, totalling {n_fits} fits")

    def started(self, fold: int, candidate: int, params: Mapping[str, Any]) -> None:
        if self.verbose > 9:
            print(f"{self._label(fold, candidate)} START {_settings(params)}".ljust(_WIDTH, "."))

    def finished(self, fold: int, candidate: int, params: Mapping[str, Any], fit: FitResult) -> None:
        if self.verbose > 1:
            head = f"{self._label(fold, candidate)} END "
            scores = self._scores(fit) if self.verbose > 2 else ""
            seconds = short_format_time(fit.fit_seconds + fit.score_seconds)
            tail = f"{_settings(params)}{';' if params else ''}{scores} total time={seconds}"
            print(head + tail.rjust(_WIDTH - len(head), "."))

    def _label(self, fold: int, candidate: int) -> str:
        of_folds = f" {fold + 1}/{self.n_splits}" if self.verbose > 2 else ""
        of_candidates = f"; {candidate + 1}/{self.n_candidates}" if self.verbose > 9 else ""
        return f"[CV{of_folds}{of_candidates}]"

    def _scores(self, fit: FitResult) -> str:
        def both(metric: str) -> str:
            train = f"train={fit.train[metric]:.3f}, " if metric in fit.train else ""
            return f"({train}test={fit.test[metric]:.3f})"

        if not fit.test:
            return f", score={self.error_score:.3f}"
        if SINGLE not in fit.test:
            return "".join(f" {metric}: {both(metric)}" for metric in sorted(fit.test))
        return f", score={both(SINGLE)}" if fit.train else f", score={fit.test[SINGLE]:.3f}"


def _settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={params[name]}" for name in sorted(params))


def repeat_warnings(results: SearchResults, candidates: range) -> None:
    """Raise each warning of these candidates' fits once, with a count."""
    for raised, raisers in results.fit_warnings(candidates).items():
        repeat_warning(raised, f" [raised by {len(raisers)} fits]" if len(raisers) > 1 else "")


def repeat_warning(raised: FitWarning, ending: str = "") -> None:
    try:
        warning = raised.category(raised.message + ending)
    except TypeError:  # a category with a constructor of its own
        warning = UserWarning(raised.message + ending)
    warnings.warn_explicit(warning, type(warning), raised.filename, raised.lineno)


def warn_of_failed_scoring(details: str, error_score: Any) -> None:
    warnings.warn(
        f"Scoring failed. The score on this train-test partition for these parameters will be set to "
        f"{error_score}. Details: \n{details}",
        IncompleteScoresWarning,
        stacklevel=3,
    )


def announce_time_out(results: SearchResults, time_budget: float) -> None:
    n_complete = len(results) - len(results.unfinished) - len(results.dropped)
    warnings.warn(
        f"The time_budget of {time_budget:g} s ran out with {n_complete:,} of {len(results):,} candidates "
        "complete. Only those can win. With a `store`, the same call carries on from here.",
        IncompleteScoresWarning,
        stacklevel=2,
    )


def announce_failures(results: SearchResults, candidates: range, error_score: Any) -> None:
    """Warn of failed scores and failed fits, each cause once. Raise if every fit failed."""
    unscored = Counter(failure.details for failure in results.failures(candidates) if failure.stage == "score")
    for details, count in unscored.items():
        warn_of_failed_scoring(f"{details}It failed in this way {count} times.", error_score)
    fits = [
        {"fit_error": next((failure.details for failure in fit.failures if failure.stage != "score"), None)}
        for *_, fit in results.fits(candidates)
    ]
    announce_fit_failures(fits, error_score)
