"""Classes, functions and modules, as the parts that their fingerprints are made of.

A user's class or function counts by its code, its closure, and what it reaches through globals and
imports. An installed library's counts by its name and the library's version.
"""

import dis
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from foldwise.basics.libraries import is_installed

CODE_TYPES = (type, FunctionType, ModuleType, CodeType, BuiltinFunctionType)
_CLASS_BOOKKEEPING = frozenset(
    {"__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "__annotations__"}
    | {"_abc_impl", "__abstractmethods__", "__dataclass_fields__", "__dataclass_params__"}
)


def code_parts(value: Any) -> Iterable[Any]:
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable]
    if isinstance(value, ModuleType):
        return [value.__name__, _source_of(value) if is_users(value.__name__) else _version(value.__name__)]
    module, name = value.__module__ or "builtins", value.__qualname__
    if isinstance(value, BuiltinFunctionType):
        return [module, name, _version(module), None if isinstance(value.__self__, ModuleType) else value.__self__]
    if not is_users(module) and "<" not in name:
        return [module, name, _version(module)]
    if isinstance(value, type):
        members = {key: member for key, member in sorted(vars(value).items()) if key not in _CLASS_BOOKKEEPING}
        return [name, value.__bases__, members]
    return _function_parts(value)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    yield from (function.__code__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    scope = function.__globals__
    if not is_users(scope.get("__name__", "__main__")):
        return
    instructions = list(_instructions(function.__code__))
    names = sorted({each.argval for each in instructions if each.opcode in dis.hasname})
    reached = [scope.get(each.argval) for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    for value in (*reached, *_imported(instructions, scope.get("__package__"))):
        yield from _with_attributes(value, names, set())


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _imported(instructions: list[dis.Instruction], package: str | None) -> Iterator[Any]:
    """The user's modules that a function imports as it runs. They are imported now, as it would."""
    for level, wanted, statement in zip(instructions, instructions[1:], instructions[2:], strict=False):
        if statement.opname == "IMPORT_NAME":
            with suppress(Exception):  # the function will meet the error itself
                name = resolve_name("." * level.argval + statement.argval, package)
                top = name.partition(".")[0]
                if not is_users(top) or not (spec := find_spec(top)) or is_installed(spec.origin):
                    continue
                yield from (__import__(name, fromlist=wanted.argval), import_module(name))


def _with_attributes(value: Any, names: list[str], seen: set[str]) -> Iterator[Any]:
    """A value and, of a user's module, every attribute that the code might read."""
    yield value
    if isinstance(value, ModuleType) and is_users(value.__name__) and value.__name__ not in seen:
        seen.add(value.__name__)
        for name in names:
            yield from _with_attributes(vars(value).get(name), names, seen)


def _source_of(module: ModuleType) -> bytes | None:
    with suppress(OSError):
        return Path(getattr(module, "__file__", None) or "").read_bytes()
    return None


def is_users(module_name: str) -> bool:
    if module_name.partition(".")[0] in sys.stdlib_module_names:
        return False
    return module_name == "__main__" or not is_installed(getattr(sys.modules.get(module_name), "__file__", None))


def _version(module_name: str) -> Any:
    package = module_name.partition(".")[0]
    if package in sys.stdlib_module_names or package not in sys.modules:
        return None
    return str(vars(sys.modules[package]).get("__version__", "")) or _source_of(sys.modules[module_name])
