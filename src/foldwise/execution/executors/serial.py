"""Tasks one after another, in the caller's own thread."""

from collections.abc import Callable

from foldwise.execution.executors.base import Executor, SearchSetup
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.scheduler import RunningTask, Scheduler
from foldwise.execution.workers.messages import run_task


class SerialExecutor(Executor):
    def __init__(self, setup: SearchSetup) -> None:
        super().__init__(setup)
        self.n_workers, self._runner = 1, Runner(setup.job, memory_budget())

    def run(self, scheduler: Scheduler, until: Callable[[], bool] = lambda: False) -> None:
        while scheduler.goes_on() and not until() and (running := scheduler.take(self)):
            self._run_one(scheduler, running)

    def close(self, is_clean: bool) -> None:
        self._runner.release()

    def _run_one(self, scheduler: Scheduler, running: RunningTask) -> None:
        run_task(self._runner, scheduler.batch, running.task, running)
