"""Arrays, data frames and other objects, as the parts that their fingerprints are made of."""

import copyreg
import io
import logging
import os
import pickle
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from foldwise.compat.estimators import clones_by_parameters
from foldwise.rules.refusals import logger
from foldwise.store.code_parts import Note, is_known_by_name, members_of
from foldwise.utils.containers import container_name, has_one_dtype

PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range})
_MANY = 100
_PICKLING_METHODS = ("__getstate__", "__reduce__", "__reduce_ex__")
_CACHED_FUNCTION = type(cache(len))
_CALLBACK_STATE = ("_skl_callbacks", "_parent_callback_ctx", "_callback_fit_ctx")  # scikit-learn's, which only watch
_WITHOUT_EFFECT = (logging.Logger, logging.Handler, type(threading.Lock()), type(threading.RLock()))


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
        try:  # rows of data, which are too many to visit one by one
            pickler = _RowPickler(content := io.BytesIO())
            pickler.dump(items)
            return [kinds, content.getbuffer(), *pickler.left_out]
        except Exception:
            logger.debug("Rows that cannot be pickled are hashed one by one.", exc_info=True)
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


def object_parts(value: Any) -> Iterable[Any]:
    kind = type(value)
    # Lazy proxies, such as Dask's, have every attribute; their classes do not.
    if hasattr(kind, "get_params") and clones_by_parameters(value):
        # Fitted state counts too: the estimator may sit in a closure or a FrozenEstimator.
        return [kind, dict(sorted((_state_of(value) | value.get_params(deep=False)).items()))]
    if isinstance(value, (MethodType, staticmethod, classmethod)):
        return [value.__func__, getattr(value, "__self__", None)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, weakref.ref):
        return [value()]
    if isinstance(value, np.vectorize):
        return [members_of(value) | {"_ufunc": None}]  # which is a cache
    if kind.__module__.startswith("numba.") and hasattr(value, "__wrapped__"):  # its pickle holds a random number
        return [kind, value.__wrapped__, _numba_options(value)]
    if value is os.environ:
        return [Note("reads variables")]
    # SciPy's distributions hold NumPy's global generator, whose state the store restores.
    if value is check_random_state(None) or isinstance(value, _WITHOUT_EFFECT) or _is_output(value):
        return []
    return _pickled_parts(value)


def added_state(value: Any) -> list[Any]:
    """What a user's class adds to the container that it extends, or may keep out of its pickle."""
    return [] if is_known_by_name(type(value)) else [type(value), _state_of(value)]


def _state_of(value: Any) -> dict[str, Any]:
    state = dict(getattr(value, "__dict__", {}))
    for cls in type(value).__mro__:
        if "__slots__" in vars(cls):
            slots = (name for name, member in vars(cls).items() if isinstance(member, MemberDescriptorType))
            state |= {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return {name: part for name, part in state.items() if not name.startswith(_CALLBACK_STATE)}


def _numba_options(function: Any) -> list[Any]:
    dispatcher = getattr(function, "_dispatcher", function)
    is_typed = getattr(function, "_frozen", False) or not getattr(dispatcher, "_can_compile", True)
    types = [str(signature) for signature in getattr(dispatcher, "overloads", ())] if is_typed else None
    return [getattr(dispatcher, "targetoptions", None), str(getattr(dispatcher, "locals", None)), types]


def _is_output(value: Any) -> bool:
    is_stream = isinstance(value, io.IOBase)
    return value is sys.stdout or value is sys.stderr or (is_stream and (value.closed or not value.readable()))


def _pickled_parts(value: Any) -> list[Any]:
    kind = type(value)
    unhashable = [kind, Note("unhashable", f"an object of type {kind.__module__}.{kind.__qualname__}")]
    is_python_ufunc = isinstance(value, np.ufunc) and value.__name__.endswith("(vectorized)")
    if is_python_ufunc or (isinstance(value, Iterator) and is_known_by_name(kind)):
        return unhashable
    try:
        reduce = copyreg.dispatch_table.get(kind)
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except Exception:  # whatever the object raises, the note tells the user
        return unhashable
    if isinstance(reduced, str):  # only a name, as for `lru_cache` and compiled functions
        members = members_of(value)
        return [reduced, Note("module", getattr(value, "__module__", None) or kind.__module__), *members.items()]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
