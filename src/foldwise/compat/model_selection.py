"""scikit-learn's own searches and validation functions, from the modules that `foldwise.patch` leaves alone."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sklearn.model_selection._search import GridSearchCV, RandomizedSearchCV
from sklearn.model_selection._validation import cross_val_score, cross_validate, validation_curve
from sklearn.utils._param_validation import validate_params

__all__ = ["GridSearchCV", "RandomizedSearchCV", "cross_val_score", "cross_validate", "validation_curve"]

_OPTIONS = {"train", "test", "parameters", "fit_params", "scorer", "score_params", "error_score", "return_train_score"}
_FURTHER_OPTIONS = {"verbose", "return_times", "return_estimator"}


class FitCall(NamedTuple):
    """A delayed call of `_fit_and_score`, as the validation functions hand it to `Parallel`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    """The estimator, X and y."""
    options: Mapping[str, Any]

    @property
    def is_understood(self) -> bool:
        """False for a call that a later release has changed."""
        is_same_function = getattr(self.function, "__name__", "") == "_fit_and_score" and len(self.arguments) == 3
        return is_same_function and self.options.keys() - _FURTHER_OPTIONS == _OPTIONS


def validated_like(original: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, behind the checks of the original's arguments."""
    return validate_params(original._skl_parameter_constraints, prefer_skip_nested_validation=False)(function)
