"""scikit-learn's binding of libsvm, without the checks that its estimators repeat in every call."""

from typing import Any

import numpy as np
from sklearn.svm import SVC, SVR, NuSVC, NuSVR, _libsvm
from sklearn.utils.multiclass import _ovr_decision_function

# Users filter this warning by its text, so it is scikit-learn's.
MAX_ITER_WARNING = (
    "Solver terminated early (max_iter={}).  Consider pre-processing your data with StandardScaler or MinMaxScaler."
)
_TYPE_NUMBERS = {SVC: 0, NuSVC: 1, SVR: 3, NuSVR: 4}
_NO_RESEEDING = -1  # libsvm's generator is global, and another thread may be drawing from it


class LibsvmModel:
    """A fit on validated, dense data. `kernel` and `settings` hold arguments of the binding's `fit`."""

    def __init__(self, cls: type, X: np.ndarray, y: np.ndarray, kernel: dict[str, Any], **settings: Any) -> None:
        self._kind = {"svm_type": _TYPE_NUMBERS[cls], **kernel}
        _libsvm.set_verbosity_wrap(0)
        fitted = _libsvm.fit(X, y, **self._kind, **settings, random_seed=_NO_RESEEDING)
        self._parts = fitted[:7]
        coefficients, intercepts, status = fitted[3], fitted[4], fitted[7]
        self.is_finite = bool(np.isfinite(coefficients).all() and np.isfinite(intercepts).all())
        self.converged = status == 0

    def decision_values(self, X: np.ndarray) -> np.ndarray:
        """A column for each pair of classes, positive for the first; or one of predicted targets."""
        return _libsvm.decision_function(X, *self._parts, **self._kind).reshape(len(X), -1)


def one_versus_rest(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """A column for each class, from those for pairs of classes."""
    return _ovr_decision_function(decisions < 0, -decisions, n_classes)
