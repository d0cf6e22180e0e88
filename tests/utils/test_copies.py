import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from foldwise.utils.blueprint import Blueprint
from foldwise.utils.containers import private_copy

GRID = np.arange(24.0).reshape(4, 6)


@pytest.mark.parametrize(
    "data",
    [GRID, GRID.T, GRID[:, :3], GRID.T[::2], GRID[:, ::-1], pd.DataFrame(GRID), pd.DataFrame(GRID, copy=False)],
)
def test_a_copy_keeps_the_layout(data):
    original, copy = np.asarray(data), np.asarray(private_copy(data))
    assert copy.strides == original.strides
    assert not np.shares_memory(copy, original)
    np.testing.assert_array_equal(copy, original)


@pytest.mark.parametrize(
    ("estimator", "may_write"),
    [
        (make_pipeline(StandardScaler(), Ridge()), False),
        (make_pipeline(StandardScaler(copy=False), Ridge()), True),
        (Ridge(copy_X=False), True),
        (FunctionTransformer(lambda X: X), True),
        (type("Mine", (Ridge,), {"__module__": __name__})(), True),
    ],
)
def test_who_might_write_to_its_input(estimator, may_write):
    assert Blueprint.of(estimator).may_write == may_write
