"""Term tables, kept from fold to fold within a memory budget, and the matrices that vectorizers make of them."""

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

from foldwise.compat.transformers import csr_container
from foldwise.families.common import declining_errors
from foldwise.families.text.terms import Document, TermTable, TokenCache, Tokenise, Tokens, joins_in_order, tokeniser_of
from foldwise.rules import Blueprint, Decline
from foldwise.rules.memory import MemoryAccount, Reservation
from foldwise.utils.identity import value_key

_PREPROCESSING_SETTINGS = ("encoding", "decode_error", "strip_accents", "lowercase", "preprocessor")
_TERM_SETTINGS = (*_PREPROCESSING_SETTINGS, "tokenizer", "token_pattern", "analyzer", "stop_words", "ngram_range")
_SAMPLE_SIZE = 8
_PEAK_BYTES_PER_TERM = 64  # while n-grams are ranked

WEIGHT_SETTINGS = ("norm", "use_idf", "smooth_idf", "sublinear_tf")


@dataclass(frozen=True)
class CountedDocuments:
    """A term table, and the row of each of its documents."""

    table: TermTable
    row_of: dict[Document, int]
    seconds: float

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + sys.getsizeof(self.row_of)

    def rows(self, documents: Sequence[Document]) -> np.ndarray:
        return np.fromiter(map(self.row_of.__getitem__, documents), np.int32, len(documents))


class CorpusCache:
    """Knows documents by their text, so it serves wherever in a pipeline the vectorizer stands."""

    def __init__(self) -> None:
        self._token_caches: dict[Hashable, TokenCache] = {}
        self._tables: dict[Hashable, CountedDocuments] = {}
        self._reservation = Reservation(0)

    def count(
        self, blueprint: Blueprint, parts: Sequence[Sequence[Document]], account: MemoryAccount
    ) -> CountedDocuments:
        """The terms that a vectorizer finds in each document of `parts`."""
        key, memory = terms_key(blueprint), account.available + self._reservation.n_bytes
        counted = self._tables.get(key)
        if counted is None or not all(map(counted.row_of.__contains__, chain(*parts))):
            documents = list(dict.fromkeys(chain(*parts)))
            with declining_errors("the analyser"):
                _check_on_sample(blueprint.build().build_analyzer(), documents, memory)
            counted = self._tables[key] = self._count(blueprint, documents)
            # The newest go first: each fold asks in the same order, so dropping the oldest would never hit.
            while self._nbytes() > memory:
                (self._tables or self._token_caches).popitem()
            self._reservation.n_bytes = 0
            self._reservation = account.reserve(self._nbytes())
        return counted

    def _count(self, blueprint: Blueprint, documents: list[Document]) -> CountedDocuments:
        start = perf_counter()
        table = self._joined_table(blueprint, documents) or TermTable(self._tokens(blueprint, documents), [1])
        return CountedDocuments(table, {text: row for row, text in enumerate(documents)}, perf_counter() - start)

    def _joined_table(self, blueprint: Blueprint, documents: list[Document]) -> TermTable | None:
        """The table from single words or characters, which all stop lists and n-gram ranges share."""
        if blueprint["analyzer"] not in ("word", "char"):
            return None
        tokens = self._tokens(blueprint.replace(stop_words=None, ngram_range=(1, 1)), documents)
        smallest, largest = blueprint["ngram_range"]
        if blueprint["analyzer"] == "word":
            if largest > 1 and not joins_in_order(tokens.distinct):
                return None
            tokens = tokens.without(blueprint.prototype.get_stop_words())
        longest_document = int(np.diff(tokens.bounds).max())
        return TermTable(tokens, range(smallest, max(smallest, min(largest, longest_document)) + 1))

    def _tokens(self, blueprint: Blueprint, documents: list[Document]) -> Tokens:
        key = terms_key(blueprint)
        if key not in self._token_caches:
            self._token_caches[key] = TokenCache(tokeniser_of(blueprint.build()))
        with declining_errors("the analyser"):  # a pattern, an encoding or the user's code, perhaps on a test document
            return self._token_caches[key].tokens(documents)

    def _nbytes(self) -> int:
        return sum(kept.nbytes for store in (self._token_caches, self._tables) for kept in store.values())


def _check_on_sample(analyse: Tokenise, documents: list[Document], memory: int) -> None:
    sample = documents[:: len(documents) // _SAMPLE_SIZE + 1]
    terms, again = ([list(analyse(document)) for document in sample] for _ in range(2))
    if terms != again:
        raise Decline("the analyser gives other terms each time that it reads a document")
    terms_per_character = sum(map(len, terms)) / max(sum(map(len, sample)), 1)
    if terms_per_character * sum(map(len, documents)) * _PEAK_BYTES_PER_TERM > memory:
        raise Decline("the documents' terms do not fit in memory")


def terms_key(blueprint: Blueprint) -> Hashable:
    """Equal for vectorizers, of either class, that find the same terms in a document."""
    return tuple(value_key(blueprint[name]) for name in _TERM_SETTINGS)


class FoldCounts:
    """The counts of all terms on one fold. Only the training rows have a say in a vocabulary."""

    def __init__(self, counted: CountedDocuments, train: Sequence[Document], queries: Sequence[Sequence[Document]]):
        self._train = counted.table.training_counts(counted.rows(train))
        self._queries = [counted.table.counts(counted.rows(query)) for query in queries]
        self._n_documents_with = np.bincount(self._train.indices, minlength=self._train.shape[1])

    def vocabulary(self, blueprint: Blueprint) -> np.ndarray:
        """The terms that a vectorizer keeps, in order. Where there are none, its own fit fails."""
        fewest, most = (self._as_count(blueprint[name]) for name in ("min_df", "max_df"))
        terms = np.flatnonzero((self._n_documents_with >= max(fewest, 1)) & (self._n_documents_with <= most))
        limit = blueprint["max_features"]
        if limit is None or len(terms) <= limit:
            return terms
        totals = np.asarray(_columns(self._train, terms, blueprint).sum(axis=0)).ravel()
        # Ties at the limit fall as NumPy's default sort leaves them, and that depends on the dtype.
        return np.sort(terms[np.argsort(-totals)[:limit]])

    def vectorize(self, blueprint: Blueprint, terms: np.ndarray) -> tuple[Any, Callable[[str, int], Any]]:
        """What `fit_transform` returns, and a `Fit.respond` for `transform`."""
        train = _columns(self._train, terms, blueprint)
        weigh = _weighting(blueprint, train)
        return weigh(train), lambda _, query: weigh(_columns(self._queries[query], terms, blueprint))

    def _as_count(self, frequency: Any) -> Any:
        return frequency if isinstance(frequency, Integral) else frequency * self._train.shape[0]


def _columns(counts: csr_array, terms: np.ndarray, blueprint: Blueprint) -> Any:
    kept = counts[:, terms.astype(np.int32)]
    # The matrix's own `astype` would sort each row.
    values = np.ones(kept.nnz, blueprint["dtype"]) if blueprint["binary"] else kept.data.astype(blueprint["dtype"])
    return csr_container()((values, kept.indices, kept.indptr), shape=kept.shape)


def _weighting(blueprint: Blueprint, train: Any) -> Callable[[Any], Any]:
    if "use_idf" not in blueprint:
        return lambda counts: counts
    weights = TfidfTransformer(**{name: blueprint[name] for name in WEIGHT_SETTINGS}).fit(train)
    return lambda counts: weights.transform(counts, copy=False)
