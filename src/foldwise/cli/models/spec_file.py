"""Read models from a TOML file. A mistake names its key and the nearest valid one."""

import inspect
import math
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from sklearn.base import is_classifier, is_regressor

from foldwise.cli.messages import UserError, nearest, quoted, suggestion
from foldwise.cli.models.model_spec import ModelSpec, NumericRange, Preparation, build_estimator, estimator_class
from foldwise.cli.options import TaskType

MAX_COUNT = 10_000
_MISSPELT = 0.87  # "colsample_bynode" is 0.81 like "colsample_bytree"
_KEYS = ("estimator", "name", "preparation", "fixed", "search")
_RANGE_KEYS = ("low", "high", "count", "scale", "distribution")
_DISTRIBUTIONS = ("uniform", "loguniform", "randint")


def read_spec_file(path: Path, task: TaskType) -> list[ModelSpec]:
    """Read one model from the top of the file, or one from each ``[[model]]`` table."""
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
        _check_keys(document, ["model"] if "model" in document else [*_KEYS, "model"], "")
        tables = document.get("model", document)
        tables = tables if isinstance(tables, list) and tables else [tables]
        return [_model_spec(_table(table, "model"), task) for table in tables]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _model_spec(table: Mapping[str, Any], task: TaskType) -> ModelSpec:
    _check_keys(table, _KEYS, "")
    if not isinstance(estimator := table.get("estimator"), str):
        raise UserError("The key 'estimator' must name a class, as in: estimator = \"sklearn.svm.SVC\"")
    fixed, search = (_table(table.get(key, {}), key) for key in ("fixed", "search"))
    _check_parameters(estimator, fixed, search, task)
    preparation = Preparation(_choice(table.get("preparation", "scaled"), list(Preparation), "preparation"))
    space = {name: _axis(f"search.{name}", value) for name, value in search.items()}
    name = str(table.get("name", estimator.rpartition(".")[2]))
    if "__" in name or name in ("", "model", "dummy"):
        raise UserError(f"'name' cannot be {quoted(name)}. Choose another, without a double underscore.")
    return ModelSpec(name, estimator, preparation, fixed, space)


def _check_parameters(estimator: str, fixed: Mapping[str, Any], search: Mapping[str, Any], task: TaskType) -> None:
    signature = inspect.signature(estimator_class(estimator)).parameters
    required = [
        name for name, slot in signature.items() if slot.default is slot.empty and slot.kind != slot.VAR_KEYWORD
    ]
    parts = {
        name: value
        for name, value in fixed.items()
        if name in required or (name in signature and isinstance(value, dict))
    }
    valid = list(build_estimator(estimator, parts, seed=0).get_params())
    if any(slot.kind == slot.VAR_KEYWORD for slot in signature.values()):
        # A booster hands other keywords to its library, which has many more than the class lists.
        valid += [name for name in (*fixed, *search) if not nearest(name, valid, cutoff=_MISSPELT)]
    _check_keys(fixed, valid, "fixed.")
    _check_keys(search, valid, "search.")
    if both := sorted(fixed.keys() & search.keys()):
        raise UserError(f"{quoted(both[0])} is under both [fixed] and [search]. Keep one.")
    suits = is_classifier if task is TaskType.CLASSIFICATION else is_regressor
    if not suits(build_estimator(estimator, fixed, seed=0)):
        raise UserError(f"{estimator} is not a model for {task}. Name another estimator, or set --task.")


def _axis(key: str, value: Any) -> list[Any] | NumericRange:
    if isinstance(value, list) and value:
        return value
    if not isinstance(value, dict):
        raise UserError(
            f"{quoted(key)} must be a list of values, a range or a distribution, not {value!r}. "
            "A single value belongs under [fixed]."
        )
    _check_keys(value, _RANGE_KEYS, f"{key}.")
    numbers = _distribution(key, value) if "distribution" in value else _range(key, value)
    if numbers.low >= numbers.high or (numbers.log and numbers.low <= 0):
        raise UserError(f"{quoted(key)} needs {'0 < ' * numbers.log}low < high, not {numbers.low} and {numbers.high}.")
    return numbers


def _range(key: str, table: Mapping[str, Any]) -> NumericRange:
    low, high = _ends(key, table)
    count = table.get("count")
    if type(count) is not int or not 2 <= count <= MAX_COUNT:
        raise UserError(f"'{key}.count' must be a whole number from 2 to {MAX_COUNT:,}, or give a 'distribution'.")
    log = _choice(table.get("scale", "linear"), ("linear", "log"), f"{key}.scale") == "log"
    return NumericRange(low, high, count, log, whole=isinstance(low, int) and isinstance(high, int))


def _distribution(key: str, table: Mapping[str, Any]) -> NumericRange:
    _check_keys(table, ("distribution", "low", "high"), f"{key}.")
    name = _choice(table["distribution"], _DISTRIBUTIONS, f"{key}.distribution")
    low, high = _ends(key, table)
    if name == "randint" and not (isinstance(low, int) and isinstance(high, int)):
        raise UserError(f"{quoted(key)} draws whole numbers, so 'low' and 'high' must be whole.")
    return NumericRange(low, high, log=name == "loguniform", whole=name == "randint")


def _ends(key: str, table: Mapping[str, Any]) -> tuple[float, float]:
    for end in ("low", "high"):
        if type(table.get(end)) not in (int, float) or not math.isfinite(table[end]):
            raise UserError(f"'{key}.{end}' must be a number.")
    return table["low"], table["high"]


def _table(value: Any, key: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise UserError(f"{quoted(key)} must be a table of keys and values, as in [{key}].")
    return value


def _choice(value: Any, valid: Collection[str], key: str) -> str:
    if value not in valid:
        raise UserError(f"{quoted(key)} cannot be {quoted(value)}. {suggestion(str(value), valid)}")
    return str(value)


def _check_keys(table: Mapping[str, Any], valid: Collection[str], prefix: str) -> None:
    for key in table:
        if key not in valid:
            raise UserError(f"Unknown key {quoted(prefix + key)}. {suggestion(key, valid)}")
