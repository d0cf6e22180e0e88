"""Check what a search is given, and turn it into a job."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from foldwise.compat.estimators import has_callbacks
from foldwise.compat.search import InvalidParameterError, take_params
from foldwise.jit import loading
from foldwise.planning import Job
from foldwise.scoring import Scoring
from foldwise.store import Fingerprint, Fingerprinter
from foldwise.utils.copies import is_untidy
from foldwise.utils.identity import walk

MAX_CANDIDATES = 2_000_000


@dataclass(frozen=True)
class Inputs:
    job: Job
    scorer: Any
    """The one callable that scikit-learn's search would score with."""
    cv: Any
    split_params: Mapping[str, Any]
    params: Mapping[str, Any]
    """All keyword arguments of `fit`, before routing."""

    @cached_property
    def data_fingerprint(self) -> Fingerprint | None:
        """None for objects nested too deeply to hash."""
        with suppress(RecursionError):
            return Fingerprinter().examine(self.job.X, self.job.y)
        return None

    @property
    def data_hash(self) -> str | None:
        return self.data_fingerprint.content if self.data_fingerprint else None

    @property
    def n_splits(self) -> int:
        return self.cv.get_n_splits(self.job.X, self.job.y, **self.split_params)


def read_inputs(search: Any, X: Any, y: Any, params: Mapping[str, Any]) -> Inputs:
    loading.policy()  # a rule would take its error for a reason to decline
    scorer, _ = search._get_scorers()
    X, y = indexable(X, y)
    params = take_params(X, params)
    routed = search._get_routed_params_for_fit(params)
    scoring = Scoring.of(scorer, dict(routed.scorer.score))
    job = Job(
        estimator=clone(search.estimator),
        X=X,
        y=y,
        fit_params=dict(routed.estimator.fit),
        scoring=scoring,
        train_scores=bool(search.return_train_score),
        raise_errors=search.error_score == "raise",
        why_unshared=_why_unshared(search, scoring, X),
    )
    cv = check_cv(search.cv, y, classifier=is_classifier(search.estimator))
    return Inputs(job, scorer, cv, dict(routed.splitter.split), params)


def _why_unshared(search: Any, scoring: Scoring, X: Any) -> str | None:
    if not search.share:
        return "share=False"
    if has_callbacks(search) or any(map(has_callbacks, walk(search.estimator))):
        return "scikit-learn callbacks are attached, and they expect to see every fit"
    if scoring.looks_inside:
        return "a scorer does more with the estimator than call its predict methods, so it gets a real one"
    if search.return_train_score and is_untidy(X):
        return "train scores depend on whether a fit sorts the sparse X; call X.sum_duplicates() first to share"
    return None


def check_scorer_names(scoring: Any, owner: str) -> None:
    """Answer a misspelt name with the nearest ones, not with the list of all."""
    asked = (
        scoring.values() if isinstance(scoring, dict) else scoring if isinstance(scoring, (list, tuple)) else [scoring]
    )
    known = get_scorer_names()
    for name in asked:
        if isinstance(name, str) and name not in known:
            typed = name.lower().strip()
            spelt_out = _ABBREVIATIONS.get(typed.removeprefix("neg_"), typed)
            nearest = get_close_matches(spelt_out, known, n=3, cutoff=0.5)
            hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
            raise InvalidParameterError(
                f"The 'scoring' parameter of {owner} got {name!r}, which is not a valid scoring value. "
                f"{hint}sklearn.metrics.get_scorer_names() lists all."
            )


_ABBREVIATIONS = {
    "auc": "roc_auc",
    "mae": "neg_mean_absolute_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
}


def check_size(n_candidates: int) -> None:
    if n_candidates > MAX_CANDIDATES:
        raise ValueError(
            f"The search has {n_candidates:,} candidates, and the limit is {MAX_CANDIDATES:,}. Use fewer values, "
            "or sample the same space with RandomizedSearchCV and a smaller n_iter."
        )
