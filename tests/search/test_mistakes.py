"""Mistakes that people make, and the remedy that each gets."""

from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import make_pipeline

from foldwise import BayesSearchCV, GridSearchCV, HalvingGridSearchCV
from foldwise.utils.distributions import in_scipy_terms

X = np.random.default_rng(0).normal(size=(60, 2))
y = X.sum(axis=1)


def rmse(y_true, y_pred):
    raise AssertionError


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"scoring": mean_squared_error}, "'neg_mean_squared_error' or make_scorer"),
        ({"scoring": {"mine": rmse}, "refit": "mine"}, r"make_scorer\(rmse, greater_is_better=False"),
    ],
)
def test_a_metric_in_a_scorers_place(options, remedy):
    with pytest.raises(ValueError, match=remedy):
        GridSearchCV(Ridge(), {}, **options).fit(X, y)


def test_a_scorer_that_is_bound_to_its_targets_is_no_metric():
    def score(y_test, estimator, *fold):
        return estimator.score(X, y_test)

    assert GridSearchCV(Ridge(), {}, scoring=partial(score, y)).fit(X, y).best_params_ == {}


@pytest.mark.parametrize("name", ["alpha", "model__alpha", "ridge_alpha", "ridge__alhpa"])
def test_a_misspelt_or_unprefixed_parameter(name):
    with pytest.raises(ValueError, match="Did you mean 'ridge__alpha'"):
        GridSearchCV(make_pipeline(Ridge()), {name: [1]}).fit(X, y)


@pytest.mark.parametrize(
    ("library", "model", "aliases"),
    [("lightgbm", "LGBMRegressor", ["min_data", "lambda_l1"]), ("xgboost", "XGBRegressor", ["eta", "lambda"])],
)
def test_a_boosters_keywords(library, model, aliases):
    booster = getattr(pytest.importorskip(library), model)()
    for estimator, name in [
        (booster, "max_dept"),
        (booster, "m__max_depth"),
        (make_pipeline(booster), f"{model.lower()}__maxdepth"),
    ]:
        with pytest.raises(ValueError, match=r"would ignore it\. Did you mean 'max_depth'"):
            GridSearchCV(estimator, {name: [1, 2]}).fit(X, y)
    assert GridSearchCV(booster, {name: [1, 2] for name in aliases}).plan(X, y).n_candidates == 4


def test_a_round_of_halving_that_is_too_small():
    grid, cv = {"alpha": [1, 2, 3, 4]}, PredefinedSplit([-1] * 57 + [0] * 3)
    with pytest.raises(ValueError, match="min_resources to 21"):
        HalvingGridSearchCV(Ridge(), grid, cv=cv, min_resources=10).fit(X, y)
    for space, is_blind in [(grid, False), ({"max_iter": [1, 2, 3, 4]}, True)]:
        report = HalvingGridSearchCV(Ridge(), space, cv=2, random_state=0).fit(X, y).report()
        assert ("min_resources" in " ".join(report.alarms)) == is_blind


def test_ranges_as_other_libraries_write_them():
    written = pytest.importorskip("optuna").distributions
    steps = {
        "a": written.IntDistribution(2, 6, step=2),
        "b": (1, 3, "uniform"),
        "c": written.CategoricalDistribution("xy"),
    }
    assert in_scipy_terms(steps) == {"a": range(2, 7, 2), "b": range(1, 4), "c": ["x", "y"]}
    space = {"alpha": (1e-3, 1e3, "log-uniform"), "tol": written.FloatDistribution(1e-5, 1e-3, log=True)}
    assert [each.median() for each in in_scipy_terms(space).values()] == pytest.approx([1, 1e-4])
    search = BayesSearchCV(Ridge(), space, n_iter=2, cv=2, random_state=0).fit(X, y)
    assert 1e-3 < search.report().best_params["alpha"] < 1e3
    with pytest.raises(ValueError, match="a range or two values"):
        BayesSearchCV(Ridge(), {"alpha": (0.1, 10)}).fit(X, y)
