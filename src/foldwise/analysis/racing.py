"""Which candidates the first few folds already show to be worse than the leader."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtrit

_FEWEST_FOLDS, _FEWEST_ROWS = 2, 50
_UNEQUAL_FOLDS = 1.5  # the largest training set against the smallest
_LEVEL = 0.9
_ROUNDING = 1e-12


def running_order(train_sizes: Sequence[int]) -> list[int]:
    """The folds, the most informative first.

    The first windows of a time series are short, and would drop the models that need more rows.
    Neighbouring folds of sorted rows are alike, so otherwise the order jumps about: 0, 4, 2, 1, 3.
    """
    folds = range(len(train_sizes))
    if max(train_sizes) > _UNEQUAL_FOLDS * min(train_sizes):
        return sorted(folds, key=lambda fold: -train_sizes[fold])
    return sorted(folds, key=lambda fold: f"{fold:032b}"[::-1])


def checkpoints(test_sizes: Sequence[int]) -> Iterator[int]:
    """After how many folds to test: from two folds and 50 rows on, and then whenever a tenth more are in."""
    n_folds = max(int(np.searchsorted(np.cumsum(test_sizes), _FEWEST_ROWS)) + 1, _FEWEST_FOLDS)
    while n_folds < len(test_sizes):
        yield n_folds
        n_folds += max(n_folds // 10, 1)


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
