"""Pickle for another interpreter, and note which of the user's code the pickle refers to."""

import io
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache, update_wrapper
from importlib import import_module
from pickle import PickleBuffer
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from foldwise.utils.libraries import is_users

LARGE_BYTES = 2**18

_FUNCTION_STATE = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__", "__dict__")
_CACHED_FUNCTION = type(lru_cache(len))
_LOCK_MAKERS: dict[type, Any] = {type(make()): make for make in (threading.Lock, threading.RLock)}


@dataclass
class References:
    modules: dict[str, ModuleType] = field(default_factory=dict)
    """The user's modules that a pickle refers to, or that its code may import."""
    names: set[str] = field(default_factory=set)
    """The globals and attributes that it refers to, or that its code may read."""
    held: set[str] = field(default_factory=set)
    """The modules that it holds as values, so that its code can reach any attribute of theirs."""

    def add_module(self, name: str) -> None:
        """With the packages that it is in."""
        if name not in self.modules and (module := users_module(name)):
            self.modules[name] = module
            self.add_module(name.rpartition(".")[0])


def users_module(name: object) -> ModuleType | None:
    """A loaded module of the user's, written in Python. Not `__main__`, whose code cloudpickle sends by value."""
    module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
    if not isinstance(module, ModuleType) or module is sys.modules["__main__"] or not is_users(module):
        return None
    return None if str(vars(module).get("__file__")).endswith((".so", ".pyd")) else module


def is_users_function(function: FunctionType) -> bool:
    """By where it was written, since `functools.wraps` gives it another's `__module__`."""
    home = sys.modules.get(function.__globals__.get("__name__", ""))
    return isinstance(home, ModuleType) and is_users(home)


def dump(
    value: Any, is_small: Callable[[PickleBuffer], bool] | None = None, *, is_module_state: bool = False
) -> tuple[bytes, References]:
    """Buffers of which `is_small` says no are left out of the pickle.

    The user's functions go by name, unless `is_module_state`: that is what gives the names their meaning.
    """
    stream = io.BytesIO()
    pickler = _Pickler(stream, is_small, is_module_state)
    pickler.dump(value)
    return stream.getvalue(), pickler.references


def find(module: str, path: str = "") -> Any:
    """Unlike pickle's own look-up, it serves a module that was loaded by path."""
    found = sys.modules.get(module) or import_module(module)
    for name in filter(None, path.split(".")):
        found = getattr(found, name)
    return found


def is_at_home(value: Any) -> bool:
    """Whether a class's or function's name leads to it."""
    with suppress(AttributeError):
        return value.__module__ in sys.modules and find(value.__module__, value.__qualname__) is value
    return False


class _Pickler(cloudpickle.Pickler):
    def __init__(self, stream: io.BytesIO, is_small: Any, is_module_state: bool) -> None:
        super().__init__(stream, protocol=5, buffer_callback=is_small)
        self.references = References()
        self._is_module_state = is_module_state

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is np.memmap or (kind is np.ndarray and not value.flags.forc and value.nbytes >= LARGE_BYTES):
            # NumPy would put a strided view or a memmap into the pickle, of which every worker makes a copy.
            return np.array(value, order="K", copy=None if value.flags.forc else True).__reduce_ex__(5)
        if kind is FunctionType:
            return self._reduce_function(value)
        if kind is _CACHED_FUNCTION and (self._is_module_state or value.__module__ == "__main__"):
            if users_module(value.__module__) or value.__module__ == "__main__":
                return _make_cached, (value.__wrapped__, value.cache_parameters())
        elif kind is _CACHED_FUNCTION and self._is_users_by_name(value):
            return find, (value.__module__, value.__qualname__)
        elif kind is ModuleType and is_users(value) and value is not sys.modules["__main__"]:
            return self._reduce_module(value)
        elif issubclass(kind, type) and self._is_users_by_name(value):
            return _make_class, (value.__module__, value.__qualname__, kind, value.__bases__, _fixed_members(value))
        elif self._is_module_state and kind in _LOCK_MAKERS:
            return _LOCK_MAKERS[kind], ()
        elif kind is object and (place := self._place_of_marker(value)):
            return _make_marker, place
        elif kind is CodeType:
            self._note_code(value)
        return super().reducer_override(value)

    def _is_users_by_name(self, value: Any) -> bool:
        if not (users_module(getattr(value, "__module__", None)) and is_at_home(value)):
            return False
        self.references.add_module(value.__module__)
        self.references.names.update(value.__qualname__.split("."))
        return True

    def _reduce_function(self, function: FunctionType) -> Any:
        if not self._is_module_state and self._is_users_by_name(function):
            return find, (function.__module__, function.__qualname__)
        if not (is_users_function(function) or users_module(function.__module__)):
            return super().reducer_override(function)
        home = function.__globals__.get("__name__", "__main__")
        is_live = home != "__main__" and getattr(sys.modules.get(home), "__dict__", None) is function.__globals__
        if not (self._is_module_state and is_live):
            return self._dynamic_function_reduce(function)  # by value, whatever its name claims
        self.references.add_module(home)
        state = {name: getattr(function, name) for name in _FUNCTION_STATE}, dict(_cell_contents(function))
        return _make_function, (function.__code__, home), state, None, None, _fill_function

    def _reduce_module(self, module: ModuleType) -> Any:
        if sys.modules.get(module.__name__) is module:
            self.references.add_module(module.__name__)
            self.references.held.add(module.__name__)
            return find, (module.__name__,)
        state = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        return ModuleType, (module.__name__,), state

    def _note_code(self, code: CodeType) -> None:
        words = {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}
        self.references.names |= words
        for word in words:
            self.references.add_module(word if word in sys.modules else word.partition(".")[0])

    def _place_of_marker(self, marker: object) -> tuple[str, str] | None:
        """A global such as `MISSING = object()` is good for nothing but its identity."""
        for home, module in self.references.modules.items():
            for name, value in list(vars(module).items()):
                if value is marker:
                    return home, name
        return None


def _cell_contents(function: FunctionType) -> Iterator[tuple[int, Any]]:
    for place, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # not assigned yet
            yield place, cell.cell_contents


def _make_function(code: CodeType, home: str) -> FunctionType:
    return FunctionType(code, vars(find(home)), closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: Any, state: tuple[dict[str, Any], dict[int, Any]]) -> None:
    attributes, cells = state
    for name, value in attributes.items():
        setattr(function, name, value)
    for place, contents in cells.items():
        function.__closure__[place].cell_contents = contents


def _make_cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return update_wrapper(lru_cache(**options)(function), function)


def _make_marker(home: str, name: str) -> object:
    return vars(find(home)).setdefault(name, object())


def _fixed_members(cls: type) -> dict[str, Any]:
    """Those that cannot be set once the class exists."""
    if issubclass(cls, Enum):
        return {name: member.value for name, member in cls.__members__.items()}
    return {"__slots__": vars(cls)["__slots__"]} if "__slots__" in vars(cls) else {}


def _make_class(home: str, path: str, metaclass: type, bases: tuple[type, ...], members: dict[str, Any]) -> type:
    """The class of that name, or a new one if it is missing or built otherwise. The module's state fills it."""
    outer, _, name = path.rpartition(".")
    cls = getattr(owner := find(home, outer), name, None)
    # By identity, since under `foldwise.patch` a base may be one of our searches, which equals scikit-learn's.
    has_bases = isinstance(cls, type) and list(map(id, cls.__bases__)) == list(map(id, bases))
    if not (isinstance(cls, type) and has_bases and repr(_fixed_members(cls)) == repr(members)):
        body = {"__module__": home, "__qualname__": path} | members
        cls = types.new_class(name, bases, {"metaclass": metaclass}, lambda namespace: namespace.update(body))
        setattr(owner, name, cls)
    return cls
