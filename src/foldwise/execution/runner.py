"""Run one task. It is the same code in the calling process, a thread, a worker or on Dask."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.search import take_params
from foldwise.execution.fit_results import FitFailure, FitResult, FitWarning
from foldwise.execution.fit_warnings import collecting_warnings
from foldwise.execution.resources import count_promotions, sweep_after
from foldwise.execution.slicing import FoldData, Split, may_be_pairwise, pairwise_part, slice_fold
from foldwise.execution.task import Batch, Listener, Task
from foldwise.execution.walk import PathCost, RouteFitted, StepFailed, Walk, transform_each
from foldwise.planning import Group, Job, Plan, grow_tree
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.refusals import Decline, Refusal
from foldwise.rules.workspace import Workspace
from foldwise.scoring import AsksForMore, FittedCandidate, NeedsRealEstimator, as_numbers

_SCORER_ASKS_FOR_MORE = Refusal(
    "every candidate", "a scorer asks for more than predictions on the rows that it is given"
)


def step_seed(seed: int, fold: int, path: str) -> int:
    """The seed of one step on one fold."""
    return int(np.random.SeedSequence([seed, fold, zlib.crc32(path.encode())]).generate_state(1)[0] >> 1)


class Runner:
    """Runs the tasks of one job, one at a time, and keeps what they can share."""

    def __init__(self, job: Job, memory: int) -> None:
        self.job = job
        self._memory = memory
        self._workspace = self._new_workspace()
        self._may_be_pairwise = may_be_pairwise(job)
        self._last_fold: tuple[Split, bool, FoldData] | None = None
        self._promotions = 0

    def run(self, batch: Batch, task: Task, listener: Listener) -> FitCounts:
        self._workspace.n_folds = len(batch.splits)
        with collecting_warnings() as take_warnings:
            for pairwise, candidates in self._by_shape_of_input(batch.plan, task.candidates):
                data = self._fold_data(batch.splits[task.fold], pairwise)
                _TaskRun(self.job, batch, task, data, listener, take_warnings).run(candidates)
        return self._workspace.counts.take()

    def release(self) -> None:
        """Free all that is kept between tasks."""
        self._workspace = self._new_workspace()
        self._drop_fold()

    def _new_workspace(self) -> Workspace:
        return Workspace(self.job.scoring.needs, 1, MemoryAccount(self._memory), transform_each)

    def _drop_fold(self) -> None:
        if self._last_fold is not None:
            self._last_fold = None
            sweep_after(self.job.X, self._promotions)

    def _by_shape_of_input(self, plan: Plan, candidates: Sequence[int]) -> list[tuple[Any, Sequence[int]]]:
        if not self._may_be_pairwise:
            return [(None, candidates)]
        kinds: dict[bool, tuple[Any, list[int]]] = {}
        for index in candidates:
            part = pairwise_part(plan.base.build(**plan.candidates[index].params))
            kinds.setdefault(part is None, (part, []))[1].append(index)
        return list(kinds.values())

    def _fold_data(self, split: Split, pairwise: Any) -> FoldData:
        last = self._last_fold
        if last is None or last[0] is not split or last[1] != (pairwise is None):
            last = None
            self._drop_fold()  # before the next is made
            self._promotions = count_promotions()
            self._last_fold = last = split, pairwise is None, slice_fold(self.job, split, self._workspace, pairwise)
        return last[2]


class _ScorerError(NamedTuple):
    """How a scorer failed on shared predictions. Equal for the candidates that fail alike."""

    metric: str
    query: int
    estimator: type
    error: type
    message: str


@dataclass
class _ScorerHistory:
    """What this worker has learned about the search's scorers."""

    need_real_estimator: bool = False
    confirmed: dict[_ScorerError, FitFailure] = field(default_factory=dict)
    """Errors that a real estimator repeated, in its words. Further candidates need no ordinary fit for them."""


@dataclass
class _TaskRun:
    """One task on its fold's data."""

    job: Job
    batch: Batch
    task: Task
    data: FoldData
    listener: Listener
    take_warnings: Callable[[], tuple[FitWarning, ...]]

    def __post_init__(self) -> None:
        self._seed_for = cache(partial(step_seed, self.batch.seed, self.task.fold))
        self._history = self.data.fold.workspace.cache(_ScorerHistory)
        self._counts = self.data.fold.workspace.counts
        self._refusals: dict[int, Refusal] = {}
        self._unconfirmed: list[_ScorerError] = []
        """Of the candidate in hand. Only its real estimator can show whether sharing was to blame."""

    def run(self, candidates: Sequence[int]) -> None:
        waiting = dict.fromkeys(candidates)
        if self.job.why_unshared is None and not self.task.alone and not self._history.need_real_estimator:
            for index, result in self._share(candidates):
                del waiting[index]
                self.listener.finished(self.task.fold, index, result)
        for index in waiting:
            self.listener.started(self.task.fold, [index])
            result = self._fit_whole(index)
            if (refusal := self._why_whole(index)) is not None and not result.failures:
                self._counts.count_declined(refusal)
            self.listener.finished(self.task.fold, index, result)

    def _why_whole(self, index: int) -> Refusal | None:
        if self.job.why_unshared is not None:
            return Refusal("every candidate", self.job.why_unshared)
        return _SCORER_ASKS_FOR_MORE if self._history.need_real_estimator else self._refusals.get(index)

    def _share(self, candidates: Sequence[int]) -> Iterator[tuple[int, FitResult]]:
        """The results that shared work is sure of. The other candidates need ordinary fits."""
        tree = grow_tree((index, self.batch.plan.candidates[index].route) for index in candidates)
        walk = Walk(self.data.fold.fit_params, self._seed_for, self.take_warnings, self._announce)
        for event in walk(tree, self.data.fold, PathCost()):
            try:
                yield from self._score_route(event) if isinstance(event, RouteFitted) else self._fail_routes(event)
            except AsksForMore:
                self._history.need_real_estimator = True
                self._unconfirmed.clear()
                return

    def _announce(self, group: Group) -> None:
        if group[0].ends:
            self.listener.started(self.task.fold, [index for node in group for index in node.ends])

    def _score_route(self, end: RouteFitted) -> Iterator[tuple[int, FitResult]]:
        step = end.node.step
        is_ordinary = not step.path and step.rule is None and step.declined is None
        model = FittedCandidate(step.blueprint, end.fit, end.fold, is_ordinary and not self._scorer_gets_training_rows)
        result = None
        for index in end.node.ends:
            if result is None or self.job.scoring.needs.preferences is None:  # a callable may count its calls
                result = self._score(model, end.cost)
                if self._unconfirmed:
                    result = self._fit_whole_after_scorer_error(model, index)
            yield index, result

    def _fit_whole_after_scorer_error(self, model: FittedCandidate, index: int) -> FitResult:
        result, name = self._fit_whole(index), model.blueprint.cls.__name__
        if self._unconfirmed and all(failure.stage == "score" for failure in result.failures):
            reason = model.error or Decline("a scorer needs the fitted estimator itself")
            self._counts.count_declined(Refusal.of(name, reason))
        self._unconfirmed.clear()
        return result

    def _fail_routes(self, failed: StepFailed) -> Iterator[tuple[int, FitResult]]:
        """Only a failed fit is sure to fail every candidate through it. Otherwise they are fitted whole."""
        step, candidates = failed.node.step, failed.node.candidates()
        if not failed.while_fitting:
            self._refusals |= dict.fromkeys(candidates, Refusal.of(step.name, failed.error))
            return
        result = self._failed(failed.error, failed.cost, step.path.removesuffix("__"))
        for index in candidates:
            yield index, result

    def _failed(self, error: Exception, cost: PathCost, step: str = "") -> FitResult:
        if self.job.raise_errors:
            raise error
        failure = FitFailure.of("fit", error, step)
        return FitResult(fit_seconds=cost.fit_seconds, failures=(failure,), warnings=cost.warnings)

    @property
    def _scorer_gets_training_rows(self) -> bool:
        """A user's scorer must then get the copy that the estimator was fitted on."""
        return self.job.train_scores and self.job.scoring.may_write

    def _fit_whole(self, index: int) -> FitResult:
        params, route = self.batch.plan.candidates[index]
        seeds = {f"{step.path}random_state": self._seed_for(step.path) for step in route if step.seeded}
        blueprint = self.batch.plan.base.replace(**{**params, **seeds})
        estimator, fold = blueprint.build(), self.data.fold
        self._counts.ordinary[blueprint.cls.__name__] += 1
        with self._calling_back(index, estimator):
            start = perf_counter()
            try:
                fit = fold.fit_estimator(estimator, blueprint.may_write or self._scorer_gets_training_rows)
            except Exception as error:
                return self._failed(error, PathCost(perf_counter() - start, warnings=self.take_warnings()))
            return self._score(FittedCandidate(blueprint, fit, fold, is_whole=True), PathCost(fit.seconds))

    @contextmanager
    def _calling_back(self, index: int, estimator: Any) -> Iterator[None]:
        if index not in self.task.callbacks:
            yield
            return
        search, context = self.task.callbacks[index]
        fold = self.data.fold
        train = self.batch.splits[self.task.fold].train
        begin, end = (params and take_params(self.job.X, params, train) for params in self.job.callback_metadata)
        try:
            with context.propagate_callback_context(estimator):
                context.call_on_fit_task_begin(estimator=search, X=fold.X, y=fold.y, metadata=begin)
                yield
        finally:
            context.call_on_fit_task_end(estimator=search, X=fold.X, y=fold.y, metadata=end)

    def _score(self, model: FittedCandidate, cost: PathCost) -> FitResult:
        failures: list[FitFailure] = []
        start = perf_counter()
        test = self._score_query(model, 0, failures)
        seconds = cost.query_seconds + perf_counter() - start
        train = self._score_query(model, 1, failures) if self.job.train_scores else {}
        return FitResult(test, train, cost.fit_seconds, seconds, tuple(failures), cost.warnings + self.take_warnings())

    def _score_query(self, model: FittedCandidate, query: int, failures: list[FitFailure]) -> dict[str, float]:
        scores: dict[str, float] = {}
        for name, scorer in self.data.scorers[query].items():
            try:
                score = scorer.score(model)
            except AsksForMore:
                raise
            except NeedsRealEstimator as need:
                error = _ScorerError(name, query, model.blueprint.cls, type(need.__cause__), str(need.__cause__))
                if error in self._history.confirmed:
                    failures.append(self._history.confirmed[error])
                else:
                    self._unconfirmed.append(error)
            except Exception as real_error:
                if self.job.raise_errors:
                    raise
                failures.append(FitFailure.of("score", real_error))
                for error in [each for each in self._unconfirmed if (each.metric, each.query) == (name, query)]:
                    self._unconfirmed.remove(error)
                    if error.error is type(real_error):
                        self._history.confirmed[error] = failures[-1]
            else:
                scores |= as_numbers(name, score)
        return scores
