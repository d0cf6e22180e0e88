import boosting_checks
import numpy as np
import pandas as pd
import pytest
from boosting_checks import all_shared, calls, table, weights, with_gaps
from scipy import sparse

from foldwise import GridSearchCV
from foldwise.families.boosting.binned import Replica
from foldwise.rules.probes import passes
from foldwise.testing import check_rule

xgboost = pytest.importorskip("xgboost")
rule = pytest.importorskip("foldwise.families.xgboost")
XGBClassifier, XGBRegressor = xgboost.XGBClassifier, xgboost.XGBRegressor

runs, fresh_probes = boosting_checks.runs, boosting_checks.fresh_probes
compiled, uncompiled = boosting_checks.compiled, boosting_checks.uncompiled
with_kernel = pytest.mark.skipif(not rule.compiled.is_known_release(), reason="no kernel for this release")

ROUNDS = {"n_estimators": [4, 25]}


def check(estimator, grid, *data, **options):
    return check_rule(estimator.set_params(n_jobs=1), grid, *data, cv=2, **options)


@with_kernel
@pytest.mark.parametrize(
    ("estimator", "n_classes", "fit_params"),
    [
        (XGBRegressor(), 0, {}),
        (XGBRegressor(subsample=0.6, colsample_bytree=0.5, reg_alpha=0.3, gamma=0.1, max_bin=8), 0, weights()),
        (XGBClassifier(min_child_weight=0.1, scale_pos_weight=2.5, reg_lambda=0), 2, weights()),
        (XGBClassifier(subsample=0.8, colsample_bytree=0.9, max_depth=2, random_state=42, base_score=0.3), 2, {}),
        (XGBClassifier(subsample=0.7, colsample_bytree=0.6, min_child_weight=0.1), 4, weights()),
        (XGBClassifier(base_score=-3.0), 3, {}),
    ],
)
def test_compiled_rounds(compiled, monkeypatch, runs, estimator, n_classes, fit_params):
    X, y = table(n_classes)
    assert passes(rule.compiled._kernel_matches) and passes(rule.compiled._kernel_matches_on_classes)
    replicas = calls(monkeypatch, Replica, "run")
    frame = pd.DataFrame(X, columns=list("abcdef"))
    assert all_shared(check(estimator, ROUNDS, frame, y, fit_params, return_train_score=True))
    assert len(runs) == len(replicas) == 2


@pytest.mark.parametrize(
    ("estimator", "n_classes", "container"),
    [
        (XGBClassifier(colsample_bynode=0.5), 3, np.asarray),
        (XGBClassifier(tree_method="exact", subsample=0.7), 2, sparse.csr_matrix),
        (XGBRegressor(), 0, with_gaps),
        (XGBRegressor(missing=0.0), 0, np.asarray),
        (XGBRegressor(objective="reg:absoluteerror", num_parallel_tree=2), 0, pd.DataFrame),
        (XGBRegressor(grow_policy="lossguide", max_leaves=5), 0, np.asarray),
    ],
)
def test_one_native_fit_serves_all_rounds(compiled, runs, estimator, n_classes, container):
    X, y = table(n_classes)
    assert all_shared(check(estimator, {"n_estimators": [2, 6]}, container(X), y))
    assert len(runs) == 2


@pytest.mark.parametrize("metric", ["logloss", "auc"])
def test_early_stopping_uses_the_best_round_of_each_prefix(runs, metric):
    model = XGBClassifier(early_stopping_rounds=4, eval_metric=metric, subsample=0.5, learning_rate=0.6)
    fit_params = {"eval_set": [table(2, n_rows=50, seed=1)], "verbose": False}
    assert all_shared(check(model, {"n_estimators": [2, 4, 6, 9, 40]}, *table(2), fit_params))
    assert len(runs) == 2


def test_candidates_share_a_matrix(uncompiled, monkeypatch):
    assert passes(rule.boosting_matches)
    matrices = calls(monkeypatch, rule.Prepared, "of")
    grid = {"learning_rate": [0.1, 0.3], "max_bin": [4], "subsample": [0.5, 1.0]}
    assert all_shared(check(XGBRegressor(n_estimators=3), grid, *table()))
    assert len(matrices) == 2


@pytest.mark.parametrize("kernels", ["always", "never"])
def test_depths_never_reached_share_a_fit(monkeypatch, runs, kernels):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    assert all_shared(check(XGBRegressor(n_estimators=4, min_child_weight=8), {"max_depth": [1, 15, 20]}, *table()))
    assert len(runs) == 2 * 2


def test_pruned_trees_do_not_show_that_a_depth_is_idle(runs):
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


@with_kernel
@pytest.mark.parametrize(
    ("owner", "name"), [(rule, "boosting_matches"), (rule.compiled, "_kernel_matches"), (Replica, "reproduces")]
)
def test_a_failed_proof_leaves_the_rounds_to_the_library(compiled, fresh_probes, monkeypatch, owner, name):
    assert passes(rule.compiled._kernel_matches)
    monkeypatch.setattr(owner, name, lambda *_: False)
    replicas = calls(monkeypatch, Replica, "run")
    assert all_shared(check(XGBRegressor(), {"n_estimators": [2, 3]}, *table()))
    assert not replicas
