"""The one evaluator behind every search. It decides where the fits run:

1. With one job, in the calling process.
2. With several jobs or `fit_timeout`, in worker processes: ours, or those of the active joblib or Dask backend.
3. A small search does not wait for our workers to start. It runs in the calling process until they are ready.

Work that workers cannot do correctly stays in the calling process. A large SVM under `time_budget` leaves it.
"""

import math
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from time import monotonic
from typing import Self, TypeVar

from joblib import effective_n_jobs
from joblib.parallel import LokyBackend, get_active_backend

from foldwise.execution.executors.base import Executor, SearchSetup
from foldwise.execution.executors.in_caller import SerialExecutor, ThreadExecutor
from foldwise.execution.executors.joblib import JoblibExecutor
from foldwise.execution.executors.processes import ProcessExecutor
from foldwise.execution.resources import usable_cores
from foldwise.execution.scheduler import Scheduler
from foldwise.execution.task import Batch, Listener, Task
from foldwise.execution.task_queue import TaskQueue
from foldwise.execution.workers.payload import unsendable_state
from foldwise.execution.workload import Workload
from foldwise.planning import Job
from foldwise.rules.fit_counts import FitCounts

_SECONDS_BEFORE_WORKERS = 0.3  # a small search that is over by then starts none

_Executor = TypeVar("_Executor", bound=Executor)


@dataclass(frozen=True)
class Settings:
    n_jobs: int | None = None
    pre_dispatch: int | str = "2*n_jobs"
    fit_timeout: float | None = None
    time_budget: float | None = None


class Evaluator:
    """Evaluates batches of one job, and tells a listener of each result as it comes.

    The listener is called in the caller's thread, wherever the work runs. Leaving the context releases the workers.
    """

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job = job
        self.work = FitCounts()
        self.out_of_time = False
        """Whether the time budget has ended a batch early."""
        self._settings, self._start = settings, monotonic()
        self._deadline = self._start + (settings.time_budget or math.inf)
        self._backend = get_active_backend()[0]
        self._backend_is_default = type(self._backend) is LokyBackend
        self._backend_uses_threads = getattr(self._backend, "uses_threads", False)
        self._n_jobs = n_workers = self._count_jobs()
        if str(settings.pre_dispatch).isdecimal():  # a worker holds one task at a time, so only a low number matters
            n_workers = min(n_workers, max(int(settings.pre_dispatch), 1))
        self._setup = SearchSetup(job, n_workers, settings.fit_timeout, settings.pre_dispatch)
        self._executors: dict[type[Executor], Executor] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        while self._executors:
            self._executors.popitem()[1].close(is_clean=error_type is None and not self.out_of_time)

    def evaluate(self, batch: Batch, tasks: Sequence[Task], listener: Listener) -> None:
        """Do the work in `tasks`, at most one for each fold, cut up and ordered as suits the workers."""
        if not any(len(task.candidates) for task in tasks):
            return
        workload = Workload(self.job, batch.plan, any(task.callbacks for task in tasks))
        try:
            executor = self._executor(self._choose(batch, workload))
            seconds_left = self._deadline - monotonic()
            queue = TaskQueue(batch.plan, tasks, executor.n_workers, workload.seconds_on_fold, seconds_left)
            scheduler = Scheduler(batch, workload, queue, listener, self.work, self._deadline)
            if isinstance(executor, ProcessExecutor) and self._may_start_in_caller(workload):
                in_caller = self._executor(ThreadExecutor if self._settings.time_budget else SerialExecutor)
                in_caller.run(scheduler, lambda: executor.is_ready(monotonic() - self._start > _SECONDS_BEFORE_WORKERS))
            if scheduler.goes_on():
                executor.run(scheduler)
        except BaseException as error:
            self.__exit__(type(error))  # a search may catch the error and go on, with new workers
            raise
        self.out_of_time = not scheduler.is_complete

    def _choose(self, batch: Batch, workload: Workload) -> type[Executor]:
        has_timeout, has_budget = self._settings.fit_timeout is not None, self._settings.time_budget is not None
        if not (has_timeout or self._is_on_cluster):
            if self._n_jobs == 1 and workload.has_long_native_fits and not workload.has_user_code:
                return ProcessExecutor if has_budget else ThreadExecutor  # such a fit hears neither Ctrl-C nor a clock
            if self._n_jobs == 1:
                return ThreadExecutor if has_budget else SerialExecutor
            if self._backend_uses_threads and not has_budget:
                return JoblibExecutor if workload.is_thread_safe else SerialExecutor
        if not self._can_send(batch, workload) and not has_timeout:
            return SerialExecutor
        if self._is_on_cluster:
            from foldwise.execution.executors.dask import DaskExecutor

            return DaskExecutor
        return ProcessExecutor if self._backend_is_default or has_timeout or has_budget else JoblibExecutor

    def _may_start_in_caller(self, workload: Workload) -> bool:
        return self._settings.fit_timeout is None and not self._setup.config.patches and workload.is_small

    def _can_send(self, batch: Batch, workload: Workload) -> bool:
        """Warns if the user's code reads something that a worker could only have as a fresh import makes it."""
        patches = self._setup.config.patches
        if not (workload.has_user_code or patches):
            return True
        job, values = self.job, [candidate.params for candidate in batch.plan.candidates]
        if names := ", ".join(unsendable_state((job.estimator, job.scoring, job.fit_params, values), patches)):
            effect = "the fits run one by one in this process"
            if self._settings.fit_timeout is not None:
                effect = "they use what importing the file makes"
            message = f"{names} cannot be pickled for the workers, so {effect}. Create it inside `fit` to avoid this."
            warnings.warn(message, stacklevel=2)
        return not names

    def _executor(self, kind: type[_Executor]) -> _Executor:
        if not isinstance(executor := self._executors.get(kind), kind):
            executor = self._executors[kind] = kind(self._setup)
        return executor

    def _count_jobs(self) -> int:
        """As joblib counts them, but within the quota of a nested cgroup."""
        n_jobs, asked = effective_n_jobs(self._settings.n_jobs), self._settings.n_jobs or get_active_backend()[1] or 1
        if asked < 0 and (self._backend_is_default or self._backend_uses_threads):
            return min(n_jobs, max(usable_cores() + 1 + asked, 1))
        return n_jobs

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
