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
    assert_numpy_floats_give_the_same_bits,
    assert_same_convergence_warnings,
    assert_self_check_fails,
    changed_module,
    check,
    count_calls,
    fit_by_rule,
)

from foldwise import GridSearchCV
from foldwise.compat.neural_network import AVERAGES_EACH_OUTPUT, TAKES_WEIGHTS
from foldwise.families import neural_network as mlp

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
ANY_WEIGHTS = WEIGHTS if TAKES_WEIGHTS else None


@pytest.mark.parametrize("container", CONTAINERS)
def test_classifier(container):
    grid = {"activation": ["relu", "tanh"], "shuffle": [True, False], **LIMITS}
    assert_all_shared(MLPClassifier(**QUICK), grid, CONTAINERS[container])


@pytest.mark.parametrize("y", [np.unique(NAMES, return_inverse=True)[1], np.c_[BINARY, TARGET > 0]])
def test_early_stopping_with_weights(y):
    assert_all_shared(MLPClassifier(early_stopping=True, activation="logistic", **QUICK), LIMITS, X, y, ANY_WEIGHTS)


def test_sgd_schedules():
    grid = {"learning_rate": ["constant", "invscaling", "adaptive"], **LIMITS}
    assert_all_shared(MLPClassifier(solver="sgd", **QUICK), grid, X, NAMES, return_train_score=True)


def test_regressor():
    grid = LIMITS | ({"loss": ["squared_error", "poisson"]} if "loss" in MLPRegressor().get_params() else {})
    assert_all_shared(MLPRegressor(**QUICK), grid, X, np.c_[np.abs(TARGET), BINARY], ANY_WEIGHTS)


@pytest.mark.skipif(not TAKES_WEIGHTS, reason="the estimator takes no weights")
def test_float32_data_with_float64_weights():
    work = check(MLPClassifier(**QUICK), LIMITS, CONTAINERS["float32"], BINARY, WEIGHTS)
    assert work.shared
    assert list(work.skipped) == ["the MLP training loop: sample_weight is more precise than the data"]


@pytest.mark.parametrize(
    ("estimator", "values", "y"),
    [
        (MLPClassifier(), {"beta_1": 0.8, "beta_2": 0.9, "epsilon": 1e-7}, NAMES),
        (MLPRegressor(solver="sgd", learning_rate="invscaling"), {"momentum": 0.8, "power_t": 0.1}, TARGET),
    ],
)
def test_numpy_floats_on_float32_data(estimator, values, y):
    values = values | {"alpha": 0.3, "learning_rate_init": 0.03, "tol": 0.02}
    assert_numpy_floats_give_the_same_bits(estimator.set_params(max_iter=8, **QUICK), values, y)


def test_lbfgs():
    assert_all_shared(MLPClassifier(solver="lbfgs", **QUICK), {"max_iter": [2, 100, 200]})


def test_an_unseeded_network_shares_its_run():
    assert_all_shared(MLPClassifier(**QUICK | {"random_state": None}), LIMITS)


def test_each_epoch_runs_once(monkeypatch):
    estimator = MLPClassifier(**QUICK | {"n_iter_no_change": 99})
    list(fit_by_rule(estimator, {"max_iter": [1]}))  # the self-check trains too
    epochs = count_calls(monkeypatch, mlp.Training, "_run_epoch")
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


@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("output += intercept", "output += np.nextafter(intercept, np.inf)"),
        ("np.add.reduce(deltas, ", "np.add.reduce(deltas[::-1].copy(), "),
        ("self.gradient /= sw_sum", "self.gradient *= 1 / sw_sum"),
        (
            "np.add(activations[depth].T @ deltas, self._model.alpha * coef, out=coef_gradient)",
            "coef_gradient[...] = fused_multiply_add(self._model.alpha, coef, activations[depth].T @ deltas)",
        ),
        # These two change only the loss, which decides when to stop.
        ("np.add.reduce(losses)", "np.add.reduce(losses[::-1].copy())")
        if AVERAGES_EACH_OUTPUT
        else ("term.sum()", "term[::-1].copy().sum()"),
        ("0.5 * self._model.alpha * squares / sw_sum", "np.nextafter(0.5 * self._model.alpha * squares / sw_sum, 9)"),
    ],
)
def test_the_self_check_sees_a_last_bit(cls, old, new, monkeypatch):
    changed = changed_module(mlp, old, new)
    for name in ("Network", "batch_loss"):
        monkeypatch.setattr(mlp, name, getattr(changed, name))
    assert_self_check_fails(mlp.TRAINING_LOOP, monkeypatch, cls(**QUICK), {"max_iter": [1]})
