"""The containers that data comes in, and copies that keep container, dtype and layout: all can change results."""

import copy
import io
import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np

_COLLECTIONS = (list, tuple, dict)
_EDITABLE = (list, dict, set, deque, bytearray)
_SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
_LIBRARY_CONTAINERS = (  # subclasses come before their bases
    *("numpy.ma.MaskedArray", "numpy.ndarray", "scipy.sparse.sparray", "scipy.sparse.spmatrix"),
    *("pandas.DataFrame", "pandas.Series", "pandas.MultiIndex", "pandas.RangeIndex", "pandas.Index"),
    *("polars.DataFrame", "polars.Series", "torch.Tensor"),
)


def _container_name(kind: type) -> str | None:
    """The library's container that a type is or extends, such as "pandas.Series". No library is imported."""
    for container in _LIBRARY_CONTAINERS:
        module, _, name = container.rpartition(".")
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return container
    return None


container_name: Callable[[type], str | None] = lru_cache(maxsize=1024)(_container_name)


def is_container(kind: type) -> bool:
    """Whether the type is one in which data is passed around, and that `private_copy` knows."""
    name = container_name(kind)
    return kind in _COLLECTIONS or (name is not None and not name.endswith("Index"))


def has_one_dtype(frame: Any) -> bool:
    """Whether all columns of a pandas frame have the same NumPy dtype, so that it is one array."""
    return len(set(frame.dtypes)) == 1 and isinstance(frame.dtypes.iloc[0], np.dtype)


def private_copy(data: Any) -> Any:
    """A copy of each container, however deep. Any other object, such as a callback, stays itself."""
    kind = type(data)
    if kind is tuple:
        return tuple(map(private_copy, data)) if _holds_containers(data) else data
    if issubclass(kind, _EDITABLE):
        return _copy_collection(data)
    if kind in (np.ndarray, np.memmap):
        return _copy_array(data)
    match container_name(kind):
        case "pandas.DataFrame" | "pandas.Series":
            return _copy_frame(data)
        case "polars.DataFrame" | "polars.Series" | "torch.Tensor":
            return data.clone()
    return data.copy() if is_container(kind) else data


def _holds_containers(items: Iterable[Any]) -> bool:
    kinds = set(map(type, items)) - _SCALARS
    return any(issubclass(kind, _EDITABLE) or is_container(kind) for kind in kinds)


def has_container_cells(array: np.ndarray) -> bool:
    """Whether the cells hold lists, dicts or the like, which a slice shares with the original."""
    if array.dtype != object:
        return False
    cells, pandas = array.ravel("K"), sys.modules.get("pandas")
    is_text = pandas is not None and pandas.api.types.infer_dtype(cells, skipna=True) == "string"  # ten times as quick
    return not is_text and _holds_containers(cells.tolist())


def _copy_collection(items: Any) -> Any:
    twin = copy.copy(items)
    is_dict = isinstance(items, dict)
    if not isinstance(items, set) and _holds_containers(items.values() if is_dict else items):
        for place, item in items.items() if is_dict else enumerate(items):
            twin[place] = private_copy(item)
    return twin


def _copy_array(array: np.ndarray) -> np.ndarray:
    if has_container_cells(array):
        return np.frompyfunc(private_copy, 1, 1)(array, out=np.empty_like(array))
    if array.flags.forc or array.dtype.hasobject or 0 in array.strides:
        return np.array(array, order="K")
    low, high = np.lib.array_utils.byte_bounds(array)
    memory = np.empty(high - low, np.uint8)
    twin: np.ndarray = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
    twin[...] = array
    return twin


def _copy_frame(frame: Any) -> Any:
    """`frame.copy()` merges and reorders pandas' blocks. A pickle keeps them as they are."""
    try:
        skeleton, arrays, buffers = take_apart(frame)
    except (pickle.PicklingError, TypeError, AttributeError):
        return frame.copy()

    class Assembler(pickle.Unpickler):
        def persistent_load(self, position: int) -> np.ndarray:
            return _copy_array(arrays[position])

    return Assembler(io.BytesIO(skeleton), buffers=buffers).load()


def take_apart(value: Any) -> tuple[bytes, list[np.ndarray], list[pickle.PickleBuffer]]:
    """A pickle with the bulk left out: NumPy's arrays, whose objects are never visited, and Arrow's buffers."""
    skeleton = io.BytesIO()
    arrays: list[np.ndarray] = []
    buffers: list[pickle.PickleBuffer] = []

    class Splitter(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if type(part) is not np.ndarray:
                return None
            arrays.append(part)
            return len(arrays) - 1

    # The hook is called for every object, so a long list is quicker without it.
    (pickle.Pickler if type(value) is list else Splitter)(skeleton, 5, buffer_callback=buffers.append).dump(value)
    return skeleton.getvalue(), arrays, buffers
