"""Tokens and term tables, kept from fold to fold within a memory budget."""

import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from threading import Lock
from time import perf_counter
from typing import Any

import numpy as np

from foldwise.families.text.terms import TermTable, joins_in_order
from foldwise.families.text.tokens import Document, Lexicon, Tokens, tokeniser_of
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.identity import value_key

_TOKEN_SETTINGS = (
    "encoding",
    "decode_error",
    "strip_accents",
    "lowercase",
    "preprocessor",
    "tokenizer",
    "token_pattern",
    "analyzer",
)
_TERM_SETTINGS = (*_TOKEN_SETTINGS, "stop_words", "ngram_range")
_SAMPLE_SIZE = 8
_PEAK_BYTES_PER_TERM = 64  # while n-grams are ranked


@dataclass(frozen=True)
class Counted:
    """A term table, and the row of each of its documents."""

    table: TermTable
    row_of: dict[Document, int]
    seconds: float

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + sys.getsizeof(self.row_of)

    def rows(self, documents: Sequence[Document]) -> np.ndarray:
        return np.fromiter(map(self.row_of.__getitem__, documents), np.int32, len(documents))


class Corpus:
    """Knows documents by their text, so it serves wherever in a pipeline the vectorizer stands."""

    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._lock = Lock()
        self._lexicons: dict[Hashable, Lexicon] = {}
        self._tables: dict[Hashable, Counted] = {}

    def count(self, blueprint: Blueprint, parts: Sequence[Sequence[Document]]) -> Counted:
        """The terms that a vectorizer finds in each document of `parts`."""
        key = terms_key(blueprint)
        with self._lock:
            counted = self._tables.get(key)
            if counted is None or not all(map(counted.row_of.__contains__, chain(*parts))):
                counted = self._tables[key] = self._count(blueprint, list(dict.fromkeys(chain(*parts))))
                self._keep_within_budget()
            return counted

    def _count(self, blueprint: Blueprint, documents: list[Document]) -> Counted:
        self._try_on_sample(blueprint.build().build_analyzer(), documents)
        start = perf_counter()
        table = self._joined_table(blueprint, documents) or TermTable(self._tokens(blueprint, documents), [1])
        return Counted(table, {text: row for row, text in enumerate(documents)}, perf_counter() - start)

    def _try_on_sample(self, analyse: Any, documents: list[Document]) -> None:
        sample = documents[:: len(documents) // _SAMPLE_SIZE + 1]
        terms, again = ([list(analyse(document)) for document in sample] for _ in range(2))
        if terms != again:
            raise Decline("the analyser gives other terms each time that it reads a document")
        terms_per_character = sum(map(len, terms)) / max(sum(map(len, sample)), 1)
        if terms_per_character * sum(map(len, documents)) * _PEAK_BYTES_PER_TERM > self._memory:
            raise Decline("the documents' terms do not fit in memory")

    def _joined_table(self, blueprint: Blueprint, documents: list[Document]) -> TermTable | None:
        """The table from single words or characters, which all stop lists and n-gram ranges share."""
        if blueprint["analyzer"] not in ("word", "char"):
            return None
        tokens = self._tokens(blueprint.replace(stop_words=None, ngram_range=(1, 1)), documents)
        smallest, largest = blueprint["ngram_range"]
        if blueprint["analyzer"] == "word":
            if largest > 1 and not joins_in_order(tokens.alphabet):
                return None
            tokens = tokens.without(blueprint.prototype.get_stop_words())
        longest_document = int(np.diff(tokens.bounds).max())
        return TermTable(tokens, range(smallest, max(smallest, min(largest, longest_document)) + 1))

    def _tokens(self, blueprint: Blueprint, documents: list[Document]) -> Tokens:
        key = terms_key(blueprint)
        if key not in self._lexicons:
            self._lexicons[key] = Lexicon(tokeniser_of(blueprint.build()))
        return self._lexicons[key].tokens(documents)

    def _keep_within_budget(self) -> None:
        # The newest go first: each fold asks in the same order, so dropping the oldest would never hit.
        while self._nbytes() > self._memory:
            (self._tables or self._lexicons).popitem()

    def _nbytes(self) -> int:
        lexicons = sum(lexicon.nbytes for lexicon in self._lexicons.values())
        return lexicons + sum(counted.nbytes for counted in self._tables.values())


def terms_key(blueprint: Blueprint) -> Hashable:
    """Equal for vectorizers, of either class, that find the same terms in a document."""
    return tuple(value_key(blueprint[name]) for name in _TERM_SETTINGS)
