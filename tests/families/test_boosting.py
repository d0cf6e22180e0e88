"""What the rules for XGBoost and LightGBM share. No test skips a release: a kernel that is off is a failure."""

import ctypes
import math
import sys
from ctypes.util import find_library
from pathlib import Path
from types import ModuleType, SimpleNamespace

import boosting_checks
import numpy as np
import pandas as pd
import pytest
from boosting_checks import all_shared, calls, table, with_gaps
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import model_selection
from sklearn.base import clone
from xgboost import XGBRegressor

from foldwise import GridSearchCV
from foldwise.compat.xgboost import GAIN_GIVEN_WEIGHT
from foldwise.families.boosting import dataset, reused, training, with_arrays
from foldwise.families.boosting.kernels import bins
from foldwise.families.lightgbm import rule as lightgbm_rule
from foldwise.families.lightgbm import training as lightgbm_training
from foldwise.families.self_checks import fold_of
from foldwise.families.xgboost import rule as xgboost_rule
from foldwise.families.xgboost import training as xgboost_training
from foldwise.jit.partition import partition
from foldwise.testing import check_rule

compiled = boosting_checks.compiled

XGBOOST, LIGHTGBM = XGBRegressor(n_jobs=1), LGBMRegressor(n_jobs=1, verbose=-1, min_child_samples=4)
EACH_LIBRARY = pytest.mark.parametrize(
    ("estimator", "kernel"), [(XGBOOST, xgboost_rule.KERNEL), (LIGHTGBM, lightgbm_rule.KERNEL)], ids=["xgb", "lgbm"]
)


def why_skipped(estimator, X, y, **params):
    """The one reason that a search gives for doing without a kernel, though it shares every fit."""
    grid = {"n_estimators": [1, 2]} | {name: [value] for name, value in params.items()}
    work = check_rule(estimator, grid, X, y, cv=2)
    assert all_shared(work) and not any("kernel" in name for name in work.shortcuts)
    (reason,) = (reason for reason in work.skipped if "kernel" in reason)
    return reason


@EACH_LIBRARY
@pytest.mark.parametrize(
    ("change", "params", "reason"),
    [
        (np.float16, {}, "it takes only dense arrays"),
        (lambda X: X.astype(int) + 2**24, {}, "X has values that are too large"),
        (np.asarray, {"max_delta_step": 0.5}, "it does not cover this setting of max_delta_step"),
        (np.asarray, {"min_child_weight": 0}, "it does not cover this setting of min_child_weight"),
    ],
)
def test_the_record_says_why_the_kernel_was_not_used(compiled, estimator, kernel, change, params, reason):
    X, y = table()
    assert why_skipped(estimator, change(X), y, **params).startswith(f"{kernel.name}: {reason}")


def unsorted(X):
    X = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix((X.data, X.shape[1] - 1 - X.indices, X.indptr), X.shape)


@pytest.mark.parametrize(
    ("estimator", "change", "reason"),
    [
        (LIGHTGBM, with_gaps, "X has missing values"),
        (LIGHTGBM, sparse.csr_matrix, "it takes only dense arrays and"),
        (XGBOOST, lambda X: with_gaps(X) * 5e37, "X has values that are too large"),
        (XGBOOST, unsorted, "unsorted or repeated indices"),
        (XGBOOST, lambda X: sparse.csr_matrix(np.tile(X, 2)), "more than 500 cells"),
    ],
)
def test_gaps_that_no_kernel_covers(compiled, monkeypatch, estimator, change, reason):
    monkeypatch.setattr("foldwise.families.boosting.matrices._MAX_SPARSE_CELLS", 500)
    X, y = table()
    assert reason in why_skipped(estimator, change(X), y)


@EACH_LIBRARY
def test_large_tables_are_left_to_the_library(compiled, monkeypatch, estimator, kernel):
    monkeypatch.setattr(dataset, "MAX_VALUES", 100)
    assert "on more than 100 values" in why_skipped(estimator, *table())


def threads_trained_on(monkeypatch, estimator, X, y):
    """Of a search: the numbers of threads that it asked the library for, and its scores and shortcuts."""
    asked, train, booster = set(), xgboost_rule.train, lightgbm_rule.lightgbm.Booster
    search = GridSearchCV(estimator, {"n_estimators": [1, 4]}, cv=2, refit=False).fit(X, y)  # runs the self-checks
    with monkeypatch.context() as spies:
        spies.setattr(xgboost_rule, "train", lambda p, *a: asked.add(p["n_jobs"]) or train(p | {"n_jobs": 1}, *a))
        spies.setattr(
            "lightgbm.Booster", lambda p, d: asked.add(p["num_threads"]) or booster(p | {"num_threads": 1}, d)
        )
        search.fit(X, y)
    return asked, search.cv_results_["mean_test_score"].tolist(), search.record_["work"]["shortcuts"]


@EACH_LIBRARY
@pytest.mark.parametrize(("n_jobs", "kernels"), [(None, "always"), (4, "always"), (4, "never")])
def test_what_a_kernel_covers_gets_the_result_of_one_thread(monkeypatch, estimator, kernel, n_jobs, kernels):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    X, y = table()
    asked, scores, shortcuts = threads_trained_on(monkeypatch, clone(estimator).set_params(n_jobs=n_jobs), X, y)
    theirs = model_selection.GridSearchCV(estimator, {"n_estimators": [1, 4]}, cv=2, refit=False).fit(X, y)
    assert asked == {1} and scores == theirs.cv_results_["mean_test_score"].tolist()
    assert (kernel.name in shortcuts) == (kernels == "always")


@pytest.mark.parametrize(("share", "expected"), [(None, 4), (1, 1)])
def test_other_fits_keep_lightgbms_threads_except_in_a_worker(monkeypatch, share, expected):
    monkeypatch.setattr(lightgbm_rule, "within_thread_share", lambda n_threads: share or n_threads)
    monkeypatch.setattr(lightgbm_rule, "openmp_threads", lambda: 1)
    estimator = clone(LIGHTGBM).set_params(n_jobs=4, objective="l1")
    assert threads_trained_on(monkeypatch, estimator, *table())[0] == {expected}


@EACH_LIBRARY
def test_an_unverified_release_is_named(compiled, monkeypatch, estimator, kernel):
    monkeypatch.setattr(f"{kernel.releases[0].module}.__version__", "99.0.0")
    assert "99.0.0 is installed" in why_skipped(estimator, *table())


def test_xgboosts_column_sampling_needs_a_verified_platform(compiled, monkeypatch):
    monkeypatch.setattr("foldwise.rules.shortcuts.sys", SimpleNamespace(platform="darwin"))
    assert "this is darwin" in why_skipped(XGBOOST, *table(), colsample_bytree=0.5)
    assert check_rule(XGBOOST, {"n_estimators": [2]}, *table(), cv=2).shortcuts[xgboost_rule.KERNEL.name] == 2


@EACH_LIBRARY
def test_a_mismatch_on_the_users_data_leaves_the_fit_to_the_library(compiled, monkeypatch, estimator, kernel):
    monkeypatch.setattr(training.KernelModel, "has_training_scores", lambda *_: False)
    assert why_skipped(estimator, *table()) == str(kernel.mismatch("on this data"))


def test_xgboost_shares_rounds_without_its_shared_matrix(monkeypatch):
    shortcut = xgboost_rule.SHARED_MATRIX
    monkeypatch.setitem(shortcut.verdicts, (), shortcut.mismatch("in its self-check"))
    fits = calls(monkeypatch, XGBRegressor, "fit")
    work = check_rule(XGBOOST, {"n_estimators": [1, 2]}, *table(), cv=2)
    assert all_shared(work) and shortcut.name not in work.shortcuts
    assert len(fits) == 2 + 2 * 2  # ours, and scikit-learn's


def test_an_error_in_a_rule_is_recorded_as_a_crash(monkeypatch):
    monkeypatch.delattr(xgboost_rule, "XGBoostDataset")
    with pytest.raises(AssertionError, match="crashed.*NameError"):
        check_rule(XGBOOST, {"n_estimators": [1, 2]}, *table(), cv=2)


def test_a_cached_item_holds_its_memory_until_it_is_replaced():
    fold = fold_of(np.zeros((10, 3)), None)
    budget, first = fold.workspace.memory, reused(fold, "list", "a", list, bytes_per_value=8)
    assert reused(fold, "list", "a", list, bytes_per_value=8) is first
    assert fold.workspace.memory == budget - 240
    too_large = reused(fold, "list", "b", list, bytes_per_value=budget)
    assert reused(fold, "list", "b", list, bytes_per_value=budget) is not too_large
    assert fold.workspace.memory == budget


@pytest.mark.parametrize(("dtype", "n_bytes"), [("float64", 160), ("category", 0)])
def test_a_data_frame_takes_memory_only_if_it_is_converted(dtype, n_bytes):
    fold = fold_of(pd.DataFrame(np.zeros((10, 2))).astype(dtype), None)
    budget = fold.workspace.memory
    assert (with_arrays(fold).X is fold.X) == (n_bytes == 0)
    assert fold.workspace.memory == budget - n_bytes


def uncompiled_copy(module, change, **helpers):
    """A kernel's module with some text replaced, as plain Python that rounds as the compiled code does."""
    source = Path(module.__file__).read_text(encoding="utf-8")
    for decorator in ("@jit\n", "@step\n", "@intrinsic\n"):
        source = source.replace(decorator, "")
    copy = ModuleType(module.__name__)
    exec(source.replace(*change), vars(copy))
    vars(copy).update(helpers, math=SimpleNamespace(exp=in_own_precision("exp"), log=in_own_precision("log")))
    copy.up = lambda number: np.nextafter(number, type(number)(np.inf))
    copy.double = np.float64
    return copy


def in_own_precision(name):
    single = getattr(ctypes.CDLL(find_library("m")), f"{name}f")
    single.restype, single.argtypes = ctypes.c_float, [ctypes.c_float]
    return lambda number: type(number)((single if type(number) is np.float32 else getattr(math, name))(number))


def add_pair(histogram, index, grad, hess):
    histogram[index // 2] += grad, hess


GAPS = (2, True)
# By library: the number of classes or GAPS, a piece of the kernel, and a variant that differs in a last bit or a tie.
CHANGES = {
    xgboost_training: [
        (0, "(p - targets[row, 0]) * weight", "(double(p) - targets[row, 0]) * weight"),
        (2, "max(p * (float32(1) - p), _EPS)", "max(float32(p - double(p) * p), _EPS)"),
        (3, "p * (float32(1) - p) * weight", "p * ((float32(1) - p) * weight)"),
        (2, "(math.exp(min(-score, float32(88.7)))", "(up(math.exp(min(-score, float32(88.7))))"),
        (3, "min_shift, np.float64(0)", "min_shift, np.float32(0)"),
        (0, "* (w * w) +", "* w * w +")
        if GAIN_GIVEN_WEIGHT
        else (0, "float32(sum_grad * sum_grad) / float32(sum_hess +", "float32(sum_grad * sum_grad) / (sum_hess +"),
        (
            0,
            "_calc_gain(rest_grad, rest_hess, param) - root_gain",
            "(_calc_gain(rest_grad, rest_hess, param) - root_gain)",
        ),
        (0, "return float32(-threshold_l1(", "return (-threshold_l1("),
        (GAPS, "", ""),
        (GAPS, "max(p * (float32(1) - p), _EPS)", "max(float32(p - double(p) * p), _EPS)"),
        (GAPS, "for n_passed in range(len(hist)):", "for n_passed in range(len(hist) - 1):"),
        (GAPS, "if leaf.gain < loss_chg <", "if leaf.gain <= loss_chg <"),
    ],
    lightgbm_training: [
        (0, "np.float64(np.float32(scores[row] - label))", "scores[row] - label"),
        (2, "1.0 / (1.0 + math.exp(-scores[0, row]))", "1.0 / (1.0 + up(math.exp(-scores[0, row])))"),
        (3, "/= proba.dtype.type(total)", "*= 1 / total"),
        (0, "sum_grad / (sum_hess + config.lambda_l2)", "(sum_grad / (sum_hess + config.lambda_l2))"),
        (0, "output *= config.learning_rate", "output = up(output * config.learning_rate)"),
        (2, "leaf.sum_hess -= _EPSILON", "pass"),
        (2, "for row in buffers.rows[start:stop]:", "for row in buffers.rows[start:stop][::-1]:"),
        (2, "for code in range(len(hist)):", "for code in range(len(hist))[::-1]:"),
    ],
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs the C library's expf")
@pytest.mark.parametrize(
    ("library", "case", "old", "new"),
    [
        (library, *change)
        for library, changes in CHANGES.items()
        for change in [(0, "", ""), (2, "", ""), (3, "", ""), *changes]
    ],
)
def test_the_self_check_passes_only_if_no_last_bit_is_changed(monkeypatch, library, case, old, new):
    records = {name: np.dtype((np.record, getattr(bins, name))) for name in ("NODE", "LEAF")}
    unchanged = {"add_trees": bins.add_trees, "TreeArrays": bins.TreeArrays}
    own_bins = uncompiled_copy(bins, (old, new), add_pair=add_pair, **unchanged, **records)
    helpers = {"bins": own_bins, "threshold_l1": own_bins.threshold_l1, "partition": partition}
    monkeypatch.setattr(library, "kernel", uncompiled_copy(library.kernel, (old, new), **helpers))
    monkeypatch.setattr(training, "bins", own_bins)
    shortcut = xgboost_rule.KERNEL if library is xgboost_training else lightgbm_rule.KERNEL
    with np.errstate(over="ignore"):  # the generators wrap around
        assert shortcut.self_check(*case if case is GAPS else (case, False)) == (old == new)


@pytest.mark.skipif(sys.platform != "linux", reason="column sampling follows the GNU C++ library")
def test_the_self_check_sees_another_shuffle(monkeypatch):
    assert xgboost_rule.COLUMN_SAMPLING_KERNEL.self_check(0, False)
    monkeypatch.setattr(xgboost_training, "_draws", xgboost_training._draws.__wrapped__)
    monkeypatch.setattr(xgboost_training, "_below", lambda limit, stream: next(stream) % limit)
    assert not xgboost_rule.COLUMN_SAMPLING_KERNEL.self_check(0, False)
