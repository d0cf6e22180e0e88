"""The figures that tutorials on tuning arrive at, each from one call."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import KFold, ShuffleSplit, train_test_split
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from foldwise import GridSearchCV, Report


def test_breast_cancer_has_an_interior_winner_on_a_plateau(cancer_search):
    report = Report.from_search(cancer_search)
    assert report.best_params == {"svc__C": 10, "svc__gamma": 0.01}
    assert report.table["accuracy"].iloc[[0, -1]].round(4).tolist() == [0.9789, 0.6274]
    assert len(report.near_best(0.01)) == 6
    assert (report.edges, report.alarms, report.shape) == ([], [], "plateau")


def test_the_corrected_score_finds_the_nested_one_with_no_further_fits():
    X, y = load_breast_cancer(return_X_y=True)
    model = make_pipeline(StandardScaler(), SVC())
    grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [1e-4, 1e-3, 1e-2, 1e-1]}
    folds = (KFold(4, shuffle=True, random_state=seed) for seed in range(8))
    reports = [GridSearchCV(model, grid, cv=cv, refit=False).fit(X, y).report() for cv in folds]
    assert round(np.mean([report.best_score for report in reports]), 4) == 0.9776
    assert np.mean([report.corrected_score for report in reports]) == pytest.approx(0.9736, abs=0.002)


def test_iris_wants_more_neighbours():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 3, 5]})
    report = search.fit(*load_iris(return_X_y=True)).report()
    assert round(report.best_score, 4) == 0.9733
    assert [(edge.value, edge.side, edge.suggestion) for edge in report.edges] == [(5, "high", [7, 9])]


def test_one_split_of_iris_has_nine_ties_and_no_corrected_score():
    values = [0.001, 0.01, 0.1, 1, 10, 100]
    grids = [{"gamma": [gamma], "C": values} for gamma in values]
    search = GridSearchCV(SVC(), grids, cv=ShuffleSplit(1, test_size=0.25, random_state=0))
    report = search.fit(*load_iris(return_X_y=True)).report()
    assert (report.best_params, round(report.best_score, 2)) == ({"C": 100, "gamma": 0.001}, 0.97)
    assert len(report.ties) == 9
    assert report.edges == []  # both values are outermost, but interior ones score the same
    assert report.corrected_score is None
    assert "One split" in report.correction_reason


def test_the_wine_winner():
    X, X_test, y, y_test = train_test_split(*load_wine(return_X_y=True), test_size=0.2, random_state=24)
    grid = {"C": [0.1, 1, 10], "kernel": ["linear", "rbf", "poly"], "gamma": [0.1, 1, "scale", "auto"]}
    search = GridSearchCV(SVC(), grid).fit(X, y)
    assert search.report().best_params == {"C": 0.1, "gamma": 0.1, "kernel": "poly"}
    assert round(search.score(X_test, y_test), 2) == 0.94
    assert next(iter(search.report().importance)) == "kernel"


def test_a_loss_is_shown_as_a_positive_error():
    generator = np.random.default_rng(17)
    X = np.column_stack([generator.uniform(-3, 3, 120), 100 * generator.normal(size=120)])
    y = np.sin(X[:, 0]) + 0.2 * generator.normal(size=120)
    X, _, y, _ = train_test_split(X, y, test_size=24, random_state=5)
    model = make_pipeline(StandardScaler(), KNeighborsRegressor())
    grid = {"kneighborsregressor__n_neighbors": [3, 5, 15], "kneighborsregressor__weights": ["uniform", "distance"]}
    cv = KFold(4, shuffle=True, random_state=7)
    search = GridSearchCV(model, grid, cv=cv, scoring="neg_mean_absolute_error").fit(X, y)
    report = search.report()
    best = report.table[["mean_absolute_error", "fold_0", "fold_1", "fold_2", "fold_3"]].iloc[0]
    assert best.round(4).tolist() == [0.2229, 0.1928, 0.2483, 0.1817, 0.2687]
    assert "0.2229 mean absolute error" in str(report)
    assert "neg_" not in str(report)
    assert report.interval[0] < report.corrected_score <= search.best_score_ < report.interval[1] <= 0
