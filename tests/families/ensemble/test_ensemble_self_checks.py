"""The self-checks of the boosting kernels notice a change in a last bit."""

from functools import cache

import numba
import pytest
from uncompiled import inject, run_uncompiled

from foldwise.compat.ensemble import GRADIENT_CRITERIA, INTERLEAVES_HISTOGRAMS, ROOT_SUMS_HISTOGRAM
from foldwise.compat.releases import SINCE_1_10
from foldwise.families.ensemble import RULES, builders, kernels
from foldwise.families.ensemble.builders import KERNEL
from foldwise.families.ensemble.hist_gradient_boosting import kernel as histograms
from foldwise.families.ensemble.hist_gradient_boosting.rule import KERNEL as HISTOGRAM_KERNEL
from foldwise.families.ensemble.kernels import buffers, builder, friedman, leaves, replay
from foldwise.families.tree.kernels import criterion, impurity, sorting, splitter
from foldwise.jit import sums

GINI, MSE, FRIEDMAN = "gini", "squared_error", "friedman_mse"
IMPROVEMENT = "impurity - right[0] / weight * right[1] - left[0] / weight * left[1]"
PROXY = "-right_part - left_weight * class_impurity(kind, left, left_weight)"
WEIGHT, TARGET = "criterion.sample_weight[row]", "criterion.y[row]"
LEFT, RIGHT = "criterion.sum_left[0]", "weight_left * criterion.sum_right[0]"
LOSS_LEFT = "loss - left[0] * _node_value(left[0], left[1], l2)"
LOSS_RIGHT = "right[0] * _node_value(right[0], right[1], l2)"

# A function, a part of its source, what replaces that, and for the presorted kernel the cases that must notice.
IN_PRESORTED = [
    (impurity.class_impurity, "total += part * part", "total = fma(part, part, total)", [GINI]),
    (
        impurity.proxy_improvement,
        PROXY,
        "fma(-left_weight, class_impurity(kind, left, left_weight), -right_part)",
        [GINI],
    ),
    (impurity.mse_proxy_improvement, "left * left / left_weight", "left * (left / left_weight)", [MSE]),
    (impurity.variance, "squares / weight - mean * mean", "fma(-mean, mean, squares / weight)", [MSE]),
    (
        impurity.impurity_improvement,
        IMPROVEMENT,
        "fma(-left[0] / weight, left[1], impurity - right[0] / weight * right[1])",
        [MSE],
    ),
    (impurity.threshold_between, "(upper) / 2.0", "(upper) * 0.5000000000000001", [GINI, MSE]),
    (criterion.add_rows, f"total += row_weight * {TARGET}", f"total = fma(row_weight, {TARGET}, total)", [MSE]),
    (criterion.criterion_update, "new - old > len(keys) - new", "False", [GINI, MSE]),
    (criterion.add_squares, "in keys:", "in keys[::-1]:", [MSE]),
    (splitter._scan_targets, f"left + {WEIGHT} * {TARGET}", f"fma({WEIGHT}, {TARGET}, left)", [MSE]),
    (replay._sort_as_drawn, "order_matters or draw.proxy", "draw.proxy", [GINI, MSE]),
    (builder._status_after_search, "record.best_proxy - record.error:", "record.best_proxy:", [GINI, MSE]),
    (builder._next_status, "/ record.exact_weight", "* (1 / record.exact_weight)", [GINI, MSE]),
]
if FRIEDMAN in GRADIENT_CRITERIA:
    IN_PRESORTED += [
        (friedman.best_friedman_split, "/ (weight_left * weight_right)", "/ weight_left / weight_right", [FRIEDMAN]),
        (
            friedman._squared_diff,
            f"weight_right * {LEFT} - {RIGHT}",
            f"fma(weight_right, {LEFT}, -{RIGHT})",
            [FRIEDMAN],
        ),
    ]
IN_NEWTON_STEPS = [
    (leaves.newton_steps, "/ weight * factor", "* factor / weight"),
    (leaves.newton_steps, "pairwise_sum(by_leaf[2, start:end])", "sum(by_leaf[2, start:end].tolist())"),
    (sums.pairwise_sum, "length // 2 // _LANES * _LANES", "length // 2"),
    (sums._block_sum, "((a + b) + (c + d))", "(a + b + c + d)"),
]
IN_HISTOGRAMS = [
    (histograms._build_histogram, "in range(len(rows)):", "in range(len(rows))[::-1]:"),
    (histograms._build_histogram, "if params.interleaves_histograms", "if not params.interleaves_histograms"),
    (histograms._find_node_split, "not params.scans_missing_first", "params.scans_missing_first"),
    (histograms.grow, "if params.root_sums_histogram", "if not params.root_sums_histogram"),
    (histograms._find_best_bin, LOSS_LEFT, "fma(-left[0], _node_value(left[0], left[1], l2), loss)"),
    (histograms._find_best_bin, f"{LOSS_LEFT} - {LOSS_RIGHT}", f"fma(-right[0], _node_value(*right, l2), {LOSS_LEFT})"),
    (histograms._node_value, "sum_hessians + l2 + _NEVER_ZERO", "sum_hessians + (l2 + _NEVER_ZERO)"),
    (histograms.grow, "_n_samples(left) < _n_samples(right)", "_n_samples(left) > _n_samples(right)"),
]
if ROOT_SUMS_HISTOGRAM:
    IN_HISTOGRAMS += [
        (histograms._sum_bins, f"pairwise_sum(padded[{i}])", f"sum(padded[{i}].tolist())") for i in (0, 1)
    ]
else:
    IN_HISTOGRAMS += [(histograms._sum_rows, "range(len(gradients))", "range(len(gradients))[::-1]")]
if INTERLEAVES_HISTOGRAMS:
    IN_HISTOGRAMS += [(histograms._build_histogram, "// _UNROLLED * _UNROLLED", "")]
compiled = cache(numba.njit)


@pytest.fixture
def uncompiled(monkeypatch):
    run_uncompiled(monkeypatch, builders, kernels, buffers, leaves, splitter, sums, histograms)
    for name in "sort_into", "partition_3way":  # they only move keys, and read one past the end of a slice
        monkeypatch.setattr(splitter, name, compiled(getattr(sorting, name)))


@cache
def passes_unchanged(shortcut, *case):
    return shortcut.self_check(*case)


def test_every_verified_shortcut_passes():
    shortcuts = {shortcut for rule in RULES for shortcut in rule.shortcuts}
    assert [(each.name, case) for each in shortcuts for case in each.cases if not each.self_check(*case)] == []


@pytest.mark.parametrize(("function", "old", "new", "cases"), IN_PRESORTED)
def test_a_change_in_presorted_trees_is_noticed(uncompiled, monkeypatch, function, old, new, cases):
    assert all(passes_unchanged(KERNEL, case) for case in cases)
    inject(monkeypatch, function, old, new)
    assert [case for case in cases if KERNEL.self_check(case)] == []


@pytest.mark.skipif(SINCE_1_10, reason="scikit-learn's own Newton steps are as quick, and are used")
@pytest.mark.parametrize(("function", "old", "new"), IN_NEWTON_STEPS)
def test_a_change_in_newton_steps_is_noticed(uncompiled, monkeypatch, function, old, new):
    assert passes_unchanged(KERNEL, MSE)
    inject(monkeypatch, function, old, new)
    assert not KERNEL.self_check(MSE)


@pytest.mark.parametrize(("function", "old", "new"), IN_HISTOGRAMS)
def test_a_change_in_histogram_trees_is_noticed(uncompiled, monkeypatch, function, old, new):
    assert passes_unchanged(HISTOGRAM_KERNEL)
    inject(monkeypatch, function, old, new)
    assert not HISTOGRAM_KERNEL.self_check()
