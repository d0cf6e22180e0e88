"""Which code is the user's own, and which an installed library's, so that it changes only with its version."""

import os
import site
import sys
import sysconfig
from functools import cache, partial, partialmethod
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

IMMUTABLE_TYPE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def is_users(module: ModuleType) -> bool:
    """Whether a module is neither Python's, an installed package's nor foldwise's.

    Its place decides, since a user's module can have any name. An editable install is the user's.
    """
    # `vars`, because a lazy module answers to any attribute by importing.
    scope = vars(module)
    name = str(scope.get("__name__"))
    if name == "__main__":
        return True
    if isinstance(path := scope.get("__file__"), str):
        return not is_installed(path)
    if (spec := scope.get("__spec__")) is not None and spec.origin in ("built-in", "frozen"):
        return False
    if folders := list(scope.get("__path__") or ()):  # a namespace package
        return not all(map(is_installed, folders))
    # It was made at run time: by its package, as compiled ones do, or else by the user.
    package = sys.modules.get(name.rpartition(".")[0])
    return not isinstance(package, ModuleType) or package is module or is_users(package)


def is_patch(member: Any) -> bool:
    """Whether a member of a library's class or module is the user's. A `partial` does not show who made it."""
    kind = type(member)
    if kind is FunctionType:
        # Libraries make functions with `exec` too, but in scopes that are no module's.
        module = sys.modules.get(member.__globals__.get("__name__", ""))
        is_decorated = "__wrapped__" in vars(member) and is_patch(member.__wrapped__)
        return is_decorated or (module is not None and is_users(module))
    if kind in (staticmethod, classmethod):
        return is_patch(member.__func__)
    if kind is property:
        return is_patch(member.fget)
    if kind in (partial, partialmethod):
        return True
    cls = member if issubclass(kind, type) else kind
    return (
        not cls.__flags__ & IMMUTABLE_TYPE and cls.__module__ in sys.modules and is_users(sys.modules[cls.__module__])
    )


@cache
def is_installed(path: str | None) -> bool:
    """Whether a file belongs to Python, to an installed package or to foldwise."""
    # Layered environments reach other installations' folders, which `site` does not list.
    return path is not None and (path.startswith(_library_folders()) or f"{os.sep}site-packages{os.sep}" in path)


@cache
def _library_folders() -> tuple[str, ...]:
    # On Windows `site` lists the prefix too, where a project may lie beside its environment.
    packages = (*(folder for folder in site.getsitepackages() if folder != sys.prefix), site.getusersitepackages())
    standard = (sysconfig.get_path("stdlib"), sysconfig.get_config_var("DESTSHARED") or Path(sys.base_prefix, "DLLs"))
    return tuple(os.path.join(folder, "") for folder in (*packages, *standard, Path(__file__).parents[1]))
