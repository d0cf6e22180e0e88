"""One model of a search: an estimator, its fixed settings and the space to search. It is data, never code."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.utils import all_estimators

from foldwise.cli.messages import UserError, nearest, quoted
from foldwise.cli.models.preprocessing import Preparation


@dataclass(frozen=True)
class NumericRange:
    """The numbers from `low` to `high`: `count` of them in a grid, any of them when sampling."""

    low: float
    high: float
    count: int | None = None
    log: bool = False
    whole: bool = False

    def __str__(self) -> str:
        steps = f" in {self.count} values" if self.count else ""
        return f"{self.low:g} to {self.high:g}{steps}{', log scale' if self.log else ''}"

    def values(self) -> list[Any]:
        points = (np.geomspace if self.log else np.linspace)(self.low, self.high, self.count or 0)
        return list(dict.fromkeys(round(point) if self.whole else float(f"{point:.12g}") for point in points))

    def distribution(self) -> Any:
        if self.whole:
            return self.values() if self.count else stats.randint(self.low, self.high + 1)
        return stats.loguniform(self.low, self.high) if self.log else stats.uniform(self.low, self.high - self.low)


Space = Mapping[str, Sequence[Any] | NumericRange]


@dataclass(frozen=True)
class ModelSpec:
    name: str
    estimator: str
    preparation: Preparation
    fixed: Mapping[str, Any] = field(default_factory=dict)
    space: Space = field(default_factory=dict)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "ModelSpec":
        space = {
            name: NumericRange(**axis) if isinstance(axis, dict) else axis for name, axis in saved["space"].items()
        }
        return cls(saved["name"], saved["estimator"], Preparation(saved["preparation"]), saved["fixed"], space)

    def __str__(self) -> str:
        settings = (f"{name} = {values}" for name, values in {**self.space, **self.fixed}.items())
        return "; ".join([self.estimator, f"{self.preparation} preparation", *settings])

    @property
    def sampled(self) -> list[str]:
        """The parameters that have no list of values, and so rule out a grid."""
        return [name for name, axis in self.space.items() if isinstance(axis, NumericRange) and axis.count is None]


def build_estimator(estimator: str, settings: Mapping[str, Any], seed: int) -> BaseEstimator:
    """Make an estimator from its class's name and plain values, with every part of it seeded."""
    values = {name: from_plain(value, seed) for name, value in settings.items()}
    try:
        model = estimator_class(estimator)(**{name: value for name, value in values.items() if "__" not in name})
        model.set_params(**{name: value for name, value in values.items() if "__" in name})
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(f"Cannot set up {estimator}: {error}") from error
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def from_plain(value: Any, seed: int) -> Any:
    """Turn a TOML or JSON value into a parameter's, for what those formats cannot spell."""
    if isinstance(value, Mapping) and "estimator" in value:
        return build_estimator(value["estimator"], value.get("fixed", {}), seed)
    if isinstance(value, Mapping):
        return {int(key) if str(key).isdecimal() else key: from_plain(item, seed) for key, item in value.items()}
    if isinstance(value, list):
        items = [from_plain(item, seed) for item in value]
        # Named steps must be a list; sizes and ranges must be tuples.
        return items if any(isinstance(item, tuple) for item in items) else tuple(items)
    return None if value == "None" else value


def to_plain(value: Any) -> Any:
    """Turn a parameter's value into JSON's: the inverse of `from_plain`."""
    if isinstance(value, BaseEstimator):
        return {"estimator": class_name(type(value)), "fixed": to_plain(value.get_params(deep=False))}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


def class_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def estimator_class(path: str) -> type[BaseEstimator]:
    """Import the class that a dotted name points to, if it is an estimator; nothing else is ever called."""
    module_name, _, name = str(path).rpartition(".")
    parts = module_name.split(".")
    if parts[0] in sys.stdlib_module_names or "__main__" in parts:
        raise _not_an_estimator(path)
    try:
        found = getattr(importlib.import_module(module_name), name)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot find the estimator {quoted(path)}. {_nearest_estimator(parts[0], name, error)}"
        ) from error
    if not (isinstance(found, type) and issubclass(found, BaseEstimator)):
        raise _not_an_estimator(path)
    return found


def _not_an_estimator(path: str) -> UserError:
    return UserError(f"{quoted(path)} is not a scikit-learn estimator class, such as 'sklearn.svm.SVC'.")


def _nearest_estimator(package: str, name: str, error: Exception) -> str:
    if package in ("xgboost", "lightgbm") and isinstance(error, ModuleNotFoundError) and error.name == package:
        return f'{package} is not installed. In foldwise\'s folder run `pip install ".[boosting]"`.'
    if package not in ("", "sklearn"):
        return f"Check its spelling, and that its package is installed ({error})."
    paths = {known: f"{cls.__module__.split('._')[0]}.{known}" for known, cls in all_estimators()}
    return f"Did you mean {quoted(paths[nearest(name, paths, cutoff=0)], 100)}?"
