"""scikit-learn's halving searches, taken from their module so that users need not enable them.

Ours also inherit `_run_search` and `_generate_candidate_params`, and set `_n_samples_orig` for them.
"""

from sklearn.model_selection._search_successive_halving import HalvingGridSearchCV, HalvingRandomSearchCV
from sklearn.model_selection._search_successive_halving import _top_k as best_of_round

from foldwise.compat.releases import SINCE_1_10

__all__ = ["SHOWS_LAST_ROUND_ONLY", "HalvingGridSearchCV", "HalvingRandomSearchCV", "best_of_round"]

SHOWS_LAST_ROUND_ONLY = SINCE_1_10
"""Whether `cv_results_` holds the last round, and `all_cv_results_` the whole table."""
