"""Warnings that users' filters treat as the estimator's own."""

import sys
import warnings


def warn_as(cls: type, message: str, category: type[Warning] = UserWarning) -> None:
    """Warn from the module of `cls`, since filters often name a module, as in `module="sklearn"`."""
    warnings.warn_explicit(message, category, sys.modules[cls.__module__].__file__ or "", 0, cls.__module__)
