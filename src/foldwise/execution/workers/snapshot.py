"""The user's modules as they are in the caller's memory, for a worker that would otherwise run the files.

The two differ after a setting made at run time, a monkeypatch, a reload, or an edit that was not reloaded.
The worker imports each module, for its side effects, and then replaces every global and class member whose
pickle differs from the caller's. So a module that nobody has touched stays as it was imported.
"""

import logging
import os
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import module_from_spec, spec_from_file_location
from types import ModuleType
from typing import Any, NamedTuple, Self
from uuid import uuid4

import numpy as np

from foldwise.compat.threads import fork_safe_lock
from foldwise.execution.resources import size_in_bytes
from foldwise.execution.workers.pickling import LARGE_BYTES, References, dump, find, is_at_home, users_module

_BOOKKEEPING = frozenset(
    {"__builtins__", "__cached__", "__file__", "__loader__", "__name__", "__package__", "__path__", "__spec__"}
    | {"__doc__", "__annotations__", "__warningregistry__", "__firstlineno__", "__static_attributes__"}
    | {"__dict__", "__weakref__", "__module__", "__slotnames__", "_abc_impl"}
)
_INTERPRETER = uuid4()
_restoring = fork_safe_lock()
_logger = logging.getLogger("foldwise")


class _Place(NamedTuple):
    module: str
    cls: str
    """The class's qualified name, or nothing for a global."""
    name: str

    def __str__(self) -> str:
        return ".".join(filter(None, self))

    @property
    def global_name(self) -> str:
        return self.cls.partition(".")[0] or self.name


class _Source(NamedTuple):
    file: str | None
    folders: list[str] | None
    """A package's."""
    is_imported: bool
    """False while the import is under way: it is then what runs the search, and a worker must not repeat that."""


@dataclass
class Snapshot:
    sources: dict[str, _Source] = field(default_factory=dict)
    values: dict[_Place, np.ndarray | None] = field(default_factory=dict)
    """Pickles. Where there is none, the worker keeps what its import made."""
    left_out: list[str] = field(default_factory=list)
    """What the code may read, but cannot be pickled."""
    origin: tuple[object, int] = field(default_factory=lambda: (_INTERPRETER, os.getpid()))

    @classmethod
    def of(cls, references: References) -> Self:
        """All modules that are referred to, at any remove. Of large values, only those that code names."""
        snapshot, needed = cls(), set(references.names)
        modules, held = dict(references.modules), set(references.held)
        live: dict[_Place, Any] = {}
        names_in: dict[_Place, set[str]] = {}
        progress = None
        while progress != (progress := (len(modules), len(needed), len(names_in), len(held))):
            for name in modules.keys() - snapshot.sources.keys():
                snapshot.sources[name] = _source_of(modules[name])
                live.update(_members(name, "", modules[name]))
            for place, value in live.items():
                is_needed = place.global_name in needed
                # A package lists all its loaded modules, and a worker would have to import each of them.
                is_unused = place.module not in held and sys.modules.get(str(place)) is value and value is not None
                if place not in names_in and (is_needed or (not is_unused and _is_small(value))):
                    snapshot.values[place], found = _try_to_dump(value)
                    names_in[place] = found.names
                    modules |= found.modules
                    held |= found.held
                if is_needed:
                    needed |= names_in[place]
        snapshot.values = {place: snapshot.values.get(place) for place in live}
        missing = (place for place, pickled in snapshot.values.items() if pickled is None)
        snapshot.left_out = [str(place) for place in missing if {place.global_name, place.name} <= needed]
        return snapshot

    def restore(self) -> None:
        if self.origin == (_INTERPRETER, os.getpid()):  # a cluster of threads in the caller's own process
            return
        with _restoring:
            for name in sorted(self.sources):
                _import(name, self.sources[name])
            self._remove_extras()
            # A value may be built from another that is yet to come, so failures get a second turn.
            failures = [place for place in self.values if self._restore_value(place)]
            for place in failures:
                if error := self._restore_value(place):
                    raise pickle.UnpicklingError(f"{place} cannot be set as it is in the caller: {error!r}") from error

    def _remove_extras(self) -> None:
        for name in self.sources:
            for place, value in reversed(list(_members(name, "", sys.modules[name]))):
                if place not in self.values and not isinstance(value, ModuleType):
                    with suppress(AttributeError):  # an enum's member: such a class is made anew
                        delattr(find(name, place.cls), place.name)

    def _restore_value(self, place: _Place) -> Exception | None:
        if (pickled := self.values[place]) is None:
            return None
        try:
            owner = find(place.module, place.cls)
            own = vars(owner).get(place.name, self)
            if own is self or not np.array_equal(_try_to_dump(own)[0], pickled):  # type: ignore[arg-type]
                value = pickle.loads(pickled.data)
                if value is not own:
                    setattr(owner, place.name, value)
            elif hasattr(type(own), "cache_clear") and users_module(own.__module__):
                own.cache_clear()  # its answers may come from an earlier search's settings
        except Exception as error:
            return error
        return None


def loaded_modules() -> dict[str, int]:
    """The user's modules, each with a mark that a reload changes."""
    return {name: id(vars(module).get("__spec__")) for name in list(sys.modules) if (module := users_module(name))}


def forget_modules(before: Mapping[str, int], now: Mapping[str, int]) -> None:
    """In a warm worker, drop those that the caller has reloaded since the last search, or has not imported."""
    for name in loaded_modules():
        if vars(sys.modules[name]).get("__file__") and (name not in now or before.get(name) != now[name]):
            module = sys.modules.pop(name)
            package, _, child = name.rpartition(".")
            if getattr(sys.modules.get(package), child, None) is module:
                delattr(sys.modules[package], child)


def _members(module: str, path: str, owner: Any) -> Iterator[tuple[_Place, Any]]:
    """A module's globals, each class that it defines followed by that class's members."""
    for name, value in list(vars(owner).items()):
        if name not in _BOOKKEEPING:
            yield _Place(module, path, name), value
            inner = f"{path}.{name}".lstrip(".")
            is_class = issubclass(type(value), type)
            if is_class and (value.__module__, value.__qualname__) == (module, inner) and is_at_home(value):
                yield from _members(module, inner, value)


def _is_small(value: Any) -> bool:
    with suppress(Exception):  # an object may answer to `shape` with anything
        return size_in_bytes(value) < LARGE_BYTES
    return True


def _try_to_dump(value: Any) -> tuple[np.ndarray | None, References]:
    """The pickle is an array, so that a large one is shared among the workers like the data."""
    try:
        pickled, references = dump(value, is_module_state=True)
    except Exception as error:
        _logger.debug("A module's %s cannot be pickled: %r", type(value).__name__, error)
        return None, References()
    return np.frombuffer(pickled, np.uint8), references


def _source_of(module: ModuleType) -> _Source:
    scope = vars(module)
    folders = list(scope["__path__"]) if "__path__" in scope else None
    return _Source(scope.get("__file__"), folders, not getattr(scope.get("__spec__"), "_initializing", False))


def _import(name: str, source: _Source) -> None:
    """From the caller's file. If that is missing or broken by now, the snapshot fills an empty module."""
    if name in sys.modules and vars(sys.modules[name]).get("__file__") == source.file:
        return
    spec = source.file and spec_from_file_location(name, source.file, submodule_search_locations=source.folders)
    module = sys.modules[name] = module_from_spec(spec) if spec else ModuleType(name)
    if source.folders is not None:
        module.__path__ = source.folders
    if spec and spec.loader and source.is_imported:
        try:
            spec.loader.exec_module(module)
        except (Exception, SystemExit) as error:
            _logger.debug("A worker cannot import %s: %r", name, error)
    package, _, child = name.rpartition(".")
    if package in sys.modules:
        vars(sys.modules[package]).setdefault(child, module)
