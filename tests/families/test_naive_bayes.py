import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from solver_checks import (
    CONTAINERS,
    DENSE,
    NAMES,
    WEIGHTS,
    X,
    assert_all_shared,
    assert_numpy_floats_give_the_same_bits,
    check,
    count_calls,
    fit_by_rule,
)

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("container", ["frame", "sparse"])
@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (MultinomialNB(), {"fit_prior": [True, False]}),
        (ComplementNB(), {"norm": [True, False]}),
        (BernoulliNB(), {"binarize": [0.0, 0.5]}),
    ],
)
def test_counts(estimator, grid, container):
    grid = grid | {"alpha": [0.01, 1]}
    assert_all_shared(estimator, grid, CONTAINERS[container], NAMES, WEIGHTS, return_train_score=True)


def test_categories():
    assert_all_shared(CategoricalNB(min_categories=5), {"alpha": [0.1, 2]}, X.astype(int))


@pytest.mark.parametrize("container", DENSE)
def test_gaussian(container):
    assert_all_shared(GaussianNB(), {"var_smoothing": np.logspace(-9, 0, 3)}, DENSE[container], NAMES, WEIGHTS)


@pytest.mark.parametrize(("estimator", "name"), [(MultinomialNB(), "alpha"), (GaussianNB(), "var_smoothing")])
def test_one_fit_serves_all_smoothings(estimator, name, monkeypatch):
    list(fit_by_rule(estimator, {name: [1]}))  # the self-check fits too
    fits = count_calls(monkeypatch, type(estimator), "fit")
    assert len(list(fit_by_rule(estimator, {name: [0.1, 0.2, 0.3]}))) == 3
    assert len(fits) == 1


def test_priors_and_alphas_of_the_wrong_length_fail_alone():
    grid = {"class_prior": [[1.0], [0.3, 0.7]], "alpha": [np.ones(2), np.arange(1.0, 7.0)]}
    work = check(MultinomialNB(), grid)
    assert (work.shared.total(), work.ordinary.total()) == (2, 6)


@pytest.mark.parametrize("bad_value", [-1.0, np.nan])
def test_bad_data_still_fails(bad_value):
    work = check(MultinomialNB(), {"alpha": [1, 2]}, np.where(np.arange(90)[:, None] == 3, bad_value, X))
    assert work.shared.total() < 4


@pytest.mark.parametrize(("estimator", "name"), [(MultinomialNB(), "alpha"), (GaussianNB(), "var_smoothing")])
def test_numpy_floats_on_float32_data(estimator, name):
    assert_numpy_floats_give_the_same_bits(estimator, {name: 0.3}, NAMES)
