import warnings

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import (
    ElasticNet,
    Lasso,
    LogisticRegression,
    Ridge,
    RidgeClassifier,
    SGDClassifier,
    SGDRegressor,
)
from sklearn.svm import LinearSVC, LinearSVR
from solver_checks import (
    BINARY,
    CONTAINERS,
    DENSE,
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
from foldwise.families.linear_model import coordinate_descent as descent
from foldwise.families.linear_model import logistic, ridge, sgd
from foldwise.rules import probes

pytestmark = pytest.mark.filterwarnings("ignore")
TWO_TARGETS = np.c_[TARGET, TARGET**2]


def n_distinct(estimator, grid):
    return GridSearchCV(estimator, grid).plan(X, BINARY).n_distinct


@pytest.fixture
def fresh_probes():
    probes.passes.cache_clear()
    yield
    probes.passes.cache_clear()


@pytest.fixture
def sgd_kernel(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    assert sgd.kernels.load_by_old_name("sgd", 0.0)
    assert probes.passes(sgd._kernel_matches)


@pytest.mark.parametrize("container", DENSE)
def test_ridge(container):
    grid = {"alpha": [0.01, 10], "solver": ["auto", "svd", "lsqr"], "fit_intercept": [True, False]}
    assert_all_shared(Ridge(), grid, DENSE[container], TARGET, return_train_score=True)


def test_ridge_on_wide_data_with_weights_and_two_targets():
    wide = np.random.default_rng(0).normal(size=(90, 60))
    grid = {"alpha": [0.1, 5], "solver": ["cholesky", "svd", "saga"]}
    assert_all_shared(Ridge(max_iter=5, random_state=0), grid, wide, TWO_TARGETS, WEIGHTS)


@pytest.mark.parametrize("y", [BINARY, NAMES])
def test_ridge_classifier(y):
    grid = {"alpha": [0.1, 5], "class_weight": [None, "balanced"]}
    assert_all_shared(RidgeClassifier(), grid, (10 * X).astype(int), y, WEIGHTS)


def test_ridge_centres_once_for_all_alphas(monkeypatch):
    assert probes.passes(ridge._regressor_matches)
    centrings = count_calls(monkeypatch, ridge, "centre_for_ridge")
    assert len(list(fit_by_rule(Ridge(), {"alpha": [1, 2, 3]}, TARGET))) == 3
    assert len(centrings) == 1


def test_ridge_leaves_a_singular_problem_to_the_estimators_fallback():
    work = check(Ridge(), {"alpha": [0, 1]}, np.c_[X, np.zeros(90)], TARGET)
    assert (work.shared["Ridge"], work.ordinary["Ridge"]) == (2, 2)


def test_ridge_declines_what_it_cannot_share():
    grid = [{"positive": [True]}, {"solver": ["lbfgs"]}, {"alpha": [np.ones(1)]}, {"copy_X": [False]}]
    assert not check(Ridge(), grid, X, TARGET).shared
    assert not check(Ridge(), {"alpha": [1, 2]}, sparse.csr_matrix(X), TARGET).shared


@pytest.mark.parametrize("container", CONTAINERS)
def test_elastic_net(container):
    grid = {"alpha": [0.001, 0.1], "precompute": [False, True], "max_iter": [2, 500, 1000]}
    assert_all_shared(ElasticNet(l1_ratio=0.3), grid, CONTAINERS[container], TARGET, WEIGHTS)


def test_lasso_starts_each_candidate_from_a_fresh_generator():
    estimator = Lasso(selection="random", random_state=np.random.RandomState(0))
    assert_all_shared(estimator, {"alpha": [0.001, 0.01], "fit_intercept": [True, False]}, X, TWO_TARGETS)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("y", [BINARY, NAMES])
def test_logistic_regression(container, y):
    grid = {"C": [0.1, np.inf], "max_iter": [3, 100], "class_weight": [None, "balanced"]}
    assert_all_shared(LogisticRegression(), grid, CONTAINERS[container], y)


def test_logistic_regression_with_weights_and_without_intercept():
    grid = {"class_weight": [None, "balanced", {"low": 3}], "fit_intercept": [True, False]}
    assert_all_shared(LogisticRegression(), grid, X, NAMES, WEIGHTS, return_train_score=True)


def test_one_lbfgs_run_serves_every_stopping_rule(monkeypatch):
    grid = {"max_iter": [0, 4, 100], "tol": [0, 1e-3, 10]}
    assert_all_shared(LogisticRegression(), grid)
    runs = count_calls(monkeypatch, logistic, "minimise")
    assert len(list(fit_by_rule(LogisticRegression(), grid))) == 9
    assert len(runs) == 1


@pytest.mark.parametrize("y", [BINARY, NAMES])
def test_invalid_solver_and_penalty_pairs_still_fail(y):
    grid = {
        "solver": ["lbfgs", "liblinear", "saga", "newton-cholesky"],
        "penalty": ["l1", "l2", "elasticnet", None],
    }
    work = check(LogisticRegression(l1_ratio=0.5, max_iter=20, random_state=0), grid, X, y)
    assert work.shared
    assert work.ordinary


def test_class_weights_for_a_missing_class_fail_alone():
    work = check(LogisticRegression(), {"class_weight": [{7: 1.0}, None]})
    assert (work.shared.total(), work.ordinary.total()) == (2, 2)


def test_the_deprecated_penalty_is_still_warned_of():
    with pytest.warns(FutureWarning, match="'penalty' was deprecated"):
        GridSearchCV(LogisticRegression(), {"penalty": ["l2", None]}, refit=False).fit(X, BINARY)


def test_a_warning_set_to_raise_fails_only_its_candidate():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "lbfgs failed")
        search = GridSearchCV(LogisticRegression(), {"max_iter": [1, 100]}).fit(X, BINARY)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False]


@pytest.mark.parametrize("container", ["frame", "sparse"])
def test_linear_svms(container):
    grid = {"penalty": ["l1", "l2"], "loss": ["hinge", "squared_hinge"], "max_iter": [2, 1000, 2000]}
    assert check(LinearSVC(random_state=0), grid, CONTAINERS[container], NAMES).shared
    grid = {"C": [0.1, 1], "max_iter": [2, 1000]}
    assert_all_shared(LinearSVR(), grid, CONTAINERS[container], TARGET, WEIGHTS)


@pytest.mark.parametrize(
    "estimator", [LinearSVC(), LogisticRegression(solver="newton-cg"), SGDClassifier(random_state=0)]
)
def test_a_converged_fit_serves_larger_limits(estimator, monkeypatch):
    fits = count_calls(monkeypatch, type(estimator), "fit")
    assert len(list(fit_by_rule(estimator, {"max_iter": [3000, 1, 1000, 2000]}))) == 4
    assert len(fits) == 2


@pytest.mark.usefixtures("sgd_kernel")
@pytest.mark.parametrize(("container", "y"), [("array", BINARY), ("sparse", NAMES)])
def test_sgd_classifier_in_lockstep(container, y):
    losses = ["hinge", "perceptron", "squared_hinge", "modified_huber", "log_loss"]
    estimator = SGDClassifier(alpha=0.01, class_weight="balanced", random_state=0)
    grid = {"loss": losses, "penalty": ["l2", "l1", "elasticnet", None]}
    assert_all_shared(estimator, grid, CONTAINERS[container], y, WEIGHTS)


@pytest.mark.usefixtures("sgd_kernel")
def test_sgd_regressor_in_lockstep():
    grid = {
        "loss": ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"],
        "learning_rate": ["constant", "optimal", "invscaling", "adaptive"],
        "max_iter": [3, 200],
    }
    assert_all_shared(SGDRegressor(alpha=0.1, penalty="elasticnet"), grid, X, TARGET)


@pytest.mark.usefixtures("sgd_kernel")
def test_the_sgd_kernel_replaces_the_estimators_fits(monkeypatch):
    fits = count_calls(monkeypatch, SGDClassifier, "fit")
    grid = {"alpha": [0.01, 0.1, 1], "max_iter": [2, 50]}
    assert len(list(fit_by_rule(SGDClassifier(random_state=0), grid))) == 6
    assert not fits


@pytest.mark.usefixtures("sgd_kernel")
def test_sgd_settings_beyond_the_kernel():
    grid = [{"average": [True], "alpha": [0.1, 1]}, {"early_stopping": [True]}, {"alpha": [0, 0.1, 1]}]
    work = check(SGDClassifier(random_state=0), grid)
    assert (work.shared.total(), work.ordinary.total()) == (10, 2)


@pytest.mark.usefixtures("sgd_kernel")
def test_sgd_that_overflows_still_fails():
    estimator = SGDRegressor(learning_rate="constant", penalty=None, random_state=0)
    work = check(estimator, {"eta0": [0.01, 1e300]}, X, TARGET)
    assert (work.shared.total(), work.ordinary.total()) == (2, 2)


@pytest.mark.usefixtures("sgd_kernel")
@pytest.mark.parametrize(
    ("estimator", "strength"),
    [
        (LogisticRegression(), "C"),
        (LinearSVC(), "C"),
        (Lasso(), "alpha"),
        (SGDClassifier(random_state=0), "alpha"),
    ],
)
def test_convergence_warnings(estimator, strength):
    assert_same_convergence_warnings(estimator, {"max_iter": [1, 2, 500, 900], strength: [0.01, 0.1]})


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (Ridge(solver="svd"), {"tol": [0.1, 0.2], "max_iter": [5, None], "random_state": [0, 1]}),
        (Lasso(), {"warm_start": [True, False], "random_state": [0, 1]}),
        (LogisticRegression(), {"intercept_scaling": [1, 2], "random_state": [0, 1]}),
        (LogisticRegression(penalty=None), {"C": [1, 2], "l1_ratio": [0.2, 0.7]}),
        (LinearSVC(dual=False, fit_intercept=False), {"intercept_scaling": [1, 2], "random_state": [0, 1]}),
        (SGDClassifier(random_state=0), {"l1_ratio": [0.1, 0.9], "eta0": [0.1, 1], "epsilon": [0.1, 1]}),
    ],
)
def test_unread_parameters_merge(estimator, grid):
    assert n_distinct(estimator, grid) == 1
    check(estimator, grid)


@pytest.mark.parametrize("estimator", [Ridge(), Lasso(), LogisticRegression(), LinearSVC(), SGDClassifier()])
def test_bad_data_still_fails(estimator):
    with_nan = np.where(np.arange(90)[:, None] == 3, np.nan, X)
    grid = {"tol": [0.01, 0.1]}
    check(estimator, grid, with_nan, BINARY)  # in the training rows of one fold, and the test rows of the other
    check(estimator, grid, X, TARGET)
    check(estimator, grid, X, np.zeros(90))


@pytest.mark.usefixtures("fresh_probes")
@pytest.mark.parametrize(
    ("estimator", "module", "private"),
    [
        (Ridge(), ridge, "centre_for_ridge"),
        (RidgeClassifier(), ridge, "ridge_classifier_data"),
        (Lasso(0.01), descent, "centre_for_descent"),
        (LogisticRegression(), logistic, "minimise"),
    ],
)
def test_a_failed_probe_means_ordinary_fits(estimator, module, private, monkeypatch):
    monkeypatch.delattr(module, private)
    work = check(estimator, {"tol": [0.01, 0.1]})
    assert not work.shared
    assert all("does not match" in reason for reason in work.declined)


@pytest.mark.usefixtures("fresh_probes")
def test_an_sgd_kernel_that_differs_is_not_used(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")
    monkeypatch.setattr("foldwise.families.linear_model.lockstep._SPARSE_INTERCEPT_RATE", 0.02)
    assert_all_shared(SGDClassifier(random_state=0), {"alpha": [0.01, 0.1]}, CONTAINERS["sparse"])
    assert not probes.passes(sgd._kernel_matches)
