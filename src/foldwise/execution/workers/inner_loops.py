"""An estimator's own joblib loops, within a worker's share of the cores and with the result that they give alone.

Two things can move that result. Some estimators divide their work by `n_jobs`, so they still see the number that they
asked for. And a task sent to a process works on copies, of a random generator for one, so here it gets copies too.
"""

import pickle
from collections.abc import Callable
from typing import Any

from joblib.parallel import FallbackToBackend, ThreadingBackend

from foldwise.execution.workers.pickling import dump

_SHARED_BYTES = 2**20  # joblib's `max_nbytes`


class FewThreads(ThreadingBackend):
    def __init__(self, share: int, n_cores: int, stands_for_processes: bool) -> None:
        super().__init__(nesting_level=1, inner_max_num_threads=share)
        self.share, self._n_cores, self._stands_for_processes = share, n_cores, stands_for_processes

    def effective_n_jobs(self, n_jobs: int | None) -> int:
        if n_jobs is not None and n_jobs < 0:
            return max(self._n_cores + 1 + n_jobs, 1)
        return int(super().effective_n_jobs(n_jobs))

    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **options: Any) -> int:
        asked = self.effective_n_jobs(n_jobs)
        wants_threads = options.get("prefer") == "threads" or options.get("require") == "sharedmem"
        if asked > 1 and self._stands_for_processes and not wants_threads:
            raise FallbackToBackend(_OnCopies(min(asked, self.share), self._n_cores, stands_for_processes=False))
        return int(super().configure(min(asked, self.share), parallel, **options))

    def get_nested_backend(self) -> tuple["FewThreads", None]:
        return FewThreads(1, self._n_cores, stands_for_processes=False), None


class _OnCopies(FewThreads):
    def configure(self, n_jobs: int | None = 1, parallel: Any = None, **options: Any) -> int:
        """joblib would bypass a backend that reported one thread."""
        self.parallel, self._n_jobs = parallel, self.share
        return max(self.share, 2)

    def submit(self, func: Callable[[], Any], callback: Any = None) -> Any:
        return super().submit(_copy_of(func), callback)


def _copy_of(task: Callable[[], Any]) -> Any:
    """Large arrays are shared, as joblib shares them among its processes."""
    shared: list[pickle.PickleBuffer] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes >= _SHARED_BYTES:
            shared.append(buffer)
        return not is_large

    return pickle.loads(dump(task, is_small)[0], buffers=shared)
