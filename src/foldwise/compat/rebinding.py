"""Run a library's own function with some of its helpers exchanged, without patching the library."""

from collections.abc import Callable
from inspect import unwrap
from types import CodeType, FunctionType
from typing import Any


def rebound(function: Callable[..., Any], **helpers: Any) -> Callable[..., Any]:
    """A private, undecorated copy of `function` that finds `helpers` in place of those global names.

    Validation, early stopping and the like thus stay the library's, and other threads see no change.
    """
    original = unwrap(function)
    if unused := helpers.keys() - _names_in(original.__code__):
        raise LookupError(f"{original.__qualname__} does not use {sorted(unused)}")
    names = original.__globals__ | helpers
    copy = FunctionType(original.__code__, names, None, original.__defaults__, original.__closure__)
    copy.__kwdefaults__ = original.__kwdefaults__
    return copy


def _names_in(code: CodeType) -> set[str]:
    """With those of its inner functions and generator expressions."""
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))
