"""What a value depends on besides its content: libraries, environment variables and files."""

import hashlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from foldwise.utils.libraries import is_users


@dataclass(frozen=True)
class Note:
    """A remark among a value's parts. It is collected, not hashed."""

    kind: Literal["module", "reads variables", "reads files", "unhashable"]
    subject: str = ""


class Dependencies:
    """Reads each file once, so use one only while nothing changes."""

    def __init__(self) -> None:
        self._content_of = cache(_content_of)

    def __call__(self, notes: set[Note], texts: set[str]) -> Iterator[Any]:
        """Code that reads variables or files is taken to read those that any of the texts in its reach names."""
        for name in sorted(note.subject for note in notes if note.kind == "module"):
            yield version_of(name), _local_build_of(name.partition(".")[0])
        if Note("reads variables") in notes:
            yield sorted((name, value) for name, value in os.environ.items() if name in texts)
        if Note("reads files") in notes:
            yield [(path, self._content_of(path)) for path in _files_named_by(texts)]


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
    return _content_of(vars(module).get("__file__") or "")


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


def _content_of(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:  # the code that names it cannot read it either
        return None
