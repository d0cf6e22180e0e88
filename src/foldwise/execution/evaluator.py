"""The one evaluator behind every search."""

import math
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from time import monotonic
from typing import TYPE_CHECKING, Self

from joblib import effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend

from foldwise.execution.executors.backend_policy import Staffing
from foldwise.execution.fit_results import FitResult
from foldwise.execution.limits import usable_cores
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import Pace, Schedule
from foldwise.execution.task import Batch, Listener, Task
from foldwise.execution.workload import Workload
from foldwise.planning import Job
from foldwise.rules.fit_counts import FitCounts

if TYPE_CHECKING:
    from foldwise.execution.executors.events import Crew
    from foldwise.execution.executors.worker_config import WorkerConfig

_SHORTEST_STINT = 0.2
_SHORTEST_STINT_WITH_RULES = 2.0  # they keep tables of their fold from one group to the next
_STINT_FOR_A_BYTE = 5e-8  # slicing a fold should take a fortieth of the time spent on it


@dataclass(frozen=True)
class Settings:
    n_jobs: int | None = None
    pre_dispatch: int | str = "2*n_jobs"
    fit_timeout: float | None = None
    time_budget: float | None = None

    @property
    def limits_time(self) -> bool:
        return self.fit_timeout is not None or self.time_budget is not None


@dataclass(frozen=True)
class _Timekeeper:
    """A listener that also tells the schedule when a last step's fit begins."""

    listener: Listener
    note_last_step: Callable[[], None]

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        self.note_last_step()
        self.listener.started(fold, candidates)

    def finished(self, fold: int, candidate: int, outcome: FitResult) -> None:
        self.listener.finished(fold, candidate, outcome)


class Evaluator:
    """Evaluates batches of one job, and tells a listener of each outcome as it comes.

    The listener is called in the caller's thread, wherever the work runs. Leaving the context releases
    the workers.
    """

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job = job
        self.work = FitCounts()
        self.out_of_time = False
        """Whether the time budget has ended a batch early."""
        self._settings = settings
        self._deadline = monotonic() + (math.inf if settings.time_budget is None else settings.time_budget)
        self._backend = get_active_backend()[0]
        self._backend_uses_threads = getattr(self._backend, "uses_threads", False)
        self._crew: Crew | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        crew, self._crew = self._crew, None
        if runner := vars(self).pop("_runner", None):
            runner.release()  # before the refit
        if crew is not None:
            crew.close(is_clean=error_type is None and not self.out_of_time)

    def evaluate(self, batch: Batch, units: Sequence[Task], listener: Listener) -> None:
        """Do the work in `units`, at most one for each fold, cut up and ordered as suits the workers."""
        if not any(len(unit.candidates) for unit in units):
            return
        traits = Workload(self.job, batch.plan, any(unit.callbacks for unit in units))
        if self._must_stay_here(batch, traits):
            self._run_here(batch, self._schedule(batch, units, traits, 1), listener, go_on=self._has_time_left)
        elif self._needs_crew(traits):
            self._run_with_crew(batch, units, traits, listener)
        elif self._n_workers == 1 or (self._backend_uses_threads and not traits.is_thread_safe):
            self._run_here(batch, self._schedule(batch, units, traits, 1), listener, go_on=lambda: True)
        else:
            self._run_on_joblib(batch, self._schedule(batch, units, traits, self._n_workers), listener)

    def _must_stay_here(self, batch: Batch, traits: Workload) -> bool:
        """Whether the user's code reads something that a worker could only have as a fresh import makes it."""
        can_stay = self._settings.fit_timeout is None
        stays_anyway = can_stay and (self._n_workers == 1 or self._backend_uses_threads) and not self._is_on_cluster
        if stays_anyway or not traits.has_user_code:
            return False
        from foldwise.execution.executors.shared_memory import unsendable_state

        job, values = self.job, [candidate.params for candidate in batch.plan.candidates]
        self._habits = self._habits.with_patches()
        code = job.estimator, job.scoring, job.fit_params, values
        if not (names := ", ".join(unsendable_state(code, self._habits.patches or ()))):
            return False
        outcome = "the fits run one by one in this process" if can_stay else "they use what importing the file makes"
        message = f"{names} cannot be pickled for the workers, so {outcome}. Create it inside `fit` to avoid this."
        warnings.warn(message, stacklevel=2)
        return can_stay

    def _has_time_left(self) -> bool:
        self.out_of_time = monotonic() >= self._deadline
        return not self.out_of_time

    def _needs_crew(self, traits: Workload) -> bool:
        if self._settings.limits_time or self._is_on_cluster:
            return True
        if self._n_workers == 1:  # a thread leaves the caller free to hear Ctrl-C
            return traits.may_stay_native and not traits.has_user_code
        return type(self._backend) is LokyBackend

    def _run_here(self, batch: Batch, schedule: Schedule, listener: Listener, go_on: Callable[[], bool]) -> None:
        listener = _Timekeeper(listener, partial(schedule.note_last_step, self))
        while len(schedule) and go_on() and (unit := schedule.take(self)):
            start = monotonic()
            self.work.add(self._runner.run(batch, unit, listener))
            schedule.learn(self, monotonic() - start, {})

    def _run_with_crew(self, batch: Batch, units: Sequence[Task], traits: Workload, listener: Listener) -> None:
        if not self._has_time_left():
            return
        schedule = self._schedule(batch, units, traits, self._n_workers if self._is_on_cluster else self._staffing.size)
        if self._crew is None and not self._is_on_cluster:
            with self._staffing.working_on(traits):
                self._run_here(batch, schedule, listener, lambda: self._staffing.is_trifle(schedule.guessed_fits))
        if len(schedule):
            self._dispatch(batch, schedule, traits, listener)

    def _dispatch(self, batch: Batch, schedule: Schedule, traits: Workload, listener: Listener) -> None:
        from foldwise.execution.executors.dispatch import Dispatcher

        crew = self._crew = self._crew or self._make_crew(traits)
        dispatcher = Dispatcher(self.job, batch, schedule, crew, listener, self.work, self._settings.fit_timeout)
        try:
            with crew.working_on(batch, traits):
                self.out_of_time = not dispatcher.run(self._deadline)
        except BaseException as error:
            self.__exit__(type(error))  # a search may catch the error and go on, with a new crew
            raise

    def _run_on_joblib(self, batch: Batch, schedule: Schedule, listener: Listener) -> None:
        from foldwise.execution.executors.joblib import make_parallel, run_on_joblib

        parallel = make_parallel(self._n_workers, self._settings.pre_dispatch)
        run_on_joblib(self.job, batch, schedule, parallel, listener, self.work)

    def _make_crew(self, traits: Workload) -> "Crew":
        habits = self._habits
        if self._is_on_cluster:
            from foldwise.execution.executors.dask import ClusterCrew

            return ClusterCrew(
                self.job, habits.for_host(traits.has_user_code), self._backend, self._settings.fit_timeout
            )
        from foldwise.execution.executors.processes import LocalCrew

        return LocalCrew(self.job, habits, self._staffing)

    def _schedule(self, batch: Batch, units: Sequence[Task], traits: Workload, n_workers: int) -> Schedule:
        shortest = _SHORTEST_STINT_WITH_RULES if traits.uses_rules else _SHORTEST_STINT
        stint = max(shortest, _STINT_FOR_A_BYTE * traits.data_bytes)
        seconds_left = None if self._settings.time_budget is None else self._deadline - monotonic()
        return Schedule(batch.plan, units, Pace(n_workers, stint, seconds_left))

    @cached_property
    def _habits(self) -> "WorkerConfig":
        from foldwise.execution.executors.worker_config import WorkerConfig

        return WorkerConfig.of_caller()

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.job, memory_budget())

    @cached_property
    def _staffing(self) -> Staffing:
        # Another backend's count may be that of a cluster.
        size = self._n_workers if type(self._backend) is LokyBackend else min(self._n_workers, usable_cores())
        settings = self._settings
        return Staffing(size, must_be_killable=bool(settings.fit_timeout), has_deadline=bool(settings.time_budget))

    @cached_property
    def _n_workers(self) -> int:
        """A worker holds one unit at a time, so `pre_dispatch` matters only as a number below `n_jobs`."""
        n_jobs, pre_dispatch = effective_n_jobs(self._settings.n_jobs), self._settings.pre_dispatch
        asked = self._settings.n_jobs or get_active_backend()[1] or 1
        if asked < 0 and (type(self._backend) is LokyBackend or self._backend_uses_threads):
            n_jobs = min(n_jobs, max(usable_cores() + 1 + asked, 1))
        return min(n_jobs, max(int(pre_dispatch), 1)) if str(pre_dispatch).isdecimal() else n_jobs

    @cached_property
    def _is_on_cluster(self) -> bool:
        """Within a Dask task it is not: joblib then knows how to give up the task's thread while it waits."""
        if type(self._backend).__name__ != "DaskDistributedBackend" or self._settings.n_jobs == 1:
            return False
        try:
            sys.modules["distributed"].get_worker()
        except ValueError:
            return True
        return False
