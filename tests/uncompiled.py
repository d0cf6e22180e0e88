"""Run kernels as plain Python, so that a test can change their arithmetic without waiting for the compiler."""

import inspect
from fractions import Fraction
from functools import cache

import numba
import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic


def run_uncompiled(monkeypatch, *modules):
    """Within these modules, only intrinsics are compiled, and records have attributes as they do in numba."""
    for module in modules:
        for name, value in list(vars(module).items()):
            if isinstance(value, Dispatcher):
                monkeypatch.setattr(module, name, value.py_func)
            elif isinstance(value, _Intrinsic):
                monkeypatch.setattr(module, name, _select if name == "select" else _callable_from_python(value))
            elif isinstance(value, np.dtype) and value.names:
                monkeypatch.setattr(module, name, np.dtype((np.record, value)))


def _select(condition, if_true, if_false):
    return if_true if condition else if_false


@cache
def _callable_from_python(intrinsic):
    return numba.njit(lambda *args: intrinsic(*args))


def inject(monkeypatch, function, old, new):
    """Replace some of an uncompiled function's source, for all of its callers. `new` may call `fma`."""
    function = getattr(function, "py_func", function)
    source = inspect.getsource(function)
    assert source.count(old) == 1, f"{function.__name__} has changed"
    namespace = dict(function.__globals__)
    exec(source[source.index("def ") :].replace(old, new), namespace)
    monkeypatch.setattr(function, "__code__", namespace[function.__name__].__code__)
    monkeypatch.setitem(function.__globals__, "fma", fma)


def fma(factor, other_factor, addend):
    """`factor * other_factor + addend`, rounded once."""
    return float(Fraction(float(factor)) * Fraction(float(other_factor)) + Fraction(float(addend)))
