"""Naive Bayes: count once, then smooth the counts for each candidate."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from sklearn.utils.validation import check_array

from foldwise.compat.naive_bayes import detach_query_check, smooth_again
from foldwise.families.max_iter import Member
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import declining_bad_data, require_numpy, sortable_labels
from foldwise.rules.base import Fit, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.copies import copy_if_needed

_SMOOTHING = ("alpha", "force_alpha", "fit_prior", "class_prior", "norm")


class _NaiveBayesRule(Rule):
    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()


class CountsRule(_NaiveBayesRule):
    estimators = (MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB)
    shares = "validation and the counts"
    free = _SMOOTHING

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(_counts_match, "smoothing shared counts")
        return _fit_counts(list(enumerate(group)), fold)


class GaussianRule(_NaiveBayesRule):
    estimators = (GaussianNB,)
    shares = "validation, and the means and variances"
    free = ("var_smoothing",)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        require(_moments_match, "smoothing shared variances")
        return _fit_moments(list(enumerate(group)), fold)


def _fit_counts(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    with declining_bad_data():
        plain = members[0][1].replace(alpha=1.0, class_prior=None)
        counted = replace(fold, y=sortable_labels(fold.y)).fit(plain)

    def smooth(blueprint: Blueprint) -> None:
        vars(counted.estimator).update({name: blueprint[name] for name in _SMOOTHING if name in blueprint})
        smooth_again(counted.estimator)

    return _smooth_each(members, fold, counted, smooth)


def _fit_moments(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    with declining_bad_data():
        measured = replace(fold, y=sortable_labels(fold.y)).fit(members[0][1].replace(var_smoothing=0.0))
    variances, widest = measured.estimator.var_, check_array(fold.X).var(axis=0).max()
    if not np.isfinite(widest):
        raise Decline("a feature's variance overflows")

    def smooth(blueprint: Blueprint) -> None:
        measured.estimator.var_ = variances.copy()
        measured.estimator.var_ += blueprint["var_smoothing"] * widest

    return _smooth_each(members, fold, measured, smooth)


def _smooth_each(
    members: list[Member], fold: Fold, fitted: Fit, smooth: Callable[[Blueprint], None]
) -> Iterator[tuple[int, Fit]]:
    """Turn one fitted model into each of the candidates in turn."""
    check = detach_query_check(fitted.estimator)
    queries = cache(lambda query: check(copy_if_needed(fold.queries[query], False)))

    def respond(method: str, query: int) -> np.ndarray:
        return getattr(fitted.estimator, method)(queries(query))

    for position, blueprint in members:
        start = perf_counter()
        try:
            smooth(blueprint)
        except Exception:  # priors or alphas of the wrong length, say: the ordinary fit tells the user
            continue
        yield position, Fit(respond, fitted.seconds + perf_counter() - start, fitted.classes)


def _counts_match() -> bool:
    return mirrors(_fit_counts, MultinomialNB(alpha=0.3, class_prior=[0.2, 0.8]), small_fold(2), ["predict_proba"])


def _moments_match() -> bool:
    return mirrors(_fit_moments, GaussianNB(var_smoothing=0.3), small_fold(2), ["predict_proba"])


RULES = (CountsRule(), GaussianRule())
