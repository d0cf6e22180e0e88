"""The caller's settings, which a worker adopts so that fits behave there as they would here."""

import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from joblib import cpu_count, parallel_config
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from foldwise.running.notices import listening
from foldwise.running.resources import FewThreads
from foldwise.running.workers.patches import Patch, Surroundings, applying, find_patches
from foldwise.running.workers.pickling import dump


@dataclass(frozen=True)
class Habits:
    config: Mapping[str, Any]
    float_errors: Mapping[str, Any]
    n_cores: int
    """What an estimator's `n_jobs=-1` means."""
    default_n_jobs: int | None
    """What its `n_jobs=None` means."""
    filters: tuple[Any, ...]
    patches: Sequence[Patch] = ()
    surroundings: Surroundings | None = None

    @classmethod
    def of_caller(cls) -> Self:
        backend, n_jobs = get_active_backend()
        default_n_jobs = None if n_jobs == backend.default_n_jobs else n_jobs  # a cluster's default is for the search
        return cls(get_config(), np.geterr(), cpu_count(), default_n_jobs, tuple(warnings.filters))

    def with_patches(self) -> Self:
        """For another process."""
        return replace(self, patches=self.patches or find_patches())

    def for_host(self, has_user_code: bool) -> Self:
        """For a process that is not ours."""
        habits = self.with_patches()
        return replace(habits, surroundings=Surroundings.of_caller()) if has_user_code or habits.patches else habits

    @contextmanager
    def in_thread(self, thread_ceiling: int | None) -> Iterator[None]:
        """Adopt those that Python keeps for each thread."""
        cap = {} if thread_ceiling is None else {"backend": FewThreads(thread_ceiling, self.n_cores)}
        inner_loops = parallel_config(n_jobs=self.default_n_jobs, **cap)
        with inner_loops, config_context(**self.config), np.errstate(**self.float_errors):
            yield

    @contextmanager
    def in_process(self, thread_ceiling: int | None) -> Iterator[None]:
        surroundings = self.surroundings.adopted() if self.surroundings else nullcontext()
        with surroundings, applying(self.patches), listening(self.filters), self.in_thread(thread_ceiling):
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        # The caller shows the warnings through its own filters, so a worker needs them only to raise.
        raises = any(action == "error" for action, *_ in self.filters)
        settings = self.config, self.float_errors, self.n_cores, self.default_n_jobs
        return _rebuild, (settings, raises, list(self._pickled_filters()), self.patches, self.surroundings)

    def _pickled_filters(self) -> Iterator[tuple[str, bytes]]:
        for entry in self.filters:
            with suppress(Exception):
                yield getattr(entry[2], "__module__", "builtins"), dump(entry)[0]


def _rebuild(
    settings: tuple[Any, Any, int, int | None], raises: bool, pickled: list[tuple[str, bytes]], *changes: Any
) -> Habits:
    """A filter's category may come from a library that takes seconds to import, or is not installed here."""
    filters = []
    for module, entry in pickled:
        if raises or module in sys.modules:
            with suppress(Exception):
                filters.append(pickle.loads(entry))
    return Habits(*settings, tuple(filters), *changes)
