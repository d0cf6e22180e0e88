"""A fitted search, scikit-learn's or ours, as a ScoreTable."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sklearn
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from foldwise.analysis.folds import Folds
from foldwise.analysis.metrics import Metric
from foldwise.analysis.ranges import owner_of
from foldwise.analysis.table import Failure, Halving, ScoreTable
from foldwise.compat.model_selection import RandomizedSearchCV
from foldwise.compat.search import BaseSearchCV
from foldwise.utils.distributions import in_scipy_terms
from foldwise.utils.identity import is_estimator

_MEAN = "mean_test_"


def read_search(search: BaseSearchCV, metric: str | None = None, n_samples: int | None = None) -> ScoreTable:
    """Read the public attributes, which a `StoredSearch` has too. See `Report.from_search`."""
    results, best_index = _results_of(search)
    metrics = _metrics_of(search)
    main = main_metric(search.refit, list(metrics))
    if (key := main if metric is None else metric) not in metrics:
        raise ValueError(f"The search has no scores for metric={metric!r}. Choose one of {list(metrics)}.")
    record = getattr(search, "record_", None) or _record_of(search)
    chosen = best_index if key == main else None
    is_halving, has_rule = "iter" in results, record.get("refit_is_callable", callable(search.refit))
    scores, failures = _scores_and_failures(search, results, key, metrics[key])
    others = {each: _scores_and_failures(search, results, name, each) for name, each in metrics.items() if name != key}
    fitted, splits = getattr(search, "best_estimator_", None), getattr(search, "splits_", None)
    spaces = getattr(search, "param_grid", None) or getattr(search, "param_distributions", ())
    guessed = record.get("baselines", {}).get(key)
    return ScoreTable(
        params=results["params"],
        scores=scores,
        metric=metrics[key],
        folds=Folds.from_splits(splits) if splits else Folds.from_splitter(search.cv, search.n_splits_, n_samples),
        estimator=search.estimator,
        spaces=in_scipy_terms(spaces) if record.get("method") == "bayes" else spaces,
        method=record.get("method", "grid"),
        chosen=chosen,
        chosen_by_rule=chosen is not None and has_rule and not is_halving,
        widened=record.get("widened", 0),
        halving=Halving(results["iter"], results["n_resources"], search.resource) if is_halving else None,
        dropped=record.get("dropped", ()),
        unfinished=record.get("unfinished", ()),
        failures=failures + _infinite_scores(scores),
        excused_folds=record.get("excused_folds", {}).get(key, ()),
        warnings=getattr(search, "warnings_", ()),
        train_scores=results.get(f"mean_train_{key}"),
        fit_seconds=results.get("mean_fit_time"),
        other_metrics={each: results[_MEAN + name] for name, each in metrics.items() if name != key},
        other_failures={each: lost for each, found in others.items() if (lost := _lost_beside(scores, *found))},
        n_features=feature_counts(fitted, search.best_params_) if is_estimator(fitted) else {},
        baseline=float(np.mean(guessed)) if guessed else None,
        baseline_scores=None if is_halving else guessed,  # halving's scores are of other rows
        has_independent_rows=record.get("independent_rows", False),
        record=record,
    )


def metric_named_by(refit: Any) -> str | None:
    return refit if isinstance(refit, str) else getattr(refit, "metric", None)


def main_metric(refit: Any, metrics: list[str]) -> str:
    """The one that `refit` names, or else the first."""
    return next((name for name in metrics if name == metric_named_by(refit)), metrics[0])


def metric_keys(cv_results: Mapping[str, Any]) -> list[str]:
    """The metrics' names in `cv_results_`. A lone metric is "score"."""
    return [column.removeprefix(_MEAN) for column in cv_results if column.startswith(_MEAN)]


def _results_of(search: BaseSearchCV) -> tuple[Mapping[str, Any], int | None]:
    """The whole table and the winner's row. From scikit-learn 1.10, halving's `cv_results_` is only its end."""
    if not hasattr(search, "estimator") or not hasattr(search, "refit"):
        raise TypeError(
            f"A report needs a fitted search such as GridSearchCV, got a {type(search).__name__}. "
            "To report on scores alone, use Report(ScoreTable(params, scores))."
        )
    if not hasattr(search, "cv_results_"):
        raise NotFittedError(f"This {type(search).__name__} has no results yet. Call fit before asking for a report.")
    results = getattr(search, "all_cv_results_", search.cv_results_)
    n_earlier = len(results["params"]) - len(search.cv_results_["params"])
    return results, int(search.best_index_) + n_earlier if hasattr(search, "best_index_") else None


def _metrics_of(search: BaseSearchCV) -> dict[str, Metric]:
    """Each metric by its name in `cv_results_`."""
    keys, scoring, model = metric_keys(search.cv_results_), search.scoring, _typical_model(search)
    if not isinstance(scoring, Mapping):
        return {key: Metric.of(scoring if keys == ["score"] else key, model) for key in keys}
    metrics = {key: Metric.of(scoring[key], model) for key in keys}
    names = [metric.name for metric in metrics.values()]
    return {  # the user's own name serves for a metric that has none, or shares it with another
        key: Metric(key, metric.is_loss) if metric.name == "score" or names.count(metric.name) > 1 else metric
        for key, metric in metrics.items()
    }


def _typical_model(search: BaseSearchCV) -> Any:
    """The estimator whose `score` was used. A grid may have replaced a pipeline's last step."""
    if not isinstance(search.estimator, Pipeline):
        return search.estimator
    name, step = search.estimator.steps[-1]
    return search.cv_results_["params"][getattr(search, "best_index_", 0)].get(name, step)


def _scores_and_failures(
    search: BaseSearchCV, results: Mapping[str, Any], key: str, metric: Metric
) -> tuple[np.ndarray, list[Failure]]:
    """One metric's split scores, with NaN for each failure that counts against a candidate, and all failures."""
    scores = np.column_stack([results[f"split{fold}_test_{key}"] for fold in range(search.n_splits_)]).astype(float)
    failures = [each for each in getattr(search, "failures_", ()) if each.metrics is None or key in each.metrics]
    excused = getattr(search, "record_", {}).get("excused_folds", {}).get(key, ())
    for failure in failures:
        if failure.fold not in excused:
            scores[failure.candidate, failure.fold] = np.nan
    if not hasattr(search, "failures_") and not isinstance(getattr(search, "error_score", "raise"), str):
        # scikit-learn keeps no list of failures. A score that a model could really earn, such as an
        # F1 of 0, counts as one only if the candidate was never scored at all.
        could_be_earned = not metric.is_loss and search.error_score >= 0
        never_scored = np.asarray(results["mean_score_time"])[:, None] == 0
        scores[(scores == search.error_score) & (never_scored | (not could_be_earned))] = np.nan
    return scores, failures


def _infinite_scores(scores: np.ndarray) -> list[Failure]:
    cells = np.argwhere(np.isinf(scores)).tolist()
    return [Failure(row, f"The score is {scores[row, fold]}.", fold=fold, stage="score") for row, fold in cells]


def _lost_beside(main_scores: np.ndarray, scores: np.ndarray, failures: list[Failure]) -> list[Failure]:
    """The folds on which a further metric lacks a score that the main one has."""
    known = {(each.candidate, each.fold): each for each in failures}
    cells = np.argwhere(np.isfinite(main_scores) & np.isnan(scores)).tolist()
    return [known.get((row, fold), Failure(row, "", fold=fold, stage="score")) for row, fold in cells]


def feature_counts(fitted: Any, parameters: Iterable[str]) -> dict[str, int]:
    """How many features the steps that own these parameters have seen."""
    owners = {name.rpartition("__")[0]: owner_of(name, fitted, {}) for name in parameters}
    return {step: owner.n_features_in_ for step, owner in owners.items() if hasattr(owner, "n_features_in_")}


def _record_of(search: BaseSearchCV) -> dict[str, Any]:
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


def _method_of(search: BaseSearchCV) -> str:
    if "iter" in search.cv_results_:
        return "halving"
    if hasattr(search, "param_grid"):
        return "grid"
    # Another library's search may well have chosen its candidates by their predecessors' scores.
    return "random" if isinstance(search, RandomizedSearchCV) else "adaptive"
