"""Hand out the tasks of one batch, take in their results, and decide what a lost worker means.

When a worker crashes or overruns `fit_timeout`, the candidates of the running fit are tried again, each alone, and
the rest of the task together. A candidate that is lost when alone has failed.
"""

import math
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from time import monotonic

from joblib.externals.loky.process_executor import TerminatedWorkerError

from foldwise.execution.fit_results import FitFailure, FitResult
from foldwise.execution.task import Batch, Listener, Task
from foldwise.execution.task_queue import TaskQueue
from foldwise.execution.workload import Workload
from foldwise.rules.fit_counts import FitCounts
from foldwise.rules.refusals import Refusal

_RETRIED = Refusal("a candidate", "a worker was lost or overran `fit_timeout`, so it was tried alone")
_MOST_FAILED_STARTS = 3  # for each worker


class RemoteTraceback(Exception):
    """Where in a worker an error was raised."""


@dataclass(eq=False)
class Scheduler:
    """Only the caller's thread uses it."""

    batch: Batch
    workload: Workload
    queue: TaskQueue
    listener: Listener
    counts: FitCounts
    deadline: float = math.inf
    running: dict[Hashable, "RunningTask"] = field(default_factory=dict)
    """By worker."""
    retries: deque[tuple[Task, float]] = field(default_factory=deque)
    """Each with the number of workers that its one candidate has cost."""
    fatal: set[int] = field(default_factory=set)
    """The candidates that have crashed or timed out on some fold."""
    n_failed_starts: int = 0

    def __len__(self) -> int:
        """The most workers that the remaining work could occupy."""
        return len(self.queue) + len(self.retries) + len(self.running)

    def goes_on(self) -> bool:
        return len(self) > 0 and monotonic() < self.deadline

    @property
    def is_complete(self) -> bool:
        return not (len(self.queue) or self.retries or any(running.waiting for running in self.running.values()))

    def take(self, worker: Hashable) -> "RunningTask | None":
        """The next task for an idle worker."""
        if not self.retries and (task := self.queue.take(worker)):
            if self.fatal.isdisjoint(task.candidates):
                return self.assign(worker, task)
            self.queue.release(worker)
            self.retry(task, sorted(self.fatal.intersection(task.candidates)), n_losses=math.inf)
        return self.assign(worker, *self.retries.popleft()) if self.retries else None

    def assign(self, worker: Hashable, task: Task, n_losses: float = 0) -> "RunningTask":
        running = self.running[worker] = RunningTask(self, worker, task, n_losses)
        return running

    def retry(self, task: Task, suspects: Sequence[int] = (), n_losses: float = 0) -> None:
        """Each suspect alone, and the task's other candidates together."""
        if others := sorted(set(task.candidates) - set(suspects)):
            self.retries.append((task.part(others), 0))
        self.retries.extend((replace(task.part([index]), alone=True), n_losses) for index in suspects)
        if suspects and not task.alone:
            retried = FitCounts()
            for _ in suspects:
                retried.count_declined(_RETRIED)
            self.counts.add(retried)

    def count_failed_start(self, how: str) -> None:
        """A worker was lost before it could fit anything, which is no candidate's doing."""
        self.n_failed_starts += 1
        if self.n_failed_starts >= _MOST_FAILED_STARTS * self.queue.n_workers:
            raise TerminatedWorkerError(
                f"Workers keep dying before they fit anything. The last one {how}. Its output may say why. "
                "Check that there is enough memory for the data in each worker, or lower n_jobs."
            )


class RunningTask:
    """A task in a worker's hands. It is the runner's listener, or gets the calls that a `RemoteListener` sends."""

    def __init__(self, scheduler: Scheduler, worker: Hashable, task: Task, n_losses: float) -> None:
        self.task, self.n_losses = task, n_losses
        self.waiting = dict.fromkeys(task.candidates)
        self.last_heard = math.inf
        """When the worker last reported. Infinite until it has begun."""
        self._scheduler, self._worker = scheduler, worker
        self._announced: Sequence[int] = ()
        self._seconds_alone: dict[int, float] = {}

    def began(self) -> None:
        """The worker has all that it needs, so time and crashes now count against the candidates."""
        self.last_heard, self._scheduler.n_failed_starts = monotonic(), 0

    def started(self, fold: int, candidates: Sequence[int]) -> None:
        self._announced = candidates
        self._scheduler.queue.note_last_step(self._worker)
        self._scheduler.listener.started(fold, candidates)
        self.last_heard = monotonic()

    def finished(self, fold: int, candidate: int, result: FitResult) -> None:
        del self.waiting[candidate]
        self._seconds_alone[candidate] = result.fit_seconds + result.score_seconds
        if result.failures and result.failures[0].stage in ("crash", "timeout"):
            self._scheduler.fatal.add(candidate)
        self._scheduler.listener.finished(fold, candidate, result)
        self.last_heard = monotonic()

    def done(self, counts: FitCounts, seconds: float) -> None:
        del self._scheduler.running[self._worker]
        self._scheduler.counts.add(counts)
        self._scheduler.queue.learn(self._worker, seconds, self._seconds_alone)

    def raised(self, error: BaseException, traceback: str = "") -> None:
        """The traceback comes as text if the error has left its process."""
        if traceback:
            raise error from RemoteTraceback(f"\n{traceback}")
        raise error

    def crashed(self, how: str, signal_name: str = "", most_losses: int = 1) -> None:
        """`how` ends a sentence that starts "The worker". A candidate may cost `most_losses` workers unblamed."""
        if self.last_heard < math.inf:
            failure = FitFailure("crash", f"The worker {how}.", "", cause=signal_name)
            self._end_early(failure, is_to_blame=self.n_losses >= most_losses)
        else:
            self._release()
            self._scheduler.count_failed_start(how)
            self._scheduler.retries.appendleft((self.task, self.n_losses))

    def timed_out(self, fit_timeout: float) -> None:
        failure = FitFailure("timeout", f"The fit timed out after fit_timeout={fit_timeout:g} seconds.", "")
        self._end_early(failure, is_to_blame=self.n_losses > 0 or self._is_ordinary_fit())

    def _end_early(self, failure: FitFailure, is_to_blame: bool) -> None:
        self._release()
        suspects = self._being_fitted() or list(self.waiting)
        if is_to_blame and suspects:
            self._fail(suspects[0], failure)
        self._scheduler.retry(self.task.part(list(self.waiting)), () if is_to_blame else suspects, self.n_losses + 1)

    def _release(self) -> None:
        del self._scheduler.running[self._worker]
        self._scheduler.queue.release(self._worker)

    def _being_fitted(self) -> list[int]:
        """The candidates of the fit that was last announced. A leading step's fit is not announced."""
        return [index for index in self._announced if index in self.waiting]

    def _is_ordinary_fit(self) -> bool:
        """Whether the running fit is one candidate's own, which a retry would only repeat."""
        if len(fitted := self._being_fitted()) != 1:
            return False
        last_step = self._scheduler.batch.plan.candidates[fitted[0]].route[-1]
        return self._scheduler.workload.job.why_unshared is not None or last_step.rule is None

    def _fail(self, candidate: int, failure: FitFailure) -> None:
        details = f"{failure.message} Parameters: {dict(self._scheduler.batch.plan.candidates[candidate].params)}"
        if self._scheduler.workload.job.raise_errors:
            error = TimeoutError if failure.stage == "timeout" else TerminatedWorkerError
            raise error(f"Candidate {candidate} failed on fold {self.task.fold}. {details}")
        failure, seconds = replace(failure, details=f"{details}\n"), monotonic() - self.last_heard
        self.finished(self.task.fold, candidate, FitResult(fit_seconds=seconds, failures=(failure,)))
