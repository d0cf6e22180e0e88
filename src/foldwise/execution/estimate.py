"""How long a batch would take, from sample fits."""

import sys
import warnings
from dataclasses import replace
from time import perf_counter

from foldwise.compat.search import count_rows
from foldwise.execution.resources import memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch, Collector, Task
from foldwise.planning import Job

_ENOUGH_SECONDS = 0.5
_N_PLACES = 3


def estimate_seconds(job: Job, batch: Batch) -> tuple[float, float]:
    """One core's seconds for the whole batch, and for a refit.

    Runs of neighbouring fits, from across the plan, are timed on one fold. Neighbours share work, so
    the runs grow until they have taken long enough to show it.
    """
    job = replace(job, raise_errors=False)
    fits = batch.plan.submodel_groups()
    runner, fold, length = Runner(job, memory_budget()), len(batch.splits) // 2, 1
    with warnings.catch_warnings(action="ignore"):
        middle = fits[len(fits) // 2]
        _time(runner, batch, Task(fold, middle[:1]))  # imports, self-checks and kernels cost only once
        while True:
            sample = _spread(len(fits), length)
            seconds = _time(runner, batch, Task(fold, [index for at in sample for index in fits[at]]))
            if seconds > _ENOUGH_SECONDS or len(sample) == len(fits):
                break
            length *= 3
        alone = Runner(replace(job, why_unshared="a refit is an ordinary fit"), 0)
        one_fit = _time(alone, batch, Task(fold, middle[-1:]))
    more_rows = count_rows(job.X) / len(batch.splits[fold].train)
    return seconds * len(fits) / len(sample) * len(batch.splits), one_fit * more_rows


def _spread(total: int, length: int) -> list[int]:
    """Runs of `length` numbers from the middles of equal parts of `range(total)`."""
    if length * _N_PLACES >= total:
        return list(range(total))
    starts = ((2 * part + 1) * total // (2 * _N_PLACES) - length // 2 for part in range(_N_PLACES))
    return [start + offset for start in starts for offset in range(length)]


def _time(runner: Runner, batch: Batch, task: Task) -> float:
    """A run that imports something, such as a kernel, has paid what a search pays only once: so it is repeated."""
    n_modules, start = len(sys.modules), perf_counter()
    runner.run(batch, task, Collector())
    return perf_counter() - start if len(sys.modules) == n_modules else _time(runner, batch, task)
