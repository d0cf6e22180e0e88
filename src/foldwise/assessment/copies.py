"""Test rows that have a copy among the training rows, where chance does not explain it.

Equal rows are no leak in themselves: a table of a few coarse columns is full of them, and so are fresh rows.
There each half of a row also turns up in many different rows. So a row counts as copied only if its two halves
are too rare for a second row to have had both by chance, and no row has its features with another target.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.assessment.row_hashes import hash_halves
from foldwise.compat.search import take_rows

_MOST_DISTINCT_ROWS = 20_000
_MOST_TWINS_BY_CHANCE = 0.05
_FEWEST_COPIED_ROWS = 5
_NOTABLE_SHARE, _NOTABLE_SHARE_OF_A_CLASS = 0.2, 0.5


def find_copies(X: Any, labels: Any, hashes: np.ndarray, splits: Sequence[tuple[Any, Any]]) -> tuple[float, Any] | None:
    """A notable share of copied test rows, and the class in which it is found (None for all rows), if there is one.

    `labels` is None unless the target has classes. On a large table, the share is that of a sample.
    """
    ordered = np.sort(hashes)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    if len(hashes) - len(distinct) < _FEWEST_COPIED_ROWS:
        return None
    rows = np.flatnonzero(hashes <= distinct[:_MOST_DISTINCT_ROWS][-1])  # takes a row's copies with it
    _, first, codes, sizes = np.unique(hashes[rows], return_index=True, return_inverse=True, return_counts=True)
    examples = take_rows(X.tocsr() if sparse.issparse(X) else X, rows[first])
    is_copied = (sizes > 1) & _is_too_rare_to_recur(*hash_halves(examples), len(distinct))
    if np.count_nonzero(is_copied) < _FEWEST_COPIED_ROWS:
        return None
    n_tests, n_leaks = np.zeros((2, len(rows)))
    for split in splits:
        sides = np.zeros((2, len(hashes)), dtype=bool)
        sides[0, split[0]] = sides[1, split[1]] = True
        trains, tests = sides[:, rows]
        n_tests += tests
        n_leaks += tests & (is_copied & (np.bincount(codes[trains], minlength=len(sizes)) > 0))[codes]
    if (share := n_leaks.sum() / max(n_tests.sum(), 1)) >= _NOTABLE_SHARE:
        return float(share), None
    return None if labels is None else _in_one_class(np.asarray(labels)[rows], n_tests, n_leaks)


def _is_too_rare_to_recur(left: np.ndarray, right: np.ndarray, n_distinct: int) -> np.ndarray:
    """For each of a sample of distinct rows, given the hashes of its halves."""
    expected_twins = n_distinct * _frequency(left) * _frequency(right) / len(left) ** 2
    return (expected_twins <= _MOST_TWINS_BY_CHANCE) & (_frequency(left + right) == 1)


def _frequency(values: np.ndarray) -> np.ndarray:
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[codes].astype(float)


def _in_one_class(labels: np.ndarray, n_tests: np.ndarray, n_leaks: np.ndarray) -> tuple[float, Any] | None:
    """Oversampling a rare class copies few rows, but those on which the score rests."""
    classes, codes = np.unique(labels, return_inverse=True)
    shares = np.bincount(codes, n_leaks) / np.maximum(np.bincount(codes, n_tests), 1)
    shares[np.bincount(codes, n_leaks > 0) < 2 * _FEWEST_COPIED_ROWS] = 0
    worst = shares.argmax()
    return (float(shares[worst]), classes.tolist()[worst]) if shares[worst] >= _NOTABLE_SHARE_OF_A_CLASS else None
