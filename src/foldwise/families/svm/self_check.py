"""Both solvers, with all that surrounds them, against the estimators as installed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.svm import SVC, SVR, NuSVC, NuSVR

from foldwise.families.svm.direct import solve_directly
from foldwise.families.svm.problem import Model, Problem, Settings
from foldwise.families.svm.responses import as_fit
from foldwise.families.svm.shared import SharedSolver
from foldwise.jit import loading as kernels
from foldwise.rules.base import Needs
from foldwise.rules.fold import Fold
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.utils.blueprint import Blueprint

_N_TRAIN = 36
_N_FEATURES = 37  # enough for the vectorised part of a BLAS dot product, and for its tail


def _direct_matches(cls: type) -> bool:
    return _agree([cls(random_state=0) if cls in (SVC, NuSVC) else cls()], np.asarray, solve_directly)


# One probe for each class, since a small search should not pay for the others.
DIRECT_MATCHES = {cls: partial(_direct_matches, cls) for cls in (SVC, SVR, NuSVC, NuSVR)}


def shared_matches_on_dense() -> bool:
    return _agree(_varied_estimators(), np.asarray, _shared_solver)


def shared_matches_on_sparse() -> bool:
    return _agree(_varied_estimators(), sparse.csr_array, _shared_solver)


def _varied_estimators() -> list[Any]:
    return [
        SVC(C=1.3, class_weight="balanced", random_state=0),
        SVC(kernel="sigmoid", gamma=0.07, coef0=-0.3, C=2.1, random_state=0),
        SVR(kernel="poly", gamma=0.01, coef0=0.7, C=9.1, tol=1e-6),  # long enough to shrink and revive
    ]


def _shared_solver(problem: Problem, settings: Settings) -> Model:
    compiled = kernels.load_by_old_name("svm", 0.0)
    assert compiled is not None, "only asked once the kernel is loaded"
    return SharedSolver(problem, compiled, [settings.kernel]).solve(settings)


def _agree(
    estimators: Sequence[Any], container: Callable[[Any], Any], solve: Callable[[Problem, Settings], Model]
) -> bool:
    random = np.random.default_rng(0)
    X = random.normal(size=(_N_TRAIN + 8, _N_FEATURES)).clip(min=0)
    train, query = container(X[:_N_TRAIN]), container(X[_N_TRAIN:])
    y, weights = np.arange(_N_TRAIN) % 5 % 3, random.uniform(0.5, 2, _N_TRAIN)
    workspace = Workspace(Needs(None), 1, MemoryAccount(2**20))
    fold = Fold(train, y, (query,), {"sample_weight": weights}, workspace)
    return all(_answers_agree(Blueprint.of(estimator), fold, solve) for estimator in estimators)


def _answers_agree(blueprint: Blueprint, fold: Fold, solve: Callable[[Problem, Settings], Model]) -> bool:
    problem = Problem(blueprint, fold)
    ours = as_fit(solve(problem, problem.settings(blueprint)), blueprint, problem.classes)
    theirs = fold.fit(blueprint)
    methods = ["predict"] if problem.classes is None else ["predict", "decision_function"]
    return all(np.array_equal(ours.respond(method, 0), theirs.respond(method, 0)) for method in methods)
