"""The winner's out-of-fold predictions."""

import pickle

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from foldwise import GridSearchCV, holdout

X, y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[y]
NEIGHBOURS = KNeighborsClassifier(), {"n_neighbors": [1, 7]}


def test_they_come_from_the_searchs_own_unseeded_splits():
    search = GridSearchCV(*NEIGHBOURS, cv=KFold(5, shuffle=True), refit=False).fit(X, NAMES)
    predicted = pickle.loads(pickle.dumps(search)).cross_val_predict(X, NAMES)
    for fold, (_, test) in enumerate(search.splits_):
        recorded = search.cv_results_[f"split{fold}_test_score"][search.best_index_]
        assert np.mean(predicted[test] == NAMES[test]) == recorded


@pytest.mark.filterwarnings("ignore:Number of classes")
@pytest.mark.parametrize(
    ("model", "grid", "targets", "cv", "method"),
    [
        (SVC(), {"C": [0.1, 1]}, y, 3, "decision_function"),
        (GaussianNB(), {}, NAMES, KFold(3), "predict_proba"),  # each training fold lacks a class
        (*NEIGHBOURS, np.column_stack([y, y == 1]), KFold(4), "predict_proba"),
        (*NEIGHBOURS, np.column_stack([y, y == 1]), KFold(4), "predict"),
    ],
)
def test_they_equal_scikit_learns(model, grid, targets, cv, method):
    search = GridSearchCV(model, grid, cv=cv, scoring=lambda *_: 0).fit(X, targets)
    theirs = cross_val_predict(search.best_estimator_, X, targets, cv=search.splits_, method=method)
    np.testing.assert_equal(search.cross_val_predict(X, targets, method=method), theirs)


def test_weights_and_groups():
    rows, targets = load_diabetes(return_X_y=True, as_frame=True)
    weights, groups = 1 + np.arange(442) % 7, np.arange(442) % 6
    search = GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=GroupKFold(3))
    search.fit(rows, targets, groups=groups, sample_weight=weights)
    theirs = cross_val_predict(
        search.best_estimator_, rows, targets, cv=search.splits_, params={"sample_weight": weights}
    )
    assert np.array_equal(search.cross_val_predict(rows, targets, groups=groups, sample_weight=weights), theirs)


def test_a_precomputed_kernel_inside_a_wrapper():
    kernel, model = X @ X.T, KernelRidge(kernel="precomputed")
    search = GridSearchCV(TransformedTargetRegressor(model), {"regressor__alpha": [1.0]}).fit(kernel, y)
    assert np.allclose(search.cross_val_predict(kernel, y), cross_val_predict(model, kernel, y, cv=KFold()))


def test_rows_that_no_split_tests_are_missing():
    series = GridSearchCV(Ridge(), {"alpha": [1]}, cv=TimeSeriesSplit(2)).fit(X, y)
    assert np.flatnonzero(np.isnan(series.cross_val_predict(X, y))).tolist() == list(range(50))
    single = GridSearchCV(*NEIGHBOURS, cv=holdout(random_state=0)).fit(X, NAMES)
    assert single.cross_val_predict(X, NAMES).tolist().count(None) == 112


def test_what_is_refused():
    search = GridSearchCV(SVC(), {"C": [1]}, cv=KFold(3))
    with pytest.raises(NotFittedError):
        search.cross_val_predict(X, y)
    search.fit(X, y)
    for rows in (slice(100), slice(None, None, -1)):
        with pytest.raises(ValueError, match="same X and y, in the same order"):
            search.cross_val_predict(X[rows], y[rows])
    with pytest.raises(ValueError, match="method must be"):
        search.cross_val_predict(X, y, method="fit")
    with pytest.raises(ValueError, match="lack a class"):
        search.cross_val_predict(X, y, method="decision_function")
    with pytest.raises(ValueError, match="more than once"):
        search.set_params(cv=RepeatedKFold(n_splits=2, n_repeats=2)).fit(X, y).cross_val_predict(X, y)
