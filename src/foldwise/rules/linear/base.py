"""What the linear rules have in common."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.utils.validation import validate_data

from foldwise.basics.blueprint import Blueprint
from foldwise.basics.copies import lend
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.inputs import checked_queries, declining_bad_data, require_numpy, sortable_labels
from foldwise.rules.iterations import Member, at_defaults, fit_until_converged, require_silence


class LinearRule(Rule):
    """Takes all of a class's candidates together, since validation can cost as much as a fit."""

    def unread(self, blueprint: Blueprint) -> list[str]:
        """The parameters that a first fit with these settings never reads."""
        raise NotImplementedError

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return at_defaults(blueprint, self.unread(blueprint))

    def needs_seed(self, blueprint: Blueprint) -> bool:
        return "random_state" not in self.unread(blueprint)

    def group(self, blueprint: Blueprint) -> Hashable:
        require_silence(blueprint)
        return blueprint.cls

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()


def fit_on_checked_data(members: Sequence[Member], fold: Fold, dtype: Any) -> Iterator[tuple[int, Fit]]:
    """The estimator's own fits, on data converted once, and none for limits that are never reached."""
    witness = members[0][1].build()
    with declining_bad_data():
        y = sortable_labels(fold.y) if is_classifier(witness) else fold.y
        X, y = validate_data(witness, lend(fold.X, False), y, accept_sparse="csr", dtype=dtype, order="C")
    checked = replace(fold, X=X, y=y)
    queries = checked_queries(witness, fold, accept_sparse=True)

    def fit(blueprint: Blueprint) -> tuple[Fit, Any]:
        with config_context(skip_parameter_validation=True):
            fitted = checked.fit(blueprint)
        model = fitted.estimator
        answering = replace(fitted, respond=lambda method, query: getattr(model, method)(queries(query)))
        return replace(answering, estimator=None), model.n_iter_

    return fit_until_converged(members, fit)
