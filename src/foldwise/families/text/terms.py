"""Terms (tokens or n-grams of them) counted per document, numbered in alphabetical order."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from foldwise.families.text.tokens import Tokens, bounds_of
from foldwise.rules import Decline


class TermTable:
    """Which terms each document holds.

    A row depends on its own document alone. Other documents only leave gaps in the numbering, and a
    vocabulary closes those, so test documents may stand beside training documents.
    """

    def __init__(self, tokens: Tokens, sizes: Sequence[int]) -> None:
        terms, bounds, n_terms = _ngrams(tokens, sizes)
        if len(terms) > np.iinfo(np.int32).max:
            raise Decline("the documents hold too many terms for 32-bit indices")
        arrays = np.ones(len(terms), dtype=np.int32), terms.astype(np.int32), bounds.astype(np.int32)
        self._occurrences = csr_array(arrays, shape=(len(bounds) - 1, n_terms))
        self._counts = self._occurrences.tocsc().tocsr()  # sorts each row, in linear time
        self._counts.sum_duplicates()

    @property
    def nbytes(self) -> int:
        return sum(part.data.nbytes * 2 + part.indptr.nbytes for part in (self._occurrences, self._counts))

    def counts(self, rows: np.ndarray) -> csr_array:
        """Each row's terms in alphabetical order, as `transform` stores them."""
        return self._counts[rows]

    def training_counts(self, rows: np.ndarray) -> csr_array:
        """Each row's terms in the order that `rows` first mention them, as `fit_transform` stores them.

        The order decides how later sums round.
        """
        terms = self._by_first_mention(rows)
        renumbered = self._counts[rows].tocsc()[:, terms].tocsr()
        arrays = renumbered.data, terms[renumbered.indices], renumbered.indptr
        return csr_array(arrays, shape=(len(rows), self._counts.shape[1]))

    def _by_first_mention(self, rows: np.ndarray) -> np.ndarray:
        mentions = self._occurrences[rows].indices
        never = len(mentions)
        first = np.full(self._counts.shape[1], never)
        np.minimum.at(first, mentions, np.arange(never))
        return mentions[np.sort(first[first < never])]


def joins_in_order(words: Sequence[object]) -> bool:
    """Whether n-grams of these words, joined by spaces, are as distinct and sort just as their tuples."""
    return all(type(word) is str for word in words) and min("".join(map(str, words)), default="!") > " "


def _ngrams(tokens: Tokens, sizes: Sequence[int]) -> tuple[np.ndarray, np.ndarray, int]:
    """The terms of all documents end to end, each document's bounds in them, and the number of terms."""
    if list(sizes) == [1]:
        return tokens.codes, tokens.bounds, len(tokens.distinct)
    # A document lists its n-grams size by size, so there is one run for each document and size.
    run_lengths = np.maximum(np.diff(tokens.bounds)[:, None] - np.array(sizes) + 1, 0).ravel()
    run_bounds = bounds_of(run_lengths)
    run_shifts = np.repeat(tokens.bounds[:-1], len(sizes)) - run_bounds[:-1]
    starts = np.arange(run_bounds[-1]) + np.repeat(run_shifts, run_lengths)
    widths = np.repeat(np.tile(np.array(sizes, dtype=np.int32), len(tokens.bounds) - 1), run_lengths)
    terms, n_terms = _ranks(_sort_keys(tokens, starts, widths))
    return terms, run_bounds[:: len(sizes)], n_terms


def _sort_keys(tokens: Tokens, starts: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Each n-gram as a number whose digits are its tokens. Zeros pad it, so a prefix sorts first."""
    base = len(tokens.distinct) + 1
    keys, limit = np.zeros(len(starts), dtype=np.int64), 1
    for offset in range(widths.max(initial=0)):
        if limit * base > np.iinfo(np.int64).max:
            keys, limit = _ranks(keys)
        keys *= base
        keys += (tokens.codes.take(starts + offset, mode="clip") + 1) * (offset < widths)
        limit *= base
    return keys


def _ranks(keys: np.ndarray) -> tuple[np.ndarray, int]:
    distinct, ranks = np.unique(keys, return_inverse=True)
    return ranks, len(distinct)
