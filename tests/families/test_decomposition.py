import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import (
    SelectKBest,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformer_checks import check_transformers, declined_because, variations

from foldwise.testing import check_rule

X, y = make_classification(200, 8, random_state=0)
SIZES = {"n_components": [1, 3, 8, None, 0.5, np.float64(0.99)]}
LAYOUTS = {
    "plain": X,
    "float32": X.astype(np.float32),
    "integers": (10 * X).astype(int),
    "frame": pd.DataFrame(X, columns=list("abcdefgh")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_components_are_identical(layout, solver):
    pcas = variations(PCA(svd_solver=solver), {**SIZES, "whiten": [False, True]})
    assert not check_transformers(pcas, LAYOUTS[layout]).ordinary


@pytest.mark.parametrize("solver", ["covariance_eigh", "full"])
@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_components_as_data_frames(solver, output):
    pca = PCA(svd_solver=solver).set_output(transform=output)
    assert not check_transformers(variations(pca, SIZES), LAYOUTS["frame"]).ordinary


@pytest.mark.parametrize("solver", ["covariance_eigh", "full"])
def test_wide_data_centred_in_place(solver):
    pcas = variations(PCA(svd_solver=solver, copy=False), {"n_components": [2, 5, 0.8]})
    assert not check_transformers(pcas, X[:10]).ordinary


def test_sizes_for_which_auto_is_randomized_get_ordinary_fits():
    wide = np.random.default_rng(0).normal(size=(20, 501))
    work = check_transformers(variations(PCA(random_state=0), {"n_components": [2, 7, 8, 10, 0.5]}), wide)
    assert (work.ordinary, work.shared) == ({"PCA": 4}, {"PCA": 6})
    assert declined_because(work, "depend on n_components")


def test_sizes_left_to_ordinary_fits():
    assert check_transformers(variations(PCA(), {"n_components": [0, "mle", 2]}), X).ordinary == {"PCA": 4}
    with pytest.raises(ValueError, match="n_components=9 must be between"):
        check_transformers([PCA(2), PCA(2).set_params(n_components=9)], X)


def test_swapped_steps_may_differ_in_set_output():
    work = check_transformers([PCA(1), PCA(2).set_output(transform="pandas")], X)
    assert not work.shared


def test_bad_data_stays_an_error():
    with pytest.raises(ValueError, match="NaN"):
        check_transformers(variations(PCA(), SIZES), np.where(X > 2, np.nan, X))


def test_without_memory_for_all_components_there_are_ordinary_fits():
    assert declined_because(check_transformers(variations(PCA(), SIZES), X, memory=100), "FOLDWISE_MEMORY")


@pytest.mark.filterwarnings("ignore")
def test_search():
    model = make_pipeline(SelectKBest(), PCA(random_state=0), LogisticRegression())
    grid = {"selectkbest__k": [3, 6], "pca__n_components": [1, 2, 5]}
    work = check_rule(model, grid, X, y, cv=2, scoring="neg_log_loss")
    assert (work.shared["SelectKBest"], work.shared["PCA"]) == (4, 10)
