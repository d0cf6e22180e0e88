"""The self-check sees what another compiler or C library could do to a last bit."""

import math
from types import SimpleNamespace

import pytest
from uncompiled import inject, run_uncompiled

from foldwise.families.neighbors.kde import kernel
from foldwise.families.neighbors.kde.rule import KERNEL

CHANGES = {
    "fused distance": (kernel._add_points, "+= difference * difference", "= fma(difference, difference, squares)"),
    "reordered leaf": (kernel._add_points, "range(len(points))", "reversed(range(len(points)))"),
    "fused bounds": (
        kernel._min_max_dist,
        "+= math.pow(max(d_lo, d_hi, 0.0), tree.p)",
        "= fma(*[max(d_lo, d_hi, 0.0)] * 2, nearest)",
    ),
    "reciprocal": (kernel._compute_log_kernel, "-distance / bandwidth", "-distance * (1 / bandwidth)"),
    "log1p": (kernel._logaddexp, "math.log(1 + math.exp(gap))", "math.log1p(math.exp(gap))"),
    "ties in the heap": (kernel._push, "0] > dist_bounds", "0] >= dist_bounds"),
}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    def log(x):
        return math.log(x) if x else -math.inf

    run_uncompiled(monkeypatch, kernel)
    monkeypatch.setattr(kernel, "math", SimpleNamespace(**vars(math) | {"log": log}))
    monkeypatch.setattr(kernel, "fast_exp", math.exp)
    monkeypatch.setattr(kernel, "fast_log1p", math.log1p)


def test_the_unchanged_kernel_passes():
    assert KERNEL.self_check()


@pytest.mark.parametrize("name", CHANGES)
def test_other_rounding_is_caught(monkeypatch, name):
    inject(monkeypatch, *CHANGES[name])
    assert not KERNEL.self_check()


@pytest.mark.parametrize("name", ["exp", "log", "pow"])
def test_a_c_library_that_differs_once_in_a_hundred_is_caught(name):
    function = getattr(kernel.math, name)

    def changed(*arguments):
        exact = function(*arguments)
        return math.nextafter(exact, 0) if 0 < abs(exact) < math.inf and hash(exact) % 101 == 0 else exact

    setattr(kernel.math, name, changed)
    assert not KERNEL.self_check()
