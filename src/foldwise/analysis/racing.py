"""Which candidates the first few folds already show to be worse than the leader."""

import numpy as np
from scipy.special import stdtrit

BURN_IN = 2
"""The folds that every candidate is scored on."""

_LEVEL = 0.9
_ROUNDING = 1e-12


def find_worse(scores: np.ndarray, leader: int, margin: float = 0.0) -> np.ndarray:
    """Which rows of a candidates-by-folds table trail the `leader` row by more than `margin`.

    This is a one-sided paired t test at 10%. A few folds say little about a variance, and accuracies
    often differ by the same amount on all of them, so each pair's variance is moderated towards the
    median pair's, which counts as one more fold. The test is repeated after each fold and the leader
    was selected, so 10% is no error rate: a race can drop the candidate that would have won narrowly.
    """
    gaps = scores[leader] - scores
    differs = gaps.any(axis=1)
    if not differs.any():
        return differs
    n_folds, variances = scores.shape[1], gaps.var(axis=1, ddof=1)
    borrowed = int(np.count_nonzero(differs) > 1)
    freedom = n_folds - 1 + borrowed
    moderated = ((n_folds - 1) * variances + borrowed * np.median(variances[differs])) / freedom
    allowance = stdtrit(freedom, _LEVEL) * np.sqrt(moderated / n_folds)
    return gaps.mean(axis=1) > margin + allowance + _ROUNDING * np.abs(scores[leader]).max()
