"""Run a library's own function with some of its helpers exchanged, without patching the library."""

from collections.abc import Callable
from inspect import unwrap
from types import FunctionType
from typing import Any


def rebound(function: Callable[..., Any], **helpers: Any) -> Callable[..., Any]:
    """A private, undecorated copy of `function` that finds `helpers` in place of those global names.

    Validation, early stopping and the like thus stay the library's, and other threads see no change.
    """
    original = unwrap(function)
    if unused := helpers.keys() - set(original.__code__.co_names):
        raise LookupError(f"{original.__qualname__} does not use {sorted(unused)}")
    names = original.__globals__ | helpers
    copy = FunctionType(original.__code__, names, None, original.__defaults__, original.__closure__)
    copy.__kwdefaults__ = original.__kwdefaults__
    return copy
