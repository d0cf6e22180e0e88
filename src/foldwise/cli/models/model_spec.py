"""One model of a search, as data: its preprocessing, an estimator, its fixed settings and the space to search."""

import importlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils import all_estimators

from foldwise.cli.messages import UserError, nearest, quoted
from foldwise.cli.tables.columns import PROSE, ColumnKind, ColumnSpec

_MAX_INDICATORS = 50


class Preparation(StrEnum):
    SCALED = "scaled"
    """Standardised numbers and an indicator for each category: for any model."""
    SPARSE = "sparse"
    """The same, but with a weight for every word of a text: for linear models."""
    ORDINAL = "ordinal"
    """Numbers as they are and one code for each category: for trees."""


def make_preprocessor(preparation: Preparation, columns: Sequence[ColumnSpec], seed: int) -> ColumnTransformer:
    """Build the encoders. Types are settled beforehand, so that no fold guesses them anew."""
    names = {kind: [column.name for column in columns if column.kind is kind] for kind in ColumnKind}
    branches: list[tuple[str, Any, Any]] = [
        ("numbers", _numbers(preparation), names[ColumnKind.NUMBER]),
        ("categories", _categories(preparation), names[ColumnKind.CATEGORY]),
    ]
    for position, column in enumerate(columns):
        if column.kind is ColumnKind.DATE:
            branches.append((f"date_{position}", _date(preparation), column.name))
        elif column.kind is ColumnKind.TEXT:
            branches.append((f"text_{position}", _text(preparation, column, seed), column.name))
    keeps_words = preparation is Preparation.SPARSE and bool(names[ColumnKind.TEXT])
    return ColumnTransformer([branch for branch in branches if branch[2]], sparse_threshold=float(keeps_words))


def _numbers(preparation: Preparation) -> Pipeline:
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(imputer) if preparation is Preparation.ORDINAL else make_pipeline(imputer, StandardScaler())


def _categories(preparation: Preparation) -> OneHotEncoder | OrdinalEncoder:
    if preparation is Preparation.ORDINAL:
        return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MAX_INDICATORS, sparse_output=False)


def _date(preparation: Preparation) -> Pipeline:
    from skrub import DatetimeEncoder

    periodic = None if preparation is Preparation.ORDINAL else "circular"
    return make_pipeline(DatetimeEncoder(add_weekday=True, periodic_encoding=periodic), _numbers(preparation))


def _text(preparation: Preparation, column: ColumnSpec, seed: int) -> Any:
    from skrub import StringEncoder

    terms = {"analyzer": "word", "ngram_range": (1, 1)}
    if column.notation != PROSE:
        terms = {"analyzer": "char_wb", "ngram_range": (3, 4)}
    if preparation is Preparation.SPARSE:
        return TfidfVectorizer(sublinear_tf=True, max_features=50_000, **terms)
    return StringEncoder(random_state=seed, **terms)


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
        name = f"{type(value).__module__}.{type(value).__qualname__}"
        return {"estimator": name, "fixed": to_plain(value.get_params(deep=False))}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | None) else repr(value)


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
