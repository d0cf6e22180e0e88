"""Which candidates make the same model, and which solver each one gets."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import ddot
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import warnings_may_raise
from foldwise.families.self_checks import are_identical, fold_of, matches_ordinary_fit, small_fold
from foldwise.families.svm.problem import (
    KernelParameters,
    SVMModel,
    SVMParameters,
    SVMProblem,
    as_fit,
    solve_with_libsvm,
)
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs, Rule
from foldwise.rules.shortcuts import Shortcut

if TYPE_CHECKING:
    from foldwise.families.svm.shared_solver import SharedSolver

_NEUTRAL = {"gamma": "scale", "coef0": 0.0, "degree": 3}
_IGNORED_BY: dict[str, Mapping[str, Any]] = {
    "linear": _NEUTRAL,
    "precomputed": _NEUTRAL,
    "rbf": {"coef0": 0.0, "degree": 3},
    "sigmoid": {"degree": 3},
}
_CLASSIFIER_METHODS = ("predict", "decision_function")
_PROBABILITY_METHODS = ("predict_proba", "predict_log_proba")
_NO_PROBABILITY = getattr(SVC(), "probability", None)
_SHARE_SAVED = 0.7  # of libsvm's time, by the compiled solver
_LEAST_SHARE_COMPUTED = 0.05  # of a kernel matrix, by libsvm, unless the problem is unusually easy
_FEWEST_ROWS_KEPT = 8192  # libsvm's default cache holds the whole of an active set that is nearly so large
_SECONDS_PER_PAIR = 6e-5  # that Python takes to ask the compiled solver about two classes


def libsvm_call_matches(cls: type) -> bool:
    estimator = cls(random_state=0) if cls in (SVC, NuSVC) else cls()
    return _matches(solve_with_libsvm, estimator, small_fold(3, sample_weight=np.linspace(0.5, 2, 24)))


def kernel_matches(layout: str) -> bool:
    """Decision values show the last bit of the coefficients, of `exp`, of `tanh` and of BLAS's dot product."""
    from foldwise.families.svm.shared_solver import SharedSolver

    def solve(problem: SVMProblem, parameters: SVMParameters) -> SVMModel:
        return SharedSolver(problem, [parameters.kernel]).solve(parameters)

    random = np.random.default_rng(0)
    X = random.normal(size=(80, 37)).clip(min=0)  # enough features for BLAS's vectorised loop, and for its tail
    y, weights = np.arange(36) % 5 % 3, random.uniform(0.5, 2, 36)
    # Training rounds kernel values to single precision. Far from the origin, a dot product's last bit survives that.
    # With few features the classes overlap, so variables that shrinking set aside are needed again.
    wide, far, narrow = (
        fold_of(points[:36], y, points[36:], sample_weight=weights)
        for points in map(sparse.csr_array if layout == "sparse" else np.asarray, (X, X + 1e5, X[:, :3]))
    )
    return (
        _matches(solve, SVC(C=1.3, gamma=0.1, class_weight="balanced", random_state=0), wide)
        and _matches(solve, SVC(gamma=0.1, random_state=0), far)
        and _matches(solve, SVC(kernel="linear", C=20, random_state=0), narrow)
        and _matches(solve, SVC(kernel="sigmoid", gamma=0.07, coef0=-0.3, C=2.1, random_state=0), wide)
        and _matches(solve, SVR(kernel="poly", gamma=0.01, coef0=0.7, C=9.1, tol=1e-6), wide)
        and (layout == "sparse" or _products_match(fold_of(X[:12] + 9, y[:12], X[12:16] + 9)))
    )


def _products_match(fold: Fold) -> bool:
    """Whether matrix products give the solver's own kernel matrix, and estimates within their bound."""
    from foldwise.families.svm import products
    from foldwise.families.svm.matrices import KernelMatrices

    kernel = KernelParameters("rbf", 0.1, 0.0, 3)
    matrices = KernelMatrices(SVMProblem(SVR, fold), [kernel])
    matrix, query, rows = matrices.new_gram(kernel), matrices.queries[0], np.arange(len(fold.y))
    error = products.relative_error(matrix.function, fold.X, 2 * matrix.x_square.max())
    assert error is not None
    products.fill_whole(matrix, error)
    query.fill_estimates(matrix.function, rows)
    dots = np.array([[ddot(one, other) for other in fold.X] for one in fold.X])
    exponents = -kernel.gamma * (np.add.outer(dots.diagonal(), dots.diagonal()) - 2 * dots)
    expected = np.exp(-kernel.gamma * cdist(fold.X, fold.queries[0], "sqeuclidean"))
    is_near = np.allclose(query.kvalues.storage[rows], expected, rtol=error, atol=0)
    return is_near and are_identical(matrix.Q.storage[matrix.Q.slots[rows]], np.exp(exponents).astype(np.float32))


def _matches(solve: Callable[[SVMProblem, SVMParameters], SVMModel], estimator: Any, fold: Fold) -> bool:
    def fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        problem = SVMProblem(group[0].cls, fold)
        yield 0, as_fit(solve(problem, problem.parameters(group[0])), group[0], problem.classes)

    methods = ["predict", "decision_function"] if is_classifier(estimator) else ["predict"]
    return matches_ordinary_fit(fit_group, estimator, fold, methods)


LIBSVM_CALL = Shortcut(
    "the direct call of libsvm",
    libsvm_call_matches,
    cases=((SVC,), (SVR,), (NuSVC,), (NuSVR,)),
    releases=(SKLEARN_RELEASES,),
)
KERNEL = Shortcut(
    "the SVM kernel",
    kernel_matches,
    (("dense",), ("sparse",)),
    kernel="foldwise.families.svm.kernels",
    platforms=("linux x86_64", "darwin x86_64", "win32 AMD64"),  # libsvm rounds differently on arm64
    releases=(SKLEARN_RELEASES,),
)


class SVMRule(Rule):
    estimators = (SVC, SVR, NuSVC, NuSVR)
    shares = "kernel matrices, and the solver's iterations until C first binds"
    thread_safe = True  # calibration alone draws from libsvm's global generator, and it is declined
    shortcuts = (KERNEL, LIBSVM_CALL)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        if callable(blueprint["kernel"]):
            return {}
        changes = dict(_IGNORED_BY.get(blueprint["kernel"], {}))
        if blueprint.cls in (SVR, NuSVR):
            return changes
        if blueprint.get("probability") != _NO_PROBABILITY and warnings_may_raise():
            raise Decline("the settings may draw a warning that is set to raise")
        methods = needs.methods(_CLASSIFIER_METHODS + (_PROBABILITY_METHODS if _calibrates(blueprint) else ()))
        if methods.isdisjoint(_PROBABILITY_METHODS):
            changes["random_state"] = 0
            if "probability" in blueprint:
                changes["probability"] = _NO_PROBABILITY
        if "decision_function" not in methods and not blueprint["break_ties"]:
            changes["decision_function_shape"] = "ovr"
        return changes

    def group(self, blueprint: Blueprint) -> Hashable:
        if callable(blueprint["kernel"]):
            raise Decline("the kernel is a function")
        if _calibrates(blueprint):
            raise Decline("a scorer may read the calibrated probabilities")
        if blueprint["verbose"]:
            raise Decline("verbose asks for libsvm's own output")
        if blueprint.get("break_ties") and blueprint["decision_function_shape"] == "ovo":
            raise Decline("break_ties needs decision_function_shape='ovr'")
        return blueprint.cls, blueprint["kernel"] == "precomputed"

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        problem, members = SVMProblem(group[0].cls, fold), []
        for position, blueprint in enumerate(group):
            try:
                members.append((problem.parameters(blueprint), position))
            except (Decline, ValueError) as error:  # class weights that do not suit this fold
                yield position, error
        with _SolverChoice(problem, [parameters.kernel for parameters, _ in members]) as solvers:
            for parameters, position in sorted(members):
                try:
                    yield position, solvers.fit(group[position], parameters)
                except (Decline, ValueError, Warning) as error:
                    yield position, error


class _SolverChoice(ExitStack):
    """The compiled solver where it applies and repays its loading, and libsvm otherwise. Exit releases its memory."""

    def __init__(self, problem: SVMProblem, kernels: Sequence[KernelParameters]) -> None:
        super().__init__()
        self._problem, self._kernels, self._workspace = problem, kernels, problem.fold.workspace
        self._shared: SharedSolver | None = None
        if reason := _why_libsvm_is_better(problem, kernels):
            self._workspace.skip(KERNEL, Decline(reason))
        self._may_share = reason is None
        self._n_unsolved = len(kernels)
        least_seconds = _LEAST_SHARE_COMPUTED * len(problem.y) ** 2 * problem.seconds_per_kernel_value
        self._ask_for_kernel(len(kernels) * least_seconds, key=None)

    def fit(self, blueprint: Blueprint, parameters: SVMParameters) -> Fit:
        problem = self._problem
        self._n_unsolved -= 1
        if self._shared is not None:
            if self._shared.is_in_range(parameters):
                return as_fit(self._shared.solve(parameters), blueprint, problem.classes)
            self._workspace.skip(KERNEL, Decline("a parameter or the data holds extreme values"))
        if problem.is_sparse:
            fit = problem.fold.fit(blueprint)
        else:
            self._workspace.require(LIBSVM_CALL, problem.cls)
            fit = as_fit(solve_with_libsvm(problem, parameters), blueprint, problem.classes)
        # No formula predicts libsvm's time, but a candidate's first fold tells what its other folds will cost,
        # and roughly what the next candidate will.
        share_to_come = 1 if self._n_unsolved else 1 - 1 / self._workspace.n_folds
        self._ask_for_kernel(_SHARE_SAVED * fit.seconds * share_to_come, blueprint.key)
        return fit

    def _ask_for_kernel(self, seconds_saved: float, key: Hashable) -> None:
        layout = "sparse" if self._problem.is_sparse else "dense"
        if self._may_share and self._workspace.allows(KERNEL, layout, seconds_saved=seconds_saved, key=key):
            from foldwise.families.svm.shared_solver import SharedSolver

            self._may_share = False
            self._shared = SharedSolver(self._problem, self._kernels)
            self.enter_context(self._shared.matrices.reservation)


def _why_libsvm_is_better(problem: SVMProblem, kernels: Sequence[KernelParameters]) -> str | None:
    if problem.cls not in (SVC, SVR) or any(each.kernel == "precomputed" for each in kernels):
        return "it does not cover NuSVC, NuSVR or a precomputed kernel"
    if problem.n_rows_in_budget() < min(len(problem.y), _FEWEST_ROWS_KEPT):
        return "the kernel's cache would take more memory than the budget allows (see FOLDWISE_MEMORY)"
    rows_per_pair = 2 * len(problem.y) / max(problem.n_classes, 2)
    if problem.n_classes > 3 and rows_per_pair**2 * problem.seconds_per_kernel_value < _SECONDS_PER_PAIR:
        return "libsvm is quicker for many classes with few rows each"
    return None


def _calibrates(blueprint: Blueprint) -> bool:
    probability = blueprint.get("probability")
    return bool(probability) and not isinstance(probability, str)
