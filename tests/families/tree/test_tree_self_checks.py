"""The self-checks of the tree kernels notice a change in a last bit, and another C++ library's heap."""

from functools import cache

import numba
import pytest
from uncompiled import inject, run_uncompiled

from foldwise.compat.tree import SUMS_MISSING_APART
from foldwise.families.tree import growers, self_check
from foldwise.families.tree.kernels import (
    criterion,
    cuts,
    histogram,
    histogram_builder,
    impurity,
    memo,
    missing_apart,
    sort_builder,
    sorting,
    splitter,
)
from foldwise.families.tree.rule import TreeRule
from foldwise.jit import heap

GINI, ENTROPY, MSE = ("gini", 3, "best"), ("entropy", 3, "best"), ("squared_error", 1, "best")
CLASSES = GINI, ENTROPY, ("gini", 2, "best"), ("entropy", 2, "best")
HISTOGRAM, SORT = self_check.check_histogram_kernel, self_check.check_sort_kernel
PROXY = "-right_part - left_weight * class_impurity(kind, left, left_weight)"
DECREASE = "impurity - right[0] / weight * right[1] - left[0] / weight * left[1]"

# A function, a part of its source, what replaces that, and the cases that must notice.
IN_BOTH = [
    (
        impurity.proxy_improvement,
        PROXY,
        "fma(-left_weight, class_impurity(kind, left, left_weight), -right_part)",
        CLASSES,
    ),
    (impurity.mse_proxy_improvement, "left * left / left_weight", "left * (left / left_weight)", [MSE]),
    (impurity.class_impurity, "total / (weight * weight)", "total / weight / weight", CLASSES[::2]),
    (
        impurity.class_impurity,
        "-= share * (math.log(share) / _LOG_2)",
        "= fma(-share, math.log(share) / _LOG_2, total)",
        CLASSES[1::2],
    ),
    (impurity.class_impurity, "(math.log(share) / _LOG_2)", "math.log2(share)", CLASSES[1::2]),
    (impurity.variance, "squares / weight - mean * mean", "fma(-mean, mean, squares / weight)", [MSE]),
    (
        impurity.impurity_improvement,
        DECREASE,
        "fma(-left[0] / weight, left[1], impurity - right[0] / weight * right[1])",
        [*CLASSES, MSE],
    ),
    (impurity.threshold_between, "(upper) / 2.0", "(upper) * 0.5000000000000001", [GINI]),
]
IN_HISTOGRAM = [
    (histogram_builder._predict, "memo.sums[label] / weight", "memo.sums[label] * (1 / weight)", [GINI, MSE])
]
IN_SORT = [
    (impurity.class_impurity, "total += part * part", "total = fma(part, part, total)", CLASSES[::2]),
    (
        criterion.add_rows,
        "total += row_weight * criterion.y[row]",
        "total = fma(row_weight, criterion.y[row], total)",
        [MSE],
    ),
    (criterion.criterion_update, "new - old > len(keys) - new", "False", [GINI, MSE]),
    (criterion.add_squares, "in keys:", "in keys[::-1]:", [MSE]),
    (
        splitter._scan_targets,
        "left + criterion.sample_weight[row] * criterion.y[row]",
        "fma(criterion.sample_weight[row], criterion.y[row], left)",
        [MSE],
    ),
    (
        splitter.rand_uniform,
        "our_rand_r(sampler.rand_r_state) / RAND_R_MAX",
        "(our_rand_r(sampler.rand_r_state) / RAND_R_MAX)",
        [("gini", 2, "random"), ("squared_error", 1, "random")],
    ),
    (sort_builder._add_leaf, "sum_total[label] / weight", "sum_total[label] * (1 / weight)", [GINI, MSE]),
]
if SUMS_MISSING_APART:  # later releases never run this code
    IN_SORT += [(missing_apart._update, "new - old > n_present - new", "False", [MSE])]
CHANGES = [
    pytest.param(check, function, old, new, case, id=f"{check.__name__}-{function.__name__}-{case}")
    for check, changes in ((HISTOGRAM, IN_BOTH + IN_HISTOGRAM), (SORT, IN_BOTH + IN_SORT))
    for function, old, new, cases in changes
    for case in cases
    if check is HISTOGRAM or case[1:] != (2, "best")  # only the histogram kernel treats two classes apart
]
compiled = cache(numba.njit)
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # compiled integers wrap silently


@pytest.fixture
def uncompiled(monkeypatch):
    run_uncompiled(
        monkeypatch, cuts, growers, histogram, histogram_builder, memo, missing_apart, sort_builder, splitter
    )
    for name in "sort_into", "partition_3way":  # they only move keys, and read one past the end of a slice
        monkeypatch.setattr(splitter, name, compiled(getattr(sorting, name)))


@cache
def passes_unchanged(check, case):
    return check(*case)


@pytest.mark.parametrize("shortcut", TreeRule.shortcuts, ids=lambda shortcut: shortcut.name)
def test_every_case_passes(shortcut):
    assert [case for case in shortcut.cases if not shortcut.self_check(*case)] == []


@pytest.mark.parametrize("check, function, old, new, case", CHANGES)
def test_a_changed_last_bit_is_noticed(check, function, old, new, case, uncompiled, monkeypatch):
    assert passes_unchanged(check, case)
    inject(monkeypatch, function, old, new)
    assert not check(*case)


@pytest.mark.parametrize("case", [GINI, MSE])
def test_a_heap_that_prefers_the_left_child_is_noticed(case, uncompiled, monkeypatch):
    assert self_check.check_best_first_kernel(*case)
    right, left = "priorities[heap[child + 1]]", "priorities[heap[child]]"
    inject(monkeypatch, heap.heap_pop, f"not {right} < {left}", f"{left} < {right}")
    assert not self_check.check_best_first_kernel(*case)
