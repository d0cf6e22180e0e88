import boosting_checks
import lightgbm
import numpy as np
import pandas as pd
import pytest
from boosting_checks import all_shared, calls, table, weights, with_gaps
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse

from foldwise import GridSearchCV
from foldwise.families.lightgbm.rule import LightGBMDataset
from foldwise.testing import check_rule

runs = boosting_checks.runs
compiled, uncompiled = boosting_checks.compiled, boosting_checks.uncompiled

FEW_ROUNDS = {"n_estimators": [2, 6]}


def check(estimator, grid, *data, **options):
    return check_rule(estimator.set_params(n_jobs=1, verbose=-1, min_child_samples=4), grid, *data, cv=2, **options)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "fit_params"),
    [
        (LGBMRegressor(num_leaves=6, learning_rate=0.1234567890123456), 0, {}),
        (LGBMRegressor(subsample=0.6, subsample_freq=2, colsample_bytree=0.4, reg_alpha=1e-05), 0, weights()),
        (LGBMRegressor(subsample=0.98, subsample_freq=1), 0, {}),
        (LGBMClassifier(learning_rate=0.5, max_depth=3, scale_pos_weight=2.5), 2, {}),
        (LGBMClassifier(feature_fraction=0.8, min_split_gain=0.1, reg_lambda=2, random_state=7), 2, weights()),
        (LGBMClassifier(subsample=0.7, subsample_freq=2, colsample_bytree=0.6, min_child_samples=5), 3, weights()),
    ],
)
def test_the_kernel_serves_all_rounds(compiled, runs, estimator, n_classes, fit_params):
    X, y = table(n_classes)
    frame, target = pd.DataFrame(X, columns=list("abcdef")), np.array(["yes", "no", "maybe"])[y] if n_classes else y
    work = check(estimator, {"n_estimators": [4, 40]}, frame, target, fit_params, return_train_score=True)
    assert all_shared(work) and not any("kernel" in reason for reason in work.skipped)
    assert len(runs) == sum(n for name, n in work.shortcuts.items() if "kernel" in name) == 2


@pytest.mark.parametrize(
    ("estimator", "n_classes", "container"),
    [
        (LGBMClassifier(class_weight="balanced"), 3, np.asarray),
        (LGBMClassifier(boosting_type="goss", learning_rate=0.5), 2, sparse.csr_matrix),
        (LGBMRegressor(), 0, with_gaps),
        (LGBMRegressor(objective="l1", extra_trees=True), 0, np.asarray),
        (LGBMRegressor(), 0, lambda X: pd.DataFrame(X).astype({2: int}).astype({2: "category"})),
    ],
)
def test_one_library_fit_serves_all_rounds(compiled, runs, estimator, n_classes, container):
    X, y = table(n_classes)
    assert all_shared(check(estimator, FEW_ROUNDS, container(X), y))
    assert len(runs) == 2


@pytest.mark.parametrize("kernels", ["always", "never"])
@pytest.mark.parametrize("sampling", [{"colsample_bytree": 0.2}, {"subsample": 0.5, "subsample_freq": 3}])
def test_rounds_without_a_split_still_count(monkeypatch, kernels, sampling):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    model = LGBMRegressor(min_split_gain=15.0, **sampling)
    assert all_shared(check(model, {"n_estimators": [3, 8, 40]}, *table()))


@pytest.mark.parametrize("kernels", ["always", "never"])
def test_limits_never_reached_share_a_fit(monkeypatch, runs, kernels):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    assert all_shared(
        check(LGBMRegressor(n_estimators=3), {"num_leaves": [31, 63], "max_depth": [1, 20, -1]}, *table())
    )
    assert len(runs) == 2 * 2


def test_bundles_that_lose_values_are_left_to_the_library(compiled):
    random = np.random.default_rng(1)
    rare = np.tile(random.normal(size=150) * (random.random(150) < 0.06), 2)
    X = np.column_stack([rare, 1 - rare])
    work = check(LGBMRegressor(), FEW_ROUNDS, X, rare + random.normal(size=300) / 10)
    assert all_shared(work) and any("bundles" in reason for reason in work.skipped)


def test_candidates_share_bins(uncompiled, monkeypatch):
    check(LGBMRegressor(), {"n_estimators": [1]}, *table())  # the self-check makes its own
    datasets = calls(monkeypatch, LightGBMDataset, "__init__")
    grid = {"learning_rate": [0.1, 0.3], "colsample_bytree": [0.5, 1.0]}
    assert all_shared(check(LGBMRegressor(n_estimators=3), grid, *table()))
    assert len(datasets) == 2


@pytest.mark.parametrize(
    ("params", "grid", "n_distinct"),
    [
        ({}, {"subsample": [0.5, 0.8, 1.0]}, 1),
        ({"subsample_freq": 1}, {"subsample": [0.5, 1.0]}, 2),
        ({"bagging_freq": 1}, {"subsample": [0.5, 1.0]}, 2),
        ({"max_depth": 3}, {"num_leaves": [7, 8, 31, 63]}, 2),
        ({}, {"max_depth": [8, 35, -1, 0]}, 2),
    ],
)
def test_settings_without_effect_merge(params, grid, n_distinct):
    assert GridSearchCV(LGBMRegressor(**params), grid).plan(*table()).n_distinct == n_distinct


def test_invalid_values_fail_alone(compiled):
    work = check(LGBMRegressor(n_estimators=2), {"num_leaves": [1, 4], "subsample": [1.5, 0.5]}, *table())
    assert work.shared["LGBMRegressor"] == 2


@pytest.mark.parametrize("params", [{"boosting_type": "dart", "skip_drop": 0.0}, {"num_boost_round": 4}])
def test_declines(params):
    work = check(LGBMRegressor(**params), FEW_ROUNDS, *table())
    assert work.declined and not work.shared


def test_early_stopping_gets_ordinary_fits():
    fit_params = {"eval_set": [table(n_rows=50, seed=1)], "callbacks": [lightgbm.early_stopping(1, verbose=False)]}
    assert not check(LGBMRegressor(learning_rate=0.9), FEW_ROUNDS, *table(), fit_params).shared
