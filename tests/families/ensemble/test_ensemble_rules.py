import boosting_checks
import numpy as np
import pandas as pd
import pytest
import sklearn
from boosting_checks import all_shared, calls, table, weights, with_gaps
from scipy import sparse
from sklearn.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise import GridSearchCV
from foldwise.compat.ensemble import BAGGING_DRAWS_BY_WEIGHT, GRADIENT_CRITERIA
from foldwise.compat.tree import Limits
from foldwise.families.ensemble import adaboost, bagging, builders
from foldwise.families.ensemble import gradient_boosting as gradient
from foldwise.families.ensemble.builders import PresortedBuilder, RoundBuilder, splits
from foldwise.families.ensemble.hist_gradient_boosting import rule as histogram
from foldwise.families.self_checks import are_identical, fold_of
from foldwise.testing import check_rule

runs, compiled, uncompiled = boosting_checks.runs, boosting_checks.compiled, boosting_checks.uncompiled

PRESORTED, HISTOGRAMS = "the presorted tree kernel", "the histogram boosting kernel"
ROUNDS, ITERATIONS = {"n_estimators": [3, 10]}, {"max_iter": [2, 6]}


def check(estimator, grid, *data, **options):
    return check_rule(estimator.set_params(random_state=0), grid, *data, **{"cv": 2} | options)


@pytest.mark.parametrize(
    ("estimator", "n_classes", "fit_params"),
    [
        (GradientBoostingClassifier(max_depth=6), 2, {}),
        (GradientBoostingClassifier(subsample=0.7, max_features="sqrt", min_samples_leaf=3), 3, weights()),
        (GradientBoostingClassifier(loss="exponential", min_impurity_decrease=0.01), 2, {}),
        (GradientBoostingClassifier(n_iter_no_change=1, learning_rate=1.0, validation_fraction=0.3), 2, {}),
        (GradientBoostingRegressor(max_depth=5), 0, weights()),
        (GradientBoostingRegressor(loss="huber", init="zero"), 0, {}),
        (AdaBoostClassifier(), 3, {}),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=3, max_features=3), learning_rate=2.5), 4, weights()),
    ],
)
def test_trees_on_presorted_columns(compiled, runs, estimator, n_classes, fit_params):
    work = check(estimator, ROUNDS, *table(n_classes), fit_params)
    assert all_shared(work) and len(runs) == 2
    assert work.shortcuts[PRESORTED] == 2 and not work.skipped


@pytest.mark.parametrize(
    ("estimator", "n_classes", "container"),
    [
        (GradientBoostingClassifier(max_leaf_nodes=4, ccp_alpha=0.001), 3, sparse.csr_array),
        (GradientBoostingRegressor(init=DecisionTreeRegressor(max_depth=1, random_state=0)), 0, pd.DataFrame),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=2, criterion="entropy")), 2, sparse.csr_array),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=1, class_weight="balanced")), 2, np.asarray),
        (AdaBoostClassifier(DecisionTreeClassifier()), 2, np.asarray),
        (AdaBoostClassifier(GaussianNB()), 3, pd.DataFrame),
        (AdaBoostRegressor(loss="square"), 0, pd.DataFrame),
        (BaggingClassifier(max_features=0.6, bootstrap_features=True, oob_score=True), 3, with_gaps),
        (BaggingClassifier(RidgeClassifier(), max_samples=0.5), 2, np.asarray),
        (BaggingRegressor(), 0, pd.DataFrame),
    ],
)
def test_one_fit_serves_all_sizes(uncompiled, runs, estimator, n_classes, container):
    X, y = table(n_classes)
    assert all_shared(check(estimator, {"n_estimators": [2, 5]}, container(X), y, return_train_score=True))
    assert len(runs) == 2


@pytest.mark.parametrize(
    ("estimator", "n_classes", "fit_params"),
    [
        (HistGradientBoostingRegressor(max_leaf_nodes=6), 0, {}),
        (HistGradientBoostingRegressor(loss="absolute_error", max_depth=3, max_bins=8), 0, weights()),
        (HistGradientBoostingClassifier(l2_regularization=1.0, max_leaf_nodes=4), 3, {}),
        (HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=1, scoring="accuracy"), 2, {}),
    ],
)
def test_compiled_histogram_trees(compiled, runs, estimator, n_classes, fit_params):
    X, y = table(n_classes)
    work = check(estimator.set_params(min_samples_leaf=2), ITERATIONS, with_gaps(X), y, fit_params)
    assert all_shared(work) and len(runs) == 2
    assert work.shortcuts[HISTOGRAMS] == 2 and not work.skipped


@pytest.mark.parametrize(
    "params", [{"categorical_features": ["c"]}, {"monotonic_cst": {"a": 1}}, {"max_features": 0.5}]
)
def test_histogram_settings_beyond_the_kernel(compiled, params):
    X, y = table()
    model = HistGradientBoostingRegressor(min_samples_leaf=5, **params)
    work = check(model, ITERATIONS, pd.DataFrame(X, columns=list("abcdef")), y)
    assert all_shared(work) and "does not cover" in "".join(work.skipped)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (GradientBoostingClassifier(), ROUNDS),
        (AdaBoostClassifier(), ROUNDS),
        (HistGradientBoostingClassifier(min_samples_leaf=2), ITERATIONS),
    ],
)
def test_without_memory_the_library_grows_the_trees(compiled, monkeypatch, estimator, grid):
    monkeypatch.setenv("FOLDWISE_MEMORY", "1000")
    work = check(estimator, grid, *table(2))
    assert all_shared(work) and work.skipped.total() == 2


def test_candidates_share_bins(uncompiled, monkeypatch):
    binnings = calls(monkeypatch, HistGradientBoostingRegressor, "_bin_data")
    search = GridSearchCV(HistGradientBoostingRegressor(max_iter=2), {"learning_rate": [0.1, 0.2, 0.3]}, cv=2)
    search.set_params(refit=False).fit(*table())
    assert sum(len(binned) == 60 for binned in binnings) == 2


def test_candidates_that_hold_out_other_rows_do_not_share_them(compiled):
    grid = {"validation_fraction": [0.2, 0.4], "random_state": [0, 1]}
    for model in (
        GradientBoostingRegressor(n_estimators=3, n_iter_no_change=2),
        HistGradientBoostingRegressor(max_iter=2, early_stopping=True, min_samples_leaf=3),
    ):
        assert all_shared(check(model, grid, *table()))


@pytest.mark.parametrize(
    "estimator",
    [GradientBoostingRegressor(n_estimators=3), HistGradientBoostingRegressor(max_iter=3, max_leaf_nodes=None)],
)
def test_depths_never_reached_share_a_fit(uncompiled, runs, estimator):
    estimator.set_params(min_samples_leaf=8)
    assert all_shared(check(estimator, {"max_depth": [1, 20, 30, None]}, *table()))
    assert len(runs) == 2 * 2


@pytest.mark.parametrize(
    ("estimator", "grid", "n_distinct"),
    [
        (GradientBoostingRegressor(), {"tol": [0.1, 0.01], "alpha": [0.5, 0.9], "loss": ["huber", "squared_error"]}, 3),
        (HistGradientBoostingRegressor(max_depth=3), {"max_leaf_nodes": [7, 8, 31, None]}, 2),
        (HistGradientBoostingRegressor(max_leaf_nodes=4), {"max_depth": [1, 4, 9, None]}, 2),
    ],
)
def test_unused_settings_merge(estimator, grid, n_distinct):
    assert GridSearchCV(estimator, grid).plan(*table()).n_distinct == n_distinct


def test_text_labels_frames_and_no_seed(compiled):
    X, y = table(3)
    frame, labels = pd.DataFrame(X, columns=list("abcdef")).astype({"c": int}), pd.Series(list("zyx"))[y]
    for model in (AdaBoostClassifier(), GradientBoostingClassifier()):
        assert all_shared(check_rule(model, {"n_estimators": [2, 4]}, frame, labels, cv=2))


@pytest.mark.parametrize("estimator", [GradientBoostingClassifier(), AdaBoostClassifier()])
@pytest.mark.parametrize("bad", [np.nan, 1e39])
def test_bad_values_fail_as_they_should(compiled, estimator, bad):
    X, y = table(2)
    X[0, 0] = bad
    check(estimator, {"n_estimators": [2, 3]}, X, y)


def test_invalid_member_settings_fail_alone(compiled):
    grid = {"estimator__max_depth": [0, 1], "n_estimators": [2, 3]}
    work = check(AdaBoostClassifier(DecisionTreeClassifier()), grid, *table(2))
    assert work.shared["AdaBoostClassifier"] == 4


def test_custom_members_get_ordinary_fits():
    class Custom(GaussianNB):
        pass

    work = check(BaggingClassifier(Custom()), {"n_estimators": [2, 3]}, *table(2))
    assert not work.shared
    assert "custom estimator" in next(iter(work.declined))


@pytest.mark.parametrize(
    ("shortcut", "estimator", "grid"),
    [
        (gradient.LEAN_FIT, GradientBoostingClassifier(), ROUNDS),
        (builders.KERNEL, GradientBoostingClassifier(), ROUNDS),
        (builders.KERNEL, AdaBoostClassifier(), ROUNDS),
        (adaboost.LEAN_FIT, AdaBoostClassifier(), ROUNDS),
        (histogram.SHARED_BINS, HistGradientBoostingClassifier(), ITERATIONS),
        (histogram.KERNEL, HistGradientBoostingClassifier(), ITERATIONS),
    ],
)
def test_a_failed_self_check_is_reported(compiled, monkeypatch, shortcut, estimator, grid):
    for case in shortcut.cases:
        monkeypatch.setitem(shortcut.verdicts, case, shortcut.mismatch("in its self-check"))
    work = check(estimator, grid, *table(2))
    assert shortcut.name not in work.shortcuts and shortcut.name in "".join(work.skipped + work.declined)
    assert all_shared(work)


@pytest.mark.parametrize(
    ("estimator", "grid", "n_classes", "scoring"),
    [
        (GradientBoostingClassifier(subsample=0.8), ROUNDS, 2, ["accuracy", "roc_auc", "neg_log_loss"]),
        (GradientBoostingRegressor(n_iter_no_change=1, learning_rate=1.5), ROUNDS, 0, ["r2"]),
        (HistGradientBoostingClassifier(min_samples_leaf=5), ITERATIONS, 3, ["accuracy", "neg_log_loss"]),
    ],
)
def test_on_an_unknown_release_one_fit_still_serves_all_rounds(monkeypatch, runs, estimator, grid, n_classes, scoring):
    monkeypatch.setattr(sklearn, "__version__", "9.0")
    work = check(estimator, grid, *table(n_classes), scoring=scoring)
    assert all_shared(work) and len(runs) == 2
    assert work.shortcuts["staged predictions"] == 2 and "9.0 is installed" in "".join(work.skipped)


def test_a_kernel_that_grows_no_tree_does_not_count_as_used(compiled):
    work = check(GradientBoostingRegressor(max_leaf_nodes=4), ROUNDS, *table(0))
    assert builders.KERNEL.name not in work.shortcuts and builders.KERNEL.name in "".join(work.skipped)


def test_a_crash_in_the_rule_fails_the_contract_test(monkeypatch):
    monkeypatch.setattr(gradient.GradientBoostingRule, "fit_staged", lambda *_: undefined)  # noqa: F821
    with pytest.raises(AssertionError, match=r"A rule crashed.*NameError"):
        check(GradientBoostingClassifier(), ROUNDS, *table(2))


@pytest.mark.parametrize("kernels", ["always", "never"])
@pytest.mark.parametrize(
    ("estimator", "n_classes", "container", "fit_params"),
    [
        (BaggingClassifier(max_samples=0.5), 3, pd.DataFrame, {}),
        (BaggingClassifier(max_features=0.6, bootstrap_features=True), 2, with_gaps, weights()),
        (BaggingRegressor(DecisionTreeRegressor(max_features=0.5), max_features=4), 0, np.asarray, {}),
    ],
)
def test_bagged_trees_grow_as_a_forests_do(monkeypatch, kernels, estimator, n_classes, container, fit_params):
    monkeypatch.setenv("FOLDWISE_KERNELS", kernels)
    X, y = table(n_classes)
    lean_runs = calls(monkeypatch, bagging, "_staged_by_sums")
    assert all_shared(check(estimator, {"n_estimators": [1, 5]}, container(X), y, fit_params, return_train_score=True))
    assert len(lean_runs) == (2 if BAGGING_DRAWS_BY_WEIGHT or not fit_params else 0)


def test_a_first_member_that_differs_leaves_bagging_to_the_library(monkeypatch):
    monkeypatch.setattr(bagging, "first_draw", lambda seed: seed)
    lean_runs = calls(monkeypatch, bagging, "_staged_by_sums")
    assert all_shared(
        check(BaggingRegressor(DecisionTreeRegressor(max_features=1)), {"n_estimators": [2, 5]}, *table())
    )
    assert not lean_runs


def test_a_first_tree_that_differs_stops_the_kernel(compiled, monkeypatch):
    assert check(GradientBoostingClassifier(), ROUNDS, *table(2)).shortcuts[PRESORTED]
    build = PresortedBuilder.build
    monkeypatch.setattr(PresortedBuilder, "build", lambda self, y, *rest: build(self, np.roll(y, 1), *rest))
    work = check(GradientBoostingClassifier(), ROUNDS, *table(2))
    assert not work.shared and "does not match the installed library on this data" in "".join(work.declined)


@pytest.mark.parametrize("seed", range(12))
def test_presorted_trees_equal_the_librarys_where_rounding_decides(seed):
    random = np.random.default_rng(seed)
    n_classes = seed % 2 * 3
    X, y = table(n_classes, n_rows=200, seed=seed)
    X, y = X.astype(np.float32), y.round(1)
    row_weights = [np.full(200, 0.1), 10 ** random.uniform(-18, 0, 200), random.integers(3, size=200) / 3][seed % 3]
    limits = Limits(20, 2, 1, int(random.integers(2, 7)), 0.0, 0.0, None, 0.0)
    library = RoundBuilder(X, limits, "gini" if n_classes else GRADIENT_CRITERIA[-(seed % 4 > 0)], n_classes)
    presorted = PresortedBuilder(library, fold_of(X, y), None, exact_leaves=not n_classes)
    ours, theirs = (builder.build(y, row_weights, seed) for builder in (presorted, library))
    assert are_identical(splits(ours), splits(theirs))
    answers = [tree.predict(X).argmax(axis=1) if n_classes else tree.predict(X) for tree in (ours, theirs)]
    assert np.array_equal(*answers)


@pytest.mark.parametrize("length", [0, 7, 8, 128, 129, 1000, 20_001])
def test_pairwise_sum_rounds_as_numpy(length):
    from foldwise.jit.sums import pairwise_sum

    values = np.random.default_rng(length).normal(size=length)
    assert pairwise_sum(values) == values.sum()
