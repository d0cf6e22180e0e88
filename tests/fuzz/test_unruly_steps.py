"""Steps that work in place or keep state harm neither another candidate's score nor the caller's data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fuzz.datasets import unchanged
from fuzz.drawing import fuzz, pick
from hypothesis import note
from sklearn import model_selection
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder, scale
from sklearn.tree import DecisionTreeRegressor

from foldwise import GridSearchCV, nested_cv
from foldwise.testing import assert_same_results, check_rule

pytestmark = pytest.mark.filterwarnings("ignore")


def shift_in_place(X):
    cells = X.iloc if isinstance(X, pd.DataFrame) else X
    cells[:, 0] += 1
    return X


def extend_cells(rows):
    cells = rows["cells"] if isinstance(rows, pd.DataFrame) else [row["cells"] for row in rows]
    for cell in cells:
        cell[0] *= 2
        cell.append(len(cell))
    return np.array([cell[:3] + cell[-1:] for cell in cells])


class Jitter(TransformerMixin, BaseEstimator):
    """Its generator moves on with every call of `transform`."""

    def fit(self, X, y=None):
        self.generator_ = np.random.default_rng(0)
        return self

    def transform(self, X):
        return X + self.generator_.normal(size=X.shape)


class Buffered(TransformerMixin, BaseEstimator):
    """Writes every result into the same memory."""

    def fit(self, X, y=None):
        self.buffer_ = np.empty((1000, X.shape[1]))
        return self

    def transform(self, X):
        return np.multiply(np.asarray(X), 2, out=self.buffer_[: len(X)])


class ShiftingRidge(Ridge):
    def fit(self, X, y):
        return super().fit(shift_in_place(X), y)

    def predict(self, X):
        return super().predict(shift_in_place(X))


class TargetHalvingRidge(Ridge):
    def fit(self, X, y):
        y /= 2
        return super().fit(X, y)


def error_in_place(model, X, y):
    errors = model.predict(X)
    errors -= np.asarray(y)
    y *= 0
    return -abs(errors).mean()


STEPS = [
    "passthrough",
    StandardScaler(),
    StandardScaler(copy=False),
    PCA(2, copy=False, svd_solver="full"),
    TargetEncoder(target_type="continuous", cv=model_selection.KFold(2)),
    FunctionTransformer(scale, kw_args={"copy": False}),
    FunctionTransformer(shift_in_place),
    FeatureUnion([("shift", FunctionTransformer(shift_in_place)), ("scale", StandardScaler())]),
    Jitter(),
    Buffered(),
]
MODELS = [
    Ridge(),
    Ridge(copy_X=False),
    Lasso(0.01, copy_X=False, warm_start=True),
    RandomForestRegressor(2, warm_start=True, random_state=0),
    DecisionTreeRegressor(random_state=0),
    ShiftingRidge(),
    TargetHalvingRidge(),
]
TABLES = [np.array, np.asfortranarray, pd.DataFrame]
TABLES_OF_CELLS = [lambda X: pd.DataFrame({"cells": X.tolist()}), lambda X: [{"cells": row} for row in X.tolist()]]


def deep_copy(data):
    """Unlike `copy.deepcopy`, this reaches into the cells of a data frame."""
    return pickle.loads(pickle.dumps(data))


def some(rng, options, count):
    return [options[at] for at in rng.permutation(len(options))[:count]]


@fuzz(examples=15)
def test_steps_that_work_in_place_or_keep_state(rng):
    values = rng.normal(size=(40, 4)).round(1) * [1, 3, 10, 1]
    y = pick(rng, [np.array, pd.Series])(values.sum(axis=1) + rng.normal(size=40))
    has_cells = rng.random() < 0.25
    X = pick(rng, TABLES_OF_CELLS if has_cells else TABLES)(values)
    steps = [(name, "passthrough") for name in ("copy", "read", "first", "second")]
    pipeline = Pipeline([*steps, ("model", Ridge())])
    if has_cells:
        pipeline.set_params(read=FunctionTransformer(extend_cells))
    grid = {"first": some(rng, STEPS, 2), "second": [pick(rng, STEPS), "passthrough"], "model": some(rng, MODELS, 2)}
    options = {"cv": 2, "scoring": pick(rng, [None, "neg_mean_absolute_error", error_in_place])}
    afterwards = pick(rng, ["nothing", "cross_val_predict", "nested_cv"])
    note((type(X), type(y), has_cells, grid, options, afterwards))

    # scikit-learn's own folds share their cells, so its pipeline starts by copying them.
    guarded = clone(pipeline).set_params(copy=FunctionTransformer(deep_copy))
    theirs = model_selection.GridSearchCV(guarded, grid, refit=False, **options).fit(deep_copy(X), deep_copy(y))
    with unchanged(X, y):
        ours = GridSearchCV(pipeline, grid, **options).fit(X, y)
        assert_same_results(ours.cv_results_, theirs.cv_results_)
        if afterwards == "cross_val_predict":
            ours.cross_val_predict(X, y)
        elif afterwards == "nested_cv":
            nested_cv(ours, X, y, cv=2)


def test_a_step_that_reuses_its_output_buffer():
    X = np.random.default_rng(0).normal(size=(40, 4))
    check_rule(Pipeline([("step", Buffered()), ("model", Ridge())]), {"model__alpha": [1, 3]}, X, X.sum(axis=1))
