"""Add up a group's trees in order. A smaller forest is the start of a larger; a lone tree is a forest of one."""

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
from foldwise.families.tree.group import TreeCandidate, TreeGroup, TreeSample
from foldwise.families.tree.growers import Grower, TreePredictions, sharing_order
from foldwise.rules import Fit
from foldwise.rules.memory import modest_memory

ROWS_FOR_THREADS = 2000  # smaller trees spend too much of their time holding the GIL

_Task = tuple[TreeSample, Sequence[Limits]]


def fit_group(group: TreeGroup, grower: type[Grower], memory: int) -> Iterator[tuple[int, Fit]]:
    """Up to half of `memory` is for predictions, so a large group goes in batches. Half is the grower's."""
    n_threads = _thread_count(group)
    new_grower = partial(grower, group, memory // (2 * n_threads))
    grow_all = (
        partial(_grow_in_threads, new_grower, n_threads) if n_threads > 1 else partial(starmap, new_grower().grow)
    )
    bytes_each = 8 * math.prod(group.data.prediction_shape) * (2 * n_threads + 1)
    size = max(1, modest_memory(group.data.X, memory // 2) // bytes_each)
    limits = sorted(group.trees_by_limits, key=sharing_order)
    for start in range(0, len(limits), size):
        yield from _fit_batch(group, limits[start : start + size], grow_all)


def _fit_batch(
    group: TreeGroup, batch: Sequence[Limits], grow_all: Callable[[Iterable[_Task]], Iterable[TreePredictions]]
) -> Iterator[tuple[int, Fit]]:
    data, n_trees = group.data, np.array([group.trees_by_limits[limits] for limits in batch])
    due = _members_by_size(group, batch)
    totals, seconds = np.zeros((len(batch), *data.prediction_shape)), np.zeros(len(batch))
    growing = list(range(len(batch)))
    trees = iter(grow_all(_tasks(group, batch)))
    for count in range(1, int(n_trees.max()) + 1):
        _add(next(trees), totals, seconds)
        for index, member in due.get(count, ()):
            row = growing.index(index)
            yield member.position, Fit(partial(data.respond, totals[row] / count), seconds[row], data.classes_)
        if count in due and not (goes_on := n_trees[growing] > count).all():
            totals, seconds, growing = totals[goes_on], seconds[goes_on], list(compress(growing, goes_on))


def _add(grown: TreePredictions, totals: np.ndarray, seconds: np.ndarray) -> None:
    """Apart from the loop, so that one tree's predictions are freed before the next are made."""
    totals += grown.values
    seconds += grown.seconds


def _members_by_size(group: TreeGroup, batch: Sequence[Limits]) -> dict[int, list[tuple[int, TreeCandidate]]]:
    """For each number of trees, the members that have it, with the index of their limits in the batch."""
    indices, due = {limits: index for index, limits in enumerate(batch)}, defaultdict(list)
    for member in group.members:
        if member.limits in indices:
            due[member.n_trees].append((indices[member.limits], member))
    return due


def _tasks(group: TreeGroup, batch: Sequence[Limits]) -> Iterator[_Task]:
    """Each tree's sample, with the limits whose forests are not yet complete."""
    n_trees = group.trees_by_limits
    sizes, growing = {n_trees[limits] for limits in batch}, tuple(batch)
    for count, sample in enumerate(group.sampler.samples(max(sizes)), start=1):
        yield sample, growing
        if count in sizes:
            growing = tuple(limits for limits in growing if n_trees[limits] > count)


def _thread_count(group: TreeGroup) -> int:
    """As many as the forests' own `n_jobs` asks for."""
    asked = max(effective_n_jobs(n_jobs) for n_jobs in {m.blueprint.get("n_jobs", 1) for m in group.members})
    asked = within_thread_share(asked)
    return min(asked, max(group.trees_by_limits.values())) if len(group.data.y) >= ROWS_FOR_THREADS else 1


def _grow_in_threads(
    new_grower: Callable[[], Grower], n_threads: int, tasks: Iterable[_Task]
) -> Iterator[TreePredictions]:
    """In the order of the tasks, with a bounded number under way."""
    own = threading.local()

    def grow(sample: TreeSample, limits: Sequence[Limits]) -> TreePredictions:
        if not hasattr(own, "grow"):
            own.grow = new_grower().grow
        return own.grow(sample, limits)

    under_way: deque[Future[TreePredictions]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for task in tasks:
            under_way.append(pool.submit(grow, *task))
            if len(under_way) == 2 * n_threads:
                yield under_way.popleft().result()
        while under_way:
            yield under_way.popleft().result()
