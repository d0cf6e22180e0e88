"""Tasks on a joblib backend that we know nothing about. Results come task by task, and a crash is the backend's."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import joblib
from joblib.parallel import get_active_backend

from foldwise.execution.executors.base import Executor
from foldwise.execution.fit_warnings import listening
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import Scheduler
from foldwise.execution.task import Batch, Task
from foldwise.execution.workers.config import WorkerConfig
from foldwise.execution.workers.messages import Message, RemoteListener, run_task
from foldwise.execution.workers.payload import Payload, unsendable_state
from foldwise.planning import Job

_TASKS_FOR_EACH_WORKER = 4

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Search = tuple[Job, Batch, WorkerConfig] | Payload


class JoblibExecutor(Executor):
    def run(self, scheduler: Scheduler) -> None:
        workload, backend = scheduler.workload, get_active_backend()[0]
        search: _Search = self.setup.job, scheduler.batch, WorkerConfig.of_caller()
        if not getattr(backend, "uses_threads", False):
            search = Payload.of((self.setup.job, scheduler.batch, self.setup.config.for_host(workload.has_user_code)))
        limits = self.n_workers, workload.inner_threads(self.n_workers), workload.is_thread_safe
        tasks = enumerate(scheduler.queue.take_all(self.n_workers * _TASKS_FOR_EACH_WORKER))
        calls = [joblib.delayed(_run)(key, search, scheduler.assign(key, task).task, *limits) for key, task in tasks]
        return_as = "generator_unordered" if backend.supports_return_generator else "list"
        parallel = joblib.Parallel(self.n_workers, pre_dispatch=self.setup.pre_dispatch, return_as=return_as)
        with listening():
            for key, messages in parallel(calls):
                for message in messages:
                    message.deliver(scheduler.running[key])

    def close(self, is_clean: bool) -> None:
        """The workers are the backend's."""


def _run(
    key: int, search: _Search, task: Task, n_workers: int, thread_share: int, is_thread_safe: bool
) -> tuple[int, list[Message]]:
    job, batch, config = search.contents if isinstance(search, Payload) else search
    messages: list[Message] = []
    with config.on_host(thread_share, is_thread_safe):
        run_task(Runner(job, memory_budget() // n_workers), batch, task, RemoteListener(messages.append))
    return key, messages


def call_on_each(
    function: Callable[[Job, _Item], _Result], job: Job, items: Sequence[_Item], n_jobs: int | None
) -> list[_Result]:
    """For ordinary fits outside a search: in joblib's processes if they can run the caller's code, or else here."""
    if joblib.effective_n_jobs(n_jobs) > 1 and not getattr(get_active_backend()[0], "uses_threads", False):
        config = WorkerConfig.for_process().for_host(has_user_code=True)
        if not unsendable_state((function, job.estimator, job.fit_params), config.patches):
            payload = Payload.of((function, job, config))
            return list(joblib.Parallel(n_jobs)(joblib.delayed(_call)(payload, item) for item in items))
    return [function(job, item) for item in items]


def _call(payload: Payload, item: object) -> object:
    function, job, config = payload.contents
    with config.on_host(thread_share=1, is_thread_safe=False):
        return function(job, item)
