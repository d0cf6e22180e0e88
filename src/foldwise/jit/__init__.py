"""Compiled code. Importing numba takes time, so a kernel is loaded only when it will repay that."""

import os
import sys
import threading
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from foldwise.jit.cache import cache_folder, is_cached

STARTING_SECONDS = 0.4  # importing numba and preparing its compiler, once in a process
READING_SECONDS = 0.03  # reading one kernel from the disk cache
COMPILING_SECONDS = 6.0

_loaded: dict[str, ModuleType] = {}
_forgone: defaultdict[str, float] = defaultdict(float)
_lock = threading.RLock()


def load(name: str, seconds_saved: float) -> ModuleType | None:
    """The module `foldwise.jit.<name>`, or None where the caller is better off without it.

    `seconds_saved` is the caller's estimate for the whole search. Savings forgone add up, so that a
    run of small searches loads the kernel in the end. Rules ask through `Workspace.kernel`, which
    counts each saving once.

    The environment variable FOLDWISE_KERNELS, set to "always" or "never", overrides the estimate.
    """
    if policy() == "never":
        return None
    with _lock:
        if name not in _loaded:
            _forgone[name] += seconds_saved
            if policy() == "auto" and _forgone[name] < _seconds_to_load(name):
                return None
            # numba refuses a NumPy newer than itself, and may move a name: lose speed, not the search.
            with suppress(ImportError):
                _import(name)
        return _loaded.get(name)


def policy() -> str:
    chosen = os.environ.get("FOLDWISE_KERNELS") or "auto"
    if chosen not in ("auto", "always", "never"):
        raise ValueError(f"FOLDWISE_KERNELS is {chosen!r}. Set it to 'auto', 'always' or 'never'.")
    return chosen


def _seconds_to_load(name: str) -> float:
    """A compilation that can be kept serves every later search, so it is not charged to the present one."""
    starting = 0.0 if _loaded else STARTING_SECONDS
    return starting + (READING_SECONDS if cache_folder(name) else COMPILING_SECONDS)


def _import(name: str) -> None:
    if import_module("numba").config.DISABLE_JIT:
        return
    if not is_cached(name):
        when = "only once" if cache_folder(name) else "in each process, as no cache folder is writable"
        print(f"foldwise: compiling the {name} kernel. This takes some seconds, {when}.", file=sys.stderr)
    _loaded[name] = import_module(f"{__name__}.{name}")
