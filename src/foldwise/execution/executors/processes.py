"""Tasks in our own worker processes, which may crash or be killed one by one."""

import os
import sys
from contextlib import ExitStack
from functools import cached_property
from multiprocessing.connection import wait
from time import monotonic

from joblib.parallel import LokyBackend, get_active_backend

from foldwise.execution.executors.base import Executor, SearchSetup
from foldwise.execution.resources import ThreadShare, memory_budget, usable_cores
from foldwise.execution.scheduler import Scheduler
from foldwise.execution.workers import pool
from foldwise.execution.workers.config import WorkerConfig
from foldwise.execution.workers.main import SearchStart, TaskOrder
from foldwise.execution.workers.messages import POLL_SECONDS
from foldwise.execution.workers.payload import Payload
from foldwise.execution.workers.snapshot import loaded_modules


class ProcessExecutor(Executor):
    def __init__(self, setup: SearchSetup, config: WorkerConfig | None = None) -> None:
        super().__init__(setup)
        if type(get_active_backend()[0]) is not LokyBackend:  # another backend's count may be that of a cluster
            self.n_workers = min(self.n_workers, usable_cores())
        self._config = config or setup.config
        self._variables = ThreadShare.for_one_of(self.n_workers).as_variables()
        self._keep_seconds = pool.keep_warm_seconds()
        self._workers: dict[pool.WorkerProcess, Payload | None] = {}
        """Each with the batch that it was last sent."""
        self._lost: list[pool.WorkerProcess] = []
        self._shared_files = ExitStack()

    def is_ready(self, may_start: bool) -> bool:
        """Whether a worker could take a task at once. Warm ones are taken, and new ones started if they may be."""
        self._add_workers(self.n_workers, may_start)
        return any(worker.has_started or worker.connection.poll() for worker in self._workers)

    def run(self, scheduler: Scheduler) -> None:
        self._add_workers(len(scheduler))  # they start while the data is packed
        with ExitStack() as shared_files:
            start, batch = self._search_start, Payload.mapped(scheduler.batch, shared_files)
            while scheduler.goes_on():
                self._add_workers(len(scheduler))
                self._hand_out(scheduler, start, batch)
                self._receive(scheduler)
            for worker in self._workers.keys() & scheduler.running.keys():
                self._drop(worker)

    def close(self, is_clean: bool) -> None:
        """Workers stay warm only after a search that ran to its end and lost none of them."""
        # A module that patches a library does so in the worker too, where nothing undoes it.
        if is_clean and self._keep_seconds and not self._lost and not self._config.patches:
            for worker in self._workers:
                worker.keep_warm(self._keep_seconds)
        else:
            pool.end_all([*self._workers, *self._lost])
        self._shared_files.close()

    @cached_property
    def _search_start(self) -> SearchStart:
        job = Payload.mapped((self.setup.job, self._config), self._shared_files)
        memory, variables = memory_budget() // self.n_workers, dict(os.environ) | self._variables
        return SearchStart(job, memory, list(sys.path), os.getcwd(), variables, loaded_modules())

    def _add_workers(self, n_wanted: int, may_start: bool = True) -> None:
        for _ in range(min(n_wanted, self.n_workers) - len(self._workers)):
            if worker := pool.take_warm(self._variables) or (may_start and pool.WorkerProcess(self._variables)):
                self._workers[worker] = None

    def _hand_out(self, scheduler: Scheduler, start: SearchStart, batch: Payload) -> None:
        workload = scheduler.workload
        expects_losses = bool(self.setup.fit_timeout or workload.has_user_code or self._lost)
        for worker, last_batch in self._workers.items():
            if worker.has_started and worker not in scheduler.running and (running := scheduler.take(worker)):
                thread_share = None if self.n_workers == 1 else workload.inner_threads(self.n_workers)
                news = None if last_batch else start, None if last_batch is batch else batch
                worker.send(TaskOrder(Payload.of(running.task), *news, expects_losses, thread_share))
                self._workers[worker] = batch

    def _receive(self, scheduler: Scheduler) -> None:
        ready = wait([worker.connection for worker in self._workers], POLL_SECONDS)
        now, fit_timeout = monotonic(), self.setup.fit_timeout  # now, so that a slow listener makes nobody late
        for worker in list(self._workers):
            running = scheduler.running.get(worker)
            if worker.connection in ready and (messages := worker.receive()) is not None:
                for message in messages:
                    message.deliver(scheduler.running[worker])
            elif worker.connection in ready or (worker.has_ended and not worker.connection.poll()):
                worker.wait_for_exit()  # in its own way, which says more than our signal
                self._drop(worker)
                worker.wait_for_exit()
                if running:
                    running.crashed(*worker.death)
                else:
                    scheduler.count_failed_start(worker.death.how)
            elif running and fit_timeout and now - running.last_heard > fit_timeout:
                self._drop(worker)
                running.timed_out(fit_timeout)

    def _drop(self, worker: pool.WorkerProcess) -> None:
        worker.kill()
        del self._workers[worker]
        self._lost.append(worker)
