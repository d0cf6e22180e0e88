"""Keep a crew busy with a batch, and deal with crashes and time limits.

until every candidate has an outcome, or the time budget is spent:
    give each idle worker a retry, or else the schedule's next unit
    pass the workers' events on to the listener
    stop each worker that has been silent for longer than `fit_timeout`
    when a worker is lost:
        if its candidate was alone, fail that candidate
        otherwise retry the candidates of the running fit alone, and the rest of the unit together
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from joblib.externals.loky.process_executor import TerminatedWorkerError

from foldwise.execution.executors.events import (
    Began,
    Crew,
    Died,
    Done,
    Event,
    Finished,
    Raised,
    Started,
    TaskMessage,
    Worker,
)
from foldwise.execution.fit_results import FitFailure, FitResult, Stage
from foldwise.execution.scheduler import Schedule
from foldwise.execution.task import Batch, Listener, Task
from foldwise.planning import Job
from foldwise.rules.fit_counts import FitCounts

_RETRIED = "a worker was lost or overran `fit_timeout`, so the candidate was tried alone"
_MOST_FALSE_STARTS = 3


class RemoteTraceback(Exception):
    """Where in a worker an error was raised."""


@dataclass
class _Assignment:
    task: TaskMessage
    waiting: dict[int, None]
    announced: Sequence[int] = ()
    last_heard: float | None = None
    """None until the worker has begun."""
    seconds_alone: dict[int, float] = field(default_factory=dict)

    @property
    def running(self) -> list[int]:
        """The candidates of the fit that was last announced. A leading step's fit is not announced."""
        return [index for index in self.announced if index in self.waiting]


@dataclass
class Dispatcher:
    job: Job
    batch: Batch
    schedule: Schedule
    crew: Crew
    listener: Listener
    work: FitCounts
    fit_timeout: float | None
    retries: deque[TaskMessage] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self._assignments: dict[Worker, _Assignment] = {}
        self._culprits: set[int] = set()
        self._n_false_starts = 0

    def run(self, deadline: float = math.inf) -> bool:
        """Returns whether all the work was done by the deadline. No worker is left busy."""
        try:
            while demand := len(self.schedule) + len(self.retries) + len(self._assignments):
                if monotonic() >= deadline:
                    return self._wind_up()
                self._hand_out(demand)
                self.crew.inbox.wait()
                now = monotonic()  # before the events are read, so that a slow listener makes nobody late
                for worker, event in self.crew.inbox.drain():
                    self._handle(worker, event)
                self._stop_the_late(now)
        except KeyboardInterrupt:
            self._wind_up()
            raise
        finally:
            self._stop_all()
        return True

    def _wind_up(self) -> bool:
        """Stop the workers and keep what they had finished. Returns whether that was everything."""
        self._stop_all()
        for worker, event in self.crew.inbox.drain():
            if isinstance(event, Finished):
                self._handle(worker, event)
        is_cut_short = any(assignment.waiting for assignment in self._assignments.values())
        self._assignments.clear()
        return not (is_cut_short or self.retries or len(self.schedule))

    def _stop_all(self) -> None:
        for worker in self._assignments:
            worker.stop()

    def _hand_out(self, demand: int) -> None:
        for worker in self.crew.idle(self._assignments, demand):
            if (task := self._next_task(worker)) is None:
                return
            self._assignments[worker] = _Assignment(task, dict.fromkeys(task.unit.candidates))
            worker.start(task)

    def _next_task(self, worker: Worker) -> TaskMessage | None:
        if self.retries:
            return self.retries.popleft()
        if (unit := self.schedule.take(worker.name)) is None:
            return None
        if not (culprits := [index for index in unit.candidates if index in self._culprits]):
            return TaskMessage(unit)
        self.schedule.release(worker.name)
        self._requeue(unit, culprits, self.crew.strikes_to_blame)  # each has cost a worker on another fold
        return self.retries.popleft()

    def _handle(self, worker: Worker, event: Event) -> None:
        if (assignment := self._assignments.get(worker)) is None:
            return  # the last words of a worker that was stopped
        match event:
            case Finished(candidate, outcome):
                self._finish(assignment, candidate, outcome)
            case Started(candidates):
                assignment.announced = candidates
                self.schedule.note_last_step(worker.name)
                self.listener.started(assignment.task.unit.fold, candidates)
            case Began():
                self._n_false_starts = 0
            case Done(work, seconds):
                del self._assignments[worker]
                self.work.add(work)
                self.schedule.learn(worker.name, seconds, assignment.seconds_alone)
            case Raised(error, traceback):
                del self._assignments[worker]
                raise_again(error, traceback)
            case Died(cause):
                self._lose(worker, "crash", f"The worker {cause}.")
        assignment.last_heard = monotonic()

    def _finish(self, assignment: _Assignment, candidate: int, outcome: FitResult) -> None:
        if candidate not in assignment.waiting:
            return  # a cluster may tell of it twice
        del assignment.waiting[candidate]
        assignment.seconds_alone[candidate] = outcome.fit_seconds + outcome.score_seconds
        if outcome.failures and outcome.failures[0].stage in ("crash", "timeout"):
            self._culprits.add(candidate)
        self.listener.finished(assignment.task.unit.fold, candidate, outcome)

    def _stop_the_late(self, now: float) -> None:
        if self.fit_timeout is None or self.crew.keeps_time:
            return
        for worker, assignment in list(self._assignments.items()):
            if assignment.last_heard is not None and now - assignment.last_heard > self.fit_timeout:
                worker.stop()
                self._lose(worker, "timeout", f"The fit timed out after fit_timeout={self.fit_timeout:g} seconds.")

    def _lose(self, worker: Worker, stage: Stage, message: str) -> None:
        assignment = self._assignments.pop(worker)
        self.schedule.release(worker.name)
        task, waiting = assignment.task, list(assignment.waiting)
        if not waiting:
            return
        if assignment.last_heard is None:
            self._start_again(task, message)
        elif task.strikes >= self.crew.strikes_to_blame or (stage == "timeout" and self._is_own_fit(assignment)):
            culprit = (assignment.running or waiting)[0]
            self._blame(assignment, culprit, stage, message)
            self._requeue(task.unit.part(list(assignment.waiting)), [], 0)
        else:
            self._requeue(task.unit.part(waiting), assignment.running or waiting, task.strikes + 1)

    def _start_again(self, task: TaskMessage, message: str) -> None:
        self._n_false_starts += 1
        if self._n_false_starts >= _MOST_FALSE_STARTS * self.crew.size:
            raise TerminatedWorkerError(
                f"Workers keep dying before they fit anything. {message} Check that there is enough memory "
                "for the data in each worker, or lower n_jobs."
            )
        self.retries.appendleft(task)

    def _is_own_fit(self, assignment: _Assignment) -> bool:
        """Whether the running fit is one candidate's ordinary fit, which a retry would only repeat."""
        if len(running := assignment.running) != 1:
            return False
        return self.job.why_unshared is not None or self.batch.plan.candidates[running[0]].route[-1].rule is None

    def _requeue(self, unit: Task, suspects: Sequence[int], strikes: int) -> None:
        cleared = sorted(set(unit.candidates) - set(suspects))
        self.retries.extend([TaskMessage(unit.part(cleared))] if cleared else [])
        self.retries.extend(TaskMessage(replace(unit.part([index]), alone=True), strikes) for index in suspects)
        if suspects and not unit.alone:
            self.work.declined[_RETRIED] += len(suspects)

    def _blame(self, assignment: _Assignment, candidate: int, stage: Stage, message: str) -> None:
        details = f"{message} Parameters: {dict(self.batch.plan.candidates[candidate].params)}\n"
        if self.job.raise_errors:
            error = TimeoutError if stage == "timeout" else TerminatedWorkerError
            raise error(f"Candidate {candidate} failed on fold {assignment.task.unit.fold}. {details.strip()}")
        seconds = monotonic() - (assignment.last_heard or monotonic())
        self._finish(
            assignment, candidate, FitResult(fit_seconds=seconds, failures=(FitFailure(stage, message, details),))
        )


def raise_again(error: BaseException, traceback: str) -> None:
    if traceback:
        raise error from RemoteTraceback(f"\n{traceback}")
    raise error
