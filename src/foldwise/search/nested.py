"""Nested cross-validation: the score of the whole search, choice included."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.model_selection import (
    GroupKFold,
    LeaveOneOut,
    LeavePOut,
    PredefinedSplit,
    StratifiedGroupKFold,
    TimeSeriesSplit,
)
from sklearn.utils.multiclass import type_of_target

from foldwise.analysis.folds import follows_row_order, splits_by_time
from foldwise.analysis.metrics import Metric
from foldwise.assessment.refit_metric import RefitMetric, deciding_metric
from foldwise.compat.mlflow import unlogged
from foldwise.compat.search import BaseSearchCV, count_rows, take_params
from foldwise.execution import Split
from foldwise.execution.slicing import may_be_pairwise, pairwise_part, rows_of
from foldwise.planning import Job
from foldwise.reporting import words
from foldwise.rules import Blueprint
from foldwise.scoring import SINGLE
from foldwise.search.base import SharedSearch
from foldwise.search.config import SearchConfig, check_scorer_names
from foldwise.search.evaluation.checkpoint import open_checkpoint
from foldwise.search.evaluation.setup_warnings import BLIND_TO_GROUPS
from foldwise.search.holdout import Holdout
from foldwise.search.splits import keeping_global_generator, list_splits
from foldwise.utils.containers import private_copy
from foldwise.utils.copies import copy_params_if_needed

_WINNERS_SHOWN = 3
_FOLDS = 5
_TRAINS_ON_THE_FUTURE = (
    "The search splits by time, but the outer splits train on the future, so the nested score is too good. "
    "Leave out the `cv` of nested_cv, or give a number of folds."
)


@dataclass(frozen=True, repr=False, eq=False)
class NestedScores:
    """What a search is worth on rows that it never saw. Print it.

    Scores are on the scale of `best_score_`, so a loss is negated.

    Attributes
    ----------
    scores : ndarray of shape (n_outer_folds,)
        Each outer fold's winner, scored on that fold's test rows.
    tuning_scores : ndarray of shape (n_outer_folds,)
        The same winners' mean scores in their own searches.
    mean, tuning_score : float
        The means of the two.
    optimism : float
        `tuning_score - mean`. It is noisy, and can be negative: a winner is refitted on more rows
        than it was tuned on.
    best_params : list of dict
        Each outer fold's winner.
    splits : list of (train, test)
    metric : Metric
    cautions : tuple of str
        Why the scores are too good all the same: a leak that nesting does not stop.
    """

    scores: np.ndarray
    tuning_scores: np.ndarray
    best_params: list[dict[str, Any]]
    splits: Sequence[Split]
    metric: Metric
    cautions: tuple[str, ...] = ()

    @property
    def mean(self) -> float:
        return float(self.scores.mean())

    @property
    def tuning_score(self) -> float:
        return float(self.tuning_scores.mean())

    @property
    def optimism(self) -> float:
        return self.tuning_score - self.mean

    def __repr__(self) -> str:
        return "\n".join([*self._result(), self._winners(), *self.cautions])

    def _result(self) -> Iterator[str]:
        metric, folds = self.metric, words.count(len(self.scores), "outer fold")
        if n_undefined := np.count_nonzero(np.isnan(self.scores)):
            yield f"The {metric.label} is undefined on {n_undefined} of {folds}. Use larger or stratified folds."
            return
        yield f"Over {folds} the {metric.label} of the whole search is {words.score(self.mean, metric)}."
        if self.cautions:
            yield "Do not rely on it."
            return
        verdict = f"an optimism of {words.amount(self.optimism, 2)}" if self.optimism > 0 else "so no optimism shows"
        yield f"Tuning promised {words.score(self.tuning_score, metric)}, {verdict}."

    def _winners(self) -> str:
        winners = Counter(map(words.settings, self.best_params))
        if len(winners) == 1:
            return f"Every fold chose {next(iter(winners))}."
        shown = "; ".join(f"{n} chose {settings}" for settings, n in winners.most_common(_WINNERS_SHOWN))
        rest = ", and `best_params` has the rest" if len(winners) > _WINNERS_SHOWN else ""
        return f"The folds chose {len(winners)} different winners: {shown}{rest}."


def nested_cv(
    search: BaseSearchCV, X: Any, y: Any = None, cv: Any = None, *, groups: Any = None, **params: Any
) -> NestedScores:
    """Repeat a search inside each outer fold, and score its winner on the rows left out.

    This estimates how well the whole procedure does (Varma and Simon, 2006), widening and the refit
    rule included, when it has the outer training rows to work with. It chooses no model: for that,
    fit the search on all rows.

    Parameters
    ----------
    search : search
        One of foldwise's or scikit-learn's. It is cloned, never changed. Its `n_jobs`, `store` and
        `time_budget` serve each inner search, and its `cv` must be a number or a splitter.
    X : array-like, data frame, sparse matrix or list
        The rows. For a precomputed kernel or distance, a square matrix.
    y : array-like, default=None
    cv : int, splitter or iterable of splits, default=None
        The outer splits. By default they are made as the search makes its own. A number of folds follows
        time if the search does. Otherwise it is stratified for a classifier, and keeps `groups` apart.
    groups : array-like, default=None
        For the splitters at both levels.
    **params
        `sample_weight` and other arguments of the search's `fit`. The outer scores are weighted
        whenever the inner ones are.

    Returns
    -------
    nested : NestedScores
    """
    template = _nestable(search)
    timed = _timed_splits(template.cv, X, y, groups)
    outer = clone(template).set_params(cv=_outer_splitter(cv, template, y, groups, timed))
    check_scorer_names(outer.scoring, type(outer).__name__)
    config = SearchConfig.of(outer, X, y, _with_groups(outer, params, groups))
    if (names := list(config.job.scoring.scorers)) != [SINGLE]:
        deciding_metric(config.refit, names, "nested_cv")
    with open_checkpoint(config, is_listed=False) as checkpoint:  # which replays the draws of folds not yet begun
        splits = checkpoint.first_splits(config.cv) if checkpoint else list_splits(config)
        if timed and (cv is None or isinstance(cv, Integral)):
            splits = _with_enough_history(splits, template.cv, config.job, groups)
        if timed and not follows_row_order(splits):
            warnings.warn(_TRAINS_ON_THE_FUTURE, stacklevel=2)
        units = np.arange(count_rows(config.job.X)) if groups is None or timed else np.asarray(groups)
        _warn_of_leaks(splits, units)
        pairwise, inner_params, folds = _pairwise_part(config), _with_groups(template, params, groups), []
        for number, split in enumerate(splits):
            try:
                folds.append(_search_fold(template, config.job, inner_params, split, pairwise))
            except Exception as error:
                error.add_note(f"This happened in outer fold {number} of nested_cv, which has only that fold's rows.")
                raise
    scores, tuning_scores, winners, metrics, leaks = zip(*folds, strict=True)
    return NestedScores(
        np.array(scores), np.array(tuning_scores), list(winners), splits, metrics[0], max(leaks, key=len)
    )


def _nestable(search: BaseSearchCV) -> BaseSearchCV:
    if not isinstance(search, BaseSearchCV):
        raise TypeError(
            f"nested_cv needs a search such as GridSearchCV, got a {type(search).__name__}. Put any pipeline "
            "inside the search. With nothing to tune, use scikit-learn's cross_val_score."
        )
    cv = search.cv
    if isinstance(cv, PredefinedSplit) or not (cv is None or isinstance(cv, Integral) or hasattr(cv, "split")):
        raise ValueError(
            f"The search's cv is a fixed list of splits (a {type(cv).__name__}), which cannot nest: its positions "
            "refer to all rows, and each inner search sees only an outer fold's. Give the search a splitter, such "
            "as KFold(5), GroupKFold(5) or holdout(). Fixed splits can be the `cv` of nested_cv itself."
        )
    template = clone(search)
    if template.refit is False and not isinstance(template.scoring, (list, tuple, dict)):
        template.refit = True
    return template


def _timed_splits(cv: Any, X: Any, y: Any, groups: Any) -> list[tuple[Any, Any]]:
    """The splitter's splits of all rows if they follow time, and otherwise none."""
    if not hasattr(cv, "split") or isinstance(cv, (LeaveOneOut, LeavePOut)):
        return []
    with keeping_global_generator(), warnings.catch_warnings(action="ignore"):  # the searches will raise them
        splits = list(deepcopy(cv).split(X, y, **({} if groups is None else {"groups": groups})))
    return splits if splits_by_time(cv, splits) else []


def _outer_splitter(cv: Any, search: BaseSearchCV, y: Any, groups: Any, timed: Sequence[tuple[Any, Any]]) -> Any:
    if cv is None:
        cv = search.cv if timed or _serves_outside(search.cv, groups) else _FOLDS
    if not isinstance(cv, Integral):
        return list(cv) if isinstance(cv, Iterator) else cv
    if timed and type(search.cv) in (TimeSeriesSplit, Holdout):
        return TimeSeriesSplit(cv, gap=getattr(search.cv, "gap", 0))
    if timed:  # only a splitter of the user's own knows which rows belong together
        return timed[-int(cv) :]
    if groups is None:
        return cv
    has_classes = is_classifier(search) and y is not None and type_of_target(y) in ("binary", "multiclass")
    return (StratifiedGroupKFold if has_classes else GroupKFold)(cv)


def _with_enough_history(splits: list[Split], inner: Any, job: Job, groups: Any) -> list[Split]:
    """Leave out the first outer folds, for as long as the search's own splitter refuses their training rows."""
    for n_skipped, split in enumerate(splits):
        rows = take_params(job.X, {"X": job.X, "y": job.y, "groups": groups}, split.train)
        try:
            _timed_splits(inner, **rows)
        except ValueError as error:
            refusal = f"too few training rows for the search's cv: {error}"
            continue
        if n_skipped:
            warnings.warn(f"nested_cv skips {words.count(n_skipped, 'outer fold')} with {refusal}", stacklevel=3)
        return splits[n_skipped:]
    raise ValueError(f"Give the search fewer or shorter test sets. Every outer fold of nested_cv has {refusal}")


def _serves_outside(cv: Any, groups: Any) -> bool:
    """Not with one split, one for each row, or no regard for the groups."""
    is_blind = groups is not None and type(cv) in BLIND_TO_GROUPS
    return not (cv is None or is_blind or isinstance(cv, (Holdout, LeaveOneOut, LeavePOut)))


def _with_groups(search: BaseSearchCV, params: Mapping[str, Any], groups: Any) -> dict[str, Any]:
    """With metadata routing on, a level that has no use for the groups would refuse them."""
    is_routed = get_config()["enable_metadata_routing"]
    if groups is None or (is_routed and not search.get_metadata_routing().consumes("fit", ["groups"])):
        return dict(params)
    return {**params, "groups": groups}


def _warn_of_leaks(splits: Sequence[Split], groups: np.ndarray) -> None:
    codes = np.unique(groups, return_inverse=True)[1]
    for fold, (train, test) in enumerate(splits):
        if np.isin(codes[test], codes[train]).any():
            warnings.warn(
                f"Outer split {fold} has the same rows or groups on both sides, so the nested score is too good. "
                "Give nested_cv a `cv` that keeps them apart, such as a number of folds.",
                stacklevel=3,
            )
            return


def _pairwise_part(config: SearchConfig) -> Any:
    """It may be the space, not the estimator, that says kernel="precomputed"."""
    if not may_be_pairwise(config.job):
        return None
    first = {name: each[0] for name, each in config.spaces[0].items() if isinstance(each, (list, tuple)) and each}
    return pairwise_part(Blueprint.of(config.job.estimator).build(**first))


@unlogged()
def _search_fold(
    template: BaseSearchCV, job: Job, params: Mapping[str, Any], split: Split, pairwise: Any
) -> tuple[float, float, dict[str, Any], Metric, tuple[str, ...]]:
    """The winner's score on the outer test rows and in its own search, its parameters, the metric, and any leaks."""
    search = clone(template)
    data, fit_params = rows_of(job, split.train, split.train, pairwise), take_params(job.X, params, split.train)
    if isinstance(search, SharedSearch):
        search._is_inner = True
    else:  # it protects nothing, and a slice shares cells with the caller's data
        data, fit_params = private_copy(data), copy_params_if_needed(fit_params, may_write=True)
    search.fit(*data, **fit_params)
    metric, winner = RefitMetric.of(search, "nested_cv"), search.best_estimator_
    score_params = job.scoring.params.get(metric.name, job.scoring.params.get(SINGLE))
    X, y = rows_of(job, split.test, split.train, pairwise)
    score = metric.score(winner, X, y, take_params(job.X, score_params, split.test))
    tuning_score = search.cv_results_[f"mean_test_{metric.key}"][search.best_index_]
    cautions = getattr(search, "record_", {}).get("cautions", ())
    leaks = tuple(each["message"] for each in cautions if each["kind"] in ("copies", "eval_set"))
    return score, tuning_score, search.best_params_, metric.metric_of(winner), leaks
