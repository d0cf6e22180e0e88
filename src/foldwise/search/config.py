"""The arguments of a search and of its `fit`, checked and frozen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial
from inspect import isfunction, signature
from os import PathLike
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from foldwise.analysis.metrics import Metric
from foldwise.assessment.row_hashes import RowHashes, hash_rows
from foldwise.compat.callbacks import CallbackMetadata, callback_metadata
from foldwise.compat.estimators import has_callbacks
from foldwise.compat.scorers import scorer_spec
from foldwise.compat.search import BaseSearchCV, InvalidParameterError, route_params, scorer_of, take_params
from foldwise.execution import Settings
from foldwise.jit import loading
from foldwise.planning import Job
from foldwise.rules.refusals import logger
from foldwise.scoring import Scoring
from foldwise.store import Fingerprint, Fingerprinter, fingerprint
from foldwise.utils.copies import is_untidy
from foldwise.utils.distributions import in_scipy_terms
from foldwise.utils.identity import walk

MAX_CANDIDATES = 2_000_000
NO_FITS = "No fits were performed. Was the CV iterator empty? Were there no candidates?"  # as callers match it
_TRUE_TARGETS = ("y", "y_true", "y_test", "y_actual", "labels_true", "actual", "true", "truth", "target", "targets")
METRIC_ABBREVIATIONS = {
    "auc": "roc_auc",
    "mae": "neg_mean_absolute_error",
    "mape": "neg_mean_absolute_percentage_error",
    "mse": "neg_mean_squared_error",
    "rmse": "neg_root_mean_squared_error",
}


@dataclass(frozen=True)
class SearchConfig:
    """Fields that are named after an argument hold it as the user gave it."""

    job: Job
    scorer: Any
    """The one callable that scikit-learn's search would score with."""
    cv: Any
    """Always a splitter."""
    split_params: Mapping[str, Any]
    params: Mapping[str, Any]
    """All keyword arguments of `fit`, before routing."""
    method: str
    space: Any
    """The grid or the distributions."""
    scoring: Any
    refit: Any
    error_score: Any
    verbose: int
    settings: Settings
    progress: bool | Literal["auto"]
    store: str | PathLike[str] | None
    race: bool
    callback_owner: BaseEstimator | None
    """What scikit-learn's callbacks are attached to. None without any."""

    @classmethod
    def of(cls, search: BaseSearchCV, X: Any, y: Any, params: Mapping[str, Any], method: str = "grid") -> Self:
        """Read one of our searches, or one of scikit-learn's, which has the defaults for our options."""
        loading.policy()  # a rule would take its error for a reason to decline
        option, scorer = partial(getattr, search), scorer_of(search)
        X, y = indexable(X, y)
        params = take_params(X, params)
        fit_params, score_params, split_params = route_params(search, params)
        scoring = Scoring.of(scorer, score_params)
        estimator = clone(search.estimator)  # first, since XGBoost's `get_params` draws from a generator given as seed
        parts, train_scores = [search, *walk(search.estimator)], bool(search.return_train_score)
        job = Job(
            estimator=estimator,
            X=X,
            y=y,
            fit_params=fit_params,
            scoring=scoring,
            train_scores=train_scores,
            raise_errors=search.error_score == "raise",
            why_unshared=why_unshared(parts, scoring, X, train_scores) if option("share", True) else "share=False",
            callback_metadata=callback_metadata(search, params) if has_callbacks(search) else CallbackMetadata(),
        )
        space = option("param_grid", option("param_distributions", {}))
        limits = option("fit_timeout", None), option("time_budget", None)
        return cls(
            job=job,
            scorer=scorer,
            cv=check_cv(search.cv, y, classifier=is_classifier(search.estimator)),
            split_params=split_params,
            params=params,
            method=method,
            space=in_scipy_terms(space) if method == "bayes" else space,
            scoring=search.scoring,
            refit=search.refit,
            error_score=search.error_score,
            verbose=search.verbose,
            settings=Settings(search.n_jobs, search.pre_dispatch, *limits),
            progress=option("progress", False),
            store=option("store", None),
            race=option("race", False),
            callback_owner=search if has_callbacks(search) else None,
        )

    @property
    def spaces(self) -> Sequence[Mapping[str, Any]]:
        return [self.space] if isinstance(self.space, Mapping) else self.space

    @cached_property
    def data_fingerprint(self) -> Fingerprint | None:
        """None for objects nested too deeply to hash. Only a store needs to know what they depend on."""
        data = self.job.X, self.job.y
        try:
            return Fingerprinter().examine(*data) if self.store is not None else Fingerprint(fingerprint(*data), "", ())
        except RecursionError:
            logger.debug("The data could not be hashed.", exc_info=True)
            return None

    @cached_property
    def row_hashes(self) -> np.ndarray | None:
        return hash_rows(self.job.X, self.job.y)

    @cached_property
    def sorted_row_hashes(self) -> RowHashes | None:
        return None if self.row_hashes is None else RowHashes.from_hashes(self.row_hashes)

    @cached_property
    def n_splits(self) -> int:
        return self.cv.get_n_splits(self.job.X, self.job.y, **self.split_params)


def why_unshared(estimators: Iterable[Any], scoring: Scoring, X: Any, train_scores: bool) -> str | None:
    if any(map(has_callbacks, estimators)):
        return "scikit-learn callbacks are attached, and they expect to see every fit"
    if scoring.looks_inside:
        return "a scorer does more with the estimator than call its predict methods, so it gets a real one"
    if train_scores and is_untidy(X):
        return "train scores depend on whether a fit sorts the sparse X; call X.sum_duplicates() first to share"
    return None


def check_scorer_names(scoring: Any, owner: str) -> None:
    """Answer a misspelt name with the nearest ones, not with the list of all."""
    asked, known = list(scoring.values()) if isinstance(scoring, dict) else scoring, get_scorer_names()
    for name in asked if isinstance(asked, (list, tuple)) else [asked]:
        if isinstance(name, str) and name not in known:
            typed = name.lower().strip()
            spelt_out = METRIC_ABBREVIATIONS.get(typed.removeprefix("neg_"), typed)
            nearest = get_close_matches(spelt_out, known, n=3, cutoff=0.5)
            hint = f"Did you mean {' or '.join(map(repr, nearest))}? " if nearest else ""
            raise InvalidParameterError(
                f"The 'scoring' parameter of {owner} got {name!r}, which is not a valid scoring value. "
                f"{hint}sklearn.metrics.get_scorer_names() lists all."
            )


def check_not_a_metric(scoring: Any, refit: Any) -> None:
    """A metric in a scorer's place fails only after each fit. Among several, only that of `refit` spoils the search."""
    deciding = scoring.get(refit) if isinstance(scoring, dict) and isinstance(refit, str) else scoring
    metric = getattr(deciding, "func", deciding)  # inside a partial
    if not isfunction(metric):
        return
    n_bound = len(getattr(deciding, "args", ()))
    first_argument = next(iter(list(signature(metric).parameters)[n_bound:]), "")
    is_library_metric = str(metric.__module__).startswith("sklearn.metrics.") and "tests" not in metric.__module__
    if not (is_library_metric or first_argument in _TRUE_TARGETS):
        return
    name, known = metric.__name__, get_scorer_names()
    same = [each for each in known if (spec := scorer_spec(get_scorer(each))) and spec.metric is metric]
    sign = ", greater_is_better=False" if Metric(name).has_wrong_sign else ""
    remedy = f"Use {f'{same[0]!r} or ' if same else ''}make_scorer({name}{sign})."
    if first_argument == "X":
        remedy = f"Use a function of (estimator, X) that returns {name}(X, estimator.predict(X))."
    raise InvalidParameterError(f"`scoring` got the metric {name}, but needs a scorer of (estimator, X, y). {remedy}")


def check_size(n_candidates: int) -> None:
    if not n_candidates:
        raise ValueError(f"{NO_FITS} Here the space holds no candidate: give at least one grid.")
    if n_candidates > MAX_CANDIDATES:
        raise ValueError(
            f"The search has {n_candidates:,} candidates, and the limit is {MAX_CANDIDATES:,}. Use fewer values, "
            "or sample the same space with RandomizedSearchCV and a smaller n_iter."
        )
