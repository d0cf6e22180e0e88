"""The scores of a dummy that ignores the features, on a search's own splits. No estimator is fitted."""

import math
import warnings
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor

from foldwise.compat.mlflow import unpatched
from foldwise.compat.scorers import calls_own_score, scorer_behind_score, scorer_spec
from foldwise.compat.search import take_params
from foldwise.planning import Job
from foldwise.rules import Blueprint, Fit, Fold, Needs
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.refusals import logger
from foldwise.rules.workspace import Workspace
from foldwise.scoring import FittedCandidate, FoldScorer

_ROWS_FOR_A_MEDIAN = 20_000


def score_guesses(job: Job, last_step: type, splits: Sequence[tuple[Any, Any]]) -> dict[str, list[float]]:
    """Each fold's score, by the metric's name in `cv_results_`. Only scikit-learn's own metrics are called."""
    found = {}
    for name, given in job.scoring.scorers.items():
        scorer = scorer_behind_score(last_step) if calls_own_score(given) else given
        spec = scorer_spec(scorer)
        if spec is None or spec.metric is not unpatched(getattr(metrics, getattr(spec.metric, "__name__", ""), None)):
            continue
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of a class that is never predicted
                scores = _score_folds(job, scorer, name, "absolute" in spec.metric.__name__, splits)
        except Exception:  # a comparison that the report can do without
            logger.debug("A dummy could not be scored by %r.", scorer, exc_info=True)
            continue
        if scores and all(map(math.isfinite, scores)):
            found[name or "score"] = scores
    return found


def _score_folds(job: Job, scorer: Any, name: str, by_median: bool, splits: Sequence[tuple[Any, Any]]) -> list[float]:
    y, classifies = np.asarray(job.y), is_classifier(job.estimator)
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.ndim != 1 or not (classifies or is_regressor(job.estimator)):
        return []
    classes, targets = _encoded(y) if classifies else (None, y.astype(float, copy=False))
    blueprint = Blueprint.of(DummyClassifier() if classifies else DummyRegressor())
    workspace, params = Workspace(Needs(None), 1, MemoryAccount(0)), job.scoring.params[name]
    weights, scores = params.get("sample_weight"), []
    for train, test in splits:
        guesses = _guesses(targets[train], None if weights is None else np.asarray(weights)[train], classes, by_median)
        truth = y[test]
        # Without an estimator in the fit, nothing asks for the fold.
        dummy = FittedCandidate(blueprint, _repeating(guesses, len(truth), classes), cast(Fold, None), is_whole=False)
        fold_scorer = FoldScorer(scorer, truth, truth, params and take_params(job.X, params, test), 0, workspace)
        scores.append(float(cast(float, fold_scorer.score(dummy))))
    return scores


def _encoded(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes and each row's. Sorting all of a large column of texts would take seconds."""
    classes = np.array(sorted(set(y.tolist())), dtype=object) if y.dtype == object else np.unique(y)
    return classes, np.searchsorted(classes, y)


def _guesses(targets: np.ndarray, weights: Any, classes: np.ndarray | None, by_median: bool) -> dict[str, np.ndarray]:
    """The answer to each method, for one row."""
    if classes is not None:
        counts = np.bincount(targets, weights, minlength=len(classes))
        return {"predict": classes[[counts.argmax()]], "predict_proba": counts[np.newaxis] / counts.sum()}
    if by_median:
        return {"predict": np.median(targets[:: 1 + len(targets) // _ROWS_FOR_A_MEDIAN], keepdims=True)}
    return {"predict": np.average(targets, weights=weights, keepdims=True)}


def _repeating(guesses: dict[str, np.ndarray], n_rows: int, classes: np.ndarray | None) -> Fit:
    return Fit(lambda method, _: guesses[method].repeat(n_rows, axis=0), 0.0, classes)
