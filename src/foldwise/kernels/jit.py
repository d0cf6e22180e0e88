"""How every kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from foldwise.kernels.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: reordering a sum, or fusing a multiplication into it, changes the last bit.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
STEP_OPTIONS: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False, **_OPTIONS}


def jit(function: Function, **options: Any) -> Function:
    """Compile at the first call, and keep the result on disk. Division by zero gives inf or NaN, as in C."""
    folder = cache_folder(function.__module__.removeprefix("foldwise.kernels."))
    # numba takes the folder from a global setting, which it reads only while it decorates.
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        return cast(Function, numba.njit(cache=folder is not None, **_OPTIONS, **options)(function))
    finally:
        config.CACHE_DIR = users_folder


def step(function: Function) -> Function:
    """A part of a kernel that only compiled code calls, and that allocates nothing.

    It is inlined, and arrays pass through it without reference counts, so small functions cost nothing.
    """
    return cast(Function, numba.njit(**STEP_OPTIONS)(function))
