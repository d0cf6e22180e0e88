"""Nested cross-validation."""

import os

import numpy as np
import pytest
from scipy.stats import uniform
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, cross_val_score, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foldwise import GridSearchCV, RandomizedSearchCV, load_search, nested_cv, simplest_within
from foldwise.execution import Evaluator

X, y = load_diabetes(return_X_y=True)
IRIS = load_iris(return_X_y=True)
RIDGES = Ridge(), {"alpha": [0.01, 0.1, 1]}
GROUPS = np.arange(len(y)) % 6


def test_the_tutorials_optimism_and_its_correction():
    data = load_breast_cancer(return_X_y=True)
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [1e-4, 1e-3, 1e-2, 1e-1]}
    trials = []
    for seed in range(8):
        inner, outer = (KFold(4, shuffle=True, random_state=state) for state in (seed, 100 + seed))
        search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=inner).fit(*data)
        trials.append([search.best_score_, nested_cv(search, *data, cv=outer).mean, search.report().corrected_score])
    tuning, nested, corrected = np.mean(trials, axis=0)
    assert (round(tuning, 4), round(nested, 4)) == (0.9776, 0.9736)
    assert corrected == pytest.approx(nested, abs=0.002)


@pytest.mark.parametrize("search_class", [GridSearchCV, model_selection.GridSearchCV])
def test_it_equals_scikit_learns_own_nesting(search_class):
    options = {"cv": 3, "scoring": "neg_mean_absolute_error"}
    theirs = cross_validate(model_selection.GridSearchCV(*RIDGES, **options), X, y, cv=3, return_estimator=True)
    search = search_class(*RIDGES, refit=False, **options)
    nested = nested_cv(search, X, y, cv=3)
    assert np.array_equal(nested.scores, theirs["test_score"])
    assert nested.best_params == [inner.best_params_ for inner in theirs["estimator"]]
    assert nested.tuning_score == np.mean([inner.best_score_ for inner in theirs["estimator"]])
    assert nested.optimism == nested.tuning_score - nested.mean
    assert f"mean absolute error of the whole search is {-nested.mean:.2f}." in str(nested)
    assert search.refit is False
    assert not hasattr(search, "cv_results_")


class GroupSpy(BaseEstimator):
    """Its one column is the group."""

    def fit(self, X, y):
        self.groups_ = set(X[:, 0])
        return self

    def score(self, X, y):
        return -len(self.groups_ & set(X[:, 0]))


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("outer", [3, GroupKFold(3)])
def test_no_group_crosses_a_split_at_either_level(routing, outer):
    with config_context(enable_metadata_routing=routing):
        nested = nested_cv(GridSearchCV(GroupSpy(), {}, cv=GroupKFold(2)), GROUPS[:, None], y, outer, groups=GROUPS)
    assert nested.scores.tolist() == nested.tuning_scores.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("inner", "outer", "expected"),
    [
        (model_selection.TimeSeriesSplit(2, gap=3), None, model_selection.TimeSeriesSplit(2, gap=3)),
        (model_selection.TimeSeriesSplit(2, gap=3), 3, model_selection.TimeSeriesSplit(3, gap=3)),
        (KFold(2, shuffle=True, random_state=0), None, KFold(2, shuffle=True, random_state=0)),
    ],
)
def test_it_splits_as_the_search_does(inner, outer, expected):
    splits = nested_cv(GridSearchCV(Ridge(), {}, cv=inner), X, y, outer).splits
    np.testing.assert_equal([tuple(split) for split in splits], list(expected.split(X)))


def test_outer_splits_that_train_on_the_future_get_a_warning():
    with pytest.warns(UserWarning, match="train on the future"):
        nested_cv(GridSearchCV(Ridge(), {}, cv=model_selection.TimeSeriesSplit(2)), X, y, KFold(2))


def test_outer_splits_that_mix_groups_get_a_warning():
    with pytest.warns(UserWarning, match="same rows or groups on both sides"):
        nested_cv(GridSearchCV(*RIDGES, cv=GroupKFold(2)), X, y, list(KFold(2).split(X)), groups=GROUPS)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_train_and_score_at_both_levels(routing):
    weights, expected = np.random.default_rng(0).exponential(size=len(y)) ** 2, []
    for train, test in KFold(2).split(X):
        inner = model_selection.GridSearchCV(*RIDGES, cv=2).fit(X[train], y[train], sample_weight=weights[train])
        expected.append([inner.best_estimator_.score(X[test], y[test], weights[test]), inner.best_score_])
    with config_context(enable_metadata_routing=routing):
        model = Ridge()
        if routing:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        nested = nested_cv(GridSearchCV(model, RIDGES[1], cv=2), X, y, cv=2, sample_weight=weights)
    assert np.array_equal(np.column_stack([nested.scores, nested.tuning_scores]), expected)


def test_widening_and_the_refit_rule_are_part_of_it():
    rule = simplest_within("alpha", prefer="high", tolerance=0.1, metric="r2")
    search = GridSearchCV(Ridge(), {"alpha": [10, 100]}, scoring=["neg_max_error", "r2"], widen=2, refit=rule, cv=3)
    nested = nested_cv(search, X, y, cv=2)
    assert np.array_equal(nested.scores, cross_val_score(search, X, y, cv=2))
    assert all(params["alpha"] < 10 for params in nested.best_params)


@pytest.mark.parametrize("in_grid", [False, True])
def test_precomputed_distances_are_cut_on_both_axes(in_grid):
    rows, grid = np.random.default_rng(0).normal(IRIS[0], 0.3), {"n_neighbors": [1, 9]}
    expected = nested_cv(GridSearchCV(KNeighborsClassifier(), grid, cv=2), rows, IRIS[1], cv=3)
    model = KNeighborsClassifier(metric="minkowski" if in_grid else "precomputed")
    search = GridSearchCV(model, grid | ({"metric": ["precomputed"]} if in_grid else {}), cv=2)
    assert np.array_equal(nested_cv(search, pairwise_distances(rows), IRIS[1], cv=3).scores, expected.scores)


def test_a_precomputed_kernel_inside_a_wrapper():
    def scores(kernel, rows):
        model = TransformedTargetRegressor(KernelRidge(kernel=kernel))
        return nested_cv(GridSearchCV(model, {"regressor__alpha": [0.1, 1]}, cv=2), rows, y[:90], cv=2).scores

    assert np.allclose(scores("precomputed", X[:90] @ X[:90].T), scores("linear", X[:90]))


@pytest.mark.parametrize("inner", [list(KFold(2).split(X)), KFold(2).split(X), PredefinedSplit(GROUPS)])
def test_fixed_splits_cannot_nest(inner):
    with pytest.raises(ValueError, match="cannot nest.*Give the search a splitter"):
        nested_cv(GridSearchCV(*RIDGES, cv=inner), X, y)


def test_a_generator_serves_once_as_the_outer_splits():
    search, splits = GridSearchCV(*RIDGES, cv=2), KFold(2).split(X)
    assert np.array_equal(nested_cv(search, X, y, cv=splits).scores, nested_cv(search, X, y, cv=2).scores)
    with pytest.raises(ValueError, match="used up after one pass"):
        nested_cv(search, X, y, cv=splits)


def test_what_else_is_explained():
    with pytest.raises(TypeError, match="needs a search"):
        nested_cv(Ridge(), X, y)
    with pytest.raises(ValueError, match="needs one metric"):
        nested_cv(GridSearchCV(*RIDGES, scoring=["r2", "neg_max_error"], refit=False), X, y)
    with pytest.raises(ValueError, match="outer fold 0"):
        nested_cv(GridSearchCV(*RIDGES, cv=GroupKFold(6)), X, y, cv=2, groups=GROUPS)


def test_it_resumes_and_leaves_the_stores_main_search(tmp_path, monkeypatch):
    search = GridSearchCV(*RIDGES, cv=KFold(2, shuffle=True), store=tmp_path / "s.db").fit(X, y)
    first = nested_cv(search, X, y, cv=KFold(3, shuffle=True))
    fitted = []
    monkeypatch.setattr(Evaluator, "evaluate", lambda self, batch, units, listener: fitted.extend(units))
    again = nested_cv(search, X, y, cv=KFold(3, shuffle=True))
    assert fitted == []
    assert np.array_equal([first.scores, first.tuning_scores], [again.scores, again.tuning_scores])
    stored = load_search(tmp_path / "s.db")
    assert stored.record_["data"]["rows"] == len(y)
    assert np.array_equal(stored.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])


def test_folds_not_yet_begun_draw_what_an_unbroken_run_would(tmp_path, monkeypatch):
    def winners(store, seed):
        np.random.seed(seed)
        search = RandomizedSearchCV(Ridge(), {"alpha": uniform()}, n_iter=2, cv=2, store=tmp_path / store)
        return nested_cv(search, X, y, cv=3).best_params

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Evaluator, "evaluate", lambda *_: 1 / 0)
        winners("broken.db", seed=0)
    assert winners("broken.db", seed=1) == winners("unbroken.db", seed=0)


class NotesItsProcess(BaseEstimator):
    def __init__(self, folder=None, number=0):
        self.folder, self.number = folder, number

    def fit(self, X, y):
        (self.folder / str(os.getpid())).touch()
        return self

    def score(self, X, y):
        return 0


def test_all_outer_folds_use_one_pool_of_workers(tmp_path):
    search = GridSearchCV(NotesItsProcess(tmp_path), {"number": range(4)}, cv=2, n_jobs=2, fit_timeout=60)
    nested_cv(search, X, y, cv=3)
    assert len({path.name for path in tmp_path.iterdir()} - {str(os.getpid())}) in (1, 2)


def test_outer_folds_with_too_little_history_are_skipped():
    X, y = load_diabetes(return_X_y=True)
    search = GridSearchCV(Ridge(), {}, cv=model_selection.TimeSeriesSplit(3, test_size=15))
    with pytest.warns(UserWarning, match="skips 1 outer fold"):
        assert [len(train) for train, _ in nested_cv(search, X[:80], y[:80]).splits] == [50, 65]
    with pytest.raises(ValueError, match="fewer or shorter test sets"):
        nested_cv(search, X[:50], y[:50])
