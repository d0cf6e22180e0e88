"""The private parts of scikit-learn's searches that a drop-in must share with them.

The search classes also inherit `_get_scorers`, `_get_routed_params_for_fit`, `_check_input_parameters`,
`_run_search`, `_format_results`, `_select_best_index`, `_check_refit_for_multimetric` and
`_init_callback_context`. The tests run scikit-learn's own search tests to check all of these.
"""

from sklearn.base import _fit_context as fit_context
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _warn_or_raise_about_fit_failures as announce_fit_failures
from sklearn.utils import _safe_indexing as take_rows
from sklearn.utils._param_validation import Interval, InvalidParameterError, StrOptions
from sklearn.utils.metaestimators import _safe_split as take_split
from sklearn.utils.validation import _check_method_params as take_params
from sklearn.utils.validation import _num_samples as count_rows

__all__ = [
    "BaseSearchCV",
    "Interval",
    "InvalidParameterError",
    "StrOptions",
    "announce_fit_failures",
    "count_rows",
    "fit_context",
    "take_params",
    "take_rows",
    "take_split",
]
