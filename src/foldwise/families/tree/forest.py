"""Add up a family's trees in order. A smaller forest is the start of a larger; a lone tree is a forest of one."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import compress, starmap

import numpy as np
from joblib import effective_n_jobs

from foldwise.compat.threads import within_thread_share
from foldwise.compat.tree import Limits
from foldwise.families.tree.family import Family, Member
from foldwise.families.tree.growers import Grow, Grower, Grown, sharing_order
from foldwise.families.tree.samples import Sample
from foldwise.rules.allowance import modest_memory
from foldwise.rules.base import Fit

_ROWS_FOR_THREADS = 2000  # smaller trees spend too much of their time holding the GIL

_Task = tuple[Sample, Sequence[Limits]]


def fit_family(family: Family, grower: Grower, memory: int) -> Iterator[tuple[int, Fit]]:
    """Up to half of `memory` is for predictions, so a large family goes in batches. Half is the grower's."""
    n_threads = _thread_count(family)
    new_grow = partial(grower, family, memory // (2 * n_threads))
    grow_all = partial(_grow_in_threads, new_grow, n_threads) if n_threads > 1 else partial(starmap, new_grow())
    bytes_each = 8 * math.prod(family.table.prediction_shape) * (2 * n_threads + 1)
    size = max(1, modest_memory(family.table.X, memory // 2) // bytes_each)
    limits = sorted(family.trees_by_limits, key=sharing_order)
    for start in range(0, len(limits), size):
        yield from _fit_batch(family, limits[start : start + size], grow_all)


def _fit_batch(
    family: Family, batch: Sequence[Limits], grow_all: Callable[[Iterable[_Task]], Iterable[Grown]]
) -> Iterator[tuple[int, Fit]]:
    table, n_trees = family.table, np.array([family.trees_by_limits[limits] for limits in batch])
    due = _members_by_size(family, batch)
    totals, seconds = np.zeros((len(batch), *table.prediction_shape)), np.zeros(len(batch))
    growing = list(range(len(batch)))
    trees = iter(grow_all(_tasks(family, batch)))
    for count in range(1, int(n_trees.max()) + 1):
        _add(next(trees), totals, seconds)
        for index, member in due.get(count, ()):
            row = growing.index(index)
            yield member.position, Fit(partial(table.respond, totals[row] / count), seconds[row], table.classes_)
        if count in due and not (goes_on := n_trees[growing] > count).all():
            totals, seconds, growing = totals[goes_on], seconds[goes_on], list(compress(growing, goes_on))


def _add(grown: Grown, totals: np.ndarray, seconds: np.ndarray) -> None:
    """Apart from the loop, so that one tree's predictions are freed before the next are made."""
    totals += grown.predictions
    seconds += grown.seconds


def _members_by_size(family: Family, batch: Sequence[Limits]) -> dict[int, list[tuple[int, Member]]]:
    """For each number of trees, the members that have it, with the index of their limits in the batch."""
    indices, due = {limits: index for index, limits in enumerate(batch)}, defaultdict(list)
    for member in family.members:
        if member.limits in indices:
            due[member.n_trees].append((indices[member.limits], member))
    return due


def _tasks(family: Family, batch: Sequence[Limits]) -> Iterator[_Task]:
    """Each tree's sample, with the limits whose forests are not yet complete."""
    n_trees = family.trees_by_limits
    sizes, growing = {n_trees[limits] for limits in batch}, tuple(batch)
    for count, sample in enumerate(family.sampler.samples(max(sizes)), start=1):
        yield sample, growing
        if count in sizes:
            growing = tuple(limits for limits in growing if n_trees[limits] > count)


def _thread_count(family: Family) -> int:
    """As many as the forests' own `n_jobs` asks for."""
    asked = max(effective_n_jobs(n_jobs) for n_jobs in {m.blueprint.get("n_jobs", 1) for m in family.members})
    asked = within_thread_share(asked)
    return min(asked, max(family.trees_by_limits.values())) if len(family.table.y) >= _ROWS_FOR_THREADS else 1


def _grow_in_threads(new_grow: Callable[[], Grow], n_threads: int, tasks: Iterable[_Task]) -> Iterator[Grown]:
    """In the order of the tasks, with a bounded number under way."""
    own = threading.local()

    def grow(sample: Sample, limits: Sequence[Limits]) -> Grown:
        if not hasattr(own, "grow"):
            own.grow = new_grow()
        return own.grow(sample, limits)

    under_way: deque[Future[Grown]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for task in tasks:
            under_way.append(pool.submit(grow, *task))
            if len(under_way) == 2 * n_threads:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
