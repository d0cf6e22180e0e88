"""Arrays, sparse matrices and data frames, as the parts that their fingerprints are made of."""

import io
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np

from foldwise.store.code_parts import is_known_by_name
from foldwise.utils.containers import container_name, has_one_dtype

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_MANY = 100
_PICKLING_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")
_CACHED_FUNCTION = type(cache(len))


def data_parts(value: Any) -> Iterable[Any] | None:
    """None for a value that is no container of data. A `memoryview` among the parts is raw content."""
    kind = type(value)
    if kind in (list, tuple):
        return _sequence_parts(value)
    match "numpy.ndarray" if isinstance(value, np.generic) else container_name(kind):
        case "numpy.ma.MaskedArray":
            return [value.data, value.mask]
        case "numpy.ndarray":
            return _array_parts(np.asarray(value))
        case "scipy.sparse.sparray" | "scipy.sparse.spmatrix":
            stored = value if value.format in ("csr", "csc") else value.tocsr()
            return [value.shape, stored.data, stored.indices, stored.indptr]
        case "pandas.DataFrame":
            return _frame_parts(value)
        case "pandas.MultiIndex":
            return [list(value.names), *value.levels, *value.codes]
        case "pandas.RangeIndex":
            return [value.name, value.start, value.stop, value.step]
        case "pandas.Series" | "pandas.Index":
            attrs = getattr(value, "attrs", {})
            return [value.name, getattr(value, "index", None), *_column_parts(value), *attrs.items()]
        case "polars.DataFrame":
            return value.get_columns()
        case "polars.Series":
            return [value.name, str(value.dtype), np.asarray(value.is_null()), value.to_numpy()]
        case "torch.Tensor":  # its pickle holds a memory address
            with suppress(TypeError):  # a dtype or layout that NumPy lacks
                return [value.requires_grad, value.numpy(force=True)]
    return None


def _sequence_parts(items: Any) -> Iterable[Any]:
    kinds = set(map(type, items))
    if kinds <= PLAIN:
        return [_pickled(items)]
    holds_code = any("__call__" in dir(kind) or hasattr(kind, "get_params") for kind in kinds)
    if len(items) > _MANY and not holds_code:
        with suppress(Exception):  # rows of data, which are too many to visit one by one
            pickler = _RowPickler(content := io.BytesIO())
            pickler.dump(items)
            return [kinds, content.getbuffer(), *pickler.left_out]
    return items


class _RowPickler(pickle.Pickler):
    """Lists what its pickle only names, or may not hold whole."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=4)
        self.left_out: list[Any] = []
        self._may_hide_state: Callable[[type], bool] = cache(_may_hide_state)

    def reducer_override(self, value: Any) -> Any:
        is_definition = isinstance(value, (type, FunctionType))
        if not is_known_by_name(value) if is_definition else self._may_hide_state(type(value)):
            self.left_out.append(value)
        return NotImplemented


def _may_hide_state(kind: type) -> bool:
    if is_known_by_name(kind):
        return kind is _CACHED_FUNCTION
    return any(getattr(kind, name) is not getattr(object, name) for name in _PICKLING_METHODS)


def _pickled(items: Any) -> memoryview:
    """By value, so that it does not matter which equal items are the same object."""
    pickler = pickle.Pickler(content := io.BytesIO(), protocol=4)
    pickler.fast = True
    pickler.dump(items)
    return content.getbuffer()


def _array_parts(array: np.ndarray) -> Iterator[Any]:
    yield from (array.dtype.str, str(array.dtype.names and array.dtype), array.shape)
    if array.dtype.hasobject or array.dtype.kind == "T":
        yield array.ravel().tolist()
        return
    is_column_major = array.flags.f_contiguous and not array.flags.c_contiguous
    yield is_column_major
    yield np.ascontiguousarray(array.T if is_column_major else array).reshape(-1).view(np.uint8).data


def _frame_parts(frame: Any) -> Iterator[Any]:
    yield from (frame.index, frame.columns, *frame.attrs.items())
    if frame.shape[1] > _MANY and has_one_dtype(frame):
        yield frame.to_numpy()
    else:
        yield from (part for _, column in frame.items() for part in _column_parts(column))


def _column_parts(column: Any) -> list[Any]:
    values = column.array
    if hasattr(values, "categories"):
        return [values.categories, values.ordered, values.codes]
    return [str(column.dtype), values.asi8 if hasattr(values, "asi8") else np.asarray(column)]
