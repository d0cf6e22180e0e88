"""Which parameters of the libraries' estimators the built-in rules have been read against.

`known_parameters.txt` has a line for each class, with its parameters on any of the verified releases.
"""

from functools import cache
from importlib.resources import files
from inspect import signature
from typing import Any


@cache
def unknown_defaults(cls: type) -> dict[str, Any]:
    """The parameters that a later release has added, with their defaults. Empty where no built-in rule serves."""
    if (known := known_parameters(cls)) is None:
        return {}
    return {name: default for name, default in declared_defaults(cls).items() if name not in known}


def known_parameters(cls: type) -> frozenset[str] | None:
    return _table().get(_name_of(cls))


def declared_defaults(cls: type) -> dict[str, Any]:
    """The constructor's named parameters, and those of the bases to which it hands `**kwargs`, as XGBoost's do."""
    defaults: dict[str, Any] = {}
    for constructor in (vars(base)["__init__"] for base in cls.__mro__[:-1] if "__init__" in vars(base)):
        _, *parameters = signature(constructor).parameters.values()
        named = (each for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL))
        defaults = {each.name: each.default for each in named} | defaults
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return defaults


def _name_of(cls: type) -> str:
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


@cache
def _table() -> dict[str, frozenset[str]]:
    lines = files(__package__).joinpath("known_parameters.txt").read_text("utf-8").splitlines()
    return {name: frozenset(parameters) for name, *parameters in map(str.split, lines)}
