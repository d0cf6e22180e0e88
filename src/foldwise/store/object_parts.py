"""Any other object, as the parts that its fingerprint is made of."""

import copyreg
import io
import logging
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from functools import cached_property
from types import MemberDescriptorType, MethodType
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from foldwise.compat.estimators import clones_by_parameters
from foldwise.store.code_parts import is_known_by_name, members_of
from foldwise.store.dependencies import Note

_CALLBACK_STATE = ("_skl_callbacks", "_parent_callback_ctx", "_callback_fit_ctx")  # scikit-learn's, which only watch
_WITHOUT_EFFECT = (logging.Logger, logging.Handler, type(threading.Lock()), type(threading.RLock()))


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
    if value is check_random_state(
        None
    ):  # NumPy's global one, which SciPy's distributions hold; the store restores its state
        return []
    if isinstance(value, _WITHOUT_EFFECT) or _is_output(value):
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
