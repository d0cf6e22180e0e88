"""What every executor is given, and what it does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

from foldwise.execution.scheduler import Scheduler
from foldwise.execution.workers.config import WorkerConfig
from foldwise.planning import Job


@dataclass(frozen=True)
class SearchSetup:
    job: Job
    n_workers: int
    fit_timeout: float | None = None
    pre_dispatch: int | str = "all"

    @cached_property
    def config(self) -> WorkerConfig:
        """Made only if the search may leave this process, as that takes some milliseconds."""
        return WorkerConfig.for_process()


class Executor(ABC):
    """The workers of one search."""

    def __init__(self, setup: SearchSetup) -> None:
        self.setup, self.n_workers = setup, setup.n_workers

    @abstractmethod
    def run(self, scheduler: Scheduler) -> None:
        """Take tasks and report on them, in the caller's thread, for as long as the scheduler goes on."""

    @abstractmethod
    def close(self, is_clean: bool) -> None:
        """Stop what still runs, and free the data. `is_clean` says that the search ran to its end."""
