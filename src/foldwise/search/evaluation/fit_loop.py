"""The fits that scikit-learn's validation functions ask for, run on the searches' evaluator."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, starmap
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils.parallel import Parallel

from foldwise.compat.model_selection import FitCall
from foldwise.execution import Batch, Evaluator, FitResult, Settings, Split, Task
from foldwise.execution.fit_warnings import listening
from foldwise.jit import loading
from foldwise.planning import Job, Plan, make_plan
from foldwise.rules import rule_for
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.refusals import Decline, Refusal
from foldwise.scoring import SINGLE, Scoring
from foldwise.search.config import why_unshared
from foldwise.search.evaluation.messages import VerbosePrinter, repeat_warning, warn_of_failed_scoring
from foldwise.search.observers import SearchSummary, notify
from foldwise.utils.identity import is_estimator, walk

_BYTES_OF_SPLITS = 2**27  # in one batch; leave-one-out has as many splits as rows
_NOTHING_TO_SHARE = "no rule serves it, and one candidate has nothing to share"

Outcome = dict[str, Any]
"""What scikit-learn's `_fit_and_score` returns."""


@dataclass(frozen=True)
class FitLoop:
    """Takes the place of `Parallel`. The calls come fold by fold, with the same candidates on each."""

    function_name: str
    n_candidates: int
    n_jobs: int | None
    verbose: int
    pre_dispatch: int | str

    def __call__(self, delayed_calls: Iterable[tuple[Any, ...]]) -> list[Outcome]:
        calls = starmap(FitCall, delayed_calls)
        if not (first_fold := list(islice(calls, self.n_candidates))):
            return []
        calls_again, name = chain(first_fold, calls), type(first_fold[0].arguments[0]).__name__
        try:
            job, plan = _plan_for(first_fold)
        except Decline as reason:
            outcomes, work = self._run_ordinarily(calls_again, Refusal.of(name, reason))
        else:
            outcomes, work = self._run_shared(calls_again, job, plan, first_fold[0].options["error_score"])
        notify(SearchSummary(self.function_name, name, len(outcomes), work))
        return outcomes

    def _run_ordinarily(self, calls: Iterator[FitCall], refusal: Refusal) -> tuple[list[Outcome], FitCounts]:
        refusal.log()
        parallel = Parallel(n_jobs=self.n_jobs, verbose=self.verbose, pre_dispatch=self.pre_dispatch)
        outcomes = parallel((fit, (clone(estimator), *data), options) for fit, (estimator, *data), options in calls)
        work = FitCounts()
        work.ordinary[refusal.subject] = work.declined[str(refusal)] = len(outcomes)
        return outcomes, work

    def _run_shared(
        self, calls: Iterator[FitCall], job: Job, plan: Plan, error_score: Any
    ) -> tuple[list[Outcome], FitCounts]:
        outcomes, candidates = [], range(self.n_candidates)
        needs_seed = any(step.seeded for candidate in plan.candidates for step in candidate.route)
        with listening(), Evaluator(job, Settings(self.n_jobs, self.pre_dispatch)) as evaluator:
            for splits in _in_batches(islice(calls, 0, None, self.n_candidates)):
                # Unless a step needs it, the global generator is left as scikit-learn would leave it.
                batch = Batch(plan, splits, int(np.random.randint(2**31 - 1)) if needs_seed else 0)
                results = _BatchResults(plan, VerbosePrinter(self.verbose, len(candidates), len(splits), error_score))
                results.printer.begin()
                evaluator.evaluate(batch, [Task(fold, candidates) for fold in range(len(splits))], results)
                for _, fit in sorted(results.fits.items()):
                    _announce(fit, error_score)
                    outcomes.append(_as_outcome(fit, job, error_score))
        return outcomes, evaluator.work


@dataclass
class _BatchResults:
    """The evaluator's listener."""

    plan: Plan
    printer: VerbosePrinter
    fits: dict[tuple[int, int], FitResult] = field(default_factory=dict)
    """By fold and candidate."""

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        for candidate in candidates:
            self.printer.started(fold, candidate, self.plan.candidates[candidate].params)

    def finished(self, fold: int, candidate: int, result: FitResult) -> None:
        self.fits[fold, candidate] = result
        self.printer.finished(fold, candidate, self.plan.candidates[candidate].params, result)


def _plan_for(first_fold: Sequence[FitCall]) -> tuple[Job, Plan]:
    """Raises `Decline` where scikit-learn's own loop does the work as well, or alone can do it."""
    loading.policy()  # a rule would take its error for a reason to decline
    if not first_fold[0].is_understood:
        raise Decline("this release of scikit-learn asks for its fits in a way that foldwise does not know")
    _, (estimator, X, y), options = first_fold[0]
    if options.get("return_estimator"):
        raise Decline("return_estimator asks for every fitted estimator")
    if get_config()["array_api_dispatch"]:
        raise Decline("array_api_dispatch is on")
    if any(np.asarray(options[side]).dtype.kind not in "iub" for side in ("train", "test")):
        raise Decline("the splits hold something other than row positions or masks, such as slices")
    scoring, train_scores = Scoring.of(options["scorer"], options["score_params"]), bool(options["return_train_score"])
    if any(map(_draws_when_cloned, walk(estimator))):  # the walk stops before it reads that part's parameters
        raise Decline("XGBoost draws a new seed from its random_state for each fit")
    parts = list(walk(estimator))
    if reason := why_unshared(parts, scoring, X, train_scores):
        raise Decline(reason)
    is_one_score = len(first_fold) == len(scoring.scorers) == 1 and not train_scores
    if is_one_score and not any(rule_for(type(part)) for part in parts if is_estimator(part)):
        raise Decline(_NOTHING_TO_SHARE)  # known without a plan, which takes as long as a tiny fit
    raise_errors = options["error_score"] == "raise"
    job = Job(estimator, X, y, options["fit_params"], scoring, train_scores, raise_errors, why_unshared=None)
    plan = make_plan(job, [call.options["parameters"] or {} for call in first_fold])
    route = plan.candidates[0].route
    if is_one_score and not any(step.rule for step in route):
        raise Decline(route[-1].declined or _NOTHING_TO_SHARE)
    return job, plan


def _draws_when_cloned(part: object) -> bool:
    if not any(cls.__module__.startswith("xgboost.") for cls in type(part).__mro__):
        return False
    return isinstance(getattr(part, "random_state", None), np.random.RandomState | np.random.Generator)


def _in_batches(one_call_a_fold: Iterable[FitCall]) -> Iterator[list[Split]]:
    splits, n_bytes = [], 0
    for call in one_call_a_fold:
        # Copies, since a splitter may fill the same arrays again.
        splits.append(split := Split(np.array(call.options["train"]), np.array(call.options["test"])))
        n_bytes += split.train.nbytes + split.test.nbytes
        if n_bytes >= _BYTES_OF_SPLITS:
            yield splits
            splits, n_bytes = [], 0
    if splits:
        yield splits


def _announce(fit: FitResult, error_score: Any) -> None:
    """Raise what `_fit_and_score` would have warned of. Failed fits are its caller's to announce."""
    for raised in fit.warnings:
        repeat_warning(raised)
    for failure in fit.failures:
        if failure.stage == "score":
            warn_of_failed_scoring(failure.details, error_score)
        elif failure.stage == "crash":  # `validation_curve` would say nothing
            warnings.warn(failure.details, FitFailedWarning, stacklevel=2)


def _as_outcome(fit: FitResult, job: Job, error_score: Any) -> Outcome:
    def filled(scores: Mapping[str, float]) -> Any:
        if SINGLE not in job.scoring.scorers:
            return {name: scores.get(name, error_score) for name in job.scoring.scorers}
        return scores.get(SINGLE, dict(scores) or error_score)  # a lone callable may answer with a dict

    return {
        "fit_error": next((failure.details for failure in fit.failures if failure.stage != "score"), None),
        "test_scores": filled(fit.test),
        **({"train_scores": filled(fit.train)} if job.train_scores else {}),
        "fit_time": fit.fit_seconds,
        "score_time": fit.score_seconds,
    }
