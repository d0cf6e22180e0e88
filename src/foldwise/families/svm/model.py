"""A solved problem, from libsvm or from the compiled solver, and the estimator's answers that follow from it."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from foldwise.compat.estimators import warn_as
from foldwise.compat.svm import MAX_ITER_WARNING, LibsvmModel, one_versus_rest
from foldwise.families.svm.problem import SVMParameters, SVMProblem
from foldwise.rules import Blueprint, Decline, Fit


class SVMModel(NamedTuple):
    decision_values: Callable[[int], np.ndarray]
    """For a query's number: a column for each pair of classes, or one of predicted targets."""
    converged: bool
    seconds: float


def solve_with_libsvm(problem: SVMProblem, parameters: SVMParameters) -> SVMModel:
    """For dense data."""
    if parameters.kernel.kernel == "precomputed" and problem.X.shape[0] != problem.X.shape[1]:
        raise Decline("the precomputed kernel is not square")
    options = parameters.solver._asdict() | {"C": parameters.C, "cache_size": parameters.cache_size}
    weights = {"class_weight": np.array(parameters.class_weight), "sample_weight": problem.sample_weight}
    elapsed = problem.fold.workspace.stopwatch()
    model = LibsvmModel(problem.cls, problem.X, problem.y, parameters.kernel._asdict(), **options, **weights)
    if not model.is_finite:
        raise Decline("the solution is not finite")
    return SVMModel(lambda query: model.decision_values(problem.queries[query]), model.converged, elapsed())


def as_fit(model: SVMModel, blueprint: Blueprint, classes: np.ndarray | None) -> Fit:
    if not model.converged:
        warn_as(blueprint.cls, MAX_ITER_WARNING.format(blueprint["max_iter"]), ConvergenceWarning)
    decision_values = cache(model.decision_values)

    def respond(method: str, query: int) -> np.ndarray:
        if method == "predict" and classes is None:
            return decision_values(query).flatten()
        if method == "predict" and classes is not None:
            return classes[_winners(decision_values(query), blueprint, len(classes))]
        if method == "decision_function" and classes is not None:
            return _decision_function(decision_values(query), blueprint, len(classes))
        raise Decline(f"{method} needs an ordinary fit")

    return Fit(respond, model.seconds, classes)


def _decision_function(decisions: np.ndarray, blueprint: Blueprint, n_classes: int) -> np.ndarray:
    if n_classes == 2:
        return -decisions[:, 0]
    if blueprint["decision_function_shape"] == "ovo":
        return decisions.copy()
    return one_versus_rest(decisions, n_classes)


def _winners(decisions: np.ndarray, blueprint: Blueprint, n_classes: int) -> np.ndarray:
    first_wins = decisions > 0
    if n_classes == 2:
        return np.where(first_wins[:, 0], 0, 1)
    if blueprint["break_ties"]:
        return one_versus_rest(decisions, n_classes).argmax(axis=1)
    # Pairs come in the order of the upper triangle. Among equal counts, the first class wins.
    cells = np.where(first_wins, *np.triu_indices(n_classes, 1)) + n_classes * np.arange(len(decisions))[:, None]
    return np.bincount(cells.ravel(), minlength=len(cells) * n_classes).reshape(-1, n_classes).argmax(axis=1)
