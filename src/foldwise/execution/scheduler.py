"""Cut a batch into units, one at a time, as workers ask for them.

The pieces are ladders, which are never cut. Neighbouring ladders with the same first step form a
block, within which work is shared. A block is cut where that ends the batch sooner, or where it is long
and shares only quick leading steps, as a slow model behind a scaler does.

All folds go through the blocks in one order, so candidates complete as the search goes. A worker
stays on its fold for a stint, which is long against the time that slicing another fold takes.
What one fold's ladders took is the estimate for the other folds.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from time import monotonic

import numpy as np

from foldwise.execution.task import Task
from foldwise.planning import Plan, Step

_WORTH_A_UNIT = 0.02  # seconds; handing out less costs more than it balances
_WORTH_A_CUT = 0.3  # seconds that other workers must be able to take over
_TOLERATED_EXCESS = 1.2  # of a worker's fair share
_ROUNDS_IN_A_BUDGET = 8
_GROWTH = 2  # of a unit's untried ladders, against those tried so far
_LONG_UNIT = 5.0  # seconds
_LEADS_IN_A_UNIT = 50  # so that repeating the leading steps adds a fiftieth
_MANY_CANDIDATES = 2_000

_Block = list[tuple[list[int], int]]
"""Ladders, each with a guess at its cost."""


@dataclass(frozen=True)
class Pace:
    n_workers: int
    stint: float
    """The fewest seconds for which a worker stays on a fold."""
    time_budget: float | None = None


@dataclass
class _Queue:
    """What one fold has left."""

    unit: Task
    ladders: np.ndarray
    members: Sequence[Sequence[int]]
    """By ladder: the candidates that this fold needs."""


@dataclass
class _Post:
    """Where a worker is, and what it is doing."""

    fold: int
    arrived: float
    ladders: np.ndarray
    started: float
    is_past_lead: bool = False


class Schedule:
    def __init__(self, plan: Plan, units: Sequence[Task], pace: Pace) -> None:
        self._plan, self._pace, self._start = plan, pace, monotonic()
        blocks = _ordered_blocks(plan, pace)
        self._ladders = [ladder for block in blocks for ladder, _ in block]
        self._block_of = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        self._queues = {unit.fold: self._queue(unit, len(plan.candidates)) for unit in units if len(unit.candidates)}
        self._n_folds = max(len(self._queues), 1)
        self._posts: dict[Hashable, _Post] = {}
        self._guesses = np.array([guess for block in blocks for _, guess in block], dtype=float)
        self._seconds = self._guesses.copy()  # in no unit of time until something has been tried
        self._seconds_alone = np.zeros(len(self._ladders))
        self._is_tried = np.zeros(len(self._ladders), dtype=bool)
        self._leads = np.full(len(blocks), np.inf)  # the seconds of each block's leading steps

    def __len__(self) -> int:
        """The most units that could still be made."""
        return sum(len(queue.ladders) for queue in self._queues.values())

    @property
    def guessed_fits(self) -> int:
        """What is left, in fits of a single model."""
        return int(sum(self._guesses[queue.ladders].sum() for queue in self._queues.values()))

    def take(self, worker: Hashable) -> Task | None:
        """The next unit for an idle worker."""
        if not self._queues:
            return None
        now, post = monotonic(), self._posts.pop(worker, None)
        fold, arrived = self._place(post, now)
        queue = self._queues[fold]
        ladders = queue.ladders[: self._length(queue.ladders, now)]
        self._posts[worker] = _Post(fold, arrived, ladders, now)
        return self._remove(queue, len(ladders))

    def deal(self, n_units: int) -> Iterator[Task]:
        """All the work in about so many units, for a backend that cannot be asked who is idle."""
        share = self._seconds_waiting() / n_units
        while self._queues:
            queue = min(self._queues.values(), key=lambda queue: queue.ladders[0])
            ladders, totals = queue.ladders, np.cumsum(self._seconds[queue.ladders])
            length = self._to_end_of_block(ladders, _fitting(totals, share))
            limit = share * n_units / self._pace.n_workers
            yield self._remove(queue, _fitting(totals, limit) if totals[length - 1] > limit else length)

    def note_last_step(self, worker: Hashable) -> None:
        """A worker begins to fit a last step. The first time in a unit, that shows what the leading steps took."""
        if (post := self._posts.get(worker)) and len(post.ladders) and not post.is_past_lead:
            post.is_past_lead = True
            self._leads[self._block_of[post.ladders[0]]] = monotonic() - post.started

    def learn(self, worker: Hashable, seconds: float, seconds_alone: Mapping[int, float]) -> None:
        """A worker's unit took `seconds`. `seconds_alone` is what candidates reported as their own cost."""
        ladders = self.release(worker)
        if not len(ladders):
            return
        weights = self._guesses[ladders]
        if seconds_alone:
            reported = [max(seconds_alone.get(index, 0.0) for index in self._ladders[at]) for at in ladders]
            self._seconds_alone[ladders] = reported
            weights = np.maximum(reported, 1e-9)
        self._seconds[ladders] = seconds * weights / weights.sum()
        self._is_tried[ladders] = True
        tried = self._is_tried
        self._seconds[~tried] = self._guesses[~tried] * (self._seconds[tried].sum() / self._guesses[tried].sum())

    def release(self, worker: Hashable) -> np.ndarray:
        """The worker is no longer at its unit. Returns that unit's ladders."""
        nothing = np.empty(0, dtype=int)
        if (post := self._posts.get(worker)) is None:
            return nothing
        ladders, post.ladders = post.ladders, nothing
        return ladders

    def _queue(self, unit: Task, n_candidates: int) -> _Queue:
        if len(unit.candidates) == n_candidates:
            return _Queue(unit, np.arange(len(self._ladders)), self._ladders)
        wanted = set(unit.candidates)
        members = [[index for index in ladder if index in wanted] for ladder in self._ladders]
        return _Queue(unit, np.flatnonzero([len(ladder) for ladder in members]), members)

    def _remove(self, queue: _Queue, length: int) -> Task:
        taken, queue.ladders = queue.ladders[:length], queue.ladders[length:]
        if not len(queue.ladders):
            del self._queues[queue.unit.fold]
        return queue.unit.part(sorted(index for at in taken.tolist() for index in queue.members[at]))

    def _place(self, post: _Post | None, now: float) -> tuple[int, float]:
        """A fold for the worker, and since when it has been there."""
        own = post.fold if post and post.fold in self._queues else None
        if post and own is not None and now - post.arrived < self._stint(now):
            return own, post.arrived
        return min(self._queues, key=lambda fold: (self._queues[fold].ladders[0], fold != own)), now

    def _stint(self, now: float) -> float:
        stint = max(self._pace.stint, (now - self._start) / (4 * self._n_folds))
        return min(stint, self._most_within_budget())

    def _most_within_budget(self) -> float:
        """The seconds of a unit with which all folds advance several times before the time is up."""
        if self._pace.time_budget is None:
            return np.inf
        return self._pace.time_budget * min(self._pace.n_workers / self._n_folds, 1) / _ROUNDS_IN_A_BUDGET

    def _length(self, ladders: np.ndarray, now: float) -> int:
        """How many of a fold's next ladders make a good unit."""
        totals = np.cumsum(self._seconds[ladders])
        trusted = _fitting(np.cumsum(~self._is_tried[ladders]), _GROWTH * int(self._is_tried.sum()))
        share = np.inf if self._pace.n_workers == 1 else self._fair_share(now)
        wanted = min(self._stint(now), max(share / 2, _WORTH_A_UNIT))
        length = self._to_end_of_block(ladders, min(_fitting(totals, wanted), trusted))
        length = self._stage(ladders[:length], totals[:length], now)
        if totals[length - 1] > _TOLERATED_EXCESS * share and self._repays_a_cut(ladders[:length]):
            length = _nearest(totals[:length], share)
        if self._pace.time_budget is not None:
            length = min(length, trusted, _fitting(totals, self._most_within_budget()))
        return length

    def _to_end_of_block(self, ladders: np.ndarray, length: int) -> int:
        """The longest run of whole blocks within `length` ladders, or else the first block."""
        if length == len(ladders):
            return length
        blocks = self._block_of[ladders]
        return int(np.searchsorted(blocks, blocks[length]) or np.searchsorted(blocks, blocks[0], side="right"))

    def _stage(self, ladders: np.ndarray, totals: np.ndarray, now: float) -> int:
        """How much of a long block to do before the other folds catch up, so that candidates complete."""
        enough = max(_LONG_UNIT, self._stint(now), _LEADS_IN_A_UNIT * self._leads[self._block_of[ladders[0]]])
        if totals[-1] <= _TOLERATED_EXCESS * enough or not self._is_tried[ladders].all():
            return len(ladders)
        routes = [self._plan.candidates[self._ladders[at][0]].route for at in ladders]
        if len({route[:-1] for route in routes}) > 1:
            return len(ladders)
        groups = [_sharing_key(route[-1]) for route in routes]
        ends = (end for end in range(_fitting(totals, enough), len(groups)) if groups[end] != groups[end - 1])
        return next(ends, len(ladders))

    def _fair_share(self, now: float) -> float:
        """The seconds until the end, if all workers were to finish together."""
        left = self._seconds_waiting()
        is_timed = self._is_tried.any()
        for post in self._posts.values():
            left += max(self._seconds[post.ladders].sum() - is_timed * (now - post.started), 0.0)
        return left / self._pace.n_workers

    def _seconds_waiting(self) -> float:
        return float(sum(self._seconds[queue.ladders].sum() for queue in self._queues.values()))

    def _repays_a_cut(self, ladders: np.ndarray) -> bool:
        """However a block is cut, one part takes as long as its dearest ladder does alone."""
        if not self._is_tried.any():
            return True
        return bool(self._seconds[ladders].sum() - self._seconds_alone[ladders].max() > _WORTH_A_CUT)


def _fitting(totals: np.ndarray, limit: float) -> int:
    """How many items stay within a limit on their running total; at least one."""
    return max(int(np.searchsorted(totals, limit, side="right")), 1)


def _nearest(totals: np.ndarray, goal: float) -> int:
    return int(np.abs(totals - goal).argmin()) + 1


def _ordered_blocks(plan: Plan, pace: Pace) -> list[_Block]:
    """Cheapest first against a time budget, longest first among workers, and otherwise as given."""
    is_as_given = pace.n_workers == 1 and pace.time_budget is None
    if is_as_given and (len(plan.candidates) > _MANY_CANDIDATES or len(plan.candidates[0].route) == 1):
        return _whole_blocks(plan)
    runs = groupby(plan.submodel_groups(), lambda ladder: _first_step(plan, ladder[0]))
    blocks = [[(ladder, _guess_cost(plan, ladder)) for ladder in run] for _, run in runs]
    if is_as_given:
        return blocks
    return sorted(blocks, key=lambda block: sum(guess for _, guess in block), reverse=pace.time_budget is None)


def _whole_blocks(plan: Plan) -> list[_Block]:
    """Where no block will be cut, each is taken as one ladder. Finding the real ones is slow in a large grid."""
    members: dict[Hashable, list[int]] = {}
    for index in range(len(plan.candidates)):
        members.setdefault(_first_step(plan, index), []).append(index)
    return [[(block, len(block))] for block in members.values()]


def _first_step(plan: Plan, candidate: int) -> Hashable:
    return _sharing_key(plan.candidates[candidate].route[0])


def _sharing_key(step: Step) -> Hashable:
    return step if step.rule is None else step.group


def _guess_cost(plan: Plan, ladder: Sequence[int]) -> int:
    """Before anything is timed, only the size of an ensemble tells."""
    sizes = (plan.candidates[index].route[-1].blueprint.get("n_estimators") for index in ladder)
    return max((int(size) for size in sizes if isinstance(size, (int, np.integer)) and size > 0), default=1)
