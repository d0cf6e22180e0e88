"""Documents as sequences of token numbers."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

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
