"""Where compiled kernels are kept.

numba notices an edit only in the file of the function that it caches, not in the files of its callees.
So each kernel has a folder named after a digest of all the source that goes into it.
"""

import hashlib
import math
import os
import platform
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

IMPORT_ROOT = Path(__file__).parents[2]
_OWN_IMPORT = re.compile(rb"^from (foldwise\.[\w.]+) import", re.MULTILINE)


@cache
def cache_folder(module: str) -> Path | None:
    """A writable folder for this version of a kernel, if there can be one. A `kernels` package's modules share it."""
    kernel = "".join(module.partition(".kernels")[:2])
    for root in _roots():
        folder = root / f"{kernel.removeprefix('foldwise.families.')}-{_digest(kernel)}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


def is_cached(module: str) -> bool:
    folder = cache_folder(module)
    return folder is not None and (folder / f"{module}.done").exists()


class CompilingElsewhere(Exception):
    """Another process is compiling the kernel."""


@contextmanager
def compiling(module: str, seconds_to_wait: float) -> Iterator[None]:
    """One process at a time compiles a kernel. It counts as cached when the outermost such block ends."""
    from filelock import FileLock, Timeout

    folder = cache_folder(module)
    assert folder is not None, "only a kernel that can be cached is worth a lock"
    lock = FileLock(folder / f"{module}.lock", is_singleton=True)
    try:
        lock.acquire(timeout=-1 if seconds_to_wait == math.inf else seconds_to_wait)
    except Timeout:
        raise CompilingElsewhere from None
    try:
        yield
        if lock.lock_counter == 1 and any(folder.glob("*.nbc")):
            (folder / f"{module}.done").touch()
    finally:
        lock.release()


def _roots() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "foldwise")
    yield IMPORT_ROOT / "foldwise" / "jit" / "__pycache__"
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    if (folder := Path(os.path.expanduser(user_cache), "foldwise")).is_absolute():
        yield folder
    yield from _private_temporary_folder()


def _private_temporary_folder() -> Iterator[Path]:
    """The cache holds code that will run, so nobody else may have made the folder or write to it."""
    if not hasattr(os, "getuid"):
        return
    try:
        folder = Path(tempfile.gettempdir(), f"foldwise-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return
    if status.st_uid == os.getuid() and not status.st_mode & 0o077:
        yield folder


@cache
def _digest(name: str) -> str:
    numba_version = next((found.version for found in metadata.distributions(name="numba")), None)
    digest = hashlib.sha256(f"{sys.implementation.cache_tag} {platform.machine()} {numba_version}".encode())
    for source in _sources(name, set()):
        digest.update(source)
    return digest.hexdigest()[:16]


def _sources(name: str, seen: set[str]) -> Iterator[bytes]:
    """The text of a kernel's module or package, and of our modules that it imports."""
    if name in seen:
        return
    seen.add(name)
    place = name.replace(".", "/")
    for path in sorted([*IMPORT_ROOT.glob(f"{place}.py"), *IMPORT_ROOT.glob(f"{place}/*.py")]):
        source = path.read_bytes()
        yield source
        for imported in _OWN_IMPORT.findall(source):
            yield from _sources(imported.decode(), seen)
