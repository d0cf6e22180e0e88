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
from joblib.parallel import SequentialBackend, get_active_backend
from sklearn import config_context, get_config

from foldwise.execution.executors.inner_loops import FewThreads
from foldwise.execution.executors.patches import Patch, Surroundings, applying, find_patches
from foldwise.execution.executors.pickling import dump
from foldwise.execution.fit_warnings import listening

_MODEL_LIBRARIES = ("foldwise", "sklearn", "imblearn", "xgboost", "lightgbm")


@dataclass(frozen=True)
class WorkerConfig:
    config: Mapping[str, Any]
    float_errors: Mapping[str, Any]
    n_cores: int
    """What an estimator's `n_jobs=-1` means."""
    default_n_jobs: int | None
    """What its `n_jobs=None` means."""
    local_backend: str | None
    """joblib's name for the backend of its loops, unless they go to processes."""
    filters: tuple[Any, ...]
    versions: Mapping[str, str]
    patches: Sequence[Patch] | None = None
    """None until they are looked for, which takes a moment."""
    surroundings: Surroundings | None = None

    @classmethod
    def of_caller(cls) -> Self:
        backend, n_jobs = get_active_backend()
        default_n_jobs = None if n_jobs == backend.default_n_jobs else n_jobs  # a cluster's default is for the search
        local = "sequential" if isinstance(backend, SequentialBackend) else "threading"
        local_backend = local if getattr(backend, "uses_threads", False) else None
        return cls(
            get_config(), np.geterr(), cpu_count(), default_n_jobs, local_backend, tuple(warnings.filters), _versions()
        )

    def with_patches(self) -> Self:
        """For another process."""
        return replace(self, patches=find_patches()) if self.patches is None else self

    def for_host(self, has_user_code: bool) -> Self:
        """For a process that is not ours."""
        habits = self.with_patches()
        return replace(habits, surroundings=Surroundings.of_caller()) if has_user_code or habits.patches else habits

    @contextmanager
    def in_thread(self, thread_ceiling: int | None) -> Iterator[None]:
        """Adopt those that Python keeps for each thread."""
        backend: str | FewThreads | None = self.local_backend
        if thread_ceiling is not None and backend != "sequential":
            backend = FewThreads(thread_ceiling, self.n_cores, stands_for_processes=backend is None)
        inner_loops = parallel_config(n_jobs=self.default_n_jobs, **{"backend": backend} if backend else {})
        with inner_loops, config_context(**self.config), np.errstate(**self.float_errors):
            yield

    @contextmanager
    def in_process(self, thread_ceiling: int | None) -> Iterator[None]:
        _check_versions(self.versions)
        surroundings = self.surroundings.adopted() if self.surroundings else nullcontext()
        with surroundings, applying(self.patches or ()), listening(self.filters), self.in_thread(thread_ceiling):
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        # The caller shows the warnings through its own filters, so a worker needs them only to raise.
        raises = any(action == "error" for action, *_ in self.filters)
        settings = self.config, self.float_errors, self.n_cores, self.default_n_jobs, self.local_backend
        return _rebuild, (
            settings,
            raises,
            list(self._pickled_filters()),
            self.versions,
            self.patches,
            self.surroundings,
        )

    def _pickled_filters(self) -> Iterator[tuple[str, bytes]]:
        for entry in self.filters:
            with suppress(Exception):
                yield getattr(entry[2], "__module__", "builtins"), dump(entry)[0]


def _versions() -> dict[str, str]:
    """Of the model libraries that are loaded."""
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in _MODEL_LIBRARIES}
    return {name: version for name, version in found.items() if version}


def _check_versions(callers: Mapping[str, str]) -> None:
    """Scores are stored under the caller's versions."""
    for name, version in _versions().items():
        if callers.get(name, version) != version:
            raise ImportError(
                f"A worker has {name} {version}, but the calling process has {callers[name]}. Restart Python if you "
                "have upgraded it since, or install the same version where the workers run."
            )


def _rebuild(
    settings: tuple[Any, Any, int, int | None, str | None],
    raises: bool,
    pickled: list[tuple[str, bytes]],
    *changes: Any,
) -> WorkerConfig:
    """A filter's category may come from a library that takes seconds to import, or is not installed here."""
    filters = []
    for module, entry in pickled:
        if raises or module in sys.modules:
            with suppress(Exception):
                filters.append(pickle.loads(entry))
    return WorkerConfig(*settings, tuple(filters), *changes)
