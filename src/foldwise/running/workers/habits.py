"""The caller's settings, which a worker adopts so that fits behave there as they would here."""

import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config

from foldwise.running.notices import listening
from foldwise.running.resources import capping_joblib
from foldwise.running.workers.pickling import dumps


@dataclass(frozen=True)
class Habits:
    config: Mapping[str, Any]
    float_errors: Mapping[str, Any]
    filters: tuple[Any, ...]

    @classmethod
    def of_caller(cls) -> Self:
        return cls(get_config(), np.geterr(), tuple(warnings.filters))

    @contextmanager
    def in_thread(self, thread_ceiling: int | None) -> Iterator[None]:
        """Adopt those that Python keeps for each thread."""
        with config_context(**self.config), np.errstate(**self.float_errors), capping_joblib(thread_ceiling):
            yield

    @contextmanager
    def in_process(self, thread_ceiling: int | None) -> Iterator[None]:
        with listening(self.filters), self.in_thread(thread_ceiling):
            yield

    def __reduce__(self) -> tuple[Any, ...]:
        # The caller shows the warnings through its own filters, so a worker needs them only to raise.
        raises = any(action == "error" for action, *_ in self.filters)
        return _rebuild, (self.config, self.float_errors, raises, list(self._pickled_filters()))

    def _pickled_filters(self) -> Iterator[tuple[str, bytes]]:
        for entry in self.filters:
            with suppress(Exception):
                yield getattr(entry[2], "__module__", "builtins"), dumps(entry)


def _rebuild(config: Any, float_errors: Any, raises: bool, pickled: list[tuple[str, bytes]]) -> Habits:
    """A filter's category may come from a library that takes seconds to import, or is not installed here."""
    filters = []
    for module, entry in pickled:
        if raises or module in sys.modules:
            with suppress(Exception):
                filters.append(pickle.loads(entry))
    return Habits(config, float_errors, tuple(filters))
