"""Both solvers, with all that surrounds them, against the estimators as installed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.svm import SVC, SVR, NuSVC

from foldwise.families.self_checks import fold_of, matches_ordinary_fit, small_fold
from foldwise.families.svm.model import SVMModel, as_fit, solve_with_libsvm
from foldwise.families.svm.problem import SVMParameters, SVMProblem
from foldwise.rules import Blueprint, Fit, Fold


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
    )


def _matches(solve: Callable[[SVMProblem, SVMParameters], SVMModel], estimator: Any, fold: Fold) -> bool:
    def fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        problem = SVMProblem(group[0].cls, fold)
        yield 0, as_fit(solve(problem, problem.parameters(group[0])), group[0], problem.classes)

    methods = ["predict", "decision_function"] if is_classifier(estimator) else ["predict"]
    return matches_ordinary_fit(fit_group, estimator, fold, methods)
