"""What is doubtful about a search's set-up, found before anything is fitted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics, model_selection
from sklearn.base import is_classifier

from foldwise.assessment.copies import find_copies
from foldwise.assessment.dependence import eval_sets
from foldwise.assessment.row_hashes import RowHashes
from foldwise.compat.mlflow import unpatched
from foldwise.compat.scorers import calls_own_score, scorer_behind_score, scorer_spec
from foldwise.compat.search import count_rows
from foldwise.execution import Split
from foldwise.planning import Plan
from foldwise.rules import Blueprint
from foldwise.rules.refusals import logger
from foldwise.search.config import SearchConfig

_NEED_EVERY_CLASS = tuple(map(unpatched, (metrics.log_loss, metrics.roc_auc_score, metrics.d2_log_loss_score)))
_STOPPING = ("early_stopping", "n_iter_no_change", "callbacks")
BLIND_TO_GROUPS = (
    model_selection.KFold,
    model_selection.LeaveOneOut,
    model_selection.LeavePOut,
    model_selection.RepeatedKFold,
    model_selection.RepeatedStratifiedKFold,
    model_selection.ShuffleSplit,
    model_selection.StratifiedKFold,
    model_selection.StratifiedShuffleSplit,
    model_selection.TimeSeriesSplit,
)


class SetupWarning(NamedTuple):
    kind: str
    message: str


def find_setup_warnings(config: SearchConfig, splits: Sequence[Split], plan: Plan) -> list[SetupWarning]:
    rows = np.arange(count_rows(config.job.X))
    used = _metrics_used(config, plan)
    return [
        *(list(_overlap(splits, rows)) or _copies(config, splits)),
        *_leaking_eval_set(config, plan),
        *_r2_on_single_rows(used, splits, rows),
        *_absent_classes(used, splits, config),
        *_ignored_groups(config),
        *_unweighted_scoring(config),
        *_unseeded_steps(plan),
    ]


def _overlap(splits: Sequence[Split], rows: np.ndarray) -> Iterator[SetupWarning]:
    for fold, (train, test) in enumerate(splits):
        trained_on = np.zeros(len(rows), dtype=bool)
        trained_on[train] = True
        if n_shared := np.count_nonzero(trained_on[test]):
            yield SetupWarning(
                "overlapping_splits",
                f"{n_shared} of the {len(rows[test])} test rows of split {fold} are also among its training rows, "
                "so the scores are too good. Use splits that keep the two apart.",
            )
            return


def _copies(config: SearchConfig, splits: Sequence[Split]) -> Iterator[SetupWarning]:
    job, hashes, own = config.job, config.row_hashes, config.sorted_row_hashes
    if hashes is None or not own or not own.n_duplicated:
        return
    try:
        labels = job.y if is_classifier(job.estimator) and np.ndim(job.y) == 1 else None
        found = find_copies(job.X, labels, hashes, splits)
    except Exception:  # any data that the estimator takes must do
        logger.debug("The rows could not be searched for copies.", exc_info=True)
        return
    if found:
        share, label = found
        yield SetupWarning(
            "copies",
            f"{share:.0%} of the test rows{'' if label is None else f' of class {label!r}'} have a copy among the "
            "training rows, far more than chance explains, so the scores are too good. Oversample inside the "
            "pipeline, not before the search. Drop other duplicates, or keep them on one side as groups.",
        )


def _leaking_eval_set(config: SearchConfig, plan: Plan) -> Iterator[SetupWarning]:
    watched = list(eval_sets(config.job.fit_params))
    if not watched or (own := config.sorted_row_hashes) is None:
        return
    models = {each.route[-1].blueprint for each in plan.candidates}
    first = min(_first_deciding_set(model, config.job.fit_params, len(watched)) for model in models)
    if any(rows and own.share_taken(rows) for rows in (RowHashes.of(X, y) for X, y in watched[first:])):
        yield SetupWarning(
            "eval_set",
            "The eval_set has rows that are also searched, so each fit stops by its own test rows and the scores are "
            "too good. Stop on rows that are not in X, or on some of each fold's training rows.",
        )


def _first_deciding_set(model: Blueprint, fit_params: Mapping[str, Any], n_sets: int) -> int:
    """The sets before it are only logged. XGBoost stops by the last; of a model unknown to us, any may decide."""
    libraries = {cls.__module__.partition(".")[0] for cls in model.cls.__mro__}
    if libraries.isdisjoint({"xgboost", "lightgbm"}):
        return 0
    settings = {**model.params, **fit_params}.items()
    if not any(word in name and value for name, value in settings for word in _STOPPING):
        return n_sets
    return n_sets - 1 if "xgboost" in libraries else 0


def _metrics_used(config: SearchConfig, plan: Plan) -> list[object]:
    """The metric functions that are used with their default labels."""
    classes = {candidate.route[-1].blueprint.cls for candidate in plan.candidates}
    scorers = list(config.job.scoring.scorers.values())
    if any(map(calls_own_score, scorers)):
        scorers += map(scorer_behind_score, classes)
    return [spec.metric for spec in map(scorer_spec, scorers) if spec and "labels" not in spec.options]


def _r2_on_single_rows(used: list[object], splits: Sequence[Split], rows: np.ndarray) -> Iterator[SetupWarning]:
    if unpatched(metrics.r2_score) in used and (n_single := sum(len(rows[test]) < 2 for _, test in splits)):
        yield SetupWarning(
            "undefined_metric",
            f"R2 is undefined on a test fold of one row, and {n_single} of the {len(splits)} folds have one row. "
            "Use scoring='neg_mean_squared_error', which on such folds ranks candidates as R2 pooled over "
            "all rows would, or use larger folds.",
        )


def _absent_classes(used: list[object], splits: Sequence[Split], config: SearchConfig) -> Iterator[SetupWarning]:
    y = np.asarray(config.job.y) if any(metric in used for metric in _NEED_EVERY_CLASS) else None
    if y is None or y.ndim != 1:
        return
    labels, codes = np.unique(y.astype(str) if y.dtype == object else y, return_inverse=True)
    absent = np.array([[np.bincount(codes[side], minlength=len(labels)) == 0 for side in split] for split in splits])
    if absent.any():
        rarest = absent.sum(axis=(0, 1)).argmax()
        folds = np.flatnonzero(absent[:, :, rarest].any(axis=1)).tolist()
        listed = ", ".join(map(str, folds[:10])) + (f" and {len(folds) - 10} more" if len(folds) > 10 else "")
        yield SetupWarning(
            "undefined_metric",
            f"The class {labels[rarest].item()!r} ({np.count_nonzero(codes == rarest)} of {len(y)} rows) is missing "
            f"from the training or test rows of folds {listed}, and the metric needs every class in both. "
            "Merge or drop the class, use fewer or stratified folds, or, where only test rows lack it, name all "
            "classes with make_scorer(..., labels=...).",
        )


def _ignored_groups(config: SearchConfig) -> Iterator[SetupWarning]:
    if config.params.get("groups") is not None and type(config.cv) in BLIND_TO_GROUPS:
        yield SetupWarning(
            "groups_ignored",
            f"Groups were given, but {type(config.cv).__name__} ignores them, so rows of one group can be on both "
            "sides of a split. Use cv=GroupKFold() or StratifiedGroupKFold().",
        )


def _unweighted_scoring(config: SearchConfig) -> Iterator[SetupWarning]:
    job = config.job
    weights = [name for name, value in job.fit_params.items() if name.endswith("sample_weight") and value is not None]
    if weights and not all(job.scoring.params.values()):
        yield SetupWarning(
            "unweighted_scoring",
            f"The weights in {weights[0]!r} are used in training, but the scores are unweighted. To weight them "
            "too, turn on metadata routing and give the scorer set_score_request(sample_weight=True).",
        )


def _unseeded_steps(plan: Plan) -> Iterator[SetupWarning]:
    steps = {step for candidate in plan.candidates for step in candidate.route}
    leading = {step for candidate in plan.candidates for step in candidate.route[:-1]}
    unseeded = {
        step.name
        for step in steps
        if step.seeded or (step in leading and step.blueprint.get("random_state", 0) is None)
    }
    if unseeded:
        yield SetupWarning(
            "unseeded",
            f"{', '.join(sorted(unseeded))}: random_state is None, so all candidates get one common random draw "
            "on each fold. Set random_state to repeat this search exactly.",
        )
