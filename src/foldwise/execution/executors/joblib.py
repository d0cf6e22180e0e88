"""Units on a joblib backend that we know nothing about, or in a thread of somebody else's process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend

from foldwise.execution.executors.shared_memory import Cargo, unsendable_state
from foldwise.execution.executors.worker_config import WorkerConfig
from foldwise.execution.fit_results import FitResult
from foldwise.execution.fit_warnings import listening
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import Schedule
from foldwise.execution.task import Batch, Collector, Listener, Task
from foldwise.execution.workload import Workload
from foldwise.planning import Job
from foldwise.rules.fit_counts import FitCounts

_UNITS_FOR_EACH_WORKER = 4

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Search = tuple[Job, Batch, WorkerConfig]

_one_at_a_time = threading.RLock()


@contextmanager
def hosted(habits: WorkerConfig, thread_ceiling: int, is_thread_safe: bool) -> Iterator[None]:
    """The setting for a unit in a process where other threads may be running units too."""
    with (
        nullcontext() if is_thread_safe and habits.surroundings is None else _one_at_a_time,
        habits.in_process(thread_ceiling),
    ):
        yield


def run_on_joblib(
    job: Job, batch: Batch, schedule: Schedule, parallel: joblib.Parallel, listener: Listener, work: FitCounts
) -> None:
    """Outcomes arrive unit by unit, and a crash is the backend's to handle."""
    n_workers = joblib.effective_n_jobs(parallel.n_jobs)
    traits = Workload(job, batch.plan)
    habits = WorkerConfig.of_caller()
    if getattr(get_active_backend()[0], "uses_threads", False):
        search: _Search | Cargo = job, batch, habits
    else:
        search = Cargo.of((job, batch, habits.for_host(traits.has_user_code)))
    setting = n_workers, traits.inner_threads(n_workers), traits.is_thread_safe

    def calls() -> Iterator[object]:
        for unit in schedule.deal(n_workers * _UNITS_FOR_EACH_WORKER):
            yield joblib.delayed(_run)(search, unit, *setting)

    with listening():
        for fold, outcomes, unit_work in parallel(calls()):
            work.add(unit_work)
            listener.started(fold, list(outcomes))
            for candidate, outcome in outcomes.items():
                listener.finished(fold, candidate, outcome)


def call_on_each(
    function: Callable[[Job, _Item], _Result], job: Job, items: Sequence[_Item], n_jobs: int | None
) -> list[_Result]:
    """For ordinary fits outside a search: in joblib's processes if they can run the caller's code, or else here."""
    if joblib.effective_n_jobs(n_jobs) > 1 and not getattr(get_active_backend()[0], "uses_threads", False):
        habits = WorkerConfig.of_caller().for_host(has_user_code=True)
        if not unsendable_state((function, job.estimator, job.fit_params), habits.patches or ()):
            cargo = Cargo.of((function, job, habits))
            return list(joblib.Parallel(n_jobs)(joblib.delayed(_call)(cargo, item) for item in items))
    return [function(job, item) for item in items]


def _call(cargo: Cargo, item: object) -> object:
    function, job, habits = cargo.open()
    with hosted(habits, thread_ceiling=1, is_thread_safe=False):
        return function(job, item)


def make_parallel(n_jobs: int | None, pre_dispatch: int | str) -> joblib.Parallel:
    streams = get_active_backend()[0].supports_return_generator
    return joblib.Parallel(n_jobs, pre_dispatch=pre_dispatch, return_as="generator_unordered" if streams else "list")


def _run(
    search: _Search | Cargo, unit: Task, n_workers: int, thread_ceiling: int, is_thread_safe: bool
) -> tuple[int, dict[int, FitResult], FitCounts]:
    job, batch, habits = search.open() if isinstance(search, Cargo) else search
    collector = Collector()
    with hosted(habits, thread_ceiling, is_thread_safe):
        work = Runner(job, memory_budget() // n_workers).run(batch, unit, collector)
    return unit.fold, collector.results, work
