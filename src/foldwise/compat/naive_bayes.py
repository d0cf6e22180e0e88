"""The private parts of scikit-learn's naive Bayes classifiers that the rule calls."""

from collections.abc import Callable
from typing import Any


def smooth_again(model: Any) -> None:
    """Derive a fitted model's probabilities from its counts, under the parameters that it has now."""
    model._update_feature_log_prob(model._check_alpha())
    model._update_class_log_prior(class_prior=model.class_prior)


def detach_query_check(model: Any) -> Callable[[Any], Any]:
    """Return the fitted model's check of a query. From now on the model takes only checked queries."""
    check = model._check_X
    model._check_X = lambda X: X
    return check
