"""What the linear rules have in common, and the two that need nothing more."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn import config_context
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.svm import LinearSVC, LinearSVR
from sklearn.utils.extmath import softmax

from foldwise.compat.logistic import both_probabilities
from foldwise.families.common import NumpyRule, ValidatedFold, at_defaults, fit_until_converged, require_silence
from foldwise.rules import Blueprint, Fit, Fold, Needs

FLOATS = (np.float64, np.float32)


def linear_fit(coef: np.ndarray, intercept: Any, query: Callable[[int], Any], seconds: float, classes: Any) -> Fit:
    """A linear model's responses to queries that are validated already. `classes` is None for a regressor."""

    def respond(method: str, index: int) -> np.ndarray:
        scores = query(index) @ coef.T + intercept
        if classes is not None and len(classes) == 2:
            scores = scores.ravel()
        if classes is None or method == "decision_function":
            return scores
        if method == "predict":
            return classes.take((scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1))
        probabilities = _probabilities(scores)
        return np.log(probabilities) if method == "predict_log_proba" else probabilities

    return Fit(respond, seconds, classes)


def _probabilities(scores: np.ndarray) -> np.ndarray:
    if scores.ndim == 2:
        return softmax(scores, copy=False)
    return both_probabilities(expit(scores))


def validate_for_solver(blueprint: Blueprint, fold: Fold, dtype: Any = FLOATS) -> ValidatedFold:
    """The data in the layout that the compiled solvers take, so that no fit converts it again."""
    return ValidatedFold(blueprint.build(), fold, {"accept_sparse": "csr"}, accept_sparse="csr", dtype=dtype, order="C")


class LinearRule(NumpyRule):
    """The estimator's own fits, on data that is validated once: that can cost as much as a fit."""

    shares = "validation; a converged fit serves larger max_iter"
    free: tuple[str, ...] = ("max_iter",)
    dtype: Any = FLOATS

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

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit | Exception]]:
        data = validate_for_solver(group[0], fold, self.dtype)
        validated = replace(fold, X=data.X, y=data.y)

        def fit(blueprint: Blueprint) -> tuple[Fit, Any]:
            with config_context(skip_parameter_validation=True):
                fitted = validated.fit(blueprint)
            model, classes = fitted.estimator, fitted.classes
            if classes is not None and blueprint.cls is not SGDClassifier:  # which makes text labels of its own accord
                model.classes_ = classes = data.in_given_dtype(classes)
            plain = linear_fit(model.coef_, model.intercept_, data.query, fitted.seconds, classes)

            def respond(method: str, query: int) -> Any:
                if classes is not None and len(classes) > 1 and method in ("predict", "decision_function"):
                    return plain.respond(method, query)
                return getattr(model, method)(data.query(query))

            return replace(plain, respond=respond), model.n_iter_

        return fit_until_converged(group, fit)


class LinearSvmRule(LinearRule):
    estimators = (LinearSVC, LinearSVR)
    thread_safe = False  # liblinear has one random generator for the whole process
    dtype = np.float64

    def unread(self, blueprint: Blueprint) -> list[str]:
        unread = [] if blueprint["fit_intercept"] else ["intercept_scaling"]
        if blueprint.get("multi_class") == "crammer_singer":
            unread += ["penalty", "loss", "dual"]
        elif not blueprint["dual"] and blueprint.get("penalty", "l2") == "l2":
            unread.append("random_state")
        return unread


class SgdRule(LinearRule):
    estimators = (SGDClassifier, SGDRegressor)
    thread_safe = True

    def unread(self, blueprint: Blueprint) -> list[str]:
        schedule, penalty = blueprint["learning_rate"], blueprint["penalty"]
        is_read = {
            "l1_ratio": penalty == "elasticnet",
            "alpha": penalty is not None or schedule == "optimal",
            "eta0": schedule != "optimal",
            "power_t": schedule == "invscaling" or blueprint["power_t"] < 0,  # a negative one is warned of
            "epsilon": blueprint["loss"] in ("huber", "epsilon_insensitive", "squared_epsilon_insensitive"),
            "validation_fraction": blueprint["early_stopping"],
            "n_iter_no_change": blueprint["tol"] is not None,
            "random_state": blueprint["shuffle"] or blueprint["early_stopping"],
            "warm_start": False,
        }
        return [name for name, read in is_read.items() if not read]
