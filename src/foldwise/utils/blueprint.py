"""An unfitted estimator as a cheap, immutable value."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import clone

from foldwise.compat.estimators import accepts, takes_numbers
from foldwise.compat.parameters import unknown_defaults
from foldwise.utils.copies import is_library_code, may_write_to_input
from foldwise.utils.identity import beyond_parameters, default_keys, kind_key, value_key, walk

_USUAL_DTYPES = (np.float64, np.int64, np.int32)


class _Template:
    """What all blueprints made from one estimator have in common, worked out once."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.params: dict[str, Any] = estimator.get_params(deep=False)
        self.defaults = default_keys(estimator)
        self.kind = kind_key(estimator)
        self.has_library_set_params = is_library_code(getattr(type(estimator), "set_params", None))
        self._accepted: dict[tuple[str, Hashable], bool] = {}
        self._number_kinds: dict[tuple[str, Hashable], str | None] = {}

    def accepts(self, name: str, value: Any, key: Hashable) -> bool:
        if (name, key) not in self._accepted:
            self._accepted[name, key] = accepts(self.estimator, name, value)
        return self._accepted[name, key]

    def unusual_number(self, name: str, value: Any, key: Hashable) -> str | None:
        if (name, key) not in self._number_kinds:
            is_misused = isinstance(value, bool) and takes_numbers(self.estimator, name)
            self._number_kinds[name, key] = (
                "a bool" if is_misused else next(filter(None, map(_describe_unusual_number, walk(value))), None)
            )
        return self._number_kinds[name, key]


class Blueprint:
    """An estimator's class and parameters. Cloning is slow, so nothing is cloned before `build`.

    Read a parameter as ``blueprint["C"]``.
    """

    def __init__(self, template: _Template, changes: dict[str, Any], keys: dict[str, Hashable]) -> None:
        self._template = template
        self._changes = changes
        self._keys = keys  # of the parameters that differ from the class's defaults

    @classmethod
    def of(cls, estimator: Any) -> "Blueprint":
        template = _Template(estimator)
        return cls(template, {}, _keys_after(template.params, {}, template.defaults))

    @property
    def cls(self) -> type:
        return type(self._template.estimator)

    @property
    def params(self) -> Mapping[str, Any]:
        return self._template.params | self._changes

    def __getitem__(self, name: str) -> Any:
        return self._changes[name] if name in self._changes else self._template.params[name]

    def __contains__(self, name: str) -> bool:
        return name in self._changes or name in self._template.params

    def get(self, name: str, default: Any = None) -> Any:
        return self._changes.get(name, self._template.params.get(name, default))

    def replace(self, /, **changes: Any) -> "Blueprint":
        keys = _keys_after(changes, self._keys, self._template.defaults)
        return Blueprint(self._template, self._changes | changes, keys)

    def build(self, /, **changes: Any) -> Any:
        """A new unfitted estimator, with any further changes."""
        estimator = clone(self._template.estimator)
        if changes := self._changes | changes:
            estimator.set_params(**clone(changes, safe=False))
        return estimator

    @cached_property
    def prototype(self) -> Any:
        """An unfitted estimator to look at. It is shared: never fit or change it."""
        return self.build()

    @property
    def beyond_parameters(self) -> Any:
        return beyond_parameters(self._template.estimator)

    @cached_property
    def may_write(self) -> bool:
        """Whether the estimator might change the data that it is given."""
        return may_write_to_input(self.cls, self.params)

    @property
    def key(self) -> Hashable:
        """Equal only for blueprints that build the same estimator."""
        # A user's own `set_params` may do anything with the names that it is given, even at their old values.
        given = () if self._template.has_library_set_params else tuple(self._changes)
        return self._template.kind, frozenset(self._keys.items()), *given

    def key_without(self, *names: str) -> Hashable:
        """Equal only for blueprints that differ in nothing but the named parameters."""
        return self._template.kind, frozenset([item for item in self._keys.items() if item[0] not in names])

    def differences(self, other: "Blueprint") -> set[str]:
        """The parameters in which two blueprints of one class differ."""
        return {name for name, _ in self._keys.items() ^ other._keys.items()}

    @property
    def is_valid(self) -> bool:
        """Whether each parameter, taken alone, meets the constraints that the class declares."""
        return all(self._template.accepts(name, self[name], key) for name, key in self._keys.items())

    @property
    def odd_number(self) -> str | None:
        """Names a number with which the estimator may round, overflow or fail as with no plain int or float."""
        for name, key in self._keys.items():
            if name != "random_state" and (kind := self._template.unusual_number(name, self[name], key)):
                return f"{name} holds {kind}"
        return None

    @property
    def unknown_parameter(self) -> str | None:
        """Names one that is not at its default, and that is newer than the built-in rules."""
        for name, default in unknown_defaults(self.cls).items():
            if value_key(self.get(name, default)) != value_key(default):
                return name
        return None

    def __repr__(self) -> str:
        return f"Blueprint({self.prototype!r})"


def _describe_unusual_number(value: Any) -> str | None:
    if isinstance(value, np.ndarray):
        is_usual = value.dtype.kind not in "iuf" or value.dtype in _USUAL_DTYPES
        return None if is_usual else f"an array of {value.dtype}"
    if not isinstance(value, Number | np.bool_):
        return None
    if type(value) not in (bool, int, float) and getattr(value, "dtype", None) not in _USUAL_DTYPES:
        return f"a {type(value).__module__}.{type(value).__name__}"
    return "an integer beyond 32 bits" if isinstance(value, int | np.integer) and abs(int(value)) >= 2**31 else None


def _keys_after(
    changes: Mapping[str, Any], keys: Mapping[str, Hashable], defaults: Mapping[str, Hashable]
) -> dict[str, Hashable]:
    keys = dict(keys)
    for name, value in changes.items():
        keys[name] = value_key(value)
        if keys[name] == defaults.get(name):
            del keys[name]
    return keys
