"""One training run serves every `max_iter`. A warm start could not: it resets the optimiser."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from foldwise.compat.warning import warn_as
from foldwise.families.max_iter import Member, fit_until_converged, require_silence
from foldwise.families.neural_network.training import MixedPrecision, Training
from foldwise.families.self_checks import mirrors, small_fold
from foldwise.families.validation import at_defaults, declining_bad_data, require_numpy
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.utils.blueprint import Blueprint

_ADAM_ONLY = ("beta_1", "beta_2", "epsilon")
_SGD_ONLY = ("learning_rate", "momentum", "nesterovs_momentum", "power_t")
_EPOCHS_ONLY = ("learning_rate_init", "batch_size", "shuffle", "early_stopping", "n_iter_no_change")
_UNREAD = {
    "adam": (*_SGD_ONLY, "max_fun"),
    "sgd": (*_ADAM_ONLY, "max_fun"),
    "lbfgs": (*_ADAM_ONLY, *_SGD_ONLY, *_EPOCHS_ONLY, "validation_fraction"),
}


class PerceptronRule(Rule):
    estimators = (MLPClassifier, MLPRegressor)
    shares = "one training run for all max_iter"
    free = ("max_iter",)

    def needs_seed(self, blueprint: Blueprint) -> bool:
        return True

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        unread = [*_UNREAD[blueprint["solver"]], "warm_start"]
        if not blueprint["early_stopping"]:
            unread.append("validation_fraction")
        if blueprint["learning_rate"] != "invscaling":
            unread.append("power_t")
        return at_defaults(blueprint, unread)

    def group(self, blueprint: Blueprint) -> Hashable:
        require_silence(blueprint)
        return super().group(blueprint)

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        require_numpy()

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        members = list(enumerate(group))
        if group[0]["solver"] == "lbfgs":
            return _fit_whole(members, fold)
        require(_classifier_matches if group[0].cls is MLPClassifier else _regressor_matches, "the training loop")
        return _fit_by_epochs(members, fold)


def _fit_whole(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    def fit(blueprint: Blueprint) -> tuple[Fit, int]:
        fitted = fold.fit(blueprint)
        return replace(fitted, estimator=None), fitted.estimator.n_iter_

    return fit_until_converged(members, fit)


def _fit_by_epochs(members: list[Member], fold: Fold) -> Iterator[tuple[int, Fit]]:
    model, (X, y, fit_params), start = members[0][1].build(), fold.fit_arguments(), perf_counter()
    try:
        with declining_bad_data():
            training = Training(model, X, y, fit_params.get("sample_weight"))
    except MixedPrecision:
        yield from _fit_whole(members, fold)
        return
    seconds = perf_counter() - start
    for position, blueprint in sorted(members, key=lambda member: member[1]["max_iter"]):
        start = perf_counter()
        with declining_bad_data():
            training.run_until(blueprint["max_iter"])
            _warn_as_the_estimator_would(training)
        seconds += perf_counter() - start
        yield position, replace(fold.wrap(model, seconds), estimator=None)


def _warn_as_the_estimator_would(training: Training) -> None:
    # Users filter these warnings by their text, so it is scikit-learn's.
    if training.clips_batch_size:
        message = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        warn_as(MLPClassifier, message)
    if not training.has_converged:
        message = (
            f"Stochastic Optimizer: Maximum iterations ({training.n_epochs}) reached and the optimization "
            "hasn't converged yet."
        )
        warn_as(MLPClassifier, message, ConvergenceWarning)


# The probes stop by themselves within a few epochs, so they compare the losses too.
_PROBED = {
    "batch_size": 16,
    "learning_rate_init": 0.05,
    "tol": 0.05,
    "n_iter_no_change": 1,
    "random_state": 0,
}


def _classifier_matches() -> bool:
    return all(
        mirrors(_fit_by_epochs, MLPClassifier((4, 3), **settings, **_PROBED), small_fold(n), ["predict_proba"])
        for n, settings in ((2, {}), (3, {"solver": "sgd", "early_stopping": True}))
    )


def _regressor_matches() -> bool:
    return all(
        mirrors(_fit_by_epochs, MLPRegressor(hidden_layer_sizes=(4, 3), **settings, **_PROBED), small_fold())
        for settings in ({}, {"solver": "sgd", "early_stopping": True})
    )
