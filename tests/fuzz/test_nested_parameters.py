"""A grid that sets a holder of estimators, and parameters inside what it holds, gives scikit-learn's answer."""

from fuzz.drawing import fuzz, pick
from hypothesis import note
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingRegressor, VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from foldwise.testing import check_rule

# Each kind of holder: how to make one around an estimator, the parameter that holds it, and its name there.
TRANSFORMER_HOLDERS = [
    (lambda inner: Pipeline([("scale", StandardScaler()), ("inner", inner)]), "steps", "inner"),
    (lambda inner: FeatureUnion([("inner", inner), ("scale", StandardScaler())]), "transformer_list", "inner"),
    (lambda inner: ColumnTransformer([("inner", inner, [0, 1, 2])]), "transformers", "inner"),
]
REGRESSOR_HOLDERS = [
    (lambda inner: Pipeline([("scale", StandardScaler()), ("inner", inner)]), "steps", "inner"),
    (lambda inner: VotingRegressor([("inner", inner), ("ridge", Ridge())]), "estimators", "inner"),
    (lambda inner: BaggingRegressor(inner, n_estimators=2, random_state=0), "estimator", "estimator"),
    (TransformedTargetRegressor, "regressor", "regressor"),
]


def draw_nest(rng, holders, first, second, values):
    """Holders around `first`, and a grid over `values` that also puts `second` in its place, at some depth."""
    grid = values
    for _ in range(rng.integers(3)):
        make, attribute, name = pick(rng, holders)
        grid = prefixed(name, grid)
        grid |= pick(rng, [{}, {name: [first, second]}, {attribute: [getattr(make(second), attribute)]}])
        first, second = make(first), make(second)
    return first, second, grid


def prefixed(name, grid):
    return {f"{name}__{key}": values for key, values in grid.items()}


@fuzz(examples=6)
def test_a_holder_set_with_its_contents(rng):
    X = rng.normal(size=(40, 4))
    y = X.sum(axis=1) + rng.normal(size=40)
    trees = [DecisionTreeRegressor(min_samples_leaf=size, random_state=0) for size in (1, 6)]
    reducers = [PCA(2, whiten=whiten, random_state=0) for whiten in (False, True)]
    prepare, other_prepare, prepare_grid = draw_nest(rng, TRANSFORMER_HOLDERS, *reducers, {"n_components": [1, 3]})
    model, other_model, model_grid = draw_nest(rng, REGRESSOR_HOLDERS, *trees, {"max_depth": [3]})
    other_steps = [("prepare", other_prepare), ("model", other_model)]
    grid = prefixed("prepare", prepare_grid) | prefixed("model", model_grid)
    grid |= pick(rng, [{}, {}, {"prepare": [other_prepare]}, {"model": [other_model]}, {"steps": [other_steps]}])
    pipeline = Pipeline([("prepare", prepare), ("model", model)])
    note((pipeline, grid))

    check_rule(pipeline, grid, X, y, cv=2)
