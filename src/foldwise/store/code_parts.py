"""Classes, functions and modules, as the parts that their fingerprints are made of.

A user's class or function counts by its code, its attributes, its closure, and what it reaches through globals and
imports. A library's counts by its name, the library's version, and what the user has patched into it. Notes among
the parts say what else the code depends on: libraries, environment variables and files.
"""

import dis
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import resolve_name
from itertools import takewhile
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any, Literal

from foldwise.rules.refusals import logger
from foldwise.utils.libraries import IMMUTABLE_TYPE, is_patch, is_users

CODE_TYPES = (type, FunctionType, ModuleType, CodeType, BuiltinFunctionType)
_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__"}
    | {"_abc_impl", "__abstractmethods__", "__dataclass_fields__", "__dataclass_params__", "__signature__"}
    | {"__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"}
)
_SETTINGS = (bool, int, float, str, list, tuple, dict)
_LOOKUPS_BY_NAME = frozenset({"eval", "exec", "globals", "__import__"})
_FILE_READERS = ("read", "load", "genfromtxt", "fromfile")
_WRITE_MODES = frozenset({"w", "a", "x", "wb", "ab", "xb", "wt", "at"})


@dataclass(frozen=True)
class Note:
    """Stands among a value's parts for something else that it depends on. It is collected, not hashed."""

    kind: Literal["module", "reads variables", "reads files", "unhashable"]
    subject: str = ""


def code_parts(value: Any) -> Iterable[Any]:
    if isinstance(value, CodeType):
        arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
        return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable, arguments]
    if isinstance(value, ModuleType):
        return [value.__name__, members_of(value) if is_users(value) else Note("module", value.__name__)]
    module, name = value.__module__ or "builtins", value.__qualname__
    named = [module, name, Note("module", module)]
    if isinstance(value, BuiltinFunctionType):
        return [*named, version_of(module), None if isinstance(value.__self__, ModuleType) else value.__self__]
    if is_known_by_name(value):
        return [*named, version_of(module), *_patches_of(value)]
    if isinstance(value, type):
        return [name, type(value), value.__bases__, members_of(value)]
    return _function_parts(value)


def members_of(owner: Any) -> dict[str, Any]:
    members = getattr(owner, "__dict__", {})
    return {name: members[name] for name in sorted(members, key=str) if name not in _BOOKKEEPING}


def is_known_by_name(definition: Any) -> bool:
    """Whether a class or function is compiled, or a library's. Its name alone may be borrowed, as by `wraps`."""
    if isinstance(definition, type) and definition.__flags__ & IMMUTABLE_TYPE:
        return True
    found: Any = sys.modules.get(definition.__module__)
    if found is None or is_users(found) or (isinstance(definition, FunctionType) and _is_users_function(definition)):
        return False
    for name in definition.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(name)
    return found is definition


def _is_users_function(function: FunctionType) -> bool:
    module = sys.modules.get(function.__globals__.get("__name__", ""))
    return module is None or vars(module) is not function.__globals__ or is_users(module)


def _patches_of(definition: Any) -> list[Any]:
    """The user's code in a library's class, in its bases, or in the modules that define them."""
    classes = definition.__mro__ if isinstance(definition, type) else ()
    modules = dict.fromkeys(sys.modules.get(each.__module__) for each in (definition, *classes))
    # A notebook puts its own things among the builtins.
    owners = (*classes, *(module for module in modules if module not in (None, sys.modules["builtins"])))
    return [(name, member) for owner in owners for name, member in list(vars(owner).items()) if is_patch(member)]


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__name__, function.__code__, function.__defaults__, function.__kwdefaults__)
    yield members_of(function)
    for cell in function.__closure__ or ():
        try:
            yield [cell.cell_contents]
        except ValueError:  # not assigned yet
            yield []
    scope = function.__globals__
    if not _is_users_function(function):
        yield Note("module", scope["__name__"])
        return
    instructions = list(_instructions(function.__code__))
    for position, each in enumerate(instructions):
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            following = (instructions[later] for later in range(position + 1, len(instructions)))
            attributes = takewhile(lambda later: later.opname in ("LOAD_ATTR", "LOAD_METHOD"), following)
            yield from _global(each.argval, [attribute.argval for attribute in attributes], function)
        elif each.opname == "IMPORT_NAME":
            level, wanted = instructions[position - 2].argval, instructions[position - 1].argval
            yield from _imported("." * level + each.argval, wanted, scope)
    yield from _notes_on(instructions, function.__qualname__)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _global(name: str, attributes: list[str], function: FunctionType) -> Iterator[Any]:
    if name in function.__globals__:
        yield from _reached(function.__globals__[name], attributes)
    elif name in _LOOKUPS_BY_NAME:
        yield Note("unhashable", f"what {function.__qualname__} reaches through {name}()")
    else:
        yield from _reached(sys.modules["builtins"], [name])


def _reached(value: Any, attributes: Iterable[str]) -> Iterator[Any]:
    """Of `module.a.b`, just what is named. A user's module that is used in any other way counts whole."""
    is_in_library = False
    for name in attributes:
        if not isinstance(value, ModuleType):
            break
        if is_in_library := not is_users(value):
            yield Note("module", value.__name__.partition(".")[0])
            value = getattr(value, name, None)
        elif name in vars(value):
            value = vars(value)[name]
        else:
            break
    # A library's other objects are its own business: streams, caches, global random generators.
    if not is_in_library or type(value) in _SETTINGS or isinstance(value, (type, FunctionType)) or is_patch(value):
        yield value


def _imported(name: str, wanted: tuple[str, ...] | None, scope: Mapping[str, Any]) -> Iterator[Any]:
    """What a function imports as it runs. It is imported now, but of a library only the top."""
    try:
        name = resolve_name(name, scope.get("__package__"))
        yield (top := import_module(name.partition(".")[0])).__name__
        if not is_users(top):
            yield top
        elif wanted:
            module = __import__(name, fromlist=wanted)
            yield from (part for each in wanted for part in _reached(module, [each]))
        else:
            yield from (import_module(name), top)
    except Exception:  # the function will meet the error itself
        logger.debug("%s could not be imported to be hashed.", name, exc_info=True)


def _notes_on(instructions: list[dis.Instruction], function_name: str) -> Iterator[Note]:
    names = {each.argval for each in instructions if each.opcode in dis.hasname}
    texts = {each.argval for each in instructions if each.opcode in dis.hasconst and type(each.argval) is str}
    if names & {"environ", "getenv"}:
        yield Note("reads variables")
    if any(name.startswith(_FILE_READERS) for name in names) or ("open" in names and not texts & _WRITE_MODES):
        yield Note("reads files")
    if "import_module" in names:
        yield Note("unhashable", f"what {function_name} reaches through import_module()")


def dependencies(notes: set[Note], texts: set[str], read: Callable[[str], bytes | None]) -> Iterator[Any]:
    """Code that reads variables or files is taken to read those that any of the texts in its reach names."""
    for name in sorted(note.subject for note in notes if note.kind == "module"):
        yield version_of(name), _local_build_of(name.partition(".")[0])
    if Note("reads variables") in notes:
        yield sorted((name, value) for name, value in os.environ.items() if name in texts)
    if Note("reads files") in notes:
        yield [(path, read(path)) for path in _files_named_by(texts)]


def version_of(module_name: str) -> str | bytes | None:
    """A library's version or, for a module without one, the content of its file."""
    package, module = module_name.partition(".")[0], sys.modules.get(module_name)
    if module is None or package not in sys.modules:
        return None
    if not is_users(module):
        if package in sys.stdlib_module_names:
            return None
        if version := str(vars(sys.modules[package]).get("__version__", "")):
            return version
    return file_digest(vars(module).get("__file__") or "")


@cache
def _local_build_of(package: str) -> list[str]:
    """The files' hashes of a package installed from a folder or from git, which changes under one version."""
    if not (path := getattr(sys.modules.get(package), "__dict__", {}).get("__file__")):
        return []
    folder = Path(path).parents[Path(path).stem == "__init__"]
    own = (f"{package}/", f"{package}.")
    return sorted(line for line in _local_builds_in(folder) if line.startswith(own))


@cache
def _local_builds_in(folder: Path) -> list[str]:
    records = (origin.with_name("RECORD") for origin in folder.glob("*.dist-info/direct_url.json"))
    return [line for record in records if record.is_file() for line in record.read_text("utf-8").splitlines()]


def _files_named_by(texts: Iterable[str]) -> list[str]:
    paths = {os.path.expanduser(text) for text in texts if "\0" not in text}
    folders = {path for path in paths if os.path.isdir(path) and path.strip("/")}
    joined = {os.path.join(folder, path.lstrip("/")) for folder in folders for path in paths}
    return sorted(filter(os.path.isfile, paths | joined))


def file_digest(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the code that names it cannot read it either
        return None
