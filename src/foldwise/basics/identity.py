"""When two parameter values, or two unfitted estimators, are the same."""

import hashlib
import pickle
from collections.abc import Hashable, Iterator
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from foldwise._sklearn.estimators import clones_by_parameters, state_kept_by_clone

_EQUAL_BY_VALUE = frozenset({type(None), bool, int, str, bytes, range})


class _ByIdentity:
    """The key of a value that equals only itself."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.value is self.value


def is_estimator(value: object) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def value_key(value: Any) -> Hashable:
    """A key that is equal only for values that fit alike. 1, 1.0 and True all differ."""
    kind = type(value)
    if kind in _EQUAL_BY_VALUE:
        return kind, value
    if kind is float:
        return kind, value.hex()  # NaN equals NaN; 0.0 differs from -0.0
    if isinstance(value, np.generic):
        return kind, value.dtype.str, value.tobytes()
    if kind in (list, tuple):
        return kind, tuple(map(value_key, value))
    if kind is dict:
        return kind, tuple((value_key(name), value_key(item)) for name, item in value.items())
    if isinstance(value, (type, FunctionType, BuiltinFunctionType)):
        return _ByIdentity(value)
    if is_estimator(value):
        return _estimator_key(value)
    return _content_key(value)


def _estimator_key(estimator: Any) -> Hashable:
    if not clones_by_parameters(estimator):
        return _ByIdentity(estimator)
    parts = {
        "__class__": type(estimator),
        **estimator.get_params(deep=False),
        **state_kept_by_clone(estimator),
    }
    # A frozenset remembers its hash, and this key is hashed once for each candidate.
    return frozenset((name, value_key(part)) for name, part in parts.items())


def _content_key(value: object) -> Hashable:
    try:
        return type(value), content_digest(value)
    except Exception:  # whatever its `__reduce__` raises
        return _ByIdentity(value)


def content_digest(value: object) -> bytes:
    """Equal digests mean equal content. The reverse can fail, so never keep one beyond the process."""
    digest = hashlib.sha256()
    digest.update(pickle.dumps(value, protocol=5, buffer_callback=lambda buffer: digest.update(buffer.raw())))
    return digest.digest()


def walk(value: Any) -> Iterator[Any]:
    """A value and all that it holds: the items of containers and the parameters of estimators."""
    yield value
    if is_estimator(value):
        value = value.get_params(deep=False)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        for item in value:
            yield from walk(item)
