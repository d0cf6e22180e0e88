"""An estimator's answers, from a solver's decision values."""

from functools import cache

import numpy as np

from foldwise.compat.svm import one_versus_rest
from foldwise.families.svm.problem import Model
from foldwise.rules.base import Fit
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint


def as_fit(model: Model, blueprint: Blueprint, classes: np.ndarray | None) -> Fit:
    decide = cache(model.decide)

    def respond(method: str, query: int) -> np.ndarray:
        if method == "predict":
            if classes is None:
                return decide(query).flatten()
            return classes[_winners(decide(query), blueprint, len(classes))]
        if method == "decision_function" and classes is not None:
            return _decision_function(decide(query), blueprint, len(classes))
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
