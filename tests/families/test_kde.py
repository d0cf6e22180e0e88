import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from foldwise.families.neighbors.kde import rule as density
from foldwise.testing import check_rule

X = np.random.default_rng(0).normal(size=(150, 2))
GRID = {"bandwidth": [0.02, 0.3, 5]}


@pytest.fixture(autouse=True)
def always_compiled(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


@pytest.mark.parametrize("data", [X, pd.DataFrame(X.astype(np.float32)), np.ones((9, 2))], ids=type)
def test_one_walk_serves_every_bandwidth(data):
    grid = GRID | {"kernel": ["gaussian", "exponential"]}
    work = check_rule(KernelDensity(leaf_size=5), grid, data, return_train_score=True)
    assert (work.shared.total(), work.ordinary.total()) == (3 * 6, 0)


def test_in_a_pipeline_with_more_bandwidths_than_one_walk_takes(monkeypatch):
    monkeypatch.setattr(density, "_WIDTHS_AT_ONCE", 2)
    monkeypatch.setattr(density, "_PAIRS_PER_CALL", 1000)
    model = make_pipeline(StandardScaler(), KernelDensity())
    work = check_rule(model, {"kerneldensity__bandwidth": GRID["bandwidth"]}, X)
    assert (work.shared["KernelDensity"], work.ordinary["KernelDensity"]) == (9, 0)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    kernel=st.sampled_from(["gaussian", "exponential"]),
    decimals=st.sampled_from([0, 1, 9]),
    leaf_size=st.sampled_from([1, 3, 40]),
)
def test_every_row_has_the_bits_of_score_samples(seed, kernel, decimals, leaf_size):
    random = np.random.default_rng(seed)
    points = (3 * random.normal(size=(random.integers(21, 200), random.integers(1, 6)))).round(decimals)
    bandwidths = (10 ** random.uniform(-3, 3, 3)).tolist()
    models = [KernelDensity(kernel=kernel, bandwidth=b, leaf_size=leaf_size).fit(points[20:]) for b in bandwidths]
    ours = density.log_densities(models[0].tree_, kernel, bandwidths, points[:20])
    np.testing.assert_array_equal(ours, [model.score_samples(points[:20]) for model in models])


@pytest.mark.parametrize(
    "options",
    [{"kernel": "tophat"}, {"rtol": 1e-3}, {"metric": "manhattan"}, {"algorithm": "ball_tree"}],
    ids=str,
)
def test_other_walks_are_ordinary(options):
    work = check_rule(KernelDensity(**options), {"bandwidth": [3, 5]}, X)
    assert work.declined
    assert not work.shared


def test_invalid_data_fares_as_in_scikit_learn():
    assert not check_rule(KernelDensity(), GRID, np.r_[[[np.nan, 0]], X]).shared


def test_a_scorer_that_reads_densities_gets_a_real_estimator():
    assert check_rule(KernelDensity(), GRID, X, scoring=lambda model, X: model.score_samples(X).min()).ordinary


def test_ordinary_fits_run_without_the_kernel(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "never")
    assert not check_rule(KernelDensity(), GRID, X).shared


def test_ordinary_fits_run_if_the_self_check_fails(monkeypatch):
    monkeypatch.setitem(density.KERNEL.verdicts, (), density.KERNEL.mismatch("here"))
    assert not check_rule(KernelDensity(), GRID, X).shared
