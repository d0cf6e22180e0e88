"""Estimators as people write them, with their habits, still give scikit-learn's answer."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from foldwise import GridSearchCV
from foldwise.compat.releases import SINCE_1_8
from foldwise.testing import check_rule

X, y = load_diabetes(return_X_y=True)
ALPHAS = {"ridge__alpha": [0.01, 0.1, 1]}


def test_a_step_that_returns_a_generator():
    texts = [f"Word{int(value) // 40} Other" for value in y]
    model = make_pipeline(FunctionTransformer(lambda texts: map(str.lower, texts)), CountVectorizer(), Ridge())
    assert check_rule(model, {"countvectorizer__min_df": [1, 2]} | ALPHAS, texts, y).ordinary["Pipeline"] == 18


class Table(pd.DataFrame):
    @property
    def _constructor(self):
        return Table


def scale_in_place(data, factor):
    data["a"] *= factor
    return np.asarray(data["a"]).reshape(len(data["a"]), -1)


@pytest.mark.parametrize("wrap", [lambda X: Table({"a": X[:, 2]}), lambda X: {"a": X.copy()}])
def test_in_place_steps_on_other_containers(wrap):
    model = make_pipeline(FunctionTransformer(wrap), FunctionTransformer(scale_in_place), Ridge())
    work = check_rule(model, {"functiontransformer-2__kw_args": [{"factor": 2}, {"factor": 3}]}, X, y)
    assert work.ordinary["FunctionTransformer"] == 3 + 6


class Stateless(TransformerMixin, RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X

    def predict(self, X):
        return X[:, 0]


@pytest.mark.parametrize("step", ["ridge", "pipeline__stateless"])
def test_a_pipeline_whose_last_step_never_looks_fitted_fails_as_it_would(step):
    model = make_pipeline(make_pipeline(StandardScaler(), Stateless()).set_params(stateless=StandardScaler()), Ridge())
    grid = [{}, {step: [Stateless()]}]
    check_rule(model, grid, X, y)
    with pytest.warns((UserWarning, FutureWarning)):  # before scikit-learn 1.8, it only warns
        assert bool(GridSearchCV(model, grid).fit(X, y).failures_) == SINCE_1_8


def test_objects_among_fit_parameters_are_passed_as_they_are(tmp_path):
    class Logging(Ridge):
        def fit(self, X, y, logs, history):
            logs[0].write(".")
            history[self.alpha] = len(X)
            return super().fit(X, y)

    history = {}
    with open(tmp_path / "log", "w") as log:
        GridSearchCV(Logging(), {"alpha": [1, 2]}, refit=False).fit(X, y, logs=[log], history=history)
    assert ((tmp_path / "log").read_text(), list(history)) == ("." * 10, [1, 2])


class Row:
    def __init__(self, values, previous):
        self.values, self.previous, self.describe = values, previous, lambda: "cannot be pickled"


@pytest.mark.parametrize(("order", "is_hashed"), [(1, True), (-1, False)])
def test_linked_rows_are_searched_even_if_the_chain_is_too_long_to_hash(order, is_hashed):
    rows = [None]
    for values in X:
        rows.append(Row(values, rows[-1]))
    model = make_pipeline(FunctionTransformer(lambda rows: np.array([row.values for row in rows])), Ridge())
    ours, theirs = (
        cls(model, ALPHAS).fit(rows[1:][::order], y) for cls in (GridSearchCV, model_selection.GridSearchCV)
    )
    assert (ours.best_score_, ours.record_["data"]["hash"] is not None) == (theirs.best_score_, is_hashed)


def test_a_large_parameter_is_abridged_in_the_record():
    model = make_pipeline(
        FunctionTransformer(lambda X, table: X, kw_args={"table": dict.fromkeys(range(5000))}), Ridge()
    )
    assert len(GridSearchCV(model, ALPHAS).fit(X, y).record_["estimator"]) < 2000


@pytest.mark.parametrize("cls", [LogisticRegression, SGDClassifier, MLPClassifier, SVC])
def test_filters_on_scikit_learns_modules_reach_the_warnings_of_rules(cls, recwarn):
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn")
    search = GridSearchCV(cls(random_state=0), {"max_iter": [2, 3]}, refit=False).fit(*load_iris(return_X_y=True))
    assert search.record_["work"]["shared"]
    assert search.warnings_ == []
