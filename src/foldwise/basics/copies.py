"""Keep shared data, and the caller's, safe from estimators that work in place."""

import copy
import pickle
from collections.abc import Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.basics.identity import is_estimator, walk

_KNOWN_LIBRARIES = frozenset({"sklearn", "imblearn", "xgboost", "lightgbm"})


def is_library_code(value: Any) -> bool:
    """Whether a class, function or object comes from a library whose habits we know."""
    module = getattr(value, "__module__", None) or type(value).__module__
    return module.partition(".")[0] in _KNOWN_LIBRARIES and ".tests." not in module


def holds_user_code(value: Any) -> bool:
    """Whether a value is, or holds, an estimator or function from outside the known libraries."""
    return any(
        (is_estimator(part) or isinstance(part, (FunctionType, MethodType, partial)) or _is_callable_object(part))
        and not is_library_code(part)
        for part in walk(value)
    )


def _is_callable_object(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def may_write_to_input(cls: type, params: Mapping[str, Any]) -> bool:
    """Known libraries leave their input alone unless a `copy...` parameter says otherwise."""
    params = dict(params)
    if not is_library_code(cls) or holds_user_code(params):
        return True
    nested = (part.get_params(deep=False) for part in walk(params) if is_estimator(part))
    return any(
        name.rpartition("__")[2].startswith("copy") and value is not True
        for settings in (params, *nested)
        for name, value in settings.items()
    )


def lend(data: Any, may_write: bool) -> Any:
    """The data as one borrower should get it: a private copy unless the borrower only reads."""
    # Even careful estimators sort sparse indices in place, which changes the next one's sums.
    return private_copy(data) if may_write or sparse.issparse(data) else data


def private_copy(data: Any) -> Any:
    """A copy with the same container, dtype and memory layout, since all three can change results."""
    if type(data) in (np.ndarray, np.memmap):
        return _copy_array(data)
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        return data.copy()
    if type(data) is list:
        return list(data) if all(type(item) is str for item in data) else copy.deepcopy(data)
    if type(data).__module__.startswith("pandas"):
        return _copy_frame(data)
    return data.clone() if type(data).__module__.startswith(("polars", "torch")) else data


def _copy_array(array: np.ndarray) -> np.ndarray:
    if array.flags.forc or array.dtype.hasobject or 0 in array.strides:
        return np.array(array, order="K")
    low, high = np.lib.array_utils.byte_bounds(array)
    memory = np.empty(high - low, np.uint8)
    twin: np.ndarray = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
    twin[...] = array
    return twin


def _copy_frame(frame: Any) -> Any:
    # `frame.copy()` merges and reorders pandas' blocks; a pickle keeps them as they are.
    buffers: list[bytearray] = []
    try:
        head = pickle.dumps(frame, protocol=5, buffer_callback=lambda b: buffers.append(bytearray(b.raw())))
    except (pickle.PicklingError, TypeError, AttributeError):
        return frame.copy()
    return pickle.loads(head, buffers=buffers)
