"""Fit the winner on all rows, as quickly as the rule for its last step can."""

from contextlib import ExitStack
from typing import Any

from joblib import effective_n_jobs
from sklearn.pipeline import Pipeline

from foldwise.assessment.plain_fits import fit_safely
from foldwise.compat.threads import within_thread_share
from foldwise.execution.resources import memory_budget
from foldwise.planning.routes import is_sampling_pipeline
from foldwise.rules import Blueprint, Decline, Needs
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.refusals import Refusal
from foldwise.rules.registry import patched_member, rule_for
from foldwise.rules.workspace import Workspace
from foldwise.search.config import SearchConfig


def refit(estimator: Any, config: SearchConfig) -> FitCounts:
    """Fit `estimator` in place, and return which shortcuts that used or did without."""
    job, step, counts = config.job, _last_step(estimator), FitCounts()
    workspace = Workspace(Needs(None), 1, MemoryAccount(memory_budget()))
    with ExitStack() as stack:
        if job.why_unshared is None and (rule := rule_for(type(step))) is not None:
            try:
                _require_plain(step)
                n_threads = within_thread_share(effective_n_jobs(config.settings.n_jobs))
                stack.enter_context(rule.refitting(step, workspace, n_threads))
            except Exception as error:
                workspace.counts.count_declined(Refusal.of(type(step).__name__, error))
        fit_safely(estimator, job.X, job.y, job.fit_params)
    counts.add(workspace.counts)
    return counts


def _last_step(estimator: Any) -> Any:
    """These pipelines fit their last step itself, not a clone."""
    while type(estimator) is Pipeline or is_sampling_pipeline(estimator):
        estimator = estimator.steps[-1][1]
    return estimator


def _require_plain(step: Any) -> None:
    blueprint = Blueprint.of(step)
    if patched := patched_member(blueprint.cls):
        raise Decline(f"{patched} has been patched")
    if not blueprint.is_valid or blueprint.odd_number:
        raise Decline("some parameter is invalid, or a number of an unusual type")
