import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from solver_checks import (
    BINARY,
    DENSE,
    NAMES,
    X,
    assert_all_shared,
    assert_numpy_floats_give_the_same_bits,
    assert_self_check_fails,
    check,
    one_ulp_up,
)

from foldwise.families import discriminant_analysis

pytestmark = pytest.mark.filterwarnings("ignore")

MODEL = LinearDiscriminantAnalysis("lsqr")
GRID = {"shrinkage": [None, 0.2]}


@pytest.mark.parametrize("y", [BINARY, NAMES], ids=["two", "three"])
@pytest.mark.parametrize("container", DENSE)
def test_covariances_serve_every_shrinkage(container, y):
    assert_all_shared(MODEL, GRID | {"solver": ["lsqr", "eigen"]}, DENSE[container], y, scoring="neg_log_loss")


def test_probabilities_of_zero_have_a_finite_logarithm():
    def worst(model, X, y):
        return model.predict_log_proba(X).min()

    assert_all_shared(MODEL, GRID, X + 100 * BINARY[:, None], scoring=worst)


def test_other_settings_and_invalid_ones_get_ordinary_fits():
    grid = [GRID, {"shrinkage": ["auto"]}, {"solver": ["svd"]}, {"priors": [[0.3, 0.7]]}, {"n_components": [2]}]
    work = check(MODEL, grid)
    assert (work.shared.total(), work.ordinary.total()) == (4, 8)


def test_a_singular_covariance_fails_alone():
    work = check(LinearDiscriminantAnalysis("eigen"), GRID, np.column_stack([X, np.zeros(90)]))
    assert (work.shared.total(), work.ordinary.total()) == (2, 2)


def test_as_a_transformer_it_gets_ordinary_fits():
    model = make_pipeline(LinearDiscriminantAnalysis("eigen"), GaussianNB())
    work = check(model, {"lineardiscriminantanalysis__shrinkage": [None, 0.2]})
    assert work.ordinary == {"LinearDiscriminantAnalysis": 4}


@pytest.mark.parametrize("solver", ["lsqr", "eigen"])
def test_numpy_floats_on_float32_data(solver):
    assert_numpy_floats_give_the_same_bits(LinearDiscriminantAnalysis(solver), {"shrinkage": 0.3}, NAMES)


def test_the_self_check_sees_a_last_bit(monkeypatch):
    shrunk = discriminant_analysis._shrunk
    monkeypatch.setattr(discriminant_analysis, "_shrunk", lambda *arguments: one_ulp_up(shrunk(*arguments)))
    assert_self_check_fails(discriminant_analysis.COVARIANCES, monkeypatch, MODEL, GRID)
