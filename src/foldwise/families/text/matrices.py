"""What a vectorizer returns on one fold, worked out from a term table."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config
from sklearn.feature_extraction.text import TfidfTransformer

from foldwise.families.text.corpus import CountedDocuments
from foldwise.families.text.tokens import Document
from foldwise.rules import Blueprint

WEIGHT_SETTINGS = ("norm", "use_idf", "smooth_idf", "sublinear_tf")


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
    container = csr_array if get_config()["sparse_interface"] == "sparray" else csr_matrix
    return container((values, kept.indices, kept.indptr), shape=kept.shape)


def _weighting(blueprint: Blueprint, train: Any) -> Callable[[Any], Any]:
    if "use_idf" not in blueprint:
        return lambda counts: counts
    weights = TfidfTransformer(**{name: blueprint[name] for name in WEIGHT_SETTINGS}).fit(train)
    return lambda counts: weights.transform(counts, copy=False)
