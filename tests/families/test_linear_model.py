import sys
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
    assert_numpy_floats_give_the_same_bits,
    assert_same_convergence_warnings,
    assert_self_check_fails,
    changed_module,
    check,
    count_calls,
    fit_by_rule,
    one_ulp_up,
)
from threadpoolctl import threadpool_info, threadpool_limits
from uncompiled import inject, run_uncompiled

from foldwise import GridSearchCV
from foldwise.compat.linear_model import Centred
from foldwise.compat.logistic import LBFGS_DTYPES
from foldwise.compat.releases import SINCE_1_8, SINCE_1_10
from foldwise.families.linear_model import (
    coordinate_descent,
    kernel,
    lbfgs,
    log_loss,
    logistic,
    pointwise,
    products,
    ridge,
)

pytestmark = pytest.mark.filterwarnings("ignore")
has_penalty = pytest.mark.skipif(SINCE_1_10, reason="LogisticRegression no longer has `penalty`")
TWO_TARGETS = np.c_[TARGET, TARGET**2]


@pytest.fixture(autouse=True)
def kernels_always(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


def n_distinct(estimator, grid):
    return GridSearchCV(estimator, grid).plan(X, BINARY).n_distinct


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
    list(fit_by_rule(Ridge(), {"alpha": [1]}, TARGET))  # the self-check centres too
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
    runs = count_calls(monkeypatch, lbfgs, "LbfgsRun")
    assert len(list(fit_by_rule(LogisticRegression(), grid))) == 9
    assert len(runs) == 1


def test_all_strengths_share_the_first_two_evaluations(monkeypatch):
    list(fit_by_rule(LogisticRegression(), {}))  # the self-check evaluates too
    passes = count_calls(monkeypatch, products.Products, "gradients")
    list(fit_by_rule(LogisticRegression(max_iter=1), {"C": [1]}))
    n_alone = len(passes)
    list(fit_by_rule(LogisticRegression(max_iter=1), {"C": [1, 2, 3]}))
    assert len(passes) - n_alone == 2 + 3 * (n_alone - 2)


@pytest.fixture
def in_step(monkeypatch):
    """Small tables are treated as large ones."""
    for name, value in {"_FEWEST_BYTES": 0, "_BLOCK_BYTES": 0, "_TRIAL_SIZE": 2**13, "_MOST_CANDIDATES": 3}.items():
        monkeypatch.setattr(products, name, value)
    with threadpool_limits(1):
        yield


def check_in_step(n_classes, n_features, dtype=float):
    random = np.random.default_rng(0)
    table, y = random.normal(size=(602, n_features)).astype(dtype), random.integers(n_classes, size=602)
    return assert_all_shared(LogisticRegression(), {"C": [0.001, 0.01, 1, 100]}, table, y)


@pytest.mark.parametrize("shape", [(2, 16), (2, 17), (2, 19, np.float32), (3, 17), (4, 16), (6, 21)])
def test_candidates_in_step(shape, in_step):
    is_float32 = np.float32 in shape and np.float32 in LBFGS_DTYPES
    assert (pointwise.KERNEL.name in check_in_step(*shape).shortcuts) != is_float32


@pytest.mark.parametrize("n_classes", [2, 4])
def test_candidates_in_step_without_the_kernel(n_classes, in_step, monkeypatch):
    monkeypatch.setattr(logistic, "_kernel_pays", lambda *_: False)
    check_in_step(n_classes, 17)


@pytest.mark.parametrize("is_exact", [True, False])
@pytest.mark.parametrize("product", ["raw_predictions", "gradients"])
def test_a_joint_product_is_used_only_if_its_last_bit_is_right(product, is_exact, in_step, monkeypatch):
    widths, original = [], getattr(products.ProductsByBlock, product)

    def joint(self, factors):
        widths.append(len(factors))
        result = original(self, factors)
        result[:, -1] = result[:, -1] if is_exact else one_ulp_up(result[:, -1])
        return result

    monkeypatch.setattr(products.ProductsByBlock, product, joint)
    check_in_step(2, 18)
    is_known_to_match = {each.get("architecture") for each in threadpool_info()} - {None} == {"Haswell"}
    if not is_exact or is_known_to_match:
        assert (3 in widths) == is_exact


@pytest.mark.parametrize("y", [BINARY, NAMES])
@has_penalty
def test_invalid_solver_and_penalty_pairs_still_fail(y):
    grid = {
        "solver": ["lbfgs", "liblinear", "saga", "newton-cholesky"],
        "penalty": ["l1", "l2", "elasticnet", None],
    }
    work = check(LogisticRegression(l1_ratio=0.5, max_iter=20, random_state=0), grid, X, y)
    assert work.shared
    assert work.ordinary


def test_weights_that_add_up_to_zero_are_left_to_the_estimator():
    assert check(LogisticRegression(), {"class_weight": [{0: 0, 1: 0}, None]}).ordinary.total() == 2


def test_class_weights_for_a_missing_class_fail_alone():
    work = check(LogisticRegression(), {"class_weight": [{7: 1.0}, None]})
    assert (work.shared.total(), work.ordinary.total()) == (2, 2)


@pytest.mark.parametrize("y", [BINARY, NAMES])
def test_settings_are_warned_of_in_the_estimators_words(y):
    settings = [{"C": np.inf}, {"penalty": None}, {"multi_class": "auto"}, {"n_jobs": 1}, {"intercept_scaling": 1}]
    for setting in (each for each in settings if each.keys() <= LogisticRegression().get_params().keys()):
        with warnings.catch_warnings(record=True, action="always") as ours:
            ((blueprint, fold),) = fit_by_rule(LogisticRegression(**setting), {}, y)
        with warnings.catch_warnings(record=True, action="always") as theirs:
            fold.fit(blueprint)
        own = [[str(each.message) for each in caught if "iprint" not in str(each.message)] for caught in (ours, theirs)]
        assert own[0] == own[1]


@pytest.mark.skipif(SINCE_1_8, reason="LogisticRegression no longer has `multi_class`")
@pytest.mark.parametrize("y", [BINARY, NAMES])
def test_only_the_unusual_multi_class_is_left_to_the_estimator(y):
    work = check(LogisticRegression(), {"multi_class": ["auto", "ovr", "multinomial"], "C": [0.1, 1]}, X, y)
    assert (work.shared.total(), work.ordinary.total()) == (8, 4)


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


@pytest.mark.parametrize(("container", "y"), [("array", BINARY), ("sparse", NAMES)])
def test_sgd_classifier(container, y):
    estimator = SGDClassifier(alpha=0.01, class_weight="balanced", random_state=0)
    grid = {"penalty": ["l2", "elasticnet"], "early_stopping": [False, True], "max_iter": [3, 200]}
    assert_all_shared(estimator, grid, CONTAINERS[container], y, WEIGHTS)


def test_an_invalid_sgd_candidate_fails_alone():
    work = check(SGDClassifier(random_state=0), {"alpha": [0, 0.1, 1]})
    assert (work.shared.total(), work.ordinary.total()) == (4, 2)


def test_sgd_that_overflows_still_fails():
    estimator = SGDRegressor(learning_rate="constant", penalty=None, random_state=0)
    work = check(estimator, {"eta0": [0.01, 1e300]}, X, TARGET)
    assert (work.shared.total(), work.ordinary.total()) == (2, 2)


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
        pytest.param(LogisticRegression(), {"penalty": [None], "C": [1, 2], "l1_ratio": [0.2, 0.7]}, marks=has_penalty),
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


@pytest.mark.parametrize(
    ("estimator", "values", "y"),
    [
        *((Ridge(solver=solver), {"alpha": 0.3, "tol": 0.01}, TARGET) for solver in ("auto", "svd", "lsqr")),
        (RidgeClassifier(), {"alpha": 0.3}, NAMES),
        (ElasticNet(0.01), {"alpha": 0.03, "l1_ratio": 0.3, "tol": 0.01}, TARGET),
        *((LogisticRegression(), {"C": 0.3, "tol": 0.01, "l1_ratio": 0.0}, y) for y in (BINARY, NAMES)),
        (LogisticRegression(class_weight={0: np.float64(0.3), 1: 0.7}), {"C": np.inf}, BINARY),
        (LogisticRegression(class_weight="balanced"), {"C": 0.3}, BINARY),
        (LinearSVR(random_state=0), {"C": 0.3, "epsilon": 0.1}, TARGET),
        (SGDRegressor(random_state=0), {"alpha": 0.03, "eta0": 0.03}, TARGET),
    ],
)
def test_numpy_floats_on_float32_data(estimator, values, y):
    assert_numpy_floats_give_the_same_bits(estimator, values, y)


@pytest.mark.parametrize(
    ("shortcut", "estimator"),
    [(ridge.RIDGE, Ridge()), (coordinate_descent.DESCENT, Lasso(0.01))],
    ids=["ridge", "lasso"],
)
def test_self_checks_see_the_intercepts_last_bit(shortcut, estimator, monkeypatch):
    intercept = Centred.intercept
    monkeypatch.setattr(Centred, "intercept", lambda *arguments: one_ulp_up(intercept(*arguments)))
    assert_self_check_fails(shortcut, monkeypatch, estimator, {"tol": [0.01, 0.1]})


@pytest.mark.parametrize(
    ("cls", "old", "new"),
    [
        (log_loss.LogLoss, "float(penalty)", "np.nextafter(penalty, np.inf)"),
        (log_loss.LogLoss, "reduce(losses, axis=1)", "reduce(losses[:, ::-1], axis=1)"),
        (log_loss.LogLoss, "term.X_grad + strength * coefs", "fused_multiply_add(strength, coefs, term.X_grad)"),
        (pointwise.PointwiseLoss, "raw /= self.sw_sum", "raw *= 1 / self.sw_sum"),
        (products.Products, "self.X @ each for", "self.X[:, ::-1] @ each[::-1] for"),
    ],
)
def test_the_self_check_sees_a_last_bit_in_the_objective(cls, old, new, monkeypatch):
    changed = changed_module(sys.modules[cls.__module__], old, new)
    monkeypatch.setattr(logistic, cls.__name__, getattr(changed, cls.__name__))
    assert_self_check_fails(logistic.LBFGS, monkeypatch, LogisticRegression(), {"tol": [0.01, 0.1]})


@pytest.mark.parametrize(
    ("function", "old", "new"),
    [
        (kernel.binomial, "math.log1p(", "math.log(1 + "),
        (kernel.binomial, "power - label if score <= -37", "power - label if score < -37"),
        (kernel.binomial, "weight[i] * gradient / sw_sum", "weight[i] * (gradient / sw_sum)"),
        (
            kernel.multinomial,
            "exps[k, i] / sums[i] - (y_true[i] == k)",
            "fma(exps[k, i], 1 / sums[i], -1.0 * (y_true[i] == k))",
        ),
        (kernel.multinomial, "+ maxima[i] - of_label[i]", "+ (maxima[i] - of_label[i])"),
        (kernel.multinomial, "sums[i] += exps[k, i]", "sums[i] += exps[last - k, i]"),
    ],
)
def test_the_self_check_sees_a_last_bit_in_the_kernel(function, old, new, monkeypatch):
    n_classes = 2 if function is kernel.binomial else 3
    run_uncompiled(monkeypatch, kernel)
    assert pointwise.KERNEL.self_check(n_classes)
    inject(monkeypatch, function, old, new)
    assert not pointwise.KERNEL.self_check(n_classes)
