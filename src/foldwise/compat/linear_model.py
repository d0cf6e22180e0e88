"""The private parts of scikit-learn's linear models, and of SciPy's L-BFGS-B, that the rules call.

Each is looked up when used, so one that has moved fails its self-check and spares the other shortcuts.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from sklearn import linear_model

from foldwise.compat.releases import SINCE_1_8


class Centred(NamedTuple):
    """Training data less its means, and those means."""

    X: Any
    y: np.ndarray
    X_mean: np.ndarray
    y_mean: Any

    def intercept(self, coef: np.ndarray) -> Any:
        return self.y_mean - self.X_mean @ coef.T


def centre_for_ridge(X: Any, y: Any, sample_weight: Any, fit_intercept: bool) -> Centred:
    """A centred copy of data that is known to be finite."""
    options = {"sample_weight": sample_weight, "check_input": False} | ({"rescale_with_sw": False} if SINCE_1_8 else {})
    return Centred(*linear_model._base._preprocess_data(X, y, fit_intercept=fit_intercept, **options)[:4])


def centre_for_descent(
    X: Any, y: Any, sample_weight: Any, fit_intercept: bool, precompute: bool
) -> tuple[Centred, dict[str, Any]]:
    """Centres and weights `X` in place. Also returns what `enet_path` must be told about that."""
    X, y, X_mean, y_mean, scale, gram, Xy = linear_model._base._pre_fit(
        X, y, None, precompute, fit_intercept=fit_intercept, copy=False, sample_weight=sample_weight
    )
    arguments = {"precompute": gram, "Xy": Xy, "X_offset": X_mean, "X_scale": scale}
    X, y = linear_model._coordinate_descent._set_order(X, y, order="F")
    return Centred(X, y, X_mean, y_mean), arguments | {"sample_weight": sample_weight}


class LbfgsTask(IntEnum):
    """What L-BFGS-B returns for. Any other code means that it has given up."""

    NEW_POINT = 1
    EVALUATE = 3
    CONVERGED = 4


class Lbfgs:
    """SciPy's compiled L-BFGS-B without bounds, from zero, one task at a time."""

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
        """Run until the next `LbfgsTask`. Answer `EVALUATE` by setting `value` and filling `gradient`."""
        self._advance(self._CORRECTIONS, self.point, *self._bounds, self.value, self.gradient, *self._state)
        return int(self._task[0])

    def status(self) -> tuple[int, str]:
        """The status and message that `minimize` gives, once the solver has stopped by itself."""
        if self._task[0] == LbfgsTask.CONVERGED:
            return 0, ""
        texts = optimize._lbfgsb_py
        return 2, f"{texts.status_messages[self._task[0]]}: {texts.task_messages[self._task[1]]}"
