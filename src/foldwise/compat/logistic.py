"""LogisticRegression's private parts, and how its parameters and arithmetic differ between releases."""

from collections.abc import Callable, Hashable, Mapping
from types import FunctionType
from typing import Any

import numpy as np
import sklearn
from scipy import optimize
from sklearn import linear_model, utils
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.extmath import squared_norm

from foldwise.compat.releases import SINCE_1_7, SINCE_1_8, SINCE_1_9, SINCE_1_10

Params = Mapping[str, Any]

_UNSET = "deprecated"  # the default of a parameter that is on its way out

LBFGS_DTYPES = (np.float64, np.float32) if SINCE_1_9 else (np.float64,)
STRENGTH_NAME = "alpha" if SINCE_1_10 else "C"


def penalty(params: Params) -> str | None:
    """The kind of penalty, by the names of the parameter that releases up to 1.9 have for it."""
    if (given := params.get("penalty", _UNSET)) != _UNSET:
        return given
    if params["C"] == np.inf or (params["C"] == _UNSET and params["alpha"] == 0):
        return None
    return {None: "l2", 0: "l2", 1: "l1"}.get(params["l1_ratio"], "elasticnet")


def implied_l1_ratio(params: Params) -> dict[str, Any]:
    """Where `penalty` overrides `l1_ratio`: the value of it that agrees."""
    if (given := params.get("penalty", _UNSET)) in (_UNSET, "elasticnet"):
        return {}
    return {"l1_ratio": float(given == "l1") if SINCE_1_8 else None}


def is_dual(params: Params) -> bool:
    return params["dual"] not in (False, _UNSET)


def has_two_strengths(params: Params) -> bool:
    return params["C"] != _UNSET and params.get("alpha", 1) != 1


def l2_reg_strength(params: Params, sw_sum: float) -> float:
    """The penalty's factor beside the mean loss."""
    if params["C"] == _UNSET:
        return params["alpha"] / sw_sum
    return 0.0 if penalty(params) is None else 1.0 / (params["C"] * sw_sum)


def has_usual_loss(params: Params, n_classes: int) -> bool:
    """Binomial for two classes and multinomial for more. Up to 1.7, `multi_class` could ask for the other."""
    return params.get("multi_class") != ("multinomial" if n_classes == 2 else "ovr")


def settings_warned_of(params: Params) -> Hashable:
    """A key that is equal where `fit` gives the same warnings about its settings, and empty if it gives none."""
    ignores_C = penalty(params) is None and params["C"] != 1
    if SINCE_1_10:
        settings = *(params[name] != _UNSET for name in ("C", "dual", "intercept_scaling")), params["l1_ratio"] != 0
    elif SINCE_1_8:
        given = params["penalty"] != _UNSET, params["l1_ratio"] != 0, params["n_jobs"] is not None
        settings = *given, ignores_C and not SINCE_1_9
    else:
        is_unread = params["l1_ratio"] is not None and params["penalty"] != "elasticnet"
        settings = params["multi_class"] != _UNSET, is_unread, params["n_jobs"] == 0, ignores_C
    worded_by = ("penalty", "l1_ratio", "multi_class", "n_jobs")
    return (*settings, ignores_C, *map(params.get, worded_by)) if any(settings) else ()


def warn_of_settings(estimator: Any, n_classes: int) -> None:
    """Let the estimator word its own warnings, in a fit that has converged before it starts."""
    if not SINCE_1_8 and estimator.n_jobs:  # it would start workers
        estimator.set_params(n_jobs=None)
    y = np.arange(min(n_classes, 3))
    estimator.set_params(class_weight=None, tol=1.0).fit(np.zeros((len(y), 1)), y)


def class_weights(class_weight: Any, classes: np.ndarray, y: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """Up to 1.6, "balanced" counts the rows and ignores their weights."""
    weighted = {"sample_weight": sample_weight} if SINCE_1_7 else {}
    return compute_class_weight(class_weight, classes=classes, y=y, **weighted)


def sum_of_squares(coefs: np.ndarray, n_outputs: int) -> Any:
    """Of coefficients listed feature by feature. From 1.10 on, scikit-learn adds them up class by class."""
    return squared_norm(coefs.reshape(-1, n_outputs).T) if SINCE_1_10 and n_outputs > 1 else coefs @ coefs


def fitted_model(point: np.ndarray, n_outputs: int, fit_intercept: bool, dtype: Any) -> tuple[np.ndarray, Any]:
    """`coef_` and `intercept_` from the solver's last point, laid out in memory as the estimator's are."""
    if SINCE_1_10 and fit_intercept and n_outputs > 1:
        coefs, intercepts = np.split(point, [-n_outputs])
        point = np.concatenate([coefs, intercepts - intercepts.mean()])
    table = point.reshape(-1, n_outputs).T.astype(dtype, order="K" if SINCE_1_9 else "C")
    return (table[:, :-1], table[:, -1]) if fit_intercept else (table, 0.0)


def both_probabilities(positive: np.ndarray) -> np.ndarray:
    columns = [1 - positive, positive]
    return np.stack(columns, axis=1) if SINCE_1_9 else np.vstack(columns).T


def _log_loss(n_classes: int) -> Any:
    return (
        sklearn._loss.HalfBinomialLoss() if n_classes == 2 else sklearn._loss.HalfMultinomialLoss(n_classes=n_classes)
    )


def pointwise_log_loss(n_classes: int) -> Callable[..., None]:
    """The compiled `f(y, raw_prediction, sample_weight, loss_out, gradient_out)`."""
    return _log_loss(n_classes).closs.loss_gradient


def logistic_objective(n_classes: int) -> Callable[..., tuple[float, np.ndarray]]:
    """LogisticRegression's own function of the coefficients, which gives the value and the gradient."""
    return linear_model._linear_loss.LinearModelLoss(_log_loss(n_classes), fit_intercept=True).loss_gradient


def warn_unconverged(result: optimize.OptimizeResult, max_iter: int) -> None:
    """Raise LogisticRegression's own ConvergenceWarning, if the result calls for one."""
    # It blames its caller, and filters often name a module: so call it as if from the estimator's.
    call = FunctionType(_call.__code__, {"__name__": "sklearn.linear_model._logistic"})
    advice = linear_model._logistic._LOGISTIC_SOLVER_CONVERGENCE_MSG
    call(utils.optimize._check_optimize_result, "lbfgs", result, max_iter, advice)


def _call(function: Any, *arguments: Any) -> None:
    function(*arguments)
