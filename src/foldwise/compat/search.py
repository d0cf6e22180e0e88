"""The private parts of scikit-learn's searches that a drop-in must share with them.

The search classes also inherit `_run_search`, `_select_best_index` and `_check_refit_for_multimetric`.
The tests run scikit-learn's own search tests to check all of these.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from sklearn.base import _fit_context as fit_context
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._split import _CVIterableWrapper as ListOfSplits
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as announce_fit_failures
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import Interval, InvalidParameterError, StrOptions
from sklearn.utils.metaestimators import _safe_split as take_split
from sklearn.utils.validation import _check_method_params as take_params
from sklearn.utils.validation import _num_samples as count_rows

from foldwise.compat.releases import SINCE_1_9

__all__ = [
    "BaseSearchCV",
    "Interval",
    "InvalidParameterError",
    "ListOfSplits",
    "StrOptions",
    "announce_fit_failures",
    "count_rows",
    "fit_context",
    "take_params",
    "take_rows",
    "take_split",
]

INCONSISTENT_SPLITS = f"cv.split and cv.get_n_splits {'return' if SINCE_1_9 else 'returned'} inconsistent results."
"""As callers match it."""


def scorer_of(search: BaseSearchCV) -> Any:
    return search._get_scorers()[0]


def check_inputs(search: BaseSearchCV, cv: Any, X: Any, y: Any, split_params: Mapping[str, Any]) -> None:
    """Run the checks of a search's own kind, and set what they read. Before 1.9, only halving has any."""
    search._checked_cv_orig = cv
    if hasattr(search, "_check_input_parameters"):
        search._check_input_parameters(X=X, y=y, split_params=split_params)


def route_params(search: BaseSearchCV, params: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """Divide the keyword arguments of `fit` among the estimator, the scorer and the splitter."""
    routed = search._get_routed_params_for_fit(params)
    return dict(routed.estimator.fit), dict(routed.scorer.score), dict(routed.splitter.split)


def format_results(
    params: list[Any], n_splits: int, fits: Sequence[Any], extra_columns: Mapping[str, Any], train_scores: bool
) -> dict[str, Any]:
    """`cv_results_`. The method that makes it reads one option of its search, and nothing else."""
    options = SimpleNamespace(return_train_score=train_scores)
    return BaseSearchCV._format_results(options, params, n_splits, fits, extra_columns)
