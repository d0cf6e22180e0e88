"""Live with `mlflow.sklearn.autolog()`. MLflow is never imported here.

It replaces scikit-learn's methods and metrics with wrappers that give the same answers, and should log our searches
as it logs scikit-learn's.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import CellType, FunctionType
from typing import Any, TypeVar, cast

from sklearn import model_selection
from sklearn.base import BaseEstimator

from foldwise.compat import model_selection as originals

Method = TypeVar("Method", bound=Callable[..., Any])


def is_mlflow_patch(function: Any) -> bool:
    """A wrapper takes the name and module of what it wraps. Only its globals tell where it was written."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return home.startswith("mlflow.") and hasattr(function, "__wrapped__")


def unpatched(function: Any) -> Any:
    """The function under MLflow's wrappers. Anyone else's wrapper may change the answer, and stays."""
    while is_mlflow_patch(function):
        function = function.__wrapped__
    return function


def autologged(fit: Method) -> Method:
    """Give a search's `fit` whatever logging scikit-learn's has at the time of each call."""

    @wraps(fit)
    def logged_fit(search: BaseEstimator, *args: Any, **kwargs: Any) -> Any:
        # Under `foldwise.patch`, MLflow has patched whichever class had the name when autologging began.
        fits = originals.GridSearchCV.fit, model_selection.GridSearchCV.fit
        return _patched_like(next(filter(is_mlflow_patch, fits), None), fit)(search, *args, **kwargs)

    return cast(Method, logged_fit)


@contextmanager
def unlogged() -> Iterator[None]:
    """Keep auxiliary fits from becoming runs, as MLflow does within `cross_validate`. Also a decorator."""
    switches = sys.modules.get("mlflow.utils.autologging_utils") if "mlflow.sklearn" in sys.modules else None
    # MLflow's switch does not nest: leaving an inner block would turn logging back on.
    if switches is None or getattr(switches, "_AUTOLOGGING_GLOBALLY_DISABLED", True):
        yield
        return
    with switches.disable_autologging():
        yield


def _patched_like(patch: Any, fit: Callable[..., Any]) -> Callable[..., Any]:
    """A copy of MLflow's patch that calls `fit` in place of scikit-learn's; without such a patch, `fit`.

    MLflow patches a fixed list of classes and has no way to add one, so a subclass with a `fit` of its
    own escapes it. The copy carries the user's autolog options, and changes nothing in MLflow.
    """
    if not is_mlflow_patch(patch) or "original" not in patch.__code__.co_freevars:
        return fit
    cells = dict(zip(patch.__code__.co_freevars, patch.__closure__, strict=True)) | {"original": CellType(fit)}
    return FunctionType(patch.__code__, patch.__globals__, closure=tuple(cells.values()))
