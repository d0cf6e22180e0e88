"""scikit-optimize's and Optuna's ways of writing a range, as lists and SciPy's distributions."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import stats

_PRIORS = ("uniform", "log-uniform")
_INTEGERS_ON_A_LOG_SCALE = 64


def in_scipy_terms(space: Any) -> Any:
    """A dict of parameters, or a list of them. All else is left as it is."""
    if isinstance(space, Mapping):
        return {name: _translated(name, given) for name, given in space.items()}
    return list(map(in_scipy_terms, space)) if isinstance(space, (list, tuple)) else space


def _translated(name: str, given: Any) -> Any:
    if isinstance(given, (tuple, list)):
        if len(given) in (3, 4) and _are_bounds(*given[:2]) and isinstance(given[2], str) and given[2] in _PRIORS:
            return _range(name, given[0], given[1], is_log=given[2] == "log-uniform")
        return given
    if type(given).__module__.partition(".")[0] not in ("optuna", "skopt"):
        return given
    if hasattr(given, "low"):
        is_log = getattr(given, "log", False) or getattr(given, "prior", None) == "log-uniform"
        is_whole = type(given).__name__.startswith("Int")
        low, high = (int(end) if is_whole else float(end) for end in (given.low, given.high))
        return _range(name, low, high, is_log, getattr(given, "step", None))
    return list(given.choices if hasattr(given, "choices") else given.categories)


def _range(name: str, low: Any, high: Any, is_log: bool, step: Any = None) -> Any:
    if is_log and low <= 0:
        raise ValueError(f"The range for {name!r} is on a log scale, so it must start above 0, got {low!r}.")
    if low == high:
        return [low]
    if isinstance(low, Integral) and isinstance(high, Integral):
        if is_log:
            return sorted(set(map(round, np.geomspace(int(low), int(high), _INTEGERS_ON_A_LOG_SCALE).tolist())))
        return range(low, int(high) + 1, step or 1)
    if step:
        return np.linspace(low, high, round((high - low) / step) + 1).tolist()
    return stats.loguniform(low, high) if is_log else stats.uniform(low, high - low)


def check_not_a_pair(name: str, given: Any) -> None:
    """scikit-learn reads (1, 10) as two values, and scikit-optimize as all between them."""
    if not (isinstance(given, tuple) and len(given) == 2 and _are_bounds(*given)):
        return
    low, high = given
    if not (isinstance(low, Integral) and isinstance(high, Integral) and int(high) - int(low) == 1):
        raise ValueError(
            f"Is {given!r} for {name!r} a range or two values? For the range write ({low}, {high}, 'uniform'), "
            f"({low}, {high}, 'log-uniform') or a distribution of scipy.stats. For two values write [{low}, {high}]."
        )


def _are_bounds(low: Any, high: Any) -> bool:
    return all(isinstance(end, Real) and not isinstance(end, bool) for end in (low, high)) and low < high
