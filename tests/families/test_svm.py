import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from boosting_checks import calls as record_calls
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import model_selection
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from foldwise import GridSearchCV, RandomizedSearchCV
from foldwise.families.svm import matrices, products, rule, shared_solver
from foldwise.families.svm.kernels import solver
from foldwise.rules import Blueprint, Fold, Needs, rule_for
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.refusals import Refusal
from foldwise.rules.workspace import Workspace
from foldwise.testing import assert_same_results, check_rule

X, y = make_classification(150, 7, n_informative=4, n_classes=3, random_state=0)
TARGET = X[:, 0] * X[:, 1] + y
SPARSE = sparse.csr_array(X.clip(min=0))
KERNELS = {"kernel": ["linear", "rbf", "poly", "sigmoid"], "C": [0.3, 4], "gamma": ["scale", 0.2]}
N_DISTINCT = 14
SMALL = {"C": [0.5, 5]}


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", "always")


@pytest.fixture(params=["always", "never"])
def either_solver(request, compiled, monkeypatch):
    monkeypatch.setenv("FOLDWISE_KERNELS", request.param)


@pytest.fixture
def calls(compiled, monkeypatch):
    """How often each of the costly things is done, once the self-checks have run."""
    for data in (X, SPARSE):
        GridSearchCV(SVC(), SMALL, cv=2, refit=False).fit(data, y)
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            counts[name] += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    count(rule, "solve_with_libsvm")
    count(matrices, "DotProducts")
    count(matrices, "Gram")
    count(solver, "solve")
    return counts


def fold_of(X, y, memory=1 << 30, **fit_params):
    return Fold(X, y, (X[::3],), fit_params, Workspace(Needs(None), 1, MemoryAccount(memory)))


def assert_serves_exactly(estimators, fold):
    group = [Blueprint.of(estimator) for estimator in estimators]
    method = "decision_function" if hasattr(estimators[0], "decision_function") else "predict"
    served = 0
    for position, fit in rule_for(group[0].cls).fit(group, fold):
        np.testing.assert_array_equal(fit.respond(method, 0), fold.fit(group[position]).respond(method, 0))
        served += 1
    assert served == len(group)


@pytest.mark.parametrize(("estimator", "target"), [(SVC(), y), (SVC(), y > 0), (SVR(), TARGET)])
def test_every_kernel(either_solver, estimator, target):
    work = check_rule(estimator, KERNELS, X, target, cv=2)
    assert (work.shared.total(), work.ordinary.total()) == (2 * N_DISTINCT, 0)


@pytest.mark.parametrize(("estimator", "target"), [(SVC(), y), (SVR(), TARGET)])
def test_sparse_data(calls, estimator, target):
    check_rule(estimator, KERNELS | {"C": [2]}, SPARSE, target, return_train_score=True)
    assert (calls["DotProducts"], calls["Gram"]) == (1, 3 * 7)


def test_sparse_entries_out_of_order_or_repeated():
    unsorted = SPARSE[:, ::-1]
    assert not unsorted.has_sorted_indices
    assert not check_rule(SVC(), SMALL, unsorted, y).ordinary
    repeated = sparse.csr_array((SPARSE.data, SPARSE.indices // 2, SPARSE.indptr), SPARSE.shape)
    assert not check_rule(SVC(gamma=0.1), SMALL, repeated, y).shared


@pytest.mark.parametrize(("estimator", "target"), [(NuSVC(), y), (NuSVR(), TARGET)])
def test_nu_machines(estimator, target):
    grid = {"nu": [0.2, 0.6], "kernel": ["linear", "rbf"], "degree": [2, 3]}
    assert check_rule(estimator, grid, X, target, cv=2).shared.total() == 2 * 4


def test_ignored_parameters_merge():
    grid = {"C": [0.1, 1, 10], "gamma": [0.01, 0.1], "kernel": ["rbf", "linear"]}
    plan = GridSearchCV(SVC(), grid).plan(X, y)
    assert (plan.n_candidates, plan.n_distinct) == (12, 9)


@pytest.mark.parametrize(("scoring", "n_distinct"), [("accuracy", 1), ("top_k_accuracy", 2)])
def test_the_shape_of_decisions_matters_only_where_they_are_read(scoring, n_distinct):
    grid = {"decision_function_shape": ["ovo", "ovr"], "random_state": [1, 2]}
    assert check_rule(SVC(), grid, X, y, scoring=scoring).shared.total() == 3 * n_distinct


def test_dot_products_serve_all_folds_and_a_kernel_every_c(calls):
    check_rule(SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}, X, y)
    assert (calls["DotProducts"], calls["Gram"], calls["solve_with_libsvm"]) == (1, 3 * 2, 0)


def test_dot_products_after_a_transformer_serve_one_fold(calls):
    model, space = make_pipeline(StandardScaler(), SVC()), {"svc__gamma": np.logspace(-2, 0, 9)}
    options = {"n_iter": 4, "cv": 3, "random_state": 0}
    ours = RandomizedSearchCV(model, space, **options).fit(X, y)
    theirs = model_selection.RandomizedSearchCV(model, space, **options).fit(X, y)
    assert_same_results(ours.cv_results_, theirs.cv_results_)
    assert calls["DotProducts"] == 3


def test_a_run_that_meets_no_bound_serves_every_larger_c(calls):
    flowers, species = load_iris(return_X_y=True)
    check_rule(SVC(kernel="linear"), {"C": [1000, 10, 100]}, flowers, species == 0)
    assert calls["solve"] == 3


def test_larger_c_is_exact_on_both_sides_of_the_largest_alpha():
    largest = np.abs(SVC(C=1e6, gamma=0.3).fit(X, y > 0).dual_coef_).max()
    factors = [0.9, 0.999, 1, 1.001, 1.01, 1.1, 1.5, 3]
    assert_serves_exactly([SVC(C=largest * factor, gamma=0.3) for factor in factors], fold_of(X, y > 0))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    seed=st.integers(0, 10_000),
    cls=st.sampled_from([SVC, SVR]),
    kernel=st.sampled_from(KERNELS["kernel"]),
    decimals=st.sampled_from([0, 9]),
    shrinking=st.booleans(),
    max_iter=st.sampled_from([0, 30, 5000]),
)
def test_the_solver_takes_libsvms_steps(seed, cls, kernel, decimals, shrinking, max_iter):
    random = np.random.default_rng(seed)
    n_rows = random.integers(6, 120)
    points = random.normal(size=(n_rows, random.integers(1, 40))).round(decimals)
    fold = fold_of(points, np.arange(n_rows) % 3, sample_weight=random.uniform(0.2, 3, n_rows))
    options = {"kernel": kernel, "coef0": 0.5, "shrinking": shrinking, "max_iter": max_iter}
    assert_serves_exactly([cls(C=C, **options) for C in 10 ** random.uniform(-2, 3, 4)], fold)


def test_a_long_run_is_taken_up_again_where_it_paused(calls, monkeypatch):
    monkeypatch.setattr(shared_solver, "_VISITS_PER_CALL", 500)
    assert_serves_exactly([SVR(C=30)], fold_of(X, TARGET))
    assert calls["solve"] > 10


def test_weights_labels_and_frames(either_solver):
    frame, labels = pd.DataFrame(X.astype(np.float32)), pd.Series(np.array(["b", "c", "a"])[y])
    grid = {"class_weight": [None, "balanced", {"a": 2.5}], "break_ties": [False, True]}
    weights = {"sample_weight": np.linspace(0.5, 2, len(y))}
    assert not check_rule(SVC(), grid, frame, labels, weights, cv=2).ordinary


def test_precomputed_kernel():
    assert not check_rule(SVC(kernel="precomputed"), SMALL, X @ X.T, y).ordinary


def test_calibration_runs_only_for_a_scorer_that_reads_it():
    model = SVC(probability=True, random_state=0)
    assert not check_rule(model, SMALL, X, y > 0, scoring="roc_auc").ordinary
    assert not check_rule(model, SMALL, X, y > 0, scoring="neg_log_loss").shared


def test_stopping_early_warns(either_solver):
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        GridSearchCV(SVC(max_iter=3), SMALL, refit=False).fit(X, y)
    with warnings.catch_warnings(action="error"):
        GridSearchCV(SVC(max_iter=3000), SMALL, refit=False).fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (SVC(kernel="linear"), {"gamma": [1, -1], "degree": [3, 2**40]}),
        (SVC(break_ties=True), {"decision_function_shape": ["ovr", "ovo"]}),
        (SVC(), {"class_weight": [None, {7: 1}, {0: 0}]}),
        (SVC(kernel="poly", max_iter=50), {"gamma": [1, 1e30]}),
        (SVC(max_iter=50), {"C": [1, np.inf]}),
        (SVC(), {"kernel": ["rbf", lambda a, b: a @ b.T]}),
        (NuSVC(), {"nu": [0.5, 1.0]}),
    ],
)
def test_invalid_and_extreme_candidates_fare_as_in_scikit_learn(either_solver, estimator, grid):
    assert check_rule(estimator, grid, X, y, cv=2).shared


@pytest.mark.parametrize(
    ("data", "target", "weights"),
    [
        (np.where(np.arange(150)[:, None] == 0, np.nan, X), y, None),
        (X, TARGET, None),
        (X, np.arange(150) == 0, None),
        (X, y, (y != 1).astype(float)),
    ],
)
def test_bad_data_fares_as_in_scikit_learn(data, target, weights):
    cv = model_selection.KFold(3)
    check_rule(SVC(), SMALL, data, target, None if weights is None else {"sample_weight": weights}, cv=cv)


@pytest.mark.parametrize("data", [X, SPARSE], ids=type)
def test_tight_memory_keeps_part_of_the_matrices_and_gives_it_back(calls, monkeypatch, data):
    monkeypatch.setattr(matrices, "_LEAST_BATCH", 16)
    fold = fold_of(data, y, memory=200_000)
    assert_serves_exactly([SVC(kernel=kernel, C=C) for kernel in ("poly", "rbf") for C in (1, 5)], fold)
    assert calls["Gram"] == 2
    assert fold.workspace.memory > 180_000


@pytest.mark.parametrize(("cls", "target"), [(SVC, y), (SVC, y > 0), (SVR, TARGET)])
@pytest.mark.parametrize("data", [X, SPARSE], ids=type)
def test_a_large_kernel_matrix_keeps_only_the_rows_that_save_time(monkeypatch, data, cls, target):
    def n_kept(Cs):
        assert_serves_exactly([cls(C=C, tol=1e-6) for C in Cs], fold_of(data, target))
        return (grams[-1].Q.slots[:-1] >= 0).sum()

    grams, new_gram = [], matrices.KernelMatrices.new_gram
    monkeypatch.setattr(matrices.KernelMatrices, "new_gram", lambda *call: grams.append(new_gram(*call)) or grams[-1])
    monkeypatch.setattr(matrices, "_CACHE_BYTES", 0)
    assert n_kept([0.1]) < n_kept([0.1, 0.11, 0.12, 0.13])
    assert n_kept([30])


@pytest.mark.parametrize(("cls", "target"), [(SVC, y), (SVR, TARGET)])
@pytest.mark.parametrize("data", [X, SPARSE], ids=type)
def test_a_cache_of_some_rows_serves_where_the_whole_matrix_does_not_fit(calls, monkeypatch, data, cls, target):
    monkeypatch.setattr(rule, "_FEWEST_ROWS_KEPT", 10)
    assert_serves_exactly([cls(C=1), cls(C=20)], fold_of(data, target, memory=100_000))
    assert calls["Gram"] == 1 and not calls["solve_with_libsvm"]


@pytest.fixture
def uses_of_products(calls, monkeypatch):
    """Makes a small table count as large."""
    monkeypatch.setattr(shared_solver, "_FEWEST_ROWS_FOR_PRODUCTS", 0)
    monkeypatch.setattr(matrices, "SMALL_BYTES", 0)
    monkeypatch.setattr(products, "_ROWS_AT_ONCE", 16)
    return [record_calls(monkeypatch, products, name) for name in ("fill_whole", "estimate")]


@pytest.mark.parametrize(("cls", "target"), [(SVC, y), (SVR, TARGET)])
@pytest.mark.parametrize(("offset", "n_fills"), [(0, 1), (120, 1), (1e6, 0)])
def test_matrix_products_give_the_same_kernel_matrix(uses_of_products, cls, target, offset, n_fills):
    assert_serves_exactly([cls(C=C, gamma=0.3) for C in (0.3, 1, 9)], fold_of(X + offset, target))
    assert list(map(len, uses_of_products)) == [n_fills, 0]


def test_estimates_decide_a_class_only_where_no_sign_is_in_doubt(uses_of_products, monkeypatch):
    exact = record_calls(monkeypatch, matrices.QueryMatrix, "fill")
    check_rule(SVC(), SMALL, X, y, cv=2, scoring="accuracy")
    assert uses_of_products[1] and not exact
    # The test rows lie halfway between mirror images.
    mirrored = np.r_[X[:20], X[:20] * np.r_[-1, np.ones(6)], X[20:50] * np.r_[0, np.ones(6)]]
    labels, split = np.r_[np.repeat([0, 1], 20), np.arange(30) % 2], [(np.arange(40), np.arange(40, 70))]
    check_rule(SVC(tol=1e-15, max_iter=10**5), SMALL, mirrored, labels, cv=split, scoring="accuracy")
    assert exact


def test_a_single_split_loads_the_kernel_for_its_later_candidates(monkeypatch):
    savings = []
    monkeypatch.setattr(Workspace, "allows", lambda *_, seconds_saved, key: savings.append(seconds_saved))
    list(rule_for(SVC).fit([Blueprint.of(SVC(C=C)) for C in (1, 2)], fold_of(X, y)))
    assert [seconds > 0 for seconds in savings] == [True, True, False]  # at the start, and after each candidate


def test_many_tiny_classes_are_left_to_libsvm(calls):
    assert_serves_exactly([SVC(C=1), SVC(C=2)], fold := fold_of(X, np.arange(150) % 20))
    assert calls == {"solve_with_libsvm": 2}
    assert "many classes" in str(fold.workspace.counts.skipped)


def test_matrices_too_large_for_memory_are_left_to_libsvm(calls):
    assert_serves_exactly([SVC(C=1), SVC(C=2)], fold := fold_of(X, y, memory=100_000))
    assert calls == {"solve_with_libsvm": 2}
    assert "FOLDWISE_MEMORY" in str(fold.workspace.counts.skipped)


def test_a_small_search_does_not_load_the_kernel(monkeypatch):
    def refuse_the_kernel(shortcut, case, seconds_saved):
        if shortcut is rule.KERNEL:
            savings.append(seconds_saved)
            return Refusal(shortcut.name, "it would not pay")
        return None

    savings = []
    monkeypatch.setattr("foldwise.rules.workspace.gate", refuse_the_kernel)
    work = GridSearchCV(SVC(), SMALL, refit=False).fit(X, y).record_["work"]
    assert np.count_nonzero(savings) == 3  # at the start and for each candidate, not for each fold
    assert work["shortcuts"][rule.LIBSVM_CALL.name] == 10


def test_cost_alone_grows_with_the_work():
    search = GridSearchCV(SVC(kernel="linear"), {"C": [0.01, 100]}, refit=False).fit(X, y)
    assert 0 < search.cv_results_["mean_fit_time"][0] < search.cv_results_["mean_fit_time"][1]


@pytest.mark.parametrize(("data", "layout"), [(X, "dense"), (SPARSE, "sparse")])
def test_libsvm_solves_if_the_kernel_fails_its_self_check(monkeypatch, data, layout):
    assert check_rule(SVC(), SMALL, data, y, cv=2).shortcuts[rule.KERNEL.name] == 2
    monkeypatch.setitem(rule.KERNEL.verdicts, (layout,), rule.KERNEL.mismatch("here"))
    work = check_rule(SVC(), SMALL, data, y, cv=2)
    assert work.skipped
    assert rule.KERNEL.name not in work.shortcuts


def test_ordinary_fits_run_if_the_direct_call_fails_its_self_check(monkeypatch):
    monkeypatch.setitem(rule.LIBSVM_CALL.verdicts, (NuSVC,), rule.LIBSVM_CALL.mismatch("here"))
    assert not check_rule(NuSVC(), {"nu": [0.2, 0.6]}, X, y).shared
