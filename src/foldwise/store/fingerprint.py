"""Digests of data, estimators and code that are the same in every process."""

import hashlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import PurePath
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

from foldwise.store.code_parts import CODE_TYPES, Note, code_parts, dependencies, file_digest, is_known_by_name
from foldwise.store.value_parts import PLAIN, added_state, data_parts, object_parts

_MOST_NAMES = 100


class Fingerprint(NamedTuple):
    content: str
    dependencies: str
    """Of the libraries, environment variables and files that the value uses."""
    unhashable: tuple[str, ...]
    """What neither digest covers. If there is any, equal digests prove nothing."""


def fingerprint(*values: Any) -> str:
    return Fingerprinter()(*values)


@dataclass
class _Found:
    """What was found inside a value."""

    notes: set[Note] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    objects: dict[int, tuple[Any, bytes]] = field(default_factory=dict)
    """The digests of the user's objects, by id. Following every path through linked ones takes exponential time."""


class Fingerprinter:
    """Remembers the digests of classes, functions and files, so use one only while none of them changes."""

    def __init__(self) -> None:
        self._definitions: dict[int, tuple[Any, bytes, _Found]] = {}
        self._open: list[int] = []
        self._open_definitions = 0
        self._found = _Found()
        self._file_digest = cache(file_digest)

    def __call__(self, *values: Any) -> str:
        """The digest of the content alone."""
        self._found = _Found()
        return self._digest(values).hex()[:32]

    def examine(self, *values: Any) -> Fingerprint:
        content, found = self(*values), self._found
        used = ascii(list(dependencies(found.notes, found.texts, self._file_digest)))
        unhashable = sorted(note.subject for note in found.notes if note.kind == "unhashable")
        return Fingerprint(content, hashlib.sha256(used.encode()).hexdigest(), tuple(unhashable))

    def _digest(self, value: Any) -> bytes:
        if type(value) in PLAIN:
            if type(value) is str:
                self._found.texts.add(value)
            return ascii(value).encode()
        if id(value) in self._open:
            return b"cycle %d" % (len(self._open) - self._open.index(id(value)))
        if isinstance(value, (type, FunctionType, ModuleType)):
            return self._definition_digest(value)
        if is_known_by_name(type(value)):
            return self._digest_parts(value)
        objects = self._found.objects
        if id(value) not in objects:
            objects[id(value)] = value, self._digest_parts(value)
        return objects[id(value)][1]

    def _definition_digest(self, definition: Any) -> bytes:
        if id(definition) not in self._definitions:
            known = self._definitions if self._open_definitions else dict(self._definitions)
            outer, found = self._found, _Found()
            self._found = found
            self._open_definitions += 1
            try:
                digest = self._digest_parts(definition)
            finally:
                self._open_definitions -= 1
                # Inner digests can depend on where a cycle was entered, so they last only for the outermost one.
                self._definitions, self._found = known, outer
            self._definitions[id(definition)] = definition, digest, found
        _, digest, found = self._definitions[id(definition)]
        self._found.notes |= found.notes
        self._found.texts |= found.texts
        return digest

    def _digest_parts(self, value: Any) -> bytes:
        digest = hashlib.sha256(type(value).__name__.encode())
        self._open.append(id(value))
        try:
            for part in self._parts(value):
                if type(part) is Note:
                    self._found.notes.add(part)
                    continue
                content = part if isinstance(part, memoryview) else self._digest(part)
                digest.update(b"%d:" % len(content))
                digest.update(content)
        finally:
            self._open.pop()
        return digest.digest()

    def _parts(self, value: Any) -> Iterable[Any]:
        if value is sys.modules:
            return [Note("unhashable", "what is reached through sys.modules")]
        if type(value) in (dict, MappingProxyType):
            return [part for pair in value.items() for part in pair]
        if isinstance(value, CODE_TYPES):
            return code_parts(value)
        if isinstance(value, PurePath):
            self._found.texts.add(str(value))
        elif type(value) in (list, tuple) and len(value) <= _MOST_NAMES:
            self._found.texts.update(item for item in value if type(item) is str)
        parts = sorted(map(self._digest, value)) if isinstance(value, (set, frozenset)) else data_parts(value)
        return chain(object_parts(value) if parts is None else parts, added_state(value))
