"""A fitted search, scikit-learn's or ours, as a ScoreTable."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RandomizedSearchCV
from sklearn.pipeline import Pipeline

from foldwise.analysis.folds import Folds
from foldwise.analysis.metrics import Metric
from foldwise.analysis.ranges import owner_of
from foldwise.analysis.table import Failure, FitWarning, Halving, ScoreTable
from foldwise.utils.identity import is_estimator

_MEAN = "mean_test_"


def read_search(search: Any, metric: str | None = None, n_samples: int | None = None) -> ScoreTable:
    """All that a fitted search knows about its scores. See `Report.from_search`."""
    search = _with_all_rounds(search)
    results = _results_of(search)
    metrics = _metrics_of(search)
    main = _main_key(search, list(metrics))
    key = main if metric is None else _checked_key(metric, list(metrics))
    record = getattr(search, "record_", None) or _record_of(search)
    has_chosen = key == main and hasattr(search, "best_index_")
    scores = _real_scores(search, key, metrics[key])
    return ScoreTable(
        params=results["params"],
        scores=scores,
        metric=metrics[key],
        folds=_folds_of(search, n_samples),
        estimator=search.estimator,
        spaces=getattr(search, "param_grid", None) or getattr(search, "param_distributions", ()),
        method=record.get("method", "grid"),
        chosen=int(search.best_index_) if has_chosen else None,
        chosen_by_rule=has_chosen and callable(search.refit) and "iter" not in results,
        widened=record.get("widened", 0),
        halving=_halving_of(search),
        dropped=record.get("dropped", ()),
        unfinished=record.get("unfinished", ()),
        failures=_failures_of(search, key) + _infinite_scores(scores),
        warnings=[
            FitWarning(each.category, each.message, each.count, tuple(each.candidates))
            for each in getattr(search, "warnings_", ())
        ],
        train_scores=results.get(f"mean_train_{key}"),
        fit_seconds=results.get("mean_fit_time"),
        other_metrics={other: results[_MEAN + name] for name, other in metrics.items() if name != key},
        other_failures=_other_failures(search, key, metrics),
        n_features=_feature_counts(search),
        record=record,
    )


def _with_all_rounds(search: Any) -> Any:
    """From scikit-learn 1.10 on, a halving search's `cv_results_` holds only the last round."""
    if not hasattr(search, "all_cv_results_"):
        return search
    whole = copy(search)
    whole.cv_results_ = search.all_cv_results_
    whole.best_index_ += len(whole.cv_results_["params"]) - len(search.cv_results_["params"])
    return whole


def _results_of(search: Any) -> Mapping[str, Any]:
    if not hasattr(search, "estimator") or not hasattr(search, "refit"):
        raise TypeError(
            f"A report needs a fitted search such as GridSearchCV, got a {type(search).__name__}. "
            "To report on scores alone, use Report(ScoreTable(params, scores))."
        )
    if not hasattr(search, "cv_results_"):
        raise NotFittedError(f"This {type(search).__name__} has no results yet. Call fit before asking for a report.")
    return search.cv_results_


def _metrics_of(search: Any) -> dict[str, Metric]:
    """Each metric by its name in `cv_results_`."""
    keys = [name.removeprefix(_MEAN) for name in search.cv_results_ if name.startswith(_MEAN)]
    scoring, model = search.scoring, _typical_model(search)
    if isinstance(scoring, Mapping):
        return _told_apart({key: Metric.of(scoring[key], model) for key in keys})
    if keys == ["score"]:
        return {"score": Metric.of(scoring, model)}
    return {key: Metric.named(key) for key in keys}


def _told_apart(metrics: dict[str, Metric]) -> dict[str, Metric]:
    """Fall back on the user's own name for a metric that has none, or shares it with another."""
    names = [metric.name for metric in metrics.values()]
    return {
        key: Metric(key, metric.is_loss) if metric.name == "score" or names.count(metric.name) > 1 else metric
        for key, metric in metrics.items()
    }


def _typical_model(search: Any) -> Any:
    """The estimator whose `score` was used. A grid may have replaced a pipeline's last step."""
    if not isinstance(search.estimator, Pipeline):
        return search.estimator
    name, step = search.estimator.steps[-1]
    return search.cv_results_["params"][getattr(search, "best_index_", 0)].get(name, step)


def _main_key(search: Any, keys: list[str]) -> str:
    named = search.refit if isinstance(search.refit, str) else getattr(search.refit, "metric", None)
    return named if named in keys else keys[0]


def _checked_key(metric: str, keys: list[str]) -> str:
    if metric not in keys:
        raise ValueError(f"The search has no scores for metric={metric!r}. Choose one of {keys}.")
    return metric


def _real_scores(search: Any, key: str, metric: Metric) -> np.ndarray:
    """The split scores, with NaN wherever a numeric `error_score` stands in for one."""
    results = search.cv_results_
    columns = [results[f"split{fold}_test_{key}"] for fold in range(search.n_splits_)]
    scores = np.column_stack(columns).astype(float)
    if hasattr(search, "failures_"):
        for failure in _failures_of(search, key):
            scores[failure.candidate, failure.fold] = np.nan
    elif not isinstance(getattr(search, "error_score", "raise"), str):
        # scikit-learn keeps no list of failures. A score that a model could really earn, such as an
        # F1 of 0, counts as one only if the candidate was never scored at all.
        could_be_earned = not metric.is_loss and search.error_score >= 0
        never_scored = np.asarray(results["mean_score_time"])[:, None] == 0
        scores[(scores == search.error_score) & (never_scored | (not could_be_earned))] = np.nan
    return scores


def _failures_of(search: Any, key: str) -> list[Failure]:
    """The failures that cost this metric a score. Another metric's scorer may fail on its own."""

    def lacks_score(failure: Any) -> bool:
        score = search.cv_results_[f"split{failure.fold}_test_{key}"][failure.candidate]
        return failure.stage != "score" or np.isnan(score) or score == search.error_score

    return [
        Failure(each.candidate, each.message, each.fold, each.stage, each.step)
        for each in getattr(search, "failures_", ())
        if lacks_score(each)
    ]


def _infinite_scores(scores: np.ndarray) -> list[Failure]:
    cells = np.argwhere(np.isinf(scores)).tolist()
    return [Failure(row, f"The score is {scores[row, fold]}.", fold, "score") for row, fold in cells]


def _other_failures(search: Any, key: str, metrics: Mapping[str, Metric]) -> dict[Metric, list[Failure]]:
    """For each further metric, the folds on which it lacks a score that the main one has."""
    is_scored = np.isfinite(_real_scores(search, key, metrics[key]))
    found = {}
    for name, metric in metrics.items():
        if cells := np.argwhere(is_scored & np.isnan(_real_scores(search, name, metric))).tolist():
            known = {(each.candidate, each.fold): each for each in _failures_of(search, name)}
            found[metric] = [known.get((row, fold), Failure(row, "", fold, "score")) for row, fold in cells]
    return found


def _folds_of(search: Any, n_samples: int | None) -> Folds:
    if hasattr(search, "splits_"):
        return Folds.from_splits(search.splits_)
    return Folds.from_splitter(search.cv, search.n_splits_, n_samples)


def _halving_of(search: Any) -> Halving | None:
    results = search.cv_results_
    return Halving(results["iter"], results["n_resources"], search.resource) if "iter" in results else None


def _feature_counts(search: Any) -> dict[str, int]:
    fitted = getattr(search, "best_estimator_", None)
    if not is_estimator(fitted):
        return {}
    owners = {name.rpartition("__")[0]: owner_of(name, fitted, {}) for name in search.best_params_}
    return {step: owner.n_features_in_ for step, owner in owners.items() if hasattr(owner, "n_features_in_")}


def _record_of(search: Any) -> dict[str, Any]:
    """As much of a record as one of scikit-learn's searches can give."""
    cv = search.cv
    return {
        "search": type(search).__name__,
        "method": _method_of(search),
        "estimator": repr(search.estimator),
        "splits": {"number": search.n_splits_} | ({"splitter": repr(cv)} if hasattr(cv, "split") else {}),
        "scoring": "the estimator's own score" if search.scoring is None else str(search.scoring),
        "versions": {"scikit-learn": sklearn.__version__, "numpy": np.__version__},
    }


def _method_of(search: Any) -> str:
    if "iter" in search.cv_results_:
        return "halving"
    if hasattr(search, "param_grid"):
        return "grid"
    # Another library's search may well have chosen its candidates by their predecessors' scores.
    return "random" if isinstance(search, RandomizedSearchCV) else "adaptive"
