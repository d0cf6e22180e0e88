"""Pickles name a class or function by its `__module__`. Only the public one will always be there."""

from collections.abc import Callable
from typing import Any, TypeVar

Named = TypeVar("Named", bound=Callable[..., Any])


def public(named: Named) -> Named:
    named.__module__ = "foldwise"
    return named
