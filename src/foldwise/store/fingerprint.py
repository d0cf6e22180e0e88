"""Digests of data, estimators and code that are the same in every process.

A user's class or function counts by its code, its closure and the globals that it names. An installed
library's counts by its name and the library's version.
"""

import copyreg
import hashlib
import logging
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse

from foldwise._sklearn.estimators import clones_by_parameters

_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_CLASS_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__"}
    | {"_abc_impl", "__abstractmethods__", "__dataclass_fields__", "__dataclass_params__"}
)


def fingerprint(*values: Any) -> str:
    return Fingerprinter()(*values)


class Fingerprinter:
    """Remembers the digests of classes and functions, so use one only while no code changes."""

    def __init__(self) -> None:
        self._definitions: dict[int, tuple[Any, bytes]] = {}
        self._open: list[int] = []
        self._open_definitions = 0

    def __call__(self, *values: Any) -> str:
        return self._digest(values).hex()[:32]

    def _digest(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return ascii(value).encode()
        if id(value) in self._open:
            return b"cycle %d" % (len(self._open) - self._open.index(id(value)))
        if isinstance(value, (type, FunctionType, ModuleType)):
            return self._definition_digest(value)
        return self._digest_parts(value)

    def _definition_digest(self, definition: Any) -> bytes:
        if id(definition) in self._definitions:
            return self._definitions[id(definition)][1]
        known = dict(self._definitions)
        self._open_definitions += 1
        digest = self._digest_parts(definition)
        self._open_definitions -= 1
        if not self._open_definitions:
            self._definitions = known  # inner digests can depend on where a cycle was entered
        self._definitions[id(definition)] = definition, digest
        return digest

    def _digest_parts(self, value: Any) -> bytes:
        digest = hashlib.sha256(type(value).__name__.encode())
        self._open.append(id(value))
        try:
            for part in self._parts(value):
                content = part if isinstance(part, memoryview) else self._digest(part)
                digest.update(b"%d:" % len(content))
                digest.update(content)
        finally:
            self._open.pop()
        return digest.digest()

    def _parts(self, value: Any) -> Iterable[Any]:
        if type(value) in (list, tuple):
            return _sequence_parts(value)
        if isinstance(value, (set, frozenset)):
            return sorted(map(self._digest, value))
        if isinstance(value, Mapping):
            return [part for pair in value.items() for part in pair]
        if isinstance(value, (type, FunctionType, ModuleType, CodeType, BuiltinFunctionType)):
            return _code_parts(value)
        return _data_parts(value) or _object_parts(value)


def _sequence_parts(items: Any) -> Iterable[Any]:
    if set(map(type, items)) <= _PLAIN:
        return [memoryview(repr(items).encode(errors="surrogatepass"))]
    return items


def _data_parts(value: Any) -> Iterable[Any] | None:
    if isinstance(value, np.ma.MaskedArray):
        return [value.data, value.mask]
    if isinstance(value, (np.ndarray, np.generic)):
        return _array_parts(np.asarray(value))
    if sparse.issparse(value):
        stored = value if value.format in ("csr", "csc") else value.tocsr()
        return [value.shape, stored.data, stored.indices, stored.indptr]
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if library == "pandas" and kind == "DataFrame":
        return [value.index, value.columns, *(part for _, column in value.items() for part in _column_parts(column))]
    if library == "pandas" and hasattr(value, "to_numpy") and hasattr(value, "name"):
        return [value.name, getattr(value, "index", None), *_column_parts(value)]
    if library == "polars" and kind in ("DataFrame", "Series"):
        return value.get_columns() if kind == "DataFrame" else [value.name, str(value.dtype), value.to_list()]
    return None


def _column_parts(column: Any) -> list[Any]:
    dtype = column.dtype
    return [str(dtype), getattr(dtype, "categories", None), getattr(dtype, "ordered", None), np.asarray(column)]


def _array_parts(array: np.ndarray) -> Iterator[Any]:
    yield from (array.dtype.str, str(array.dtype.names), array.shape)
    if array.dtype.hasobject or array.dtype.kind == "T":
        yield array.ravel().tolist()
        return
    is_column_major = array.flags.f_contiguous and not array.flags.c_contiguous
    yield is_column_major
    yield np.ascontiguousarray(array.T if is_column_major else array).reshape(-1).view(np.uint8).data


def _object_parts(value: Any) -> Iterable[Any]:
    # Lazy proxies, such as Dask's, have every attribute; their classes do not.
    if hasattr(type(value), "get_params") and clones_by_parameters(value):
        # Fitted state counts too: the estimator may sit in a closure or a FrozenEstimator.
        state = {name: part for name, part in getattr(value, "__dict__", {}).items() if "_callback" not in name}
        return [type(value), dict(sorted((state | value.get_params(deep=False)).items()))]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if hasattr(value, "__wrapped__"):  # staticmethod, lru_cache, numba and the like
        return [type(value), value.__wrapped__]
    if not isinstance(value, (logging.Logger, Iterator)):
        with suppress(Exception):
            reduce = copyreg.dispatch_table.get(type(value))
            recipe = reduce(value) if reduce else value.__reduce_ex__(4)
            return [recipe] if isinstance(recipe, str) else [list(p) if isinstance(p, Iterator) else p for p in recipe]
    return [type(value), getattr(value, "__dict__", None) if _is_users(type(value).__module__) else None]


def _code_parts(value: Any) -> Iterable[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, ModuleType):
        return [value.__name__, _source_of(value) if _is_users(value.__name__) else _version(value.__name__)]
    module, name = value.__module__ or "builtins", value.__qualname__
    if isinstance(value, BuiltinFunctionType):
        return [module, name, _version(module), None if isinstance(value.__self__, ModuleType) else value.__self__]
    if not _is_users(module) and "<" not in name:
        return [module, name, _version(module)]
    if isinstance(value, type):
        members = {key: member for key, member in sorted(vars(value).items()) if key not in _CLASS_BOOKKEEPING}
        return [name, value.__bases__, members]
    return _function_parts(value, _is_users(value.__globals__.get("__name__", "__main__")))


def _function_parts(function: FunctionType, follow_globals: bool) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    names = _names_in(function.__code__) if follow_globals else []
    for name in names:
        found = function.__globals__.get(name, sys.modules.get(name))  # the latter for a local import
        yield found if name in function.__globals__ or _is_users(name) else None
        if isinstance(found, ModuleType) and _is_users(found.__name__):
            yield [vars(found).get(attribute) for attribute in names]


def _names_in(code: CodeType) -> list[str]:
    inner = (name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant))
    return sorted({*code.co_names, *inner})


def _source_of(module: ModuleType) -> bytes | None:
    with suppress(OSError, TypeError):
        return Path(getattr(module, "__file__", None)).read_bytes()  # type: ignore[arg-type]
    return None


@cache
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return (*folders, str(Path(__file__).parents[1]))


def _is_users(module_name: str) -> bool:
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return False
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name == "__main__" or path is None or not _is_installed(path)


def _is_installed(path: str) -> bool:
    """Layered environments reach other installations' folders, which `site` does not list."""
    return path.startswith(_library_folders()) or "site-packages" in path.replace("\\", "/").split("/")


def _version(module_name: str) -> Any:
    package = module_name.partition(".")[0]
    if package in sys.stdlib_module_names or package not in sys.modules:
        return None
    return str(vars(sys.modules[package]).get("__version__", "")) or _source_of(sys.modules[module_name])
