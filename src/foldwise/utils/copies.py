"""Keep shared data, and the caller's, safe from estimators that work in place."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any

from scipy import sparse

from foldwise.utils.containers import is_container, private_copy
from foldwise.utils.identity import content_digest, is_estimator, walk

_KNOWN_LIBRARIES = frozenset({"sklearn", "imblearn", "xgboost", "lightgbm"})


def is_library_code(value: Any) -> bool:
    """Whether a class, function or object comes from a library whose behaviour we know."""
    if isinstance(value, FunctionType):  # `functools.wraps` gives a wrapper another's `__module__`
        module = value.__globals__.get("__name__", "")
    else:
        module = (value if isinstance(value, type) else type(value)).__module__
    return module.partition(".")[0] in _KNOWN_LIBRARIES and ".tests." not in module


def holds_user_code(value: Any) -> bool:
    """Whether a value is, or holds, an estimator or function from outside the known libraries."""
    return any(_is_code(part) and not is_library_code(part) for part in walk(value))


def _is_code(value: Any) -> bool:
    return not isinstance(value, type) and (callable(value) or hasattr(value, "fit") or is_estimator(value))


def may_write_to_input(cls: type, params: Mapping[str, Any]) -> bool:
    """Known libraries leave their input alone, unless told not to copy it or to hand it to a function."""
    params = dict(params)
    if not is_library_code(cls) or holds_user_code(params):
        return True
    parts = (part.get_params(deep=False) if is_estimator(part) else part for part in walk(params))
    return any(_allows_writing(*setting) for part in parts if isinstance(part, dict) for setting in part.items())


def _allows_writing(name: Any, value: Any) -> bool:
    name = str(name).rpartition("__")[2]
    return value is not None if name in ("func", "inverse_func") else name.startswith("copy") and value is not True


def is_untidy(data: Any) -> bool:
    """Whether this is a sparse matrix with unsorted or repeated entries, which a fit may tidy in place."""
    return sparse.issparse(data) and not getattr(data, "has_canonical_format", False)


def is_unchanged(copy: Any, original: Any) -> bool:
    """Whether a copy still has its original's values. A sparse matrix may have been sorted."""
    if sparse.issparse(original):
        return copy.shape == original.shape and not (copy.copy() != original.copy()).nnz
    return content_digest(copy) == content_digest(original)


def copy_if_needed(data: Any, may_write: bool) -> Any:
    """An estimator or scorer that may change its input gets a copy."""
    # Even careful estimators sort sparse indices in place, which changes the next one's sums.
    return private_copy(data) if may_write or sparse.issparse(data) else data


def copy_params_if_needed(params: Mapping[str, Any], may_write: bool) -> dict[str, Any]:
    """Keyword arguments for one call. A dict is not copied: it is usually there to be filled."""
    return {
        name: copy_if_needed(value, may_write) if is_container(type(value)) and type(value) is not dict else value
        for name, value in params.items()
    }
