"""Pipelines of every shape give scikit-learn's scores, and fit each distinct leading step once a fold."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler, TargetEncoder
from sklearn.random_projection import GaussianRandomProjection
from without_rules import LinearDiscriminantAnalysis

from foldwise import GridSearchCV
from foldwise.testing import check_rule

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_classification(90, 6, n_redundant=0, weights=[0.7], random_state=0)
SHRINKAGES = {"model__shrinkage": [0.1, 0.5]}


def pipeline(cls=Pipeline, **steps):
    return cls([*steps.items(), ("model", LinearDiscriminantAnalysis(solver="lsqr"))])


def count_fits(model, grid, X=X, **options):
    """Fits per fold, by class, of a search that equals scikit-learn's."""
    work = check_rule(model, grid, X, y, cv=2, scoring="neg_log_loss", **options)
    return {name: count / 2 for name, count in (work.ordinary + work.shared).items()}


@pytest.fixture
def imblearn():
    """It supports each release of scikit-learn only some time after it is out."""
    return pytest.importorskip("imblearn")


def test_nested_pipelines_share_their_leading_steps():
    model = pipeline(pre=Pipeline([("scale", StandardScaler()), ("inner", Pipeline([("pca", PCA())]))]))
    fits = count_fits(model, {"pre__inner__pca__n_components": [2, 3], **SHRINKAGES}, return_train_score=True)
    assert fits == {"StandardScaler": 1, "PCA": 2, "LinearDiscriminantAnalysis": 4}


def test_a_pipeline_as_the_last_step():
    model = Pipeline([("scale", StandardScaler()), ("rest", pipeline(pca=PCA(3)))])
    fits = count_fits(model, {"rest__model__shrinkage": [0.1, 0.5]})
    assert fits == {"StandardScaler": 1, "PCA": 1, "LinearDiscriminantAnalysis": 2}


def test_swapped_steps_with_grids_of_their_own():
    model = pipeline(scale=StandardScaler(), reduce="passthrough")
    grid = [
        {"reduce": [PCA()], "reduce__n_components": [2, 3], **SHRINKAGES},
        {"reduce": [SelectKBest(k=2), SelectKBest(k=4)], "model": [QuadraticDiscriminantAnalysis()]},
        {"reduce": [Pipeline([("pca", PCA())])], "reduce__pca__n_components": [4]},
    ]
    fits = count_fits(model, grid)
    assert (fits["StandardScaler"], fits["PCA"], fits["SelectKBest"]) == (1, 3, 2)


def test_skipped_steps():
    model = pipeline(scale=StandardScaler(), reduce=PCA(3))
    fits = count_fits(model, {"scale": [MinMaxScaler(), "passthrough", None], "reduce": [PCA(2), "passthrough"]})
    assert (fits["MinMaxScaler"], fits["PCA"]) == (1, 2)


@pytest.mark.parametrize(
    "grid",
    [
        {"scale": [StandardScaler(), "drop", 3, LogisticRegression()]},
        {"scale__with_mean": [True, "maybe"], **SHRINKAGES},
        {"steps": [pipeline().steps, pipeline(pca=PCA(2)).steps]},
        {"scale": [Pipeline([("nothing", "passthrough")]), Pipeline([("a", PCA(2)), ("b", None)])]},
    ],
    ids=["no transformers", "invalid value", "all steps", "nested and skipped"],
)
def test_odd_candidates_fare_as_in_scikit_learn(grid):
    assert count_fits(pipeline(scale=StandardScaler()), grid)


def test_a_skipped_model_cannot_be_scored():
    grid = {"model": ["passthrough", LogisticRegression()]}
    search = GridSearchCV(pipeline(scale=StandardScaler()), grid, cv=2, scoring="accuracy").fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False]


def shift_in_place(X, by=1.0):
    X += by
    return X


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
@pytest.mark.parametrize("first", [MinMaxScaler(), "passthrough"])
def test_steps_that_work_in_place_spoil_nothing(container, first):
    writers = [StandardScaler(copy=False), FunctionTransformer(shift_in_place), PCA(3, copy=False), "passthrough"]
    data = container(X.copy())
    count_fits(pipeline(first=first, second="passthrough"), {"second": writers, **SHRINKAGES}, data)
    assert np.array_equal(data, X)


def test_training_rows_go_through_fit_transform():
    """A TargetEncoder cross-fits there, and so gives other values than its `transform`."""
    model = pipeline(encode=TargetEncoder(cv=KFold(3)))
    assert count_fits(model, SHRINKAGES, np.round(X), return_train_score=True)["TargetEncoder"] == 1


class Centre(BaseEstimator):
    def fit(self, X, y=None):
        self.mean_ = X.mean(axis=0)
        return self

    def transform(self, X):
        return X - self.mean_


def test_a_step_without_fit_transform():
    assert count_fits(pipeline(centre=Centre()), SHRINKAGES)["Centre"] == 1
    union = FeatureUnion([("centre", Centre()), ("pca", PCA())])
    assert count_fits(pipeline(union=union), {"union__pca__n_components": [1, 2]})


def test_an_unseeded_leading_step_is_one_draw_a_fold():
    assert count_fits(pipeline(project=GaussianRandomProjection(3)), SHRINKAGES)["GaussianRandomProjection"] == 1


def test_fit_parameters_reach_their_step():
    weights = {"scale__sample_weight": np.linspace(0.1, 3, len(y))}
    assert count_fits(pipeline(scale=StandardScaler()), SHRINKAGES, fit_params=weights)["StandardScaler"] == 1


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_samplers_are_shared(container, imblearn):
    SMOTE, RandomUnderSampler = imblearn.over_sampling.SMOTE, imblearn.under_sampling.RandomUnderSampler
    model = pipeline(imblearn.pipeline.Pipeline, scale=StandardScaler(), sample=SMOTE(), pca=PCA(3))
    samplers = [SMOTE(random_state=0), RandomUnderSampler(random_state=0), "passthrough"]
    fits = count_fits(model, {"sample": samplers, **SHRINKAGES}, container(X), return_train_score=True)
    assert (fits["StandardScaler"], fits["SMOTE"], fits["PCA"]) == (1, 1, 3)


def test_samplers_meet_training_rows_only(imblearn):
    seen = []

    def keep_all(X, y):
        seen.append(X.copy())
        return X, y

    model = pipeline(imblearn.pipeline.Pipeline, sample=imblearn.FunctionSampler(func=keep_all))
    search = GridSearchCV(model, SHRINKAGES, cv=KFold(3), refit=False, return_train_score=True).fit(X, y)
    assert sorted(rows.tobytes() for rows in seen) == sorted(X[train].tobytes() for train, _ in search.cv.split(X))


class Flipping(Pipeline):
    def fit(self, X, y):
        return super().fit(X, 1 - y)


class Reversing(TransformerMixin, Pipeline):
    def transform(self, X):
        return super().transform(X)[:, ::-1]


def test_other_subclasses_of_pipeline_are_fitted_whole():
    assert count_fits(pipeline(Flipping, scale=StandardScaler()), SHRINKAGES) == {"Flipping": 2}
    fits = count_fits(pipeline(pre=Reversing([("scale", StandardScaler())])), SHRINKAGES)
    assert fits == {"Reversing": 1, "LinearDiscriminantAnalysis": 2}
