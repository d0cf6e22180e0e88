"""The caller's settings, which a worker adopts so that fits behave there as they would here."""

import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from joblib import cpu_count, parallel_config
from joblib.parallel import SequentialBackend, get_active_backend
from sklearn import config_context, get_config

from foldwise.compat.config import changed_pandas_options, pandas_options
from foldwise.compat.threads import fork_safe_lock
from foldwise.execution.fit_warnings import listening
from foldwise.execution.workers.inner_loops import FewThreads
from foldwise.execution.workers.patches import Patch, Surroundings, applying, find_patches
from foldwise.execution.workers.pickling import dump
from foldwise.rules.refusals import logger

_MODEL_LIBRARIES = ("foldwise", "sklearn", "imblearn", "xgboost", "lightgbm")
_one_at_a_time = fork_safe_lock()


@dataclass(frozen=True)
class WorkerConfig:
    sklearn_config: Mapping[str, Any]
    float_errors: Mapping[str, Any]
    n_cores: int
    """What an estimator's `n_jobs=-1` means."""
    default_n_jobs: int | None
    """What its `n_jobs=None` means."""
    local_backend: str | None
    """joblib's name for the backend of its loops, unless they go to processes."""
    filters: Sequence[tuple[str | None, bytes]] | None = None
    """Pickled warning filters, each with the module without which it has no use."""
    versions: Mapping[str, str] = field(default_factory=dict)
    pandas_options: Mapping[str, Any] = field(default_factory=dict)
    patches: Sequence[Patch] = ()
    surroundings: Surroundings | None = None

    @classmethod
    def of_caller(cls) -> Self:
        """For a thread of the calling process."""
        backend, n_jobs = get_active_backend()
        default_n_jobs = None if n_jobs == backend.default_n_jobs else n_jobs  # a cluster's default is for the search
        local = "sequential" if isinstance(backend, SequentialBackend) else "threading"
        local_backend = local if getattr(backend, "uses_threads", False) else None
        return cls(get_config(), np.geterr(), cpu_count(), default_n_jobs, local_backend)

    @classmethod
    def for_process(cls) -> Self:
        config = replace(cls.of_caller(), filters=list(_pickled_filters()), versions=_versions())
        return replace(config, pandas_options=changed_pandas_options(), patches=find_patches())

    def for_host(self, has_user_code: bool) -> Self:
        """For a process that somebody else started."""
        return replace(self, surroundings=Surroundings.of_caller()) if has_user_code or self.patches else self

    @contextmanager
    def in_thread(self, thread_share: int | None) -> Iterator[None]:
        """Adopt the settings that Python keeps for each thread."""
        backend: str | FewThreads | None = self.local_backend
        if thread_share is not None and backend != "sequential":
            backend = FewThreads(thread_share, self.n_cores, stands_for_processes=backend is None)
        inner_loops = parallel_config(n_jobs=self.default_n_jobs, **{"backend": backend} if backend else {})
        with inner_loops, config_context(**self.sklearn_config), np.errstate(**self.float_errors):
            yield

    @contextmanager
    def in_process(self, thread_share: int | None) -> Iterator[None]:
        _check_versions(self.versions)
        with (
            self.surroundings.adopted() if self.surroundings else nullcontext(),
            applying(self.patches),
            pandas_options(self.pandas_options),
            listening(None if self.filters is None else list(_unpickled(self.filters))),
            self.in_thread(thread_share),
        ):
            yield

    @contextmanager
    def on_host(self, thread_share: int, is_thread_safe: bool) -> Iterator[None]:
        """As `in_process`, where other threads may be running tasks too."""
        may_overlap = is_thread_safe and not (self.surroundings or self.pandas_options)
        with nullcontext() if may_overlap else _one_at_a_time, self.in_process(thread_share):
            yield


def _pickled_filters() -> Iterator[tuple[str | None, bytes]]:
    """The caller shows the warnings through its own filters, so a worker needs all of them only if one raises."""
    raises = any(action == "error" for action, *_ in warnings.filters)
    for entry in list(warnings.filters):
        try:
            yield None if raises else getattr(entry[2], "__module__", None), dump(entry)[0]
        except Exception as error:
            (logger.warning if raises else logger.debug)("Workers do without the warning filter %r: %r", entry, error)


def _unpickled(filters: Sequence[tuple[str | None, bytes]]) -> Iterator[Any]:
    """A filter's category may come from a library that takes seconds to import, or is not installed here."""
    for module, entry in filters:
        if module is None or module in sys.modules:
            with suppress(Exception):
                yield pickle.loads(entry)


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
