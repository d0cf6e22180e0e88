"""Cut a batch into tasks, one at a time, as workers ask for them.

The pieces are fits, each with all the candidates that it serves for free. Neighbouring fits with the same first step
form a block, within which work is shared. A block is cut where that ends the batch sooner, or where it is long and
shares only quick leading steps, as a slow model behind a scaler does.

All folds go through the blocks in one order, so candidates complete as the search goes. A worker stays on its fold for
long enough to repay slicing it. What a fit took on one fold is the estimate for the others.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from time import monotonic

import numpy as np

from foldwise.execution.task import Task
from foldwise.planning import Plan, Step

_SHORT_TASK_SECONDS = 0.02  # handing out less costs more than it balances
_LONG_TASK_SECONDS = 5.0
_SECONDS_WORTH_A_CUT = 0.3  # what other workers must be able to take over
_TOLERATED_EXCESS = 1.2  # of a worker's fair share
_ROUNDS_IN_A_BUDGET = 8
_GROWTH = 2  # of a task's untimed fits, against those timed so far
_LEADING_STEPS_SHARE = 0.02  # of a task's time, where they are repeated
_MANY_CANDIDATES = 2_000

_Block = list[tuple[list[int], int]]
"""For each fit, its candidates and a guess at its cost."""


@dataclass
class _FoldQueue:
    task: Task
    fits: np.ndarray
    """Those that are left."""
    members: Sequence[Sequence[int]]
    """By fit: the candidates that this fold needs."""


@dataclass
class _Position:
    """Where a worker is, and what it is doing."""

    fold: int
    arrived: float
    fits: np.ndarray
    started: float
    is_past_leading_steps: bool = False


class TaskQueue:
    def __init__(
        self, plan: Plan, tasks: Sequence[Task], n_workers: int, seconds_on_fold: float, time_budget: float = math.inf
    ) -> None:
        self.n_workers, self._plan, self._seconds_on_fold, self._start = n_workers, plan, seconds_on_fold, monotonic()
        blocks = _ordered_blocks(plan, n_workers, has_budget=time_budget < math.inf)
        self._fits = [fit for block in blocks for fit, _ in block]
        self._block_of = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self._folds = {task.fold: self._fold_queue(task) for task in tasks if len(task.candidates)}
        self._n_folds = max(len(self._folds), 1)
        # With tasks no longer than this, all folds advance several times before the time is up.
        self._longest_task = time_budget * min(n_workers / self._n_folds, 1) / _ROUNDS_IN_A_BUDGET
        self._positions: dict[Hashable, _Position] = {}
        self._guesses = np.array([guess for block in blocks for _, guess in block], dtype=float)
        self._seconds = self._guesses.copy()  # relative costs, until something has been timed
        self._seconds_alone = np.zeros(len(self._fits))
        self._is_timed = np.zeros(len(self._fits), dtype=bool)
        self._leading_seconds = np.full(len(blocks), np.inf)

    def __len__(self) -> int:
        """The most tasks that could still be made."""
        return sum(len(queue.fits) for queue in self._folds.values())

    def take(self, worker: Hashable) -> Task | None:
        """The next task for an idle worker."""
        if not self._folds:
            return None
        now = monotonic()
        fold, arrived = self._choose_fold(self._positions.pop(worker, None), now)
        queue = self._folds[fold]
        fits = queue.fits[: self._task_length(queue.fits, now)]
        self._positions[worker] = _Position(fold, arrived, fits, now)
        return self._remove(queue, len(fits))

    def take_all(self, n_tasks: int) -> Iterator[Task]:
        """All the work in about so many tasks, for a backend that cannot be asked who is idle."""
        total = self._seconds_waiting()
        while self._folds:
            queue = min(self._folds.values(), key=lambda queue: queue.fits[0])
            totals = np.cumsum(self._seconds[queue.fits])
            length = self._whole_blocks_within(queue.fits, _count_within(totals, total / n_tasks))
            yield self._remove(queue, min(length, _count_within(totals, total / self.n_workers)))

    def note_last_step(self, worker: Hashable) -> None:
        """A worker begins to fit a last step. The first time in a task, that shows what the leading steps took."""
        if (position := self._positions.get(worker)) and len(position.fits) and not position.is_past_leading_steps:
            position.is_past_leading_steps = True
            self._leading_seconds[self._block_of[position.fits[0]]] = monotonic() - position.started

    def learn(self, worker: Hashable, seconds: float, seconds_alone: Mapping[int, float]) -> None:
        """A worker's task took `seconds`. `seconds_alone` is what each candidate reported as its own cost."""
        if not len(fits := self.release(worker)):
            return
        self._seconds_alone[fits] = [max(seconds_alone.get(index, 0.0) for index in self._fits[at]) for at in fits]
        weights = np.maximum(self._seconds_alone[fits], 1e-9)
        self._seconds[fits] = seconds * weights / weights.sum()
        timed = self._is_timed
        timed[fits] = True
        self._seconds[~timed] = self._guesses[~timed] * (self._seconds[timed].sum() / self._guesses[timed].sum())

    def release(self, worker: Hashable) -> np.ndarray:
        """The worker is no longer at its task. Returns that task's fits."""
        fits = np.empty(0, dtype=int)
        if position := self._positions.get(worker):
            fits, position.fits = position.fits, fits
        return fits

    def _fold_queue(self, task: Task) -> _FoldQueue:
        if len(task.candidates) == len(self._plan.candidates):
            return _FoldQueue(task, np.arange(len(self._fits)), self._fits)
        wanted = set(task.candidates)
        members = [[index for index in fit if index in wanted] for fit in self._fits]
        return _FoldQueue(task, np.flatnonzero([len(fit) for fit in members]), members)

    def _remove(self, queue: _FoldQueue, length: int) -> Task:
        taken, queue.fits = queue.fits[:length], queue.fits[length:]
        if not len(queue.fits):
            del self._folds[queue.task.fold]
        return queue.task.part(sorted(index for at in taken.tolist() for index in queue.members[at]))

    def _choose_fold(self, position: _Position | None, now: float) -> tuple[int, float]:
        """A fold for the worker, and since when it has been there."""
        if position and position.fold in self._folds and now - position.arrived < self._stay(now):
            return position.fold, position.arrived
        own = position.fold if position else None
        return min(self._folds, key=lambda fold: (self._folds[fold].fits[0], fold != own)), now

    def _stay(self, now: float) -> float:
        """The seconds for which a worker stays on a fold. They grow as the search goes on."""
        return min(max(self._seconds_on_fold, (now - self._start) / (4 * self._n_folds)), self._longest_task)

    def _task_length(self, fits: np.ndarray, now: float) -> int:
        """How many of a fold's next fits make a good task."""
        totals = np.cumsum(self._seconds[fits])
        trusted = _count_within(np.cumsum(~self._is_timed[fits]), _GROWTH * int(self._is_timed.sum()))
        share = np.inf if self.n_workers == 1 else self._fair_share(now)
        wanted = min(self._stay(now), max(share / 2, _SHORT_TASK_SECONDS))
        length = self._whole_blocks_within(fits, min(_count_within(totals, wanted), trusted))
        length = self._part_of_long_block(fits[:length], totals[:length], now)
        if totals[length - 1] > _TOLERATED_EXCESS * share and self._repays_a_cut(fits[:length]):
            length = int(np.abs(totals[:length] - share).argmin()) + 1
        if self._longest_task < math.inf:
            length = min(length, trusted, _count_within(totals, self._longest_task))
        return length

    def _whole_blocks_within(self, fits: np.ndarray, length: int) -> int:
        """The longest run of whole blocks within `length` fits, or else the first block."""
        if length == len(fits):
            return length
        blocks = self._block_of[fits]
        return int(np.searchsorted(blocks, blocks[length]) or np.searchsorted(blocks, blocks[0], side="right"))

    def _part_of_long_block(self, fits: np.ndarray, totals: np.ndarray, now: float) -> int:
        """How much of it to do before the other folds catch up, so that candidates complete."""
        leading_seconds = self._leading_seconds[self._block_of[fits[0]]]
        enough = max(_LONG_TASK_SECONDS, self._stay(now), leading_seconds / _LEADING_STEPS_SHARE)
        if totals[-1] <= _TOLERATED_EXCESS * enough or not self._is_timed[fits].all():
            return len(fits)
        routes = [self._plan.candidates[self._fits[at][0]].route for at in fits]
        if len({route[:-1] for route in routes}) > 1:
            return len(fits)
        groups = [_sharing_key(route[-1]) for route in routes]
        ends = (end for end in range(_count_within(totals, enough), len(groups)) if groups[end] != groups[end - 1])
        return next(ends, len(fits))

    def _fair_share(self, now: float) -> float:
        """The seconds until the end, if all workers were to finish together."""
        left, has_times = self._seconds_waiting(), self._is_timed.any()
        for position in self._positions.values():
            left += max(self._seconds[position.fits].sum() - has_times * (now - position.started), 0.0)
        return left / self.n_workers

    def _seconds_waiting(self) -> float:
        return float(sum(self._seconds[queue.fits].sum() for queue in self._folds.values()))

    def _repays_a_cut(self, fits: np.ndarray) -> bool:
        """However a block is cut, one part takes as long as its dearest fit does alone."""
        gain = self._seconds[fits].sum() - self._seconds_alone[fits].max()
        return bool(gain > _SECONDS_WORTH_A_CUT or not self._is_timed.any())


def _count_within(totals: np.ndarray, limit: float) -> int:
    """How many items stay within a limit on their running total; at least one."""
    return max(int(np.searchsorted(totals, limit, side="right")), 1)


def _ordered_blocks(plan: Plan, n_workers: int, has_budget: bool) -> list[_Block]:
    """Cheapest first against a time budget, longest first among workers, and otherwise as given."""
    first_steps = [_sharing_key(route[0]) for _, route in plan.candidates]
    is_as_given = n_workers == 1 and not has_budget
    if is_as_given and (len(plan.candidates) > _MANY_CANDIDATES or len(plan.candidates[0].route) == 1):
        # No block will be cut, so each counts as one fit. Finding the real ones is slow in a large grid.
        members: dict[Hashable, list[int]] = {}
        for index, step in enumerate(first_steps):
            members.setdefault(step, []).append(index)
        return [[(block, len(block))] for block in members.values()]
    runs = groupby(plan.submodel_groups(), lambda fit: first_steps[fit[0]])
    blocks = [[(fit, _guess_cost(plan, fit)) for fit in run] for _, run in runs]
    if is_as_given:
        return blocks
    return sorted(blocks, key=lambda block: sum(guess for _, guess in block), reverse=not has_budget)


def _sharing_key(step: Step) -> Hashable:
    return step if step.rule is None else step.group


def _guess_cost(plan: Plan, candidates: Sequence[int]) -> int:
    """Before anything is timed, only the size of an ensemble tells."""
    sizes = (plan.candidates[index].route[-1].blueprint.get("n_estimators") for index in candidates)
    return max((int(size) for size in sizes if isinstance(size, (int, np.integer)) and size > 0), default=1)
