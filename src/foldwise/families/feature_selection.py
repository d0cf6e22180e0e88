"""Univariate feature selection: the features are scored once for every size of the selection."""

from collections.abc import Iterator, Sequence
from copy import copy

from sklearn.feature_selection import SelectFdr, SelectFpr, SelectFwe, SelectKBest, SelectPercentile

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.compat.transformers import warn_of_selection_size
from foldwise.families.self_checks import are_identical, small_fold
from foldwise.rules import Blueprint, Decline, Fit, Fold, Rule
from foldwise.rules.shortcuts import Shortcut


def _self_check() -> bool:
    """Whether the size is read when transforming, not when fitting."""
    fold, blueprint = small_fold(n_classes=2), Blueprint.of(SelectKBest(k=2))
    _, ours = next(_fit_group([blueprint], fold))
    return are_identical(ours.transformed, fold.fit_transform(blueprint).transformed)


FEATURE_SCORES = Shortcut("reusing the features' scores", _self_check, releases=(SKLEARN_RELEASES,))


class FeatureSelectionRule(Rule):
    """A random `score_func` is called afresh on each fold, and all sizes use that one result."""

    estimators = (SelectKBest, SelectPercentile, SelectFpr, SelectFdr, SelectFwe)
    shares = "the features' scores, for all sizes of the selection"
    free = ("k", "percentile", "alpha")
    fit_params = ()
    transforms = True
    shortcuts = (FEATURE_SCORES,)

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        if len(group) == 1:
            raise Decline("there is only one size of the selection")
        fold.workspace.require(FEATURE_SCORES)
        return _fit_group(group, fold)


def _fit_group(group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
    name = next(name for name in FeatureSelectionRule.free if name in group[0])
    # A score function may sort sparse rows in place, and the selection is then taken from those rows.
    X, y, _ = fold.fit_arguments(group[0].may_write)
    elapsed = fold.workspace.stopwatch()
    scored = (group[0].build(k="all") if name == "k" else group[0].build()).fit(X, y)
    seconds = elapsed()
    for position, blueprint in enumerate(group):
        selector = copy(scored)
        setattr(selector, name, blueprint[name])
        warn_of_selection_size(selector)
        yield position, fold.wrap(selector, seconds, transformed=selector.transform(X))


RULES = (FeatureSelectionRule(),)
