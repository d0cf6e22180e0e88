"""Documents as numbered tokens, and their terms (tokens or n-grams of them), counted in alphabetical order."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from foldwise.rules import Decline

Document = str | bytes
Tokenise = Callable[[Document], Iterable[Any]]

_PLAIN_WORDS = {
    "analyzer": "word",
    "token_pattern": r"(?u)\b\w\w+\b",
    "tokenizer": None,
    "stop_words": None,
    "ngram_range": (1, 1),
}
_WORD = re.compile(r"\w\w+")  # finds the same words sooner: a greedy run starts and ends at a boundary
_BLANK_ASCII_NON_WORD = {code: chr(code) if re.match(r"\w", chr(code)) else " " for code in range(128)}
_BYTES_PER_ENTRY = 150  # of a dict, with the small objects that it refers to


@dataclass(frozen=True)
class Tokens:
    """The tokens of many documents, end to end."""

    distinct: list[Any]
    """Sorted."""
    codes: np.ndarray
    """Each occurrence, as a position in `distinct`."""
    bounds: np.ndarray
    """Document `i` is `codes[bounds[i] : bounds[i + 1]]`."""

    def without(self, stop_words: Collection[str] | None) -> "Tokens":
        if not stop_words:
            return self
        kept = np.array([token not in stop_words for token in self.distinct], dtype=bool)[self.codes]
        return Tokens(self.distinct, self.codes[kept], bounds_of(kept)[self.bounds])


class TokenCache:
    """Remembers what a tokeniser made of each document."""

    def __init__(self, tokenise: Tokenise) -> None:
        self._tokenise = tokenise
        self._numbers: dict[Any, int] = defaultdict(count().__next__)
        self._documents: dict[Document, array[int]] = {}
        self._text_bytes = 0

    @property
    def nbytes(self) -> int:
        return self._text_bytes + _BYTES_PER_ENTRY * (len(self._numbers) + len(self._documents))

    def tokens(self, documents: Iterable[Document]) -> Tokens:
        sequences = [self._token_numbers(document) for document in documents]
        numbers = np.frombuffer(b"".join(sequences), dtype=np.intc)
        spellings = list(self._numbers)
        used = np.flatnonzero(np.bincount(numbers)).tolist()
        used.sort(key=spellings.__getitem__)
        ranks = np.empty(len(spellings), dtype=np.intc)
        ranks[used] = np.arange(len(used))
        lengths = np.array([len(sequence) for sequence in sequences], dtype=np.int64)
        return Tokens([spellings[number] for number in used], ranks[numbers], bounds_of(lengths))

    def _token_numbers(self, document: Document) -> "array[int]":
        numbers = self._documents.get(document)
        if numbers is None:
            numbers = array("i", [*map(self._numbers.__getitem__, self._tokenise(document))])
            self._documents[document] = numbers
            self._text_bytes += len(document) + numbers.itemsize * len(numbers)
        return numbers


def bounds_of(lengths: np.ndarray) -> np.ndarray:
    """Where each of some runs starts when they are laid end to end, and where the last one stops."""
    return np.concatenate([[0], np.cumsum(lengths)])


def tokeniser_of(vectorizer: Any) -> Tokenise:
    """The vectorizer's analyser, or a quicker equal where that just picks out ordinary words."""
    if any(getattr(vectorizer, name) != value for name, value in _PLAIN_WORDS.items()):
        return vectorizer.build_analyzer()
    decode, preprocess = vectorizer.decode, vectorizer.build_preprocessor()
    return lambda document: _words(preprocess(decode(document)))


def _words(text: str) -> list[str]:
    if not text.isascii():
        return _WORD.findall(text)
    return [word for word in text.translate(_BLANK_ASCII_NON_WORD).split() if len(word) > 1]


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
