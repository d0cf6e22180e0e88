"""Keep shared data, and the caller's, safe from estimators that work in place."""

from collections.abc import Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any

from scipy import sparse

from foldwise.basics.containers import private_copy
from foldwise.basics.identity import is_estimator, walk

_KNOWN_LIBRARIES = frozenset({"sklearn", "imblearn", "xgboost", "lightgbm"})


def is_library_code(value: Any) -> bool:
    """Whether a class, function or object comes from a library whose habits we know."""
    module = getattr(value, "__module__", None) or type(value).__module__
    return module.partition(".")[0] in _KNOWN_LIBRARIES and ".tests." not in module


def holds_user_code(value: Any) -> bool:
    """Whether a value is, or holds, an estimator or function from outside the known libraries."""
    return any(
        (is_estimator(part) or isinstance(part, (FunctionType, MethodType, partial)) or _is_callable_object(part))
        and not is_library_code(part)
        for part in walk(value)
    )


def _is_callable_object(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def may_write_to_input(cls: type, params: Mapping[str, Any]) -> bool:
    """Known libraries leave their input alone unless a `copy...` parameter says otherwise."""
    params = dict(params)
    if not is_library_code(cls) or holds_user_code(params):
        return True
    nested = (part.get_params(deep=False) for part in walk(params) if is_estimator(part))
    return any(
        name.rpartition("__")[2].startswith("copy") and value is not True
        for settings in (params, *nested)
        for name, value in settings.items()
    )


def lend(data: Any, may_write: bool) -> Any:
    """The data as one borrower should get it: a private copy unless the borrower only reads."""
    # Even careful estimators sort sparse indices in place, which changes the next one's sums.
    return private_copy(data) if may_write or sparse.issparse(data) else data


def lend_params(params: Mapping[str, Any], may_write: bool) -> dict[str, Any]:
    """Keyword arguments for one borrower. A dict is not copied: it is usually there to be filled."""
    return {name: value if type(value) is dict else lend(value, may_write) for name, value in params.items()}
