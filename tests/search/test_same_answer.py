"""Searches in which sharing could go wrong unnoticed: nested parameters, in-place work, seeds, odd scores."""

import copy
import re
from collections import defaultdict
from functools import wraps

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, RandomForestClassifier, VotingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KernelDensity, KNeighborsRegressor
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder, scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from foldwise import GridSearchCV, HalvingGridSearchCV, nested_cv
from foldwise.testing import assert_same_results, check_rule

pytestmark = pytest.mark.filterwarnings("ignore")
random = np.random.default_rng(0)
X = random.normal(size=(60, 4)) * [1, 10, 100, 1]
y = X[:, 0] + X[:, 3] + random.normal(size=60) / 2
ALPHAS = {"model__alpha": [0.1, 10]}


def after(step, model=None):
    return Pipeline([("prep", step), ("model", model or Ridge())])


def assert_as_scikit_learn(model, grid, X, y, **options):
    ours = GridSearchCV(model, grid, cv=3, **options).fit(X, y)
    theirs = model_selection.GridSearchCV(model, grid, cv=3, **options).fit(X.copy(), y.copy())
    assert_same_results(ours.cv_results_, theirs.cv_results_)


@pytest.mark.parametrize(
    ("step", "grid"),
    [
        (FeatureUnion([("a", PCA(1))]), {"prep__transformer_list": [[("a", PCA(1, whiten=True))]]}),
        (FeatureUnion([("b", "passthrough")]), {"prep__transformer_list": [[("a", "drop")]], "prep__a": [PCA()]}),
        (ColumnTransformer([("a", PCA(1), [0, 1])]), {"prep__transformers": [[("a", PCA(), [0, 2, 3])]]}),
        (Pipeline([("b", PCA(1))]), {"prep__steps": [[("a", PCA())]]}),
    ],
)
def test_a_list_of_steps_is_set_together_with_a_parameter_inside(step, grid):
    assert_as_scikit_learn(after(step), grid | {"prep__a__n_components": [1, 3]}, X, y)


def test_a_parameter_reaches_into_a_swapped_member():
    grid = {"estimator": [DecisionTreeRegressor()], "estimator__max_depth": [1, 3], "n_estimators": [2, 3]}
    assert check_rule(BaggingRegressor(Ridge(), random_state=0), grid, X, y).shared


def test_a_name_that_a_later_list_lacks_is_an_error():
    grid = {"estimators": [[("a", Ridge())], [("b", Ridge())]], "a__alpha": [1]}
    with pytest.raises(ValueError, match="Invalid parameter 'a'"):
        GridSearchCV(VotingRegressor([("a", Ridge())]), grid).fit(X, y)


def test_an_estimators_own_set_params_is_called_even_with_the_old_value():
    class Linked(Ridge):
        def set_params(self, **params):
            return super().set_params(**params, **{"alpha": 1000} if "tol" in params else {})

    assert_as_scikit_learn(Linked(), [{}, {"tol": [Linked().tol]}], X, y)


@wraps(scale)
def disguised(X):
    X /= X.std(axis=0)
    return X


class Duck:
    def fit(self, X, y):
        return self

    def transform(self, X):
        return disguised(X)


@pytest.mark.parametrize(
    "step", [FunctionTransformer(scale, kw_args={"copy": False}), FunctionTransformer(disguised), Duck()]
)
def test_unannounced_work_in_place_reaches_neither_other_candidates_nor_the_caller(step):
    own, model = X.copy(), after(step, KNeighborsRegressor())
    assert_as_scikit_learn(model, {"prep": [step, "passthrough"]}, own, y)
    GridSearchCV(model, {}, cv=2).fit(own, y).cross_val_predict(own, y)
    np.testing.assert_array_equal(own, X)


def test_a_branch_that_edits_the_targets_edits_them_for_the_model():
    class Clipping(StandardScaler):
        def fit(self, X, y):
            y.clip(-1, 1, out=y)
            return super().fit(X)

    assert_as_scikit_learn(after(FeatureUnion([("a", Clipping())])), {"prep__a__with_std": [True, False]}, X, y)


def sizes(rows):
    return np.array([[len(cell)] for cell in np.asarray(rows, dtype=object).ravel()])


def grow(rows):
    for cell in np.asarray(rows, dtype=object).ravel():
        for _ in range(len(cell)):
            cell.append(0) if isinstance(cell, list) else cell.update({-1 - len(cell): 0})
    return sizes(rows)


def cells(kind):
    return pd.Series([kind(dict.fromkeys(range(int(abs(value) * 3)))) for value in y])


@pytest.mark.parametrize(
    "rows",
    [
        cells(list).to_frame(),
        cells(set),
        cells(dict).to_numpy(),
        cells(dict).tolist(),
        cells(lambda items: defaultdict(int, items)).tolist(),
    ],
)
def test_cells_that_hold_collections_are_never_changed(rows):
    def looks_inside(model, X, y):
        return get_scorer("r2")(model, X, y)

    model, grid, before = after(FunctionTransformer(grow)), {"model__alpha": [1, 1000]}, sizes(rows)
    search = GridSearchCV(model, grid, cv=2, scoring=looks_inside).fit(rows[:40], y[:40])
    search.cross_val_predict(rows[:40], y[:40])
    search.assess(rows[40:], y[40:], train=(rows[:40], y[:40]), n_resamples=2)
    nested_cv(GridSearchCV(model, grid, cv=2), rows, y, cv=2)
    nested_cv(model_selection.GridSearchCV(model, {}, cv=2), rows, y, cv=2)
    np.testing.assert_array_equal(sizes(rows), before)
    assert_same_results(
        GridSearchCV(model, grid).fit(rows, y).cv_results_,
        model_selection.GridSearchCV(after(FunctionTransformer(lambda X: 2 * sizes(X))), grid).fit(rows, y).cv_results_,
    )


def test_a_scorer_that_edits_cells_gets_predictions_for_the_edited_ones():
    def edits(model, X, y):
        grow(X)
        return -np.abs(model.predict(X) - y).mean()

    def edits_a_copy(model, X, y):
        return edits(model, pd.Series(copy.deepcopy(X.tolist())), y)

    model, rows = after(FunctionTransformer(sizes)), cells(list)
    ours = GridSearchCV(model, ALPHAS, scoring=edits).fit(rows, y)
    theirs = model_selection.GridSearchCV(model, ALPHAS, scoring=edits_a_copy).fit(rows, y)
    assert_same_results(ours.cv_results_, theirs.cv_results_)


@pytest.mark.parametrize("scoring", ["neg_log_loss", lambda model, X, y: (X @ model.coef_[0]).prod()])
@pytest.mark.parametrize("lead", ["passthrough", FunctionTransformer(lambda X: X)])
def test_train_scores_are_of_the_sparse_matrix_as_the_fit_left_it(lead, scoring):
    columns = np.concatenate([random.permutation(30) for _ in y])
    unsorted = sparse.csr_matrix((random.normal(size=1800), columns.copy(), np.arange(0, 1801, 30)))
    model, grid = LogisticRegression(random_state=0), {"solver": ["liblinear", "lbfgs"], "C": [1, 1e4]}
    if not callable(scoring):
        model, grid = after(lead, model), {f"model__{name}": values for name, values in grid.items()}
    assert_as_scikit_learn(model, grid, unsorted, y > 0, scoring=scoring, return_train_score=True)
    np.testing.assert_array_equal(unsorted.indices, columns)


@pytest.mark.parametrize("share", [True, False])
def test_a_step_that_refuses_a_seed_gets_none(share):
    model = after(TargetEncoder(shuffle=False, random_state=None))
    ours = GridSearchCV(model, ALPHAS, share=share).fit(X.round(), y)
    assert_same_results(ours.cv_results_, model_selection.GridSearchCV(model, ALPHAS).fit(X.round(), y).cv_results_)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, np.float32])
def test_weights_in_any_container_meet_predictions_of_both_precisions(container):
    grid = {"regressor": [DecisionTreeRegressor(random_state=0), Ridge()]}
    weights = {"sample_weight": container(np.linspace(0.1, 1, 60).tolist())}
    scoring = ["r2", "neg_mean_absolute_error", "neg_root_mean_squared_error"]
    check_rule(TransformedTargetRegressor(), grid, np.float32(X), np.float32(y), weights, scoring=scoring)


@pytest.mark.parametrize(
    "settings", [{"transform_output": "pandas"}, {"assume_finite": True}, {"enable_metadata_routing": True}]
)
def test_under_other_configurations(settings):
    columns = ColumnTransformer([("a", make_pipeline(StandardScaler(), PCA()), [0, 1])], remainder="passthrough")
    with config_context(**settings):
        check_rule(after(columns), ALPHAS | {"prep__a__pca__n_components": [1, 2]}, X, y)


def test_a_pipeline_that_cannot_route_has_no_score_of_its_own():
    grid = {"model": [Ridge(), AdaBoostRegressor(n_estimators=2, random_state=0), BaggingRegressor(random_state=0)]}
    with config_context(enable_metadata_routing=True):
        assert check_rule(after(StandardScaler()), grid, X, y).shared


@pytest.mark.parametrize(
    ("model", "grid", "labels", "second"),
    [
        (
            RandomForestClassifier(random_state=0),
            {"n_estimators": [2, 3, 4]},
            np.where(y > 0, "yes", "no"),
            "neg_brier_score",
        ),
        (make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 2, 3]}, y > 0, "neg_log_loss"),
    ],
)
def test_a_failing_second_metric_costs_one_fit_and_is_reported(model, grid, labels, second):
    scoring = {"accuracy": "accuracy", "second": second}
    search = GridSearchCV(model, grid, scoring=scoring, refit="accuracy", cv=3).fit(X, labels)
    alone = model_selection.GridSearchCV(model, grid, cv=3).fit(X, labels)
    np.testing.assert_array_equal(search.cv_results_["mean_test_accuracy"], alone.cv_results_["mean_test_score"])
    with pytest.raises((ValueError, AttributeError)) as real:
        get_scorer(second)(alone.best_estimator_, X, labels)
    assert [failure.message for failure in search.failures_] == [f"{real.typename}: {real.value}"] * 9
    assert search.record_["work"]["ordinary"][type(model).__name__] == 1
    assert re.search("3 of 3 candidates could not be scored by (brier|log loss)", str(search.report()), re.IGNORECASE)


@pytest.mark.parametrize("cls", [GridSearchCV, HalvingGridSearchCV])
def test_nothing_wins_where_every_mean_is_infinite(cls):
    search = cls(KernelDensity(kernel="tophat"), {"bandwidth": [0.01, 0.02]}, cv=3)
    with pytest.raises(ValueError, match="The scorer returned -inf"):
        search.fit(X)
    assert search.report().best_params is None


class Constant(RegressorMixin, BaseEstimator):
    def __init__(self, value=0.0):
        self.value = value

    def fit(self, X, y):
        return self

    def score(self, X, y):
        return self.value


def test_infinite_means_rank_as_in_scikit_learn_beside_a_finite_one():
    search = GridSearchCV(Constant(), {"value": [-np.inf, -1.0, -np.inf]}).fit(X, y)
    assert (search.best_index_, search.cv_results_["rank_test_score"].tolist()) == (1, [2, 1, 2])
    assert "The score is -inf." in search.report().alarms[0]


class OwnKernelRidge(RegressorMixin, BaseEstimator):
    def __init__(self, gamma=1.0):
        self.gamma = gamma

    def fit(self, X, y):
        self.X_, self.weights_ = X, np.linalg.solve(rbf_kernel(X, gamma=self.gamma) + np.eye(len(y)), y)
        return self

    def predict(self, X):
        return rbf_kernel(X, self.X_, gamma=self.gamma) @ self.weights_


def error_by_predicting(model, X, y):
    return -np.abs(model.predict(X) - y).sum()


def error_by_passing_on(model, X, y):
    return error_by_predicting(model, X, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("scoring", [None, error_by_predicting, error_by_passing_on])
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (OwnKernelRidge(), {"gamma": [0.1, 1]}),
        (KernelRidge(kernel="rbf"), {"gamma": [0.1, 1]}),
        (KNeighborsRegressor(metric="cosine", weights="distance"), {"n_neighbors": [2, 3]}),
    ],
)
def test_train_scores_are_taken_on_the_very_rows_that_were_fitted(estimator, grid, scoring, container):
    """scikit-learn sets a table's distances to itself to exactly zero, but not those to its copy."""
    table = np.random.default_rng(0).normal(3, size=(60, 9))
    check_rule(estimator, grid, container(table[:, 1:]), table[:, 0], scoring=scoring, return_train_score=True)


def test_plus_infinity_wins_as_in_scikit_learn_and_the_report_warns_of_it():
    assert GridSearchCV(Constant(), {"value": [-1.0, np.inf, -2.0]}, race=True).fit(X, y).best_index_ == 1
    search = GridSearchCV(Constant(), {"value": [np.inf, -1.0, -2.0]}).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [1, 2, 3]
    assert search.best_index_ == 0
    assert "infinite score" in search.report().alarms[0]
    assert "The score is inf." in " ".join(search.report().alarms)


def test_a_score_equal_to_error_score_is_no_failure_beside_another_metrics():
    scoring = {"own": lambda model, X, y: model.value, "broken": lambda model, X, y: 1 / model.value}
    search = GridSearchCV(Constant(), {"value": [0.0, -1.0]}, scoring=scoring, refit="own", error_score=0).fit(X, y)
    assert {failure.metrics for failure in search.failures_} == {("broken",)}
    assert search.best_index_ == search.report().best_index == 0


def test_a_fold_on_which_all_fail_leaves_the_report_the_searchs_winner_and_no_corrected_score():
    def scoring(model, rows, _):
        return model.value / int(not np.array_equal(rows[0], X[0]))

    search = GridSearchCV(Constant(), {"value": [1.0, 2.0]}, scoring=scoring, error_score=0).fit(X, y)
    report = search.report()
    assert (report.best_index, report.best_score, report.corrected_score) == (1, search.best_score_, None)
    assert "ZeroDivisionError" in report.alarms[0]
