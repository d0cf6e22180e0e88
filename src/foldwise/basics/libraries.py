"""Which code is an installed library's, and so changes only with its version."""

import os
import site
import sysconfig
from functools import cache
from pathlib import Path


def is_installed(path: str | None) -> bool:
    """Whether a module's file belongs to Python, to an installed package or to foldwise."""
    # Layered environments reach other installations' folders, which `site` does not list.
    return path is not None and (path.startswith(_library_folders()) or f"{os.sep}site-packages{os.sep}" in path)


@cache
def _library_folders() -> tuple[str, ...]:
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
    return (*folders, str(Path(__file__).parents[1]))
