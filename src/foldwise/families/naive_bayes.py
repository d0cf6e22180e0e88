"""Naive Bayes: fit once, then smooth the counts or variances anew for each candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.utils.validation import check_array

from foldwise.compat.naive_bayes import detach_query_check, smooth_again
from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import NumpyRule, fit_each, sortable_labels
from foldwise.families.self_checks import matches_ordinary_fit, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold
from foldwise.rules.shortcuts import Shortcut
from foldwise.utils.copies import copy_if_needed


def _self_check(is_gaussian: bool) -> bool:
    estimator = GaussianNB(var_smoothing=0.3) if is_gaussian else MultinomialNB(alpha=0.3, class_prior=[0.2, 0.8])
    return matches_ordinary_fit(_fit_group, estimator, small_fold(2), ["predict_proba"])


SMOOTHING = Shortcut(
    "smoothing one naive Bayes fit anew", _self_check, cases=((False,), (True,)), releases=(SKLEARN_RELEASES,)
)


class DiscreteNbRule(NumpyRule):
    estimators: tuple[type, ...] = (MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB)
    shares = "validation and the counts"
    free: tuple[str, ...] = ("alpha", "force_alpha", "fit_prior", "class_prior", "norm")
    shortcuts = (SMOOTHING,)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        fold.workspace.require(SMOOTHING, group[0].cls is GaussianNB)
        return _fit_group(group, fold)


class GaussianNbRule(DiscreteNbRule):
    estimators = (GaussianNB,)
    shares = "validation, and the means and variances"
    free = ("var_smoothing",)


def _fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
    """One fitted model becomes each of the candidates in turn."""
    is_gaussian = group[0].cls is GaussianNB
    plain = group[0].replace(var_smoothing=0.0) if is_gaussian else group[0].replace(alpha=1.0, class_prior=None)
    fitted = replace(fold, y=sortable_labels(fold.y)).fit(plain)
    model, check = fitted.estimator, detach_query_check(fitted.estimator)
    if is_gaussian:
        variances, largest = model.var_, check_array(fold.X).var(axis=0).max()
        if not np.isfinite(largest):
            raise Decline("a feature's variance overflows")
    query = cache(lambda index: check(copy_if_needed(fold.queries[index], False)))

    def fit(blueprint: Blueprint) -> Fit:
        elapsed = fold.workspace.stopwatch()
        if is_gaussian:
            model.var_ = variances.copy()
            model.var_ += blueprint["var_smoothing"] * largest
        else:
            vars(model).update({name: blueprint[name] for name in DiscreteNbRule.free if name in blueprint})
            smooth_again(model)
        return Fit(lambda method, i: getattr(model, method)(query(i)), fitted.seconds + elapsed(), fitted.classes)

    return fit_each(group, fit)


RULES = (DiscreteNbRule(), GaussianNbRule())
