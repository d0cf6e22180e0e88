"""Reports on real searches, scikit-learn's and ours."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as reference
from sklearn.datasets import load_diabetes, load_iris, make_regression
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import fbeta_score, make_scorer, mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import foldwise
from foldwise import Report

IRIS, DIABETES = load_iris(return_X_y=True), load_diabetes(return_X_y=True)
TREE, DEPTHS = DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3, None]}
ALPHAS = {"alpha": [0.001, 0.01, 1.0]}

pytestmark = pytest.mark.filterwarnings("ignore")
either_library = pytest.mark.parametrize("library", [reference, foldwise], ids=["scikit-learn", "foldwise"])


def report_on(library, estimator, grid, data, fit_params=None, **options):
    return Report.from_search(library.GridSearchCV(estimator, grid, **options).fit(*data, **fit_params or {}))


def test_both_libraries_get_the_same_report():
    theirs, ours = (report_on(library, SVC(), {"C": [0.01, 0.1, 1]}, IRIS) for library in (reference, foldwise))
    needs_the_data = {"folds": theirs.scores.folds, "baseline": None, "has_independent_rows": False}
    assert str(Report(replace(ours.scores, **needs_the_data))) == str(theirs)
    assert ours.corrected_score == pytest.approx(theirs.corrected_score)


def test_the_table_is_best_first_and_indexed_by_candidate(cancer_search):
    table = Report.from_search(cancer_search).table
    assert table.index[0] == cancer_search.best_index_
    assert table["accuracy"].is_monotonic_decreasing
    assert table["accuracy"].sort_index().tolist() == cancer_search.cv_results_["mean_test_score"].tolist()
    assert table["rank"].sort_index().tolist() == cancer_search.cv_results_["rank_test_score"].tolist()


@either_library
def test_values_keep_their_types(library):
    grids = [{"max_features": [1, 1.0, None, "sqrt"]}, {"max_depth": [2]}]
    column = report_on(library, TREE, grids, IRIS).table["max_features"].sort_index()
    assert list(map(type, column)) == [int, float, type(None), str, type(pd.NA)]


@either_library
def test_an_error_score_is_never_taken_for_a_score(library):
    options = {"scoring": "neg_mean_squared_error", "error_score": 0, "refit": False}
    report = report_on(library, Ridge(), {"alpha": [-1.0, 0.01, 1.0]}, DIABETES, **options)
    assert report.best_index == 1
    assert report.table["status"].tolist() == ["complete", "complete", "failed"]
    assert np.isnan(report.table.loc[0, "mean_squared_error"])
    assert any("1 of 3 candidates (alpha=-1.0) failed" in alarm for alarm in report.alarms)
    assert report.alarms[0].startswith("The search chose a candidate that failed") == (library is reference)


def test_an_accuracy_of_zero_is_no_failure():
    data = IRIS[0][::5], IRIS[1][::5]
    report = report_on(reference, TREE, {"max_depth": [1, 3]}, data, cv=reference.LeaveOneOut(), error_score=0)
    assert report.table["status"].tolist() == ["complete", "complete"]


def test_failures_are_grouped_by_cause():
    grid = {"max_features": ["auto", None], "min_samples_split": [2, 3, 4]}
    (alarm,) = report_on(foldwise, TREE, grid, IRIS).alarms
    assert alarm.startswith("3 of 6 candidates (max_features=auto) failed")
    assert "The 'max_features' parameter" in alarm


def test_no_winner_is_named_where_every_mean_is_nan():
    data = DIABETES[0][:10], DIABETES[1][:10]
    report = report_on(reference, Ridge(), ALPHAS, data, cv=reference.LeaveOneOut())
    assert (report.best_index, report.ties, report.edges, report.corrected_score) == (None, [], [], None)
    assert "no winner" in report.alarms[0]


def test_a_winner_that_did_not_converge_is_an_alarm():
    with pytest.warns(ConvergenceWarning):
        report = report_on(foldwise, LogisticRegression(max_iter=3), {"fit_intercept": [True, False]}, IRIS)
    assert "did not converge, the winner among them" in report.alarms[0]


def test_ignored_groups_are_an_alarm():
    report = report_on(foldwise, TREE, DEPTHS, IRIS, {"groups": np.arange(150) % 10})
    assert "Groups were given" in report.alarms[0]
    assert report.corrected_score is None


def test_unweighted_scoring_is_an_alarm():
    weights = {"tree__sample_weight": np.arange(1.0, 151)}
    report = report_on(foldwise, Pipeline([("tree", TREE)]), {"tree__max_depth": [1, None]}, IRIS, weights)
    assert "unweighted" in report.alarms[0]


@either_library
def test_testing_on_training_rows_is_an_alarm(library):
    rows = np.arange(150)
    report = report_on(library, TREE, DEPTHS, IRIS, cv=[(rows, rows[::2]), (rows, rows[1::2])])
    assert "training rows" in report.alarms[0]
    assert report.corrected_score is None


@either_library
def test_several_metrics(library):
    scoring = {"fit": "r2", "miss": make_scorer(mean_squared_error, greater_is_better=False)}
    search = library.GridSearchCV(Ridge(), ALPHAS, scoring=scoring, refit="miss").fit(*DIABETES)
    report = Report.from_search(search)
    assert report.best_score == search.best_score_
    assert report.table["mean_squared_error"].iloc[0] == -search.best_score_
    assert report.table["r2"].sort_index().tolist() == search.cv_results_["mean_test_fit"].tolist()
    assert Report.from_search(search, metric="fit").best_score == search.cv_results_["mean_test_fit"].max()
    with pytest.raises(ValueError, match=r"metric='r2'. Choose one of \['fit', 'miss'\]"):
        Report.from_search(search, metric="r2")


def test_two_scorers_of_one_function_keep_their_own_names():
    scoring = {f"f{beta}": make_scorer(fbeta_score, beta=beta, average="macro") for beta in (2, 3)}
    assert {"f2", "f3"} <= set(report_on(reference, TREE, DEPTHS, IRIS, scoring=scoring, refit=False).table)


def test_a_second_metric_that_fails_does_not_fail_the_candidate():
    options = {"scoring": ["accuracy", "roc_auc"], "refit": "accuracy"}
    search = foldwise.GridSearchCV(TREE, DEPTHS, **options).fit(*IRIS)
    assert search.report().best_index == search.best_index_


@either_library
def test_a_refit_rule_is_respected_and_not_corrected(library):
    report = report_on(library, TREE, DEPTHS, IRIS, refit=lambda results: 0)
    assert (report.best_index, report.corrected_score) == (0, None)
    assert "refit rule" in report.correction_reason
    assert report.findings[0].startswith("The refit rule chose a winner that trails the best by 0.29")


def test_r2_is_corrected_only_on_folds_known_to_be_large():
    data = make_regression(1500, 5, noise=50, random_state=0)
    theirs = reference.GridSearchCV(Ridge(), ALPHAS).fit(*data)
    assert Report.from_search(theirs).corrected_score is None
    assert Report.from_search(theirs, n_samples=1500).corrected_score == pytest.approx(
        report_on(foldwise, Ridge(), ALPHAS, data).corrected_score
    )
    assert "R²" in report_on(foldwise, Ridge(), ALPHAS, DIABETES).correction_reason


def test_a_generalised_linear_models_own_score_is_a_relative_of_r2():
    report = report_on(foldwise, PoissonRegressor(), ALPHAS, DIABETES)
    assert "d2" in report.table
    assert report.corrected_score is None


def test_halving_keeps_its_rounds_apart():
    grid = {"max_depth": [1, 2, 3], "min_samples_leaf": [1, 2, 4]}
    search = reference.HalvingGridSearchCV(TREE, grid, random_state=0).fit(*IRIS)
    report = Report.from_search(search)
    assert report.table.index[0] == report.best_index == search.best_index_
    assert report.table["round"].is_monotonic_decreasing
    assert set(report.table.loc[report.ties, "round"]) == {search.n_iterations_ - 1}
    assert report.corrected_score <= report.best_score


def test_a_report_can_be_pickled(cancer_search):
    report = Report.from_search(cancer_search)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_wrong_arguments_are_explained():
    with pytest.raises(NotFittedError, match="Call fit"):
        foldwise.GridSearchCV(TREE, DEPTHS).report()
    with pytest.raises(TypeError, match="fitted search.*got a DecisionTreeClassifier"):
        Report.from_search(TREE)
    with pytest.raises(TypeError, match=r"Report.from_search\(search\)"):
        Report(foldwise.GridSearchCV(TREE, DEPTHS))


def _first(results):
    return 0


@pytest.mark.parametrize(
    "refit", [_first, foldwise.simplest_within("max_depth", prefer="low", tolerance=0.5, metric="f1_macro"), "f1_macro"]
)
def test_a_stored_search_gets_the_report_of_the_live_one(refit, tmp_path):
    store = tmp_path / "store.db"
    search = foldwise.GridSearchCV(TREE, DEPTHS, scoring=["accuracy", "f1_macro"], refit=refit, store=store)
    live, stored = search.fit(*IRIS).report(), foldwise.load_search(store, TREE).report()
    assert (stored.scores.metric, stored.findings) == (live.scores.metric, live.findings)
    assert (stored.corrected_score is None) == callable(refit)
