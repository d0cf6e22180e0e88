"""The one evaluator behind every search."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import psutil
from joblib import effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from foldwise.planning import Job
from foldwise.running.outcomes import Outcome, Work
from foldwise.running.runner import Batch, Listener, Runner, Unit


def default_memory() -> int:
    return psutil.virtual_memory().available // 4


@dataclass
class Collector:
    outcomes: list[tuple[int, int, Outcome]] = field(default_factory=list)

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        pass

    def finished(self, fold: int, candidate: int, outcome: Outcome) -> None:
        self.outcomes.append((fold, candidate, outcome))


@dataclass(frozen=True)
class Settings:
    n_jobs: int | None = None
    pre_dispatch: int | str = "2*n_jobs"
    fit_timeout: float | None = None
    time_budget: float | None = None


class Evaluator:
    """Evaluates batches of one job, and tells a listener of each outcome as it comes."""

    def __init__(self, job: Job, settings: Settings) -> None:
        self.job = job
        self.work = Work()
        self.out_of_time = False
        """Whether the time budget has ended a batch early."""
        self._n_jobs, self._pre_dispatch = settings.n_jobs, settings.pre_dispatch
        self._runner = Runner(job, default_memory())

    def __enter__(self) -> "Evaluator":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def evaluate(self, batch: Batch, units: Sequence[Unit], listener: Listener) -> None:
        """Do the work in `units`, at most one for each fold, cut up and ordered as suits the workers."""
        if effective_n_jobs(self._n_jobs) == 1:
            for unit in units:
                self.work.add(self._runner.run(batch, unit, listener))
            return
        parallel = Parallel(self._n_jobs, pre_dispatch=self._pre_dispatch)
        for outcomes, work in parallel(delayed(_run_elsewhere)(self.job, batch, unit) for unit in units):
            self.work.add(work)
            for fold, candidate, outcome in outcomes:
                listener.finished(fold, candidate, outcome)


def _run_elsewhere(job: Job, batch: Batch, unit: Unit) -> tuple[list[tuple[int, int, Outcome]], Work]:
    collector = Collector()
    work = Runner(job, default_memory()).run(batch, unit, collector)
    return collector.outcomes, work
