"""The winners, scores and fit counts that well-known tutorials print."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import KFold, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from foldwise import GridSearchCV

IRIS = load_iris(return_X_y=True)


def test_breast_cancer_log_grid():
    X, y = load_breast_cancer(return_X_y=True)
    grid = {"svc__C": np.logspace(-2, 3, 6), "svc__gamma": np.logspace(-4, 1, 6)}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=5)
    plan = search.plan(X, y)
    assert (plan.n_candidates, plan.n_fits) == (36, 181)
    means = search.fit(X, y).cv_results_["mean_test_score"]
    assert search.best_params_ == {"svc__C": 10, "svc__gamma": 0.01}
    assert (round(search.best_score_, 4), round(means.min(), 4)) == (0.9789, 0.6274)
    assert np.count_nonzero(means >= search.best_score_ - 0.01) == 6


def test_an_ignored_parameter_is_waste():
    plan = GridSearchCV(SVC(), {"C": [0.1, 1, 10], "gamma": [0.01, 0.1], "kernel": ["rbf", "linear"]}).plan(*IRIS)
    assert (plan.n_candidates, plan.n_fits, plan.n_distinct) == (12, 61, 9)
    assert "46 fits" in str(plan)
    assert "gamma" in plan.duplicates[0]


def test_iris_neighbours():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5]}, cv=5).fit(*IRIS)
    assert (search.best_params_, round(search.best_score_, 4)) == ({"n_neighbors": 5}, 0.9733)


def test_a_tie_keeps_the_first_candidate():
    split = [train_test_split(np.arange(150), random_state=0)]
    values = [0.001, 0.01, 0.1, 1, 10, 100]
    ordered = GridSearchCV(SVC(), [{"gamma": [gamma], "C": values} for gamma in values], cv=split).fit(*IRIS)
    assert (ordered.best_params_, round(ordered.best_score_, 2)) == ({"C": 100, "gamma": 0.001}, 0.97)
    assert np.count_nonzero(ordered.cv_results_["rank_test_score"] == 1) == 9
    assert GridSearchCV(SVC(), {"gamma": values, "C": values}, cv=split).fit(*IRIS).best_params_ == {
        "C": 0.1,
        "gamma": 1,
    }


def test_wine_kernels():
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), test_size=0.2, random_state=24)
    grid = {"C": [0.1, 1, 10], "kernel": ["linear", "rbf", "poly"], "gamma": [0.1, 1, "scale", "auto"]}
    search = GridSearchCV(SVC(), grid, cv=5).fit(X, y)
    assert search.best_params_ == {"C": 0.1, "gamma": 0.1, "kernel": "poly"}
    assert (round(SVC().fit(X, y).score(X_test, y_test), 2), round(search.score(X_test, y_test), 2)) == (0.78, 0.94)


def test_neighbours_regression_with_a_loss():
    rng = np.random.default_rng(17)
    X = np.column_stack([rng.uniform(-3, 3, 120), 100 * rng.normal(size=120)])
    y = np.sin(X[:, 0]) + 0.2 * rng.normal(size=120)
    X, X_test, y, y_test = train_test_split(X, y, test_size=24, random_state=5)
    grid = {"kneighborsregressor__n_neighbors": [3, 5, 15], "kneighborsregressor__weights": ["uniform", "distance"]}
    model, cv = make_pipeline(StandardScaler(), KNeighborsRegressor()), KFold(4, shuffle=True, random_state=7)
    search = GridSearchCV(model, grid, cv=cv, scoring="neg_mean_absolute_error").fit(X, y)
    assert search.plan(X, y).n_fits == 25
    assert list(search.best_params_.values()) == [5, "distance"]
    folds = [-search.cv_results_[f"split{fold}_test_score"][search.best_index_] for fold in range(4)]
    errors = [-search.best_score_, *folds, -search.score(X_test, y_test)]
    assert errors == pytest.approx([0.2229, 0.1928, 0.2483, 0.1817, 0.2687, 0.1805], abs=5e-5)


@pytest.mark.parametrize(("n_parameters", "n_fits"), [(4, 3_126), (8, 1_953_126)])
def test_counting_fits(n_parameters, n_fits):
    names = list(DecisionTreeClassifier().get_params())
    numeric = [name for name in names if name.startswith(("max_", "min_", "random"))][:n_parameters]
    assert GridSearchCV(DecisionTreeClassifier(), dict.fromkeys(numeric, range(2, 7))).plan(*IRIS).n_fits == n_fits
