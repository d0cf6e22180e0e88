"""The private parts of scikit-learn's linear models, and of SciPy's L-BFGS-B, that the rules call.

Each is looked up when used, so one that has moved fails a probe and spares the other shortcuts.
"""

from collections.abc import Callable
from enum import IntEnum
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize


class Centred(NamedTuple):
    """Training data less its means, and those means."""

    X: Any
    y: np.ndarray
    X_mean: np.ndarray
    y_mean: Any


def checked_weights(sample_weight: Any, X: Any) -> np.ndarray:
    """A private, validated copy of the weights in the dtype of `X`. Ones for None."""
    from sklearn.utils.validation import _check_sample_weight

    return _check_sample_weight(sample_weight, X, dtype=X.dtype, copy=True)


def ridge_classifier_data(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Validated `X`, targets of -1 and 1, and the rows' weights. Sets the estimator's `classes_`."""
    X, _, sample_weight, targets = estimator._prepare_data(X, y, sample_weight, estimator.solver)
    return X, targets, sample_weight


def centre_for_ridge(X: Any, y: Any, sample_weight: Any, fit_intercept: bool) -> Centred:
    """A centred copy of data that is known to be finite."""
    from sklearn.linear_model._base import _preprocess_data

    return Centred(
        *_preprocess_data(
            X,
            y,
            fit_intercept=fit_intercept,
            sample_weight=sample_weight,
            check_input=False,
            rescale_with_sw=False,
        )[:4]
    )


def centre_for_descent(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool, precompute: bool
) -> tuple[Centred, dict[str, Any]]:
    """Centres and weights `X` in place. Also returns what `enet_path` must be told about that."""
    from sklearn.linear_model._base import _pre_fit
    from sklearn.linear_model._coordinate_descent import _set_order

    X, y, X_mean, y_mean, scale, gram, Xy = _pre_fit(
        X, y, None, precompute, fit_intercept=fit_intercept, copy=False, sample_weight=sample_weight
    )
    arguments = {"precompute": gram, "Xy": Xy, "X_offset": X_mean, "X_scale": scale}
    X, y = _set_order(X, y, order="F")
    return Centred(X, y, X_mean, y_mean), arguments | {"sample_weight": sample_weight}


def pointwise_log_loss(n_classes: int) -> Callable[..., None]:
    """The compiled `f(target, scores, weights, losses, slopes)`, which fills the last two arrays."""
    from sklearn._loss._loss import CyHalfBinomialLoss, CyHalfMultinomialLoss

    return (CyHalfBinomialLoss if n_classes == 2 else CyHalfMultinomialLoss)().loss_gradient


def multinomial_objective(X: np.ndarray, codes: np.ndarray, strength: float, point: np.ndarray) -> float:
    """What LogisticRegression minimises for several classes, with an intercept and no weights."""
    from sklearn._loss import HalfMultinomialLoss
    from sklearn.linear_model._linear_loss import LinearModelLoss

    loss = LinearModelLoss(HalfMultinomialLoss(n_classes=int(codes.max()) + 1), fit_intercept=True)
    return float(loss.loss_gradient(point, X, codes.astype(X.dtype), l2_reg_strength=strength)[0])


def warn_unconverged(status: int, message: str, n_iter: int, max_iter: int) -> None:
    """Raise LogisticRegression's own ConvergenceWarning."""
    from sklearn.linear_model._logistic import _LOGISTIC_SOLVER_CONVERGENCE_MSG
    from sklearn.utils.optimize import _check_optimize_result

    result = optimize.OptimizeResult(status=status, message=message, nit=n_iter)
    # It blames its caller, and filters often name a module: so call it as if from the estimator's.
    call = FunctionType(_call.__code__, {"__name__": "sklearn.linear_model._logistic"})
    call(_check_optimize_result, "lbfgs", result, max_iter, _LOGISTIC_SOLVER_CONVERGENCE_MSG)


def _call(function: Any, *arguments: Any) -> None:
    function(*arguments)


class Request(IntEnum):
    """What L-BFGS-B returns for. Any other code means that it has given up."""

    NEW_POINT = 1
    EVALUATE = 3
    CONVERGED = 4


class Lbfgs:
    """SciPy's compiled L-BFGS-B without bounds, from zero, one request at a time."""

    _CORRECTIONS = 10

    def __init__(self, size: int, tol: float, ftol: float, max_line_steps: int) -> None:
        self.point = np.zeros(size)
        self.value = 0.0
        self.gradient = np.zeros(size)
        m = self._CORRECTIONS
        self._task = np.zeros(2, np.int32)
        self._bounds = np.zeros(size), np.zeros(size), np.zeros(size, np.int32)
        work = np.zeros((2 * m + 5) * size + (11 * m + 8) * m), np.zeros(3 * size, np.int32)
        saved = np.zeros(4, np.int32), np.zeros(44, np.int32), np.zeros(29)
        line_search = max_line_steps, np.zeros(2, np.int32)
        self._state = ftol / np.finfo(float).eps, tol, *work, self._task, *saved, *line_search
        self._advance = optimize._lbfgsb.setulb

    def advance(self) -> int:
        """Run until the next `Request`. Answer `EVALUATE` by setting `value` and filling `gradient`."""
        self._advance(self._CORRECTIONS, self.point, *self._bounds, self.value, self.gradient, *self._state)
        return int(self._task[0])

    @property
    def message(self) -> str:
        texts = optimize._lbfgsb_py
        return f"{texts.status_messages[self._task[0]]}: {texts.task_messages[self._task[1]]}"

    @property
    def has_converged(self) -> bool:
        return bool(self._task[0] == Request.CONVERGED)
