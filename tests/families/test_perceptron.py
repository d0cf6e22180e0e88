import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier, MLPRegressor
from solver_checks import (
    BINARY,
    CONTAINERS,
    NAMES,
    TARGET,
    WEIGHTS,
    X,
    assert_all_shared,
    assert_same_convergence_warnings,
    check,
    count_calls,
    fit_by_rule,
)

from foldwise import GridSearchCV
from foldwise.families.neural_network import network
from foldwise.families.neural_network.training import Training
from foldwise.rules import probes

pytestmark = pytest.mark.filterwarnings("ignore")

# These settings stop by themselves within thirty epochs, so a wrong loss would show.
QUICK = {
    "hidden_layer_sizes": (5, 3),
    "batch_size": 20,
    "learning_rate_init": 0.03,
    "tol": 0.02,
    "n_iter_no_change": 2,
    "random_state": 0,
}
LIMITS = {"max_iter": [2, 30]}


@pytest.mark.parametrize("container", CONTAINERS)
def test_classifier(container):
    grid = {"activation": ["relu", "tanh"], "shuffle": [True, False], **LIMITS}
    assert_all_shared(MLPClassifier(**QUICK), grid, CONTAINERS[container])


@pytest.mark.parametrize("y", [NAMES, np.c_[BINARY, TARGET > 0]])
def test_early_stopping_with_weights(y):
    assert_all_shared(MLPClassifier(early_stopping=True, activation="logistic", **QUICK), LIMITS, X, y, WEIGHTS)


def test_sgd_schedules():
    grid = {"learning_rate": ["constant", "invscaling", "adaptive"], **LIMITS}
    assert_all_shared(MLPClassifier(solver="sgd", **QUICK), grid, X, NAMES, return_train_score=True)


def test_regressor():
    grid = {"loss": ["squared_error", "poisson"], **LIMITS}
    assert_all_shared(MLPRegressor(**QUICK), grid, X, np.c_[np.abs(TARGET), BINARY], WEIGHTS)


def test_float32_data_with_float64_weights():
    assert_all_shared(MLPClassifier(**QUICK), LIMITS, CONTAINERS["float32"], BINARY, WEIGHTS)


def test_lbfgs():
    assert_all_shared(MLPClassifier(solver="lbfgs", **QUICK), {"max_iter": [2, 100, 200]})


def test_an_unseeded_network_shares_its_run():
    assert_all_shared(MLPClassifier(**QUICK | {"random_state": None}), LIMITS)


def test_each_epoch_runs_once(monkeypatch):
    estimator = MLPClassifier(**QUICK | {"n_iter_no_change": 99})
    list(fit_by_rule(estimator, {"max_iter": [1]}))  # the probe trains too
    epochs = count_calls(monkeypatch, Training, "_run_epoch")
    assert len(list(fit_by_rule(estimator, {"max_iter": [7, 3, 5]}))) == 3
    assert len(epochs) == 7


def test_convergence_warnings():
    assert_same_convergence_warnings(MLPClassifier(**QUICK), {"max_iter": [1, 2, 50, 60]})


def test_unread_parameters_merge():
    grid = {"learning_rate": ["constant", "adaptive"], "momentum": [0.5, 0.9], "max_fun": [1, 9]}
    assert GridSearchCV(MLPClassifier(), grid).plan(X, BINARY).n_distinct == 1
    assert_all_shared(MLPClassifier(**QUICK), grid)


def test_invalid_layers_and_overflowing_weights_still_fail():
    grid = [{"hidden_layer_sizes": [(0,), (2,)]}, {"learning_rate_init": [1e200]}]
    work = check(MLPRegressor(solver="sgd", max_iter=5, **QUICK), grid, X, TARGET)
    assert (work.shared.total(), work.ordinary.total()) == (2, 4)


@pytest.mark.parametrize("estimator", [MLPClassifier(**QUICK), MLPRegressor(**QUICK)])
def test_a_failed_probe_means_ordinary_fits(estimator, monkeypatch, request):
    request.addfinalizer(probes.passes.cache_clear)
    probes.passes.cache_clear()
    monkeypatch.setattr(network, "_apply_relu_slope", lambda activated, errors: None)
    work = check(estimator, LIMITS)
    assert (work.shared.total(), work.ordinary.total()) == (0, 4)
