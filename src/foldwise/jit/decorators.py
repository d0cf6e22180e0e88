"""How every kernel is compiled."""

import hashlib
import logging
import os
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler import Compiler
from numba.core.serialize import dumps
from numba.extending import register_jitable

from foldwise.jit.cache import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# No fastmath: reordering a sum, or fusing a multiplication into it, changes the last bit.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_STEP_OPTIONS: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False, **_OPTIONS}

_logger = logging.getLogger("foldwise")


class _CheckedFiles:
    """Takes the place of numba's `IndexDataCacheFile`, which runs whatever bytes it finds.

    Each compilation is one file, named after its key, that starts with a checksum and appears by an
    atomic rename. There is no index to damage, or for two processes to update at once.
    """

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        code = function.__code__
        self._folder, self._name = folder, f"{Path(code.co_filename).stem}.{function.__name__}-{code.co_firstlineno}"

    def load(self, key: object) -> object:
        """None makes numba compile, and then call `save`."""
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError as error:
            _logger.info("Compiling %s, which is not in the kernel cache: %s", self._name, error)
            return None
        checksum, pickled = content[:32], content[32:]
        if checksum != hashlib.sha256(pickled).digest():
            _logger.warning("The cached kernel %s is damaged, so it is compiled again.", path)
            return None
        saved_key, compiled = pickle.loads(pickled)
        return compiled if saved_key == key else None

    def save(self, key: object, compiled: object) -> None:
        pickled, draft = dumps((key, compiled)), self._folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            os.replace(draft, self._path(key))
        except OSError as error:
            _logger.warning("The compiled kernel %s could not be cached: %s", self._name, error)
            with suppress(OSError):
                draft.unlink()

    def _path(self, key: object) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.nbc"


def jit(function: Function, **options: Any) -> Function:
    """Compile at the first call, and keep the result on disk. Division by zero gives inf or NaN, as in C."""
    folder = cache_folder(function.__module__)
    # numba takes the folder from a global setting, which it reads only while it decorates.
    config: Any = numba.config
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        dispatcher: Any = numba.njit(cache=folder is not None, **_OPTIONS, **options)(function)
    finally:
        config.CACHE_DIR = users_folder
    if folder is not None and not config.DISABLE_JIT:
        dispatcher._cache._cache_file = _CheckedFiles(folder, function)
    return cast(Function, dispatcher)


def step(function: Function) -> Function:
    """A part of a kernel that only compiled code calls, and that allocates nothing.

    It is inlined, and arrays pass through it without reference counts, so small functions cost nothing.
    """
    return cast(Function, numba.njit(**_STEP_OPTIONS)(function))


class _SizeOptimizingCompiler(Compiler):
    def define_pipelines(self) -> Any:
        # A numba without this hook would only make larger code.
        self.state.targetctx.apply_target_attributes = lambda function, *_: function.attributes.add("optsize")
        return super().define_pipelines()


def compact_jit(function: Function) -> Function:
    """`jit` for short loops, as over a tree node's few rows: unrolled, they mispredict more and compile slower."""
    return jit(function, pipeline_class=_SizeOptimizingCompiler)


def compact_step(function: Function) -> Function:
    """`step` for short loops. It stays a Python function, and is not compiled again for each constant argument."""
    return register_jitable(pipeline_class=_SizeOptimizingCompiler, **_STEP_OPTIONS)(function)
