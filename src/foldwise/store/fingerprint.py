"""Digests of data, estimators and code that are the same in every process."""

import copyreg
import hashlib
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from types import FunctionType, MethodType, ModuleType
from typing import Any

from foldwise._sklearn.estimators import clones_by_parameters
from foldwise.store.code_parts import CODE_TYPES, code_parts, is_users
from foldwise.store.data_parts import PLAIN, data_parts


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
        if type(value) in PLAIN:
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
        if isinstance(value, (set, frozenset)):
            return sorted(map(self._digest, value))
        if isinstance(value, Mapping):
            return [part for pair in value.items() for part in pair]
        if isinstance(value, CODE_TYPES):
            return code_parts(value)
        return data_parts(value) or _object_parts(value)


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
    return [type(value), getattr(value, "__dict__", None) if is_users(type(value).__module__) else None]
