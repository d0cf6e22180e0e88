"""When two parameter values, or two unfitted estimators, are the same."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache
from inspect import signature
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from foldwise.compat.estimators import clones_by_parameters, settings_kept_by_clone
from foldwise.utils.containers import has_container_cells, take_apart

_LONGEST_KEY = 100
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
    return callable(getattr(value, "get_params", None)) and not isinstance(value, type)


def value_key(value: Any) -> Hashable:
    """A key that is equal only for values that fit alike. 1, 1.0 and True all differ."""
    kind: Any = type(value)
    if kind in _EQUAL_BY_VALUE:
        return kind, value
    if kind is float:
        return kind, value.hex()  # NaN equals NaN; 0.0 differs from -0.0
    if isinstance(value, np.generic):
        return kind, value.dtype.str, value.tobytes()
    if kind in (list, tuple, dict) and len(value) > _LONGEST_KEY:
        return _content_key(value)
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
    params = estimator.get_params(deep=False) if clones_by_parameters(estimator) else {}
    # A frozenset remembers its hash, and this key may be hashed once for each candidate.
    return kind_key(estimator), frozenset((name, value_key(value)) for name, value in params.items())


def beyond_parameters(estimator: Any) -> Any:
    """All else that decides what a clone is: its class and settings, or else the whole estimator."""
    return (type(estimator), settings_kept_by_clone(estimator)) if clones_by_parameters(estimator) else estimator


def kind_key(estimator: Any) -> Hashable:
    """Equal for estimators whose clones differ in their parameters at most."""
    rest = beyond_parameters(estimator)
    return _ByIdentity(estimator) if rest is estimator else frozenset([value_key(rest)])


def default_keys(estimator: Any) -> dict[str, Hashable]:
    """The keys of the default values in an estimator's constructor."""
    return _default_keys(type(estimator).__init__)


@lru_cache(maxsize=1024)
def _default_keys(constructor: Callable[..., None]) -> dict[str, Hashable]:
    return {name: value_key(default) for name, default in default_params(constructor).items()}


@lru_cache(maxsize=1024)
def default_params(constructor: Callable[..., Any]) -> dict[str, Any]:
    """The default values in the signature of a class or its `__init__`."""
    parameters = signature(constructor).parameters
    return {name: each.default for name, each in parameters.items() if each.default is not each.empty}


def _content_key(value: object) -> Hashable:
    try:
        return _ByIdentity(type(value)), content_digest(value)
    except Exception:  # whatever its `__reduce__` raises
        return _ByIdentity(value)


def content_digest(value: object) -> bytes:
    """Equal digests of live values mean equal content. The reverse can fail, so never store one."""
    skeleton, arrays, buffers = take_apart(value)
    digest = hashlib.sha256(skeleton)
    for array in arrays:  # objects other than containers count by their addresses
        digest.update(repr((array.dtype, array.shape, array.strides)).encode())
        digest.update(content_digest(array.tolist()) if has_container_cells(array) else array.tobytes("A"))
    for buffer in buffers:
        digest.update(buffer.raw())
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
