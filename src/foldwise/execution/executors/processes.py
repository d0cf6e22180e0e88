"""The workers of one search on this machine: processes, and threads of the caller."""

import os
import pickle
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property, partial

from joblib.externals.loky.process_executor import TerminatedWorkerError

from foldwise.execution.executors import pool
from foldwise.execution.executors.backend_policy import Staffing
from foldwise.execution.executors.events import Inbox, TaskMessage, Worker
from foldwise.execution.executors.shared_memory import Parcel, wrap
from foldwise.execution.executors.snapshot import loaded_modules
from foldwise.execution.executors.threads import ThreadWorker
from foldwise.execution.executors.worker_config import WorkerConfig
from foldwise.execution.executors.worker_main import Briefing, Order
from foldwise.execution.fit_warnings import listening
from foldwise.execution.resources import Threads, memory_budget
from foldwise.execution.runner import Runner
from foldwise.execution.task import Batch
from foldwise.execution.workload import Workload
from foldwise.planning import Job

_MOST_FAILED_BOOTS = 3
_SECONDS_TO_UNWIND = 0.2


class ProcessWorker:
    """A process, for the length of one search."""

    def __init__(self, crew: "LocalCrew", process: pool.Process) -> None:
        self.name = object()
        self.process = process
        self.is_stopped = False
        self._crew = crew
        self._batch: Parcel | None = None
        process.deliver = partial(crew.inbox.post, self)

    def start(self, task: TaskMessage) -> None:
        if self._batch is None:
            self.process.send(self._crew.briefing)
        batch = self._crew.batch_parcel()
        new_batch = None if batch is self._batch else batch
        self.process.send(Order(task.unit, new_batch, self._crew.is_watchful, self._crew.thread_ceiling))
        self._batch = batch

    def stop(self) -> None:
        self.is_stopped = True
        self.process.kill()


class LocalCrew:
    strikes_to_blame = 1
    keeps_time = False

    def __init__(self, job: Job, habits: WorkerConfig, staffing: Staffing) -> None:
        self.inbox, self.size = Inbox(), staffing.size
        self._job, self._habits = job, habits
        self._staffing = staffing
        self._memory = memory_budget() // self.size
        self._keeps_warm = pool.keep_warm_seconds() > 0
        self._threads: list[ThreadWorker] = []
        self._processes: list[ProcessWorker] = []
        self._lost: list[pool.Process] = []
        self._can_use_processes = True
        self._lifetime = ExitStack()
        self._batch_lifetime = self._lifetime.enter_context(ExitStack())
        self._parcel: tuple[Batch, Parcel] | None = None

    @contextmanager
    def working_on(self, batch: Batch, traits: Workload) -> Iterator[None]:
        self._batch, self._is_limited = batch, False
        self.thread_ceiling = None if self.size == 1 else traits.inner_threads(self.size)
        with ExitStack() as self._limits, self._staffing.working_on(traits), listening():
            if self.size == 1 or not traits.has_tiny_data:
                self._limit_own_threads()
            if self._processes:
                self._prepare_for_processes()
            try:
                yield
            finally:
                self._await_stopped_threads(traits)

    def close(self, is_clean: bool) -> None:
        """Processes stay warm only after a search that ran to its end and lost none of them."""
        self._forget_the_dead()
        for thread in self._threads:
            thread.dismiss()
        processes = [worker.process for worker in self._processes]
        # A module that patches a library does so in the worker too, where nothing undoes it.
        if is_clean and self._keeps_warm and not self._lost and not self._habits.patches:
            for process in processes:
                process.retire()
        else:
            pool.end(processes + self._lost)
            pool.end_idle()
        self._lifetime.close()
        self._threads, self._processes, self._lost, self._parcel = [], [], [], None

    def idle(self, busy: Collection[Worker], demand: int) -> Iterator[Worker]:
        self._forget_the_dead()
        self._check_that_processes_start()
        self._staffing.watch_threads(sum(thread in busy for thread in self._threads))
        self._hire_processes(min(demand, self.size))
        booted = [worker for worker in self._processes if worker.process.is_booted and not worker.process.death]
        threads = self._hire_threads(min(self._staffing.n_threads(), self.size - len(booted), demand))
        workers: list[Worker] = [*threads, *booted]
        yield from [worker for worker in workers if worker not in busy][: self.size - len(busy)]

    @property
    def is_watchful(self) -> bool:
        return self._staffing.expects_trouble

    @cached_property
    def briefing(self) -> Briefing:
        self._habits = self._habits.with_patches()
        parcel = wrap((self._job, self._habits), self._lifetime)
        variables = dict(os.environ) | self._share.as_variables()
        return Briefing(parcel, self._memory, list(sys.path), os.getcwd(), variables, loaded_modules())

    def batch_parcel(self) -> Parcel:
        if self._parcel is None or self._parcel[0] is not self._batch:
            self._batch_lifetime.close()
            self._parcel = self._batch, wrap(self._batch, self._batch_lifetime)
        return self._parcel[1]

    @cached_property
    def _share(self) -> Threads:
        return Threads.for_one_of(self.size)

    def _hire_threads(self, number: int) -> list[ThreadWorker]:
        if number > 1:
            self._limit_own_threads()
        while len(self._threads) < number:
            self._threads.append(ThreadWorker(Runner(self._job, self._memory), self.inbox, self._thread_setting))
        for thread in self._threads:
            thread.batch = self._batch
        return self._threads[: max(number, 0)]

    def _await_stopped_threads(self, traits: Workload) -> None:
        """A fit that is left to end in the background must not share a random generator with the refit."""
        is_harmless = traits.is_thread_safe or sys.exc_info()[0] is not None
        for thread in self._threads:
            if thread.is_stopped:
                thread.wait(_SECONDS_TO_UNWIND if is_harmless else self._staffing.patience)

    def _limit_own_threads(self) -> None:
        if not self._is_limited and not self._staffing.needs_processes:
            self._limits.enter_context(self._share.limit_blas())
            self._is_limited = True

    @contextmanager
    def _thread_setting(self) -> Iterator[None]:
        limit = self._share.limit_openmp() if self._is_limited else nullcontext()
        with limit, self._habits.in_thread(self.thread_ceiling):
            yield

    def _hire_processes(self, most: int) -> None:
        before = len(self._processes)
        if before >= most or not (self._can_use_processes or self._staffing.needs_processes):
            return
        if pool.n_warm() and self._staffing.welcomes_warm_processes:
            warm = pool.take_warm(self._share.as_variables(), most - before)
            self._processes += [ProcessWorker(self, process) for process in warm]
        for _ in range(min(self._staffing.n_processes(), most) - len(self._processes)):
            self._processes.append(ProcessWorker(self, pool.Process(self._share.as_variables())))
        if len(self._processes) > before:
            self._prepare_for_processes()

    def _prepare_for_processes(self) -> None:
        self._staffing.is_aided = True
        self._limit_own_threads()
        try:
            _ = self.briefing, self.batch_parcel()  # packed while the processes start
        except (pickle.PicklingError, OSError) as error:
            self._do_without_processes(error)

    def _check_that_processes_start(self) -> None:
        deaths = [process.death for process in self._lost if process.death and not process.is_booted]
        if len(deaths) >= _MOST_FAILED_BOOTS and not any(worker.process.is_booted for worker in self._processes):
            message = f"Worker processes do not start: the last one {deaths[-1].cause}. Its output may say why."
            self._do_without_processes(TerminatedWorkerError(message))

    def _do_without_processes(self, reason: Exception) -> None:
        if self._staffing.needs_processes:
            raise reason
        for worker in self._processes:
            worker.stop()
        self._can_use_processes = False
        self._forget_the_dead()

    def _forget_the_dead(self) -> None:
        dead = [worker for worker in self._processes if worker.is_stopped or worker.process.death]
        self._processes = [worker for worker in self._processes if worker not in dead]
        self._lost += [worker.process for worker in dead]
