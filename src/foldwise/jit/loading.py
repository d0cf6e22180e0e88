"""When a kernel is loaded, and where it is compiled. A search waits for either only if that will repay it."""

import math
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module

from joblib import cpu_count

from foldwise.jit.cache import IMPORT_ROOT, CompilingElsewhere, cache_folder, compiling, is_cached
from foldwise.utils.libraries import is_installed

STARTING_SECONDS = 0.4  # importing numba and preparing its compiler, once in a process
READING_SECONDS = 0.03  # reading one kernel from the disk cache
COMPILING_SECONDS = 15.0  # for the larger kernels. It is better to wait too seldom than too often

_loaded: set[str] = set()
_left_to_background: set[str] = set()
_seconds_lost: defaultdict[str, float] = defaultdict(float)


class KernelNotLoaded(Exception):
    """The message says why."""


def policy() -> str:
    chosen = os.environ.get("FOLDWISE_KERNELS") or "auto"
    if chosen not in ("auto", "always", "never"):
        raise ValueError(f"FOLDWISE_KERNELS is {chosen!r}. Set it to 'auto', 'always' or 'never'.")
    return chosen


@contextmanager
def kernel_loaded(module: str, title: str, seconds_saved: float) -> Iterator[None]:
    """Import a kernel, or raise `KernelNotLoaded`. The block makes its first calls, which may compile it.

    Small searches skip a kernel. Once they have together lost more time than loading it takes, it is loaded.
    If it has yet to be compiled, they go on without it until another process has done that.
    """
    if module in _loaded:
        yield
        return
    _seconds_lost[module] += math.inf if policy() == "always" else seconds_saved
    folder, seconds_lost = cache_folder(module), _seconds_lost[module]
    if seconds_lost < (0.0 if _loaded else STARTING_SECONDS) + (READING_SECONDS if folder else COMPILING_SECONDS):
        raise KernelNotLoaded("loading it would take longer than it saves")
    if folder is None or is_cached(module):
        _import(module, title)
        yield
        return
    if seconds_lost < COMPILING_SECONDS * cpu_count():  # while one core compiles, all may be waiting
        _compile_in_background(module)
        raise KernelNotLoaded("it is being compiled in the background, which is needed only once")
    try:
        with compiling(module, seconds_to_wait=seconds_lost / cpu_count()):
            _import(module, title)
            yield
    except CompilingElsewhere:
        _seconds_lost[module] = STARTING_SECONDS + READING_SECONDS  # so as not to wait again at once
        raise KernelNotLoaded("another process is still compiling it") from None


def _import(module: str, title: str) -> None:
    if reason := why_no_numba():
        raise KernelNotLoaded(reason)
    if not is_cached(module):
        when = "only once" if cache_folder(module) else "in each process, as no cache folder is writable"
        print(f"foldwise: compiling {title}. This takes some seconds, {when}.", file=sys.stderr)
    import_module(module)
    _loaded.add(module)


@cache
def why_no_numba() -> str | None:
    try:
        numba = import_module("numba")
    except ImportError as error:  # as beside a NumPy that is newer than numba
        return f"numba cannot be imported: {error}"
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None


def _compile_in_background(module: str) -> None:
    """Start a process that outlives this one. It is a grandchild, since a worker is killed with its children."""
    if module in _left_to_background or getattr(sys, "frozen", False):  # a frozen program would start itself again
        return
    _left_to_background.add(module)
    # Not the script's folder, where a file of the user's could take the place of a library.
    library_folders = [folder for folder in sys.path if is_installed(os.path.join(folder, ""))]
    launcher = [sys.executable, "-I", "-S", "-c", "import subprocess, sys; subprocess.Popen(sys.argv[1:])"]
    try:
        subprocess.run(
            [*launcher, sys.executable, "-P", "-m", "foldwise.compiling", module],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([*library_folders, str(IMPORT_ROOT)])},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0 if os.name == "posix" else None,  # out of the reach of Ctrl-C
            check=True,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise KernelNotLoaded(f"no process could be started to compile it: {error}") from error
