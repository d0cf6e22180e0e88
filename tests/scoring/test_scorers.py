"""Custom scorers work on shared predictions, and get a real estimator when they look inside."""

import functools
import pickle
from collections import Counter

import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from solver_checks import count_calls
from without_rules import LinearDiscriminantAnalysis

from foldwise import GridSearchCV
from foldwise.scoring import metrics as quick_metrics
from foldwise.testing import check_rule

X, y = make_classification(90, 5, random_state=0)
MODEL = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis(solver="lsqr"))
GRID = {"lineardiscriminantanalysis__shrinkage": [0.1, 0.5, 0.9]}


def edits_the_predictions(model, X, y):
    model.predict_proba(X)[:] = 0
    return model.predict_proba(X).std()


def edits_the_rows(model, X, y):
    X[:, 0] = 0
    return model.decision_function(X).std()


class Threshold:
    def __call__(self, model, X, y):
        return (model.decision_function(X) > 1).mean()


def swallows_errors(model, X, y):
    try:
        return model.decision_function(X + 1).sum()
    except Exception:
        return 0


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, X, y: (model.predict(X) == y).mean(),
        lambda model, X, y: model.score(X, y) + len(model.classes_),
        functools.partial(lambda cut, model, X, y: (model.predict_proba(X) > cut).mean(), 0.3),
        Threshold(),
        metrics.make_scorer(metrics.fbeta_score, beta=2),
        edits_the_predictions,
    ],
)
def test_scorers_that_only_predict_keep_the_sharing(scorer):
    assert check_rule(MODEL, GRID, X, y, scoring=scorer).ordinary["StandardScaler"] == 3


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, X, y: model[-1].coef_.sum(),
        lambda model, X, y: len(pickle.dumps(model)) > 1000,
        lambda model, X, y: len(str(model)),
        lambda model, X, y: type(model) is Pipeline,
        lambda *arguments: arguments[0].n_features_in_,
    ],
)
def test_scorers_that_look_inside_get_real_estimators(scorer):
    assert check_rule(MODEL, GRID, X, y, scoring=scorer).ordinary == {"Pipeline": 9}
    assert "a scorer does more" in str(GridSearchCV(MODEL, GRID, scoring=scorer).plan(X, y))


def test_a_scorer_can_keep_the_models_of_the_folds():
    kept = []
    GridSearchCV(MODEL, GRID, scoring=lambda model, X, y: kept.append(model) or 0, cv=3).fit(X, y)
    assert len({model[-1].coef_.sum() for model in kept}) == len(kept) == 9


@pytest.mark.parametrize(
    "scorer", [lambda model, X, y: model.decision_function(X[:5]).sum(), edits_the_rows, swallows_errors]
)
def test_scorers_that_predict_other_rows_get_real_estimators(scorer):
    work = check_rule(MODEL, GRID, X, y, scoring=scorer)
    assert work.ordinary == {"Pipeline": 9, "StandardScaler": 1, "LinearDiscriminantAnalysis": 1}


def test_one_prediction_serves_all_metrics(monkeypatch):
    calls = count_calls(monkeypatch, LinearDiscriminantAnalysis, "predict")
    GridSearchCV(MODEL, GRID, scoring=["f1", "accuracy", "matthews_corrcoef"], refit=False, cv=3).fit(X, y)
    assert len(calls) == 9


def test_scikit_learns_metric_runs_only_to_check_ours(monkeypatch):
    calls, check = Counter(), metrics._classification._check_targets
    monkeypatch.setattr(metrics._classification, "_check_targets", lambda *a, **k: calls.update("c") or check(*a, **k))
    GridSearchCV(MODEL, GRID, scoring="accuracy").fit(X, y)
    assert calls["c"] == 2  # for the first candidate, and for the report's dummy


def test_a_metric_that_fails_its_check_is_not_used(monkeypatch):
    monkeypatch.setitem(quick_metrics._WITHOUT_OPTIONS, metrics.accuracy_score, lambda truth, predicted: 0.123)
    assert check_rule(MODEL, GRID, X, y, scoring="accuracy").ordinary["StandardScaler"] == 3


@pytest.mark.parametrize("scoring", ["f1", "roc_auc", "average_precision", "neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("labels", [[0, 1], [1, 2], [-1, 1], [False, True], ["no", "yes"]])
def test_the_positive_class_is_scikit_learns(scoring, labels):
    check_rule(MODEL, GRID, X, np.array(labels)[y], scoring=scoring)


@pytest.mark.parametrize(
    ("labels", "n_answers"), [(y, 3 * 3 + 3), (y + 1, 0)], ids=["second is positive", "first is positive"]
)
def test_average_precision_is_quick_only_for_the_second_class(labels, n_answers, monkeypatch):
    answers, quick = [], quick_metrics.average_precision
    table = quick_metrics._WITHOUT_OPTIONS
    monkeypatch.setitem(table, metrics.average_precision_score, lambda *args: answers.append(1) or quick(*args))
    GridSearchCV(MODEL, GRID, scoring="average_precision", cv=3).fit(X, labels)
    assert len(answers) == n_answers  # three folds for each candidate, and for the report's dummy
    check_rule(MODEL, GRID, X, labels, scoring="average_precision")
