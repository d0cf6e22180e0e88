"""What the families' rules have in common: validate a fold once, sort out the candidates, and fit each in turn."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from foldwise.compat.estimators import check_sample_weight
from foldwise.rules import Blueprint, Decline, Fit, Fold, Rule
from foldwise.utils.copies import copy_if_needed
from foldwise.utils.identity import default_params

_CHECKS_OF_Y = ("multi_output", "y_numeric")

Member = tuple[int, Blueprint]
"""A candidate's position in its group, and the candidate."""


def group_by(members: Iterable[Member], key: Callable[[Blueprint], Hashable]) -> list[list[Member]]:
    """The members, split into lists of equal `key`."""
    parts = defaultdict(list)
    for member in members:
        parts[key(member[1])].append(member)
    return list(parts.values())


class NumpyRule(Rule):
    """A rule whose arithmetic is NumPy's."""

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        if get_config()["array_api_dispatch"]:
            raise Decline("array API dispatch is on")


def warnings_may_raise() -> bool:
    """Whether a warning, from work that a rule would skip, could make an ordinary fit fail."""
    return any(action == "error" for action, *_ in warnings.filters) or "raise" in np.geterr().values()


@contextmanager
def declining_bad_data() -> Iterator[None]:
    """Leave what the estimator rejects, or warns of under an "error" filter, to the ordinary fits."""
    try:
        yield
    except (ValueError, TypeError, ArithmeticError, Warning) as error:
        raise Decline("the estimator rejects the data or its settings") from error


@contextmanager
def declining_errors(culprit: str) -> Iterator[None]:
    """For the user's own code, which may fail on rows or settings that an ordinary fit never gives it."""
    try:
        yield
    except Decline:
        raise
    except Exception as error:
        raise Decline(f"{culprit} raised {type(error).__name__}") from error


def fit_each(group: Sequence[Blueprint], fit: Callable[[Blueprint], Fit]) -> Iterator[tuple[int, Fit | Exception]]:
    """A candidate for which `fit` raises gets an ordinary fit. If that one works, the error is recorded."""
    for position, blueprint in enumerate(group):
        try:
            yield position, fit(blueprint)
        except Exception as error:
            yield position, error


class ValidatedFold:
    """A fold as the estimator's `fit` has it after `validate_data(**checks)`. Declines what that rejects.

    The estimator is an unfitted one of the rule's own, which learns the features' number and names.
    `query(i)` is `fold.queries[i]`, validated on first use with `query_checks`, by default the same checks.
    """

    def __init__(self, estimator: Any, fold: Fold, query_checks: Mapping[str, Any] | None = None, **checks: Any):
        elapsed = fold.workspace.stopwatch()
        X, y, _ = fold.fit_arguments()
        labels = sortable_labels(y) if is_classifier(estimator) else y
        with declining_bad_data():
            validated = validate_data(estimator, X, labels, **checks)
        self.X: Any = validated if y is None else validated[0]
        self.y: Any = None if y is None else validated[1]
        if query_checks is None:
            query_checks = {name: value for name, value in checks.items() if name not in _CHECKS_OF_Y}
        self.query = checked_queries(estimator, fold, **query_checks)
        self._had_object_labels = labels is not y
        self.seconds = elapsed()

    def encode_labels(self, output: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """A classifier's `classes_` for one column of `y`, and each row's index in them."""
        labels = self.y if self.y.ndim == 1 else self.y[:, output]
        with declining_bad_data():
            check_classification_targets(labels)
            classes, codes = np.unique(labels, return_inverse=True)
        return self.in_given_dtype(classes), codes

    def in_given_dtype(self, labels: np.ndarray) -> np.ndarray:
        """Values of `y` as the user gave them: this undoes `sortable_labels`."""
        return labels.astype(object) if self._had_object_labels else labels


def checked_weights(sample_weight: Any, X: Any, dtype: Any = None) -> np.ndarray | None:
    """A validated copy of the weights, if there are any."""
    if sample_weight is None:
        return None
    with declining_bad_data():
        return check_sample_weight(sample_weight, X, dtype)


def checked_queries(estimator: Any, fold: Fold, **checks: Any) -> Callable[[int], Any]:
    """Gives a query by its number, validated on first use against the data that `estimator` has seen."""
    return cache(
        lambda query: validate_data(estimator, copy_if_needed(fold.queries[query], False), reset=False, **checks)
    )


def sortable_labels(y: Any) -> Any:
    """Labels that are Python strings as a NumPy text array, which classifiers sort many times sooner."""
    if getattr(y, "ndim", None) != 1 or getattr(y.dtype, "kind", None) != "O":
        return y
    labels = np.asarray(y)
    if set(map(type, labels)) != {str}:  # members of a StrEnum, say, must come back as they are
        return y
    text = labels.astype(str)
    return text if (text == labels).all() else y


def at_defaults(blueprint: Blueprint, names: Iterable[str]) -> dict[str, Any]:
    """The changes that put these parameters back to the class's defaults, so that candidates merge."""
    defaults = default_params(blueprint.cls)
    return {name: defaults[name] for name in names if blueprint.get(name) is not defaults.get(name)}


def require_silence(blueprint: Blueprint) -> None:
    if blueprint.get("verbose"):
        raise Decline("verbose asks to see every fit")


def fit_until_converged(
    group: Sequence[Blueprint], fit: Callable[[Blueprint], tuple[Fit, Any]]
) -> Iterator[tuple[int, Fit | Exception]]:
    """Fit by rising `max_iter`. `fit` also returns `n_iter_`: if it stopped by itself, it serves all larger limits."""
    for members in group_by(enumerate(group), lambda blueprint: blueprint.key_without("max_iter")):
        has_converged = False
        for position, blueprint in sorted(members, key=lambda member: member[1]["max_iter"]):
            if not has_converged:
                try:
                    fitted, n_iter = fit(blueprint)
                except Exception as error:
                    yield position, error
                    continue
                # One to spare: newton-cholesky counts one short when it runs out in its fallback solver.
                has_converged = np.max(n_iter) + 1 < blueprint["max_iter"]
            yield position, fitted
