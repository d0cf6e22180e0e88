"""LinearSVC and LinearSVR, whose time goes into liblinear's loops, which candidates cannot share."""

from collections.abc import Iterator, Sequence

import numpy as np
from sklearn.svm import LinearSVC, LinearSVR

from foldwise.families.linear_model.base import CheckedFold, LinearRule
from foldwise.rules.base import Fit
from foldwise.rules.fold import Fold
from foldwise.utils.blueprint import Blueprint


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
        return CheckedFold(group[0], fold, np.float64).fit_each(enumerate(group))
