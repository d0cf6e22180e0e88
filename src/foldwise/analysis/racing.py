"""Which candidates the first few folds already show to be worse than the leader."""

import numpy as np
from scipy.special import stdtrit

BURN_IN = 3
"""The folds that every candidate is scored on."""

_LEVEL = 0.95
_BORROWED_FOLDS = 2
_ROUNDING = 1e-12


def find_worse(scores: np.ndarray, leader: int, margin: float = 0.0) -> np.ndarray:
    """Which rows of a candidates-by-folds table trail the `leader` row by more than `margin`.

    This is a one-sided paired t test at 5%. Three folds say little about a variance, and accuracies
    often differ by the same amount on all three, so each pair's variance is moderated towards the
    median pair's, after Smyth (2004). The test is repeated after each fold and the leader was
    selected, so 5% is no error rate: a race can drop the candidate that would have won narrowly.
    """
    gaps = scores[leader] - scores
    differs = gaps.any(axis=1)
    if not differs.any():
        return differs
    n_folds, variances = scores.shape[1], gaps.var(axis=1, ddof=1)
    freedom = n_folds - 1 + _BORROWED_FOLDS
    moderated = ((n_folds - 1) * variances + _BORROWED_FOLDS * np.median(variances[differs])) / freedom
    allowance = stdtrit(freedom, _LEVEL) * np.sqrt(moderated / n_folds)
    return gaps.mean(axis=1) > margin + allowance + _ROUNDING * np.abs(scores[leader]).max()
