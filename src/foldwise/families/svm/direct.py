"""One call of libsvm for each candidate, for what the compiled solver does not take."""

from time import perf_counter

import numpy as np

from foldwise.compat.svm import LibsvmModel
from foldwise.families.svm.problem import Model, Problem, Settings
from foldwise.rules.refusals import Decline


def solve_directly(problem: Problem, settings: Settings) -> Model:
    """For dense data."""
    if settings.kernel.kernel == "precomputed" and problem.X.shape[0] != problem.X.shape[1]:
        raise Decline("the precomputed kernel is not square")
    arguments = settings.course._asdict() | {
        "C": settings.C,
        "cache_size": settings.cache_size,
        "class_weight": np.array(settings.class_weight),
        "sample_weight": problem.sample_weight,
    }
    start = perf_counter()
    model = LibsvmModel(problem.cls, problem.X, problem.y, settings.kernel._asdict(), arguments)
    if not model.is_finite:
        raise Decline("the solution is not finite")
    return Model(lambda query: model.decide(problem.queries[query]), model.converged, perf_counter() - start)
