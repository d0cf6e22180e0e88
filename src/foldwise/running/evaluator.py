"""The one evaluator behind every search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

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


class Evaluator:
    """Evaluates batches of one job, and tells a listener of each outcome as it comes."""

    def __init__(self, job: Job, n_jobs: int | None, pre_dispatch: int | str) -> None:
        self.job = job
        self.work = Work()
        self._n_jobs, self._pre_dispatch = n_jobs, pre_dispatch
        self._runner = Runner(job, default_memory())

    def evaluate(
        self, batch: Batch, listener: Listener, callbacks: Sequence[Mapping[int, tuple[Any, Any]]] = ()
    ) -> None:
        everyone = range(len(batch.plan.candidates))
        units = [
            Unit(fold, everyone, callbacks[fold] if callbacks else {}) for fold in range(len(batch.splits))
        ]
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
