"""Importing numba takes time, so a kernel is loaded only when it will repay that."""

import os
import sys
from collections import defaultdict
from functools import cache
from importlib import import_module
from types import ModuleType

from foldwise.compat.threads import fork_safe_lock
from foldwise.jit.cache import cache_folder, is_cached

STARTING_SECONDS = 0.4  # importing numba and preparing its compiler, once in a process
READING_SECONDS = 0.03  # reading one kernel from the disk cache

_loaded: dict[str, ModuleType] = {}
_seconds_lost: defaultdict[str, float] = defaultdict(float)
_lock = fork_safe_lock()


class NumbaUnavailable(Exception):
    pass


def policy() -> str:
    chosen = os.environ.get("FOLDWISE_KERNELS") or "auto"
    if chosen not in ("auto", "always", "never"):
        raise ValueError(f"FOLDWISE_KERNELS is {chosen!r}. Set it to 'auto', 'always' or 'never'.")
    return chosen


def is_worth_loading(module: str, seconds_saved: float, compile_seconds: float) -> bool:
    """Small searches skip a kernel. Once they have together lost more time than loading it takes, it is loaded.

    A compilation that can be cached serves every later search, so it is not charged to the present one.
    """
    if module in _loaded or policy() == "always":
        return True
    _seconds_lost[module] += seconds_saved
    starting = 0.0 if _loaded else STARTING_SECONDS
    return _seconds_lost[module] >= starting + (READING_SECONDS if cache_folder(module) else compile_seconds)


def load(module: str, title: str) -> ModuleType:
    """Import a kernel's module, and say so if it will have to be compiled."""
    with _lock:
        if module not in _loaded:
            if reason := _why_no_numba():
                raise NumbaUnavailable(reason)
            if not is_cached(module):
                when = "only once" if cache_folder(module) else "in each process, as no cache folder is writable"
                print(f"foldwise: compiling {title}. This takes some seconds, {when}.", file=sys.stderr)
            _loaded[module] = import_module(module)
        return _loaded[module]


@cache
def _why_no_numba() -> str | None:
    try:
        numba = import_module("numba")
    except ImportError as error:  # as beside a NumPy that is newer than numba
        return f"numba cannot be imported: {error}"
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None
