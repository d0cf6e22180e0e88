import sys

import boosting_checks
import numpy as np
import pandas as pd
import pytest
import xgboost
from boosting_checks import all_shared, calls, table, weights, with_gaps
from scipy import sparse
from xgboost import XGBClassifier, XGBRegressor

from foldwise import GridSearchCV
from foldwise.compat.xgboost import SUMS_LARGE_HISTOGRAMS_IN_BLOCKS
from foldwise.families.xgboost.rule import XGBoostDataset
from foldwise.testing import check_rule

runs = boosting_checks.runs
compiled, uncompiled = boosting_checks.compiled, boosting_checks.uncompiled

ROUNDS = {"n_estimators": [4, 25]}


def check(estimator, grid, *data, **options):
    return check_rule(estimator.set_params(n_jobs=1), grid, *data, cv=2, **options)


def test_sampling_from_many_columns_is_left_to_the_library(compiled):
    X = np.random.default_rng(0).normal(size=(12, 201))
    work = check(XGBRegressor(colsample_bytree=0.1), {"n_estimators": [1, 2]}, X, X[:, 0])
    assert all_shared(work) and "more than 200 columns" in "".join(work.skipped)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "fit_params"),
    [
        (XGBRegressor(), 0, {}),
        (XGBRegressor(subsample=0.6, colsample_bytree=0.5, reg_alpha=0.3, gamma=0.1, max_bin=8), 0, weights()),
        (XGBClassifier(min_child_weight=0.1, scale_pos_weight=2.5, reg_lambda=0), 2, weights()),
        (XGBClassifier(subsample=0.8, colsample_bytree=0.9, max_depth=2, random_state=42, base_score=0.3), 2, {}),
        (XGBClassifier(subsample=0.7, colsample_bytree=0.6, min_child_weight=0.1), 4, weights()),
        (XGBClassifier(base_score=-3.0), 3, {}),
        (XGBRegressor(min_child_weight=35, subsample=0.5), 0, {}),  # most roots are too light
    ],
)
def test_the_kernel_serves_all_rounds(compiled, runs, estimator, n_classes, fit_params):
    if estimator.colsample_bytree and sys.platform != "linux":
        pytest.skip("column sampling follows the GNU C++ library")
    X, y = table(n_classes)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    work = check(estimator, ROUNDS, frame, y, fit_params, return_train_score=True)
    assert all_shared(work) and not any("kernel" in reason for reason in work.skipped)
    assert len(runs) == sum(n for name, n in work.shortcuts.items() if "kernel" in name) == 2


def one_gap(X):
    """One fold trains on complete rows, and meets the gap only when it predicts."""
    X[0, :2] = np.nan
    return X


def telling_gaps(X):
    """Splits that part the gaps from all values, and in the other half, values far beyond those seen."""
    X[:, 5] = np.where(X[:, 0] > 0, np.nan, np.r_[np.ones(60), np.resize([-9, 9], 60)])
    X[:60, 4] = np.nan
    return X[:, 1:]


@pytest.mark.parametrize(
    ("n_classes", "change"),
    [
        (3, lambda X: pd.DataFrame(with_gaps(X))),
        (0, one_gap),
        (0, telling_gaps),
        (2, sparse.csr_matrix),
        (0, lambda X: sparse.csr_array(with_gaps(X))),
        (0, lambda X: sparse.csr_matrix(X).floor().astype(int)),  # it stores some zeros
    ],
)
def test_the_kernel_takes_missing_values_and_sparse_matrices(compiled, n_classes, change):
    X, y = table(n_classes)
    estimator = (XGBClassifier if n_classes else XGBRegressor)(subsample=0.8, min_child_weight=0.5)
    work = check(estimator, {"n_estimators": [3, 12]}, change(X), y, scoring="neg_log_loss" if n_classes else "r2")
    assert all_shared(work) and work.shortcuts["the XGBoost kernel"] == 2


@pytest.mark.parametrize(
    ("estimator", "n_classes", "container"),
    [
        (XGBClassifier(colsample_bynode=0.5), 3, np.asarray),
        (XGBClassifier(tree_method="exact", subsample=0.7), 2, sparse.csr_matrix),
        (XGBRegressor(colsample_bylevel=0.5), 0, with_gaps),
        (XGBRegressor(missing=0.0), 0, np.asarray),
        (XGBRegressor(objective="reg:absoluteerror", num_parallel_tree=2), 0, pd.DataFrame),
        (XGBRegressor(grow_policy="lossguide", max_leaves=5), 0, np.asarray),
    ],
)
def test_one_library_fit_serves_all_rounds(compiled, runs, estimator, n_classes, container):
    X, y = table(n_classes)
    assert all_shared(check(estimator, {"n_estimators": [2, 6]}, container(X), y))
    assert len(runs) == 2


@pytest.mark.parametrize("metric", ["logloss", "auc"])
def test_early_stopping_uses_the_best_round_of_each_prefix(runs, metric):
    model = XGBClassifier(early_stopping_rounds=4, eval_metric=metric, subsample=0.5, learning_rate=0.6)
    fit_params = {"eval_set": [table(2, n_rows=50, seed=1)], "verbose": False}
    assert all_shared(check(model, {"n_estimators": [2, 4, 6, 9, 40]}, *table(2), fit_params))
    assert len(runs) == 2


def test_histograms_that_may_be_summed_in_blocks_are_left_to_the_library(compiled, monkeypatch):
    monkeypatch.setattr("foldwise.families.xgboost.training._BINS_IN_ANY_CACHE", 100)
    work = check(XGBRegressor(), {"n_estimators": [1, 2]}, *table())
    assert all_shared(work) and ("100 bins" in "".join(work.skipped)) == SUMS_LARGE_HISTOGRAMS_IN_BLOCKS


@pytest.mark.parametrize(("rounds", "n_uses"), [(2, 0), (50, 2)])
def test_gaps_raise_the_limit_on_values_for_long_fits(compiled, monkeypatch, rounds, n_uses):
    for module in ("boosting.dataset", "xgboost.rule"):
        monkeypatch.setattr(f"foldwise.families.{module}.MAX_VALUES", 100)
    X, y = table()
    work = check(XGBRegressor(), {"n_estimators": [1, rounds]}, with_gaps(X), y)
    assert work.shortcuts["the XGBoost kernel"] == n_uses


def test_trees_that_could_outgrow_the_librarys_cache_are_left_to_it(compiled, monkeypatch):
    monkeypatch.setattr("foldwise.families.xgboost.rule._MAX_CACHED_HIST_NODE", 16)
    work = check(XGBRegressor(n_estimators=2), {"max_depth": [3, 4]}, *table())
    assert work.shortcuts["the XGBoost kernel"] == 2 and "16 nodes" in "".join(work.skipped)


def test_candidates_share_a_matrix(uncompiled, monkeypatch):
    check(XGBRegressor(), {"n_estimators": [1]}, *table())  # the self-check makes its own
    matrices = calls(monkeypatch, XGBoostDataset, "__init__")
    grid = {"learning_rate": [0.1, 0.3], "max_bin": [4], "subsample": [0.5, 1.0]}
    assert all_shared(check(XGBRegressor(n_estimators=3), grid, *table()))
    assert len(matrices) == 2


@pytest.mark.parametrize("kernels", ["always", "never"])
def test_depths_never_reached_share_a_fit(monkeypatch, runs, kernels):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    assert all_shared(check(XGBRegressor(n_estimators=4, min_child_weight=8), {"max_depth": [1, 15, 20]}, *table()))
    assert len(runs) == 2 * 2


def test_pruned_trees_do_not_show_that_a_depth_is_unreached(runs):
    model = XGBRegressor(n_estimators=2, tree_method="exact", gamma=1e9)
    assert all_shared(check(model, {"max_depth": [2, 5]}, *table()))
    assert len(runs) == 2 * 2


def test_invalid_values_fail_alone(compiled):
    work = check(XGBRegressor(n_estimators=2), {"max_depth": [-1, 2], "subsample": [1.5, 0.5]}, *table())
    assert work.shared["XGBRegressor"] == 2


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "dart", "rate_drop": 0.5},
        {"rate_drop": 0.5},
        {"booster": "gblinear"},
        {"callbacks": [xgboost.callback.LearningRateScheduler([0.3, 0.2, 0.1])]},
    ],
)
def test_declines(params):
    work = check(XGBRegressor(**params), {"n_estimators": [2, 3]}, *table())
    assert work.declined and not work.shared


def test_is_never_seeded():
    search = GridSearchCV(XGBRegressor(subsample=0.5, n_jobs=1), {"n_estimators": [2, 3]}, cv=2, refit=False)
    first, second = (search.fit(*table()).cv_results_["mean_test_score"] for _ in range(2))
    assert np.array_equal(first, second)
