"""The settings of scikit-learn, joblib and NumPy as they are before anybody changes them."""

import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import reduce
from importlib import import_module
from itertools import chain
from operator import getitem
from typing import Any

import numpy as np
from joblib import parallel_config
from sklearn import config_context
from sklearn._config import _global_config  # `set_config` changes only a thread's copy of these values

_PANDAS_SECTIONS = ("mode.", "future.", "compute.")
_is_silent = ContextVar("is_silent", default=False)


@contextmanager
def default_settings() -> Iterator[None]:
    """For this thread alone, with its warnings ignored."""
    with (
        config_context(**_global_config),
        parallel_config("sequential"),
        np.errstate(all="ignore"),
        _ignoring_own_warnings(),
    ):
        yield


class _MatchesWhileSilent(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_silent.get()


class _SilencedWarning(Warning, metaclass=_MatchesWhileSilent):
    """As a filter's category, it stands for every warning of a thread within `default_settings`."""


@contextmanager
def _ignoring_own_warnings() -> Iterator[None]:
    """`catch_warnings` would also silence the fits in other threads, even those that a filter should fail."""
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", None, _SilencedWarning, None, 0))
    token = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(token)
        with suppress(ValueError):  # another thread has reset the filters
            filters.remove(entry)


def changed_pandas_options() -> dict[str, Any]:
    """Those that can change a result, and differ from their defaults."""
    if (config := sys.modules.get("pandas._config.config")) is None:
        return {}
    options = {key: option for key, option in config._registered_options.items() if key.startswith(_PANDAS_SECTIONS)}
    values = {key: reduce(getitem, key.split("."), config._global_config) for key in options}
    return {key: value for key, value in values.items() if value != options[key].defval}


def pandas_options(options: Mapping[str, Any]) -> AbstractContextManager[object]:
    return import_module("pandas").option_context(*chain(*options.items())) if options else nullcontext()
