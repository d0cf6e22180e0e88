"""Run one unit of work. It is the same code in the calling process, a thread, a worker or on Dask."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from foldwise.compat.callbacks import callback_metadata
from foldwise.execution.fit_results import FitFailure, FitResult, FitWarning
from foldwise.execution.fit_warnings import collecting_notices
from foldwise.execution.resources import count_promotions, sweep_after
from foldwise.execution.slicing import Slice, Split, cut, may_be_pairwise, pairwise_part
from foldwise.execution.walk import Reached, Stopped, Trail, Walk, transform_each
from foldwise.planning import Group, Job, Plan, grow_tree
from foldwise.rules import Blueprint
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.scoring import AsksForMore, FailsOnPredictions, Model, NeedsRealEstimator, as_numbers

_SCORER_ASKS_FOR_MORE = "a scorer asks for more than predictions on the rows that it is given"


@dataclass(frozen=True)
class Batch:
    """Candidates to evaluate on splits."""

    plan: Plan
    splits: Sequence[Split]
    seed: int


@dataclass(frozen=True)
class Task:
    """Some of a batch's candidates on one fold. Any subset gives the same scores; larger ones share more."""

    fold: int
    candidates: Sequence[int]
    callbacks: Mapping[int, tuple[Any, Any]] = field(default_factory=dict)
    """By candidate: the search and scikit-learn's callback context, if callbacks are attached."""
    alone: bool = False
    """Whether each candidate gets an ordinary fit, so that a crash or a delay is surely its own."""

    def part(self, candidates: Sequence[int]) -> "Task":
        callbacks = {index: self.callbacks[index] for index in candidates} if self.callbacks else {}
        return Task(self.fold, candidates, callbacks, self.alone)


class Listener(Protocol):
    def started(self, fold: int, candidates: Sequence[int]) -> None:
        """A fit that serves these candidates begins."""

    def finished(self, fold: int, candidate: int, outcome: FitResult) -> None: ...


@dataclass
class Collector:
    """A listener that keeps the outcomes, by candidate, of one unit."""

    outcomes: dict[int, FitResult] = field(default_factory=dict)

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        pass

    def finished(self, fold: int, candidate: int, outcome: FitResult) -> None:
        self.outcomes[candidate] = outcome


def step_seed(seed: int, fold: int, path: str) -> int:
    """The seed of one step on one fold."""
    return int(np.random.SeedSequence([seed, fold, zlib.crc32(path.encode())]).generate_state(1)[0] >> 1)


class Runner:
    """Runs the units of one job, one at a time, and keeps what they can share."""

    def __init__(self, job: Job, memory: int) -> None:
        self.job = job
        self._memory = memory
        self._workspace = self._new_workspace()
        self._may_be_pairwise = may_be_pairwise(job)
        self._last_cut: tuple[Split, bool, Slice] | None = None
        self._promotions = 0

    def run(self, batch: Batch, unit: Task, listener: Listener) -> FitCounts:
        with collecting_notices() as take_notices:
            for pairwise, candidates in self._by_shape_of_input(batch.plan, unit.candidates):
                data = self._cut(batch, unit.fold, pairwise)
                _Visit(self.job, batch, unit, data, listener, take_notices, self._workspace.counts).run(candidates)
        return self._workspace.counts.take()

    def release(self) -> None:
        """Free all that is kept between units."""
        self._workspace = self._new_workspace()
        self._drop_fold()

    def _new_workspace(self) -> Workspace:
        return Workspace(self.job.scoring.needs, 1, MemoryAccount(self._memory), transform_each)

    def _drop_fold(self) -> None:
        if self._last_cut is not None:
            self._last_cut = None
            sweep_after(self.job.X, self._promotions)

    def _by_shape_of_input(self, plan: Plan, candidates: Sequence[int]) -> list[tuple[Any, Sequence[int]]]:
        if not self._may_be_pairwise:
            return [(None, candidates)]
        kinds: dict[bool, tuple[Any, list[int]]] = {}
        for index in candidates:
            part = pairwise_part(plan.base.build(**plan.candidates[index].params))
            kinds.setdefault(part is None, (part, []))[1].append(index)
        return list(kinds.values())

    def _cut(self, batch: Batch, fold: int, pairwise: Any) -> Slice:
        split, last = batch.splits[fold], self._last_cut
        if last is None or last[0] is not split or last[1] != (pairwise is None):
            last = None
            self._drop_fold()  # before the next is made
            self._promotions = count_promotions()
            workspace = self._workspace
            workspace.n_folds = len(batch.splits)
            self._last_cut = last = split, pairwise is None, cut(self.job, split, workspace, pairwise)
        return last[2]


@dataclass
class _Visit:
    """One unit on its slice of the data."""

    job: Job
    batch: Batch
    unit: Task
    data: Slice
    listener: Listener
    take_notices: Callable[[], tuple[FitWarning, ...]]
    work: FitCounts

    def __post_init__(self) -> None:
        self._seed_for = cache(partial(step_seed, self.batch.seed, self.unit.fold))
        self._memo = self.data.fold.workspace.memo

    def run(self, candidates: Sequence[int]) -> None:
        waiting = dict.fromkeys(candidates)
        if self.job.why_unshared is None and not self.unit.alone and _SCORER_ASKS_FOR_MORE not in self._memo:
            for index, outcome in self._share(candidates):
                del waiting[index]
                self.listener.finished(self.unit.fold, index, outcome)
        for index in waiting:
            if _SCORER_ASKS_FOR_MORE in self._memo:
                self.work.declined[_SCORER_ASKS_FOR_MORE] += 1
            self.listener.started(self.unit.fold, [index])
            self.listener.finished(self.unit.fold, index, self._fit_whole(index))

    def _share(self, candidates: Sequence[int]) -> Iterator[tuple[int, FitResult]]:
        """The outcomes that shared work is sure of. The rest need ordinary fits."""
        tree = grow_tree((index, self.batch.plan.candidates[index].route) for index in candidates)
        walk = Walk(self.data.fold.fit_params, self._seed_for, self.take_notices, self._announce)
        for event in walk(tree, self.data.fold, Trail()):
            try:
                yield from self._score_end(event) if isinstance(event, Reached) else self._blame(event)
            except AsksForMore:
                self._memo[_SCORER_ASKS_FOR_MORE] = True
                return

    def _announce(self, group: Group) -> None:
        if group[0].ends:
            self.listener.started(self.unit.fold, [index for node in group for index in node.ends])

    def _score_end(self, end: Reached) -> Iterator[tuple[int, FitResult]]:
        step = end.node.step
        is_whole = not step.path and step.rule is None and step.declined is None
        model = Model(step.blueprint, end.fit, end.fold, is_whole)
        outcome = None
        for index in end.node.ends:
            if outcome is None or self.job.scoring.needs.preferences is None:  # a callable may keep notes
                try:
                    outcome = self._score(model, end.trail)
                except FailsOnPredictions as failure:
                    outcome = self._confirm(failure, index)
            yield index, outcome

    def _confirm(self, failure: FailsOnPredictions, index: int) -> FitResult:
        """An ordinary fit. If the scorer fails on that too, later candidates that fail alike need none."""
        self.take_notices()
        outcome = self._fit_whole(index)
        if failure.metric not in (outcome.test, outcome.train)[failure.query]:
            for fault in outcome.faults:
                if fault.stage == "score" and failure.is_like(fault.message):
                    self._memo.setdefault(failure.symptom, fault)
        return outcome

    def _blame(self, stop: Stopped) -> Iterator[tuple[int, FitResult]]:
        """Any stop but a failed fit is for a whole fit to sort out."""
        if not stop.while_fitting:
            return
        outcome = self._failed(stop.error, stop.trail, stop.node.step.path.removesuffix("__"))
        for index in stop.node.candidates():
            yield index, outcome

    def _failed(self, error: Exception, trail: Trail, step: str = "") -> FitResult:
        if self.job.raise_errors:
            raise error
        return FitResult(
            fit_seconds=trail.fit_seconds, faults=(FitFailure.of("fit", error, step),), notices=trail.notices
        )

    def _fit_whole(self, index: int) -> FitResult:
        params, route = self.batch.plan.candidates[index]
        seeds = {f"{step.path}random_state": self._seed_for(step.path) for step in route if step.seeded}
        blueprint: Blueprint = self.batch.plan.base.replace(**{**params, **seeds})
        estimator, fold = blueprint.build(), self.data.fold
        self.work.ordinary[blueprint.cls.__name__] += 1
        with self._calling_back(index, estimator):
            start = perf_counter()
            try:
                fit = fold.fit_estimator(estimator, blueprint.may_write)
            except Exception as error:
                return self._failed(error, Trail(perf_counter() - start, notices=self.take_notices()))
            return self._score(Model(blueprint, fit, fold, is_whole=True), Trail(fit.seconds))

    @contextmanager
    def _calling_back(self, index: int, estimator: Any) -> Iterator[None]:
        if index not in self.unit.callbacks:
            yield
            return
        search, context = self.unit.callbacks[index]
        fold = self.data.fold
        metadata = callback_metadata(fold.sample_weight)
        try:
            with context.propagate_callback_context(estimator):
                context.call_on_fit_task_begin(estimator=search, X=fold.X, y=fold.y, metadata=metadata)
                yield
        finally:
            context.call_on_fit_task_end(estimator=search, X=fold.X, y=fold.y, metadata=metadata)

    def _score(self, model: Model, trail: Trail) -> FitResult:
        faults: list[FitFailure] = []
        start = perf_counter()
        test = self._sit_exams(model, 0, faults)
        seconds = trail.query_seconds + perf_counter() - start
        train = self._sit_exams(model, 1, faults) if self.job.train_scores else {}
        notices = trail.notices + self.take_notices()
        return FitResult(test, train, trail.fit_seconds, seconds, tuple(faults), notices)

    def _sit_exams(self, model: Model, query: int, faults: list[FitFailure]) -> dict[str, float]:
        scores: dict[str, float] = {}
        for name, exam in self.data.exams[query].items():
            try:
                score = exam.score(model)
            except AsksForMore:
                raise
            except NeedsRealEstimator as need:
                failure = FailsOnPredictions(name, query, model.blueprint.cls, need.__cause__)
                if failure.symptom not in self._memo:
                    raise failure from None
                faults.append(self._memo[failure.symptom])
            except Exception as error:
                if self.job.raise_errors:
                    raise
                faults.append(FitFailure.of("score", error))
            else:
                scores |= as_numbers(name, score)
        return scores
