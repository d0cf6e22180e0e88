"""Pickle for a new interpreter, with the code that it could not import sent by value."""

import io
import os
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from importlib.machinery import ModuleSpec
from pickle import PickleBuffer
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from foldwise.basics.libraries import is_installed

LARGE_BYTES = 2**18

_registry_lock = threading.RLock()


def dumps(value: Any, is_small: Callable[[PickleBuffer], bool] | None = None) -> bytes:
    """Buffers of which `is_small` says no are left out of the pickle."""
    stream = io.BytesIO()
    with ExitStack() as registrations:
        _Pickler(stream, is_small, registrations).dump(value)
    return stream.getvalue()


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, is_small: Any, registrations: ExitStack) -> None:
        super().__init__(stream, protocol=5, buffer_callback=is_small)
        self._registrations = registrations
        self._modules_seen = {"__main__"}

    def reducer_override(self, value: Any) -> Any:
        """NumPy puts a strided view or a memmap into the pickle, of which every worker makes a copy."""
        kind = type(value)
        if kind is np.memmap or (kind is np.ndarray and not value.flags.forc and value.nbytes >= LARGE_BYTES):
            return np.array(value, order="K", copy=None if value.flags.forc else True).__reduce_ex__(5)
        if kind is FunctionType or issubclass(kind, type):
            self._meet(value.__module__)
        elif kind is ModuleType:
            self._meet(value.__name__)
        return super().reducer_override(value)

    def _meet(self, name: str) -> None:
        """cloudpickle has one list of modules to send by value, so ours are on it only during this pickle."""
        if not isinstance(name, str) or name in self._modules_seen:
            return
        self._modules_seen.add(name)
        if (module := sys.modules.get(name)) is None or not _is_out_of_reach(module):
            return
        self._registrations.enter_context(_registry_lock)
        if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)


def _is_out_of_reach(module: ModuleType) -> bool:
    """Whether its name leads to another file or to none, as when pytest or a plugin loader loads it by path."""
    path = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(path, str) or not path.endswith(".py") or is_installed(path):
        return False
    found = _file_behind(module.__name__)
    return found is None or os.path.realpath(found) != os.path.realpath(path)


def _file_behind(name: str) -> str | None:
    """The file that importing would load. `importlib.util.find_spec` would answer from `sys.modules`."""
    parts, folders, spec = name.split("."), None, None
    for depth in range(1, len(parts) + 1):
        if (spec := _find(".".join(parts[:depth]), folders)) is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    return spec.origin if spec else None


def _find(name: str, folders: Sequence[str] | None) -> ModuleSpec | None:
    for finder in sys.meta_path:
        with suppress(AttributeError, ImportError, KeyError):  # an old kind of finder, or a parent never imported
            if spec := finder.find_spec(name, folders):
                return spec
    return None
