"""What the user has changed in the calling process, outside their own modules."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence, ValuesView
from contextlib import ExitStack, chdir, contextmanager, suppress
from functools import cache, partial, partialmethod
from itertools import chain
from operator import is_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import psutil

from foldwise.execution.workers.pickling import find
from foldwise.utils.libraries import is_patch, is_users

_KINDS = frozenset({FunctionType, staticmethod, classmethod, property})
_PASSED_OVER = frozenset({*sys.stdlib_module_names, "foldwise"})


class Patch(NamedTuple):
    """The user's function, class or other callable, put in a library's module or class."""

    module: str
    cls: str
    name: str
    value: Any

    def __str__(self) -> str:
        return ".".join(filter(None, self[:3]))


class _ModuleScan:
    """The patches in one module. Finding them takes ten times as long as seeing that nothing has changed since."""

    def __init__(self, name: str, module: ModuleType) -> None:
        self.module = module
        self._scopes: list[ValuesView[Any]] = []
        self.patches = [] if is_users(module) else list(self._search(name, "", module))
        self._values = list(chain.from_iterable(self._scopes))

    def is_current(self) -> bool:
        is_same = map(is_, chain.from_iterable(self._scopes), self._values)
        return sum(map(len, self._scopes)) == len(self._values) and all(is_same)

    def _search(self, module: str, path: str, owner: Any) -> Iterator[Patch]:
        self._scopes.append(vars(owner).values())
        for name, value in list(vars(owner).items()):
            if (kind := type(value)) in _KINDS:
                function = value if kind is FunctionType else value.fget if kind is property else value.__func__
                if type(function) is FunctionType and _is_users_module(function.__globals__.get("__name__")):
                    yield Patch(module, path, name, value)
            elif not path and issubclass(kind, type) and isinstance(home := vars(value).get("__module__"), str):
                if _is_users_module(home):
                    yield Patch(module, path, name, value)
                elif value.__name__ == name and module.startswith(home):
                    yield from self._search(module, name, value)
            elif kind in (partial, partialmethod):  # nothing shows who made it, so an estimator's is always sent
                if is_patch(value.func) or (path and any("fit" in vars(base) for base in owner.__mro__)):
                    yield Patch(module, path, name, value)
            elif callable(value) and type(kind.__call__) is FunctionType and is_patch(kind.__call__):
                yield Patch(module, path, name, value)


_scans: dict[str, _ModuleScan] = {}


def find_patches() -> list[Patch]:
    """Python's own modules are passed over: users' hooks belong there, such as `sys.excepthook`."""
    _is_users_module.cache_clear()
    patches = []
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and name.partition(".")[0] not in _PASSED_OVER:
            if (scan := _scans.get(name)) is None or scan.module is not module or not scan.is_current():
                scan = _scans[name] = _ModuleScan(name, module)
            patches += scan.patches
    return patches


@cache
def _is_users_module(name: str) -> bool:
    return issubclass(type(module := sys.modules.get(name, sys)), ModuleType) and is_users(module)


@contextmanager
def applying(patches: Sequence[Patch]) -> Iterator[None]:
    with ExitStack() as undoing:
        for module, cls, name, value in patches:
            owner = find(module, cls)
            if name in vars(owner):
                undoing.callback(setattr, owner, name, vars(owner)[name])
            else:
                undoing.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield


class Surroundings(NamedTuple):
    """For a process that somebody else started, perhaps on another machine, with an environment of its own."""

    variables: Mapping[str, str | None]
    """Those that the caller has set, or removed, since it started."""
    folder: str

    @classmethod
    def of_caller(cls) -> "Surroundings":
        first, now = _first_environment(), dict(os.environ)
        changed = {name: now.get(name) for name in first.keys() | now.keys() if first.get(name) != now.get(name)}
        return cls(changed, os.getcwd())

    @contextmanager
    def adopted(self) -> Iterator[None]:
        with ExitStack() as undoing:
            undoing.callback(_set_variables, {name: os.environ.get(name) for name in self.variables})
            _set_variables(self.variables)
            if os.path.isdir(self.folder):
                undoing.enter_context(chdir(self.folder))
            yield


@cache
def _first_environment() -> dict[str, str]:
    with suppress(psutil.Error):
        return dict(psutil.Process().environ())
    return dict(os.environ)


def _set_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
