"""Trees and forests through whole searches: same answers, work saved, and safe ways out."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification, make_regression
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from foldwise import GridSearchCV
from foldwise.compat.tree import TreeBuilder
from foldwise.families.tree import forest, growers
from foldwise.families.tree.kernels import histogram_builder, sort_builder
from foldwise.families.tree.rule import TREE_SHORTCUTS
from foldwise.testing import check_rule

X, y = make_classification(120, 6, n_informative=4, n_classes=3, random_state=0)
_, target = make_regression(120, 6, random_state=0)
FOREST = RandomForestClassifier(3, random_state=0)


@pytest.fixture(autouse=True)
def with_kernels(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


@pytest.fixture
def fresh_self_checks():
    for shortcut in TREE_SHORTCUTS:
        shortcut.verdicts.clear()
    yield
    for shortcut in TREE_SHORTCUTS:
        shortcut.verdicts.clear()


@pytest.fixture
def trees_grown(monkeypatch):
    """Counts the calls of each way of growing on the 80 training rows of a fold."""
    counts = Counter()

    def count(owner, function, name, n_rows):
        original = getattr(owner, function)

        def counting(*args):
            counts[name] += n_rows(*args) == 80
            return original(*args)

        monkeypatch.setattr(owner, function, counting)

    count(histogram_builder, "build_trees", "histogram", lambda buffers, weights, *_: len(weights))
    count(sort_builder, "build_tree", "sort", lambda buffers, *_: len(buffers.criterion.y))
    count(TreeBuilder, "build", "library", lambda builder, limits, y, *_: len(y))
    return counts


def assert_all_shared(*args, **options):
    work = check_rule(*args, **options)
    assert work.shared and not work.ordinary, work.declined


def test_one_call_a_tree_serves_every_size_and_limit(trees_grown):
    grid = {"n_estimators": [2, 5], "max_depth": [2, None], "min_samples_leaf": [1, 3]}
    assert_all_shared(FOREST, grid, X, y, return_train_score=True)
    assert +trees_grown == {"histogram": 3 * 5 + 1}  # the last is the check on the data


def test_real_targets_reuse_trees_whose_limits_never_bind(trees_grown):
    grid = {"n_estimators": [2, 4], "max_depth": [60, 70, None]}
    assert_all_shared(RandomForestRegressor(random_state=0), grid, X, target)
    assert +trees_grown == {"sort": 3 * 4 + 1}


@pytest.mark.parametrize("grid", [{"ccp_alpha": [0.005, 0.01, 0.05]}, {"max_leaf_nodes": [2, 5, 12]}])
def test_one_tree_serves_every_way_of_cutting_it_back(grid, trees_grown, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    assert_all_shared(DecisionTreeClassifier(random_state=0), grid, X, y)
    assert +trees_grown == {"library": 3}


def test_sparse_data_gets_histograms_if_sums_are_whole(trees_grown):
    assert_all_shared(FOREST, {"max_depth": [2, None]}, sparse.csr_array(X.clip(0)), y)
    assert set(+trees_grown) == {"histogram"}


@pytest.mark.parametrize(
    "estimator, data, labels",
    [
        (FOREST, pd.DataFrame(X, columns=list("abcdef")), pd.Series(np.array(["ash", "elm", "oak"])[y])),
        (FOREST, X, y[:, np.newaxis]),
        (RandomForestClassifier(3), X, y),
        (RandomForestClassifier(3, random_state=np.random.RandomState(1)), X, y),
        (ExtraTreesClassifier(3, class_weight="balanced", random_state=0), np.where(X > 2, np.nan, X), y),
        (DecisionTreeRegressor(criterion="absolute_error", random_state=0), X, target),
        (RandomForestRegressor(3, criterion="poisson", random_state=0), X, np.abs(target)),
        (RandomForestRegressor(3, random_state=0), X, np.column_stack([target, y])),
    ],
)
def test_kinds_of_data_and_seed(estimator, data, labels):
    assert_all_shared(estimator, {"max_depth": [3, None]}, data, labels)


@pytest.mark.parametrize("labels", [np.column_stack([y == 1, y == 0]), np.zeros(len(X), int)])
def test_several_labels_or_a_single_class(labels):
    assert_all_shared(FOREST, {"max_depth": [3, None]}, X, labels, scoring="accuracy")


def test_single_precision_weights_draw_the_same_rows():
    weights = np.random.default_rng(0).random(len(X), dtype=np.float32)
    assert_all_shared(FOREST, {"max_samples": [None, 0.8]}, X, y, {"sample_weight": weights})


def test_settings_without_effect_merge():
    grid = {"criterion": ["entropy", "log_loss"], "min_samples_split": [2, 4], "max_features": [None, 1.0]}
    search = GridSearchCV(DecisionTreeClassifier(min_samples_leaf=2, random_state=0), grid)
    assert search.plan(X, y).n_distinct == 1


def test_settings_without_effect_grow_no_more_trees(trees_grown):
    grid = {"oob_score": [False, True], "n_jobs": [None, 1], "max_features": ["sqrt", "log2", 2]}
    assert_all_shared(FOREST, grid, X, y)
    assert +trees_grown == {"histogram": 3 * 3 + 1}


@pytest.mark.parametrize(
    "grid",
    [
        {"bootstrap": [True, False], "oob_score": [True]},
        {"bootstrap": [True, False], "max_samples": [50]},
        {"class_weight": [{7: 2}, None]},
        {"min_samples_split": [1, 2]},
        {"monotonic_cst": [[1, 0, 0, 0, 0, 0], None]},
    ],
)
def test_invalid_candidates_fail_and_the_rest_are_shared(grid):
    work = check_rule(FOREST, grid, X, y)
    assert sum(work.shared.values()) == 3


@pytest.mark.parametrize(
    "data, labels",
    [
        (np.where(X > 3, np.inf, X), y),
        (X * 1e300, y),
        (sparse.csr_array(np.where(X > 2, np.nan, X)), y),
        (X, target),
    ],
)
def test_invalid_data_fails_as_it_would(data, labels):
    assert not check_rule(FOREST, {"max_depth": [2, 3]}, data, labels).shared


def test_a_forests_own_threads_change_nothing(monkeypatch):
    monkeypatch.setattr(forest, "ROWS_FOR_THREADS", 0)
    grid = {"n_estimators": [3, 9], "max_depth": [3, None]}
    one, three = (
        GridSearchCV(RandomForestRegressor(n_jobs=n_jobs, random_state=0), grid, refit=False).fit(X, target)
        for n_jobs in (1, 3)
    )
    np.testing.assert_array_equal(one.cv_results_["mean_test_score"], three.cv_results_["mean_test_score"])


def test_a_kernel_that_fails_its_self_check_gives_way(fresh_self_checks, monkeypatch):
    build = histogram_builder.build_trees
    monkeypatch.setattr(histogram_builder, "build_trees", lambda *args: build(*args[:2], args[2] + 1, *args[3:]))
    work = check_rule(FOREST, {"max_depth": [2, None]}, X, y)
    assert not work.ordinary
    assert "the sorting tree kernel" in work.shortcuts
    (reason,) = work.skipped
    assert reason == "the histogram tree kernel: it does not match the installed library in its self-check"


def test_best_first_trees_are_left_to_an_unverified_platforms_own_heap(trees_grown, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "ppc64le")
    assert_all_shared(FOREST, {"max_leaf_nodes": [5, 12]}, X, y)
    assert set(+trees_grown) == {"library"}


def test_a_fault_that_shows_only_on_the_users_data_is_caught(fresh_self_checks, monkeypatch):
    monkeypatch.setattr("foldwise.families.tree.group.forest_class_weights", lambda *_: None)
    work = check_rule(FOREST, {"class_weight": [{0: 9}]}, X, y)
    assert not work.shared
    assert "does not match" in next(iter(work.declined))


def test_ordinary_fits_run_when_the_builder_has_changed(fresh_self_checks, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    monkeypatch.setattr(growers, "Drawn", None)
    work = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [2, 3]}).fit(X, y).record_["work"]
    assert not work["shared"]
    assert "its self-check failed with TypeError" in next(iter(work["crashes"]))
