import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import config_context
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from threadpoolctl import threadpool_limits

from foldwise import GridSearchCV
from foldwise.families.neighbors import ranking, rule
from foldwise.testing import check_rule

X, y = load_iris(return_X_y=True)  # measured to one decimal, so full of ties
RANDOM = np.random.default_rng(0)
TARGET = RANDOM.normal(size=150)
NOISY = np.where(RANDOM.random(150) < 0.4, RANDOM.integers(3, size=150), y)
GRID = {"n_neighbors": [1, 4, 9], "weights": ["uniform", "distance"]}
BOTH = [(KNeighborsClassifier, NOISY), (KNeighborsRegressor, TARGET)]


def assert_all_shared(*arguments, **options):
    work = check_rule(*arguments, **{"cv": 2} | options)
    assert work.shared
    assert not work.ordinary


@pytest.fixture
def searches(monkeypatch):
    """The k of each search through a whole query, once the self-check has run."""
    GridSearchCV(KNeighborsClassifier(), {"algorithm": ["kd_tree", "brute"]}, cv=2).fit(X, y)
    depths, search = [], ranking.search_whole
    monkeypatch.setattr(ranking, "search_whole", lambda *call: depths.append(call[-1]) or search(*call))
    return depths


@pytest.mark.parametrize(("cls", "target"), BOTH)
@pytest.mark.parametrize("p", [1, 2])
def test_every_algorithm_under_ties(cls, target, p):
    grid = GRID | {"algorithm": ["kd_tree", "ball_tree", "brute"]}
    assert_all_shared(cls(p=p, leaf_size=4), grid, X, target)


@pytest.mark.parametrize("metric", ["cosine", "chebyshev", "hamming", "sqeuclidean"])
def test_other_metrics(metric):
    assert_all_shared(KNeighborsClassifier(metric=metric), GRID, X, NOISY)


@pytest.mark.parametrize(("cls", "target"), BOTH)
@pytest.mark.parametrize(
    "data", [X.astype(np.float32), (X * 2).astype(int), sparse.csr_array(X), pd.DataFrame(X)], ids=type
)
def test_containers_and_types(cls, target, data):
    assert_all_shared(cls(algorithm="brute"), GRID, data, target)


def test_string_labels_and_train_scores():
    labels = np.array(["b", "c", "a"])[NOISY]
    assert_all_shared(KNeighborsClassifier(), GRID, X, labels, return_train_score=True)


def test_string_labels_under_a_vote_that_older_releases_fail():
    labels = np.array(["b", "c", "a"])[NOISY]
    assert check_rule(KNeighborsClassifier(algorithm="brute", metric="manhattan"), GRID, X, labels, cv=2).shared


@pytest.mark.parametrize("target", [np.c_[TARGET, y], TARGET[:, None], NOISY, TARGET.astype(np.float32)])
def test_kinds_of_regression_target(target):
    assert_all_shared(KNeighborsRegressor(), GRID, X, target)


def test_precomputed_distances():
    assert_all_shared(KNeighborsClassifier(metric="precomputed"), GRID, pairwise_distances(X), NOISY)


def test_threads_that_split_ties_their_own_way():
    random = np.random.default_rng(1)
    points, labels = random.integers(3, size=(900, 3)).astype(float), random.integers(2, size=900)
    split = [(np.arange(850), np.arange(850, 900))]
    with threadpool_limits(2, "openmp"):
        assert_all_shared(KNeighborsClassifier(algorithm="brute", p=1), GRID, points, labels, cv=split)


@settings(derandomize=True, deadline=None, database=None, max_examples=12)
@given(
    seed=st.integers(0, 10_000),
    cls=st.sampled_from([KNeighborsClassifier, KNeighborsRegressor]),
    n_levels=st.sampled_from([2, 5, 30]),
    p=st.sampled_from([1, 2, 3]),
)
def test_points_on_a_lattice(seed, cls, n_levels, p):
    random = np.random.default_rng(seed)
    points, labels = random.integers(n_levels, size=(60, 3)) / 10, random.integers(3, size=60)
    grid = GRID | {"n_neighbors": random.integers(1, 31, 3).tolist()}
    assert_all_shared(cls(p=p, leaf_size=2), grid, points, labels, cv=KFold(2))


def test_one_search_serves_every_k_weighting_and_tree(searches):
    grid = GRID | {"leaf_size": [3, 30], "algorithm": ["kd_tree", "ball_tree"]}
    assert_all_shared(KNeighborsClassifier(), grid, X, NOISY)
    assert searches == [10, 10]


def test_without_ties_brute_force_searches_once(searches):
    points = np.random.default_rng(2).normal(size=(150, 20))
    assert_all_shared(KNeighborsClassifier(), GRID, points, y)
    assert searches == [9, 9]


def test_ties_that_cannot_change_the_winner_need_no_second_search(searches):
    twins = np.repeat(np.arange(40.0), 2)[:, None] ** 2
    labels, split = np.arange(80) == 0, [(np.arange(80), np.arange(8))]
    model = KNeighborsClassifier(algorithm="brute")
    assert_all_shared(model, {"n_neighbors": [5, 7]}, twins, labels, cv=split, scoring="accuracy")
    assert searches == [7]


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("n_queried", [100, 400])
def test_brute_force_searches_only_the_tied_rows_again(searches, p, n_queried):
    random = np.random.default_rng(3)
    points, target = random.integers(300 // p**2, size=(700, 3)).astype(float), random.normal(size=700)
    split = [(np.arange(300), np.arange(300, 300 + n_queried))]
    model = KNeighborsRegressor(algorithm="brute", p=p)
    assert_all_shared(model, {"n_neighbors": [2, 3, 12]}, points, target, cv=split)
    assert searches == [12]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_tied_rows_keep_their_places_in_the_chunks_of_a_matrix_product(searches, dtype):
    random = np.random.default_rng(4)
    points, target = random.normal(size=(1000, 17)).astype(dtype), random.normal(size=1000)
    points[[1, 3]] = points[[0, 2]]
    split = [(np.arange(203), np.arange(203, 1000))]
    with config_context(pairwise_dist_chunk_size=23):
        assert_all_shared(KNeighborsRegressor(), {"n_neighbors": [1, 3, 12]}, points, target, cv=split)
    assert searches == [12]


def test_a_tree_is_asked_once_for_equal_rows(monkeypatch):
    model, asked = KNeighborsClassifier().fit(X, y), []
    monkeypatch.setattr(model, "kneighbors", lambda rows, k: asked.append(len(rows)) or model._tree.query(rows, k))
    _, indices = ranking.search_whole(model, X[[5, 0, 5, 5]], 1)
    assert (asked, indices.ravel().tolist()) == ([2], [5, 0, 5, 5])


def test_names_for_one_metric_merge():
    grid = {"metric": ["minkowski", "euclidean", "manhattan", "chebyshev"], "p": [1, 2], "n_neighbors": [3, 6]}
    assert check_rule(KNeighborsClassifier(), grid, X, NOISY, cv=2).shared.total() == 2 * 6


def test_k_up_to_and_beyond_the_fold():
    work = check_rule(KNeighborsClassifier(), {"n_neighbors": [5, 36, 37, 75, 76]}, X, NOISY, cv=2)
    assert work.shared.total() == 2 * 4


@pytest.mark.parametrize("metric", ["cosine", "braycurtis"])
def test_brute_force_shares_where_trees_fail_or_are_unsure(metric):
    grid = {"n_neighbors": [3, 6], "algorithm": ["ball_tree", "brute"]}
    work = check_rule(KNeighborsClassifier(metric=metric), grid, X, NOISY, cv=2)
    assert (work.shared.total(), work.ordinary.total()) == (4, 4)


@pytest.mark.parametrize(
    ("parameters", "data", "target"),
    [
        ({"weights": lambda distances: 1 / (1 + distances)}, X, y),
        ({"metric_params": {"w": np.arange(1, 5)}}, X, y),
        ({}, X, np.c_[y, NOISY]),
        ({}, X, TARGET),
        ({}, np.where(np.arange(150)[:, None] == 0, np.nan, X), y),
    ],
)
def test_what_is_left_to_ordinary_fits(parameters, data, target):
    model = KNeighborsClassifier(**parameters)
    assert not check_rule(model, {"n_neighbors": [3, 6]}, data, target, cv=KFold(2)).shared


def test_ordinary_fits_run_if_the_self_check_fails(monkeypatch):
    monkeypatch.setitem(
        rule.SHARED_QUERY.verdicts, (KNeighborsClassifier, "kd_tree"), rule.SHARED_QUERY.mismatch("here")
    )
    assert not check_rule(KNeighborsClassifier(), GRID, X, y, cv=2).shared
