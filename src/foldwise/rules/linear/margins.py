"""LinearSVC, LinearSVR and SGD, whose time goes into compiled loops that candidates cannot share."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.svm import LinearSVC, LinearSVR

from foldwise.basics.blueprint import Blueprint
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.rules.linear.base import LinearRule, fit_on_checked_data

_LOSSES_WITH_EPSILON = ("huber", "epsilon_insensitive", "squared_epsilon_insensitive")


class LinearSvmRule(LinearRule):
    estimators = (LinearSVC, LinearSVR)
    shares = "validation; a converged fit serves larger max_iter"
    thread_safe = False  # liblinear has one random generator for the whole process

    def unread(self, blueprint: Blueprint) -> list[str]:
        unread = [] if blueprint["fit_intercept"] else ["intercept_scaling"]
        if blueprint.get("multi_class") == "crammer_singer":
            unread += ["penalty", "loss", "dual"]
        elif not blueprint["dual"] and blueprint.get("penalty", "l2") == "l2":
            unread.append("random_state")
        return unread

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        return fit_on_checked_data(list(enumerate(group)), fold, np.float64)


class SgdRule(LinearRule):
    estimators = (SGDClassifier, SGDRegressor)
    shares = "validation; a converged fit serves larger max_iter"
    thread_safe = True

    def unread(self, blueprint: Blueprint) -> list[str]:
        schedule, penalty = blueprint["learning_rate"], blueprint["penalty"]
        is_read = {
            "l1_ratio": penalty == "elasticnet",
            "alpha": penalty is not None or schedule == "optimal",
            "eta0": schedule != "optimal",
            "power_t": schedule == "invscaling" or blueprint["power_t"] < 0,  # a negative one is warned of
            "epsilon": blueprint["loss"] in _LOSSES_WITH_EPSILON,
            "validation_fraction": blueprint["early_stopping"],
            "n_iter_no_change": blueprint["tol"] is not None,
            "random_state": blueprint["shuffle"] or blueprint["early_stopping"],
            "warm_start": False,
        }
        return [name for name, read in is_read.items() if not read]

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        return fit_on_checked_data(list(enumerate(group)), fold, [np.float64, np.float32])
