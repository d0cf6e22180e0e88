"""Validate a fold's data once, for all the candidates that would each validate it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.validation import validate_data

from foldwise.rules.fold import Fold
from foldwise.rules.refusals import Decline
from foldwise.utils.copies import copy_if_needed


def require_numpy() -> None:
    if get_config()["array_api_dispatch"]:
        raise Decline("array API dispatch is on")


def warnings_may_raise() -> bool:
    """Whether a warning, from work that a rule would skip, could make an ordinary fit fail."""
    return any(action == "error" for action, *_ in warnings.filters) or "raise" in np.geterr().values()


@contextmanager
def declining_bad_data() -> Iterator[None]:
    """Leave what the estimator rejects, or warns of under an "error" filter, to the ordinary fits."""
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, Warning) as error:
        raise Decline("the estimator rejects the data or its settings") from error


def checked_queries(estimator: Any, fold: Fold, **checks: Any) -> Callable[[int], Any]:
    """Gives a query by its number, validated on first use against the data that `estimator` has seen."""
    return cache(
        lambda query: validate_data(estimator, copy_if_needed(fold.queries[query], False), reset=False, **checks)
    )


def sortable_labels(y: Any) -> Any:
    """Labels that are Python strings as a NumPy text array, which classifiers sort many times sooner."""
    if getattr(y, "ndim", None) != 1 or getattr(y.dtype, "kind", None) != "O":
        return y
    labels = np.asarray(y)
    if set(map(type, labels)) != {str}:  # members of a StrEnum, say, must come back as they are
        return y
    text = labels.astype(str)
    return text if (text == labels).all() else y
