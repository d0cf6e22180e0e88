"""One training run serves every `max_iter`. A warm start could not: it resets the optimizer."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor

from foldwise.compat.estimators import warn_as
from foldwise.families.max_iter import fit_until_converged, require_silence
from foldwise.families.neural_network.training import Training
from foldwise.families.self_checks import are_identical, small_fold
from foldwise.families.validation import NumpyRule, at_defaults
from foldwise.rules import Blueprint, Fit, Fold, Needs
from foldwise.rules.shortcuts import Shortcut

_ADAM_ONLY = ("beta_1", "beta_2", "epsilon")
_SGD_ONLY = ("learning_rate", "momentum", "nesterovs_momentum", "power_t")
_EPOCHS_ONLY = ("learning_rate_init", "batch_size", "shuffle", "early_stopping", "n_iter_no_change")
_UNREAD = {
    "adam": (*_SGD_ONLY, "max_fun"),
    "sgd": (*_ADAM_ONLY, "max_fun"),
    "lbfgs": (*_ADAM_ONLY, *_SGD_ONLY, *_EPOCHS_ONLY, "validation_fraction"),
}


def _self_check(cls: type) -> bool:
    """The fits stop by themselves within a few epochs. Each weight and each epoch's loss is compared."""
    quick = {"batch_size": 14, "learning_rate_init": 0.05, "tol": 0.05, "n_iter_no_change": 3, "random_state": 0}
    fitted_values = attrgetter("coefs_", "intercepts_", "loss_curve_")
    for n_classes, settings in ((2, {}), (3, {"solver": "sgd", "early_stopping": True})):
        fold = small_fold(n_classes if cls is MLPClassifier else 0)
        ours = cls(hidden_layer_sizes=(4, 3), alpha=0.3, **quick, **settings)
        theirs = clone(ours).fit(fold.X, fold.y)
        Training(ours, fold).run_until(ours.max_iter)
        if not are_identical(fitted_values(ours), fitted_values(theirs)):
            return False
    return True


TRAINING_LOOP = Shortcut("the MLP training loop", _self_check, cases=((MLPClassifier,), (MLPRegressor,)))


class MlpRule(NumpyRule):
    estimators = (MLPClassifier, MLPRegressor)
    shares = "one training run for all max_iter"
    free = ("max_iter",)
    shortcuts = (TRAINING_LOOP,)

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

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        def fit_ordinarily(blueprint: Blueprint) -> tuple[Fit, int]:
            fitted = fold.fit(blueprint)
            return replace(fitted, estimator=None), fitted.estimator.n_iter_

        if group[0]["solver"] != "lbfgs":
            with fold.workspace.trying(TRAINING_LOOP):
                fold.workspace.require(TRAINING_LOOP, group[0].cls)
                return _fit_by_epochs(group, fold, Training(group[0].build(), fold))
        return fit_until_converged(group, fit_ordinarily)


def _fit_by_epochs(group: Sequence[Blueprint], fold: Fold, training: Training) -> Iterator[tuple[int, Fit]]:
    for position, blueprint in sorted(enumerate(group), key=lambda member: member[1]["max_iter"]):
        training.run_until(blueprint["max_iter"])
        _warn_as_the_estimator_would(training)
        yield position, replace(fold.wrap(training.model, training.seconds), estimator=None)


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
