"""The rule for scikit-learn's vectorizers, and its self-check."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from foldwise.compat.releases import SKLEARN_RELEASES
from foldwise.families.common import declining_errors, group_by
from foldwise.families.text.corpus import WEIGHT_SETTINGS, CorpusCache, CountedDocuments, FoldCounts, terms_key
from foldwise.families.text.terms import Document
from foldwise.rules import Blueprint, Decline, Fit, Fold, Needs, Rule
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.shortcuts import Shortcut
from foldwise.rules.workspace import Workspace
from foldwise.utils.identity import value_key

# Narrower types overflow, and SciPy reorders a row while it widens them for a sum.
_DTYPES = (np.int64, np.float64, np.float32, int, float, "int64", "float64", "float32")


def _self_check() -> bool:
    """Whether our matrices are the library's, down to the order within a row."""
    train: list[Document] = ["Zoo, the_end: a zoo of ants", "ants bite the zoo keeper's bees", "Éa bees b zoo"]
    query: list[Document] = ["keeper of new ants, bite bite"]
    for vectorizer in (
        CountVectorizer(ngram_range=(1, 2), stop_words=["the"], max_df=0.9),
        TfidfVectorizer(analyzer="char", ngram_range=(2, 3), max_features=20),
    ):
        blueprint = Blueprint.of(vectorizer)
        counts = FoldCounts(CorpusCache().count(blueprint, [train, query], MemoryAccount(2**20)), train, [query])
        transformed, respond = counts.vectorize(blueprint, counts.vocabulary(blueprint))
        expected = vectorizer.fit_transform(train), vectorizer.transform(query)
        if (_storage(transformed), _storage(respond("transform", 0))) != tuple(map(_storage, expected)):
            return False
    return True


def _storage(matrix: Any) -> tuple[object, ...]:
    arrays = matrix.data, matrix.indices, matrix.indptr
    return type(matrix), matrix.shape, [(array.dtype, array.tobytes()) for array in arrays]


TERM_COUNTS = Shortcut("the shared counting of terms", _self_check, releases=(SKLEARN_RELEASES,))


class VectorizerRule(Rule):
    estimators = (CountVectorizer, TfidfVectorizer)
    shares = "each document's tokens, across folds and settings"
    free = ("min_df", "max_df", "max_features", "binary", *WEIGHT_SETTINGS)
    fit_params = ()
    transforms = True
    shortcuts = (TERM_COUNTS,)

    def canonical(self, blueprint: Blueprint, needs: Needs) -> Mapping[str, Any]:
        return {} if blueprint.get("use_idf", True) else {"smooth_idf": True}

    def group(self, blueprint: Blueprint) -> Hashable:
        if blueprint["input"] != "content":
            raise Decline("the documents are read from files")
        if blueprint["vocabulary"] is not None:
            raise Decline("the vocabulary is given")
        if blueprint["dtype"] not in _DTYPES:
            raise Decline("dtype is not int64, float64 or float32")
        if not _is_ngram_range(blueprint["ngram_range"]):
            raise Decline("ngram_range is not a rising pair of positive integers")
        return blueprint.cls, value_key(blueprint["dtype"])

    def check_data(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        if not isinstance(X, list | tuple) and len(getattr(X, "shape", ())) != 1:
            raise Decline("the documents are not one list or column")

    def fit(self, group: Sequence[Blueprint], fold: Fold) -> Iterator[tuple[int, Fit]]:
        workspace = fold.workspace
        workspace.require(TERM_COUNTS)
        train, *queries = (_documents(part) for part in (fold.X, *fold.queries))
        for members in group_by(enumerate(group), terms_key):
            counted = _count(members[0][1], [train, *queries], workspace)
            elapsed = workspace.stopwatch()
            counts = FoldCounts(counted, train, queries)
            shared_seconds = counted.seconds + elapsed()
            for position, blueprint in members:
                elapsed = workspace.stopwatch()
                if len(terms := counts.vocabulary(blueprint)):
                    transformed, respond = counts.vectorize(blueprint, terms)
                    yield position, Fit(respond, shared_seconds + elapsed(), transformed=transformed)


def _is_ngram_range(value: tuple[Any, ...]) -> bool:
    return len(value) == 2 and all(isinstance(size, Integral) for size in value) and 1 <= value[0] <= value[1]


def _documents(part: Any) -> list[Document]:
    documents = part.tolist() if hasattr(part, "tolist") else list(part)
    if not all(issubclass(kind, str | bytes) for kind in set(map(type, documents))):
        raise Decline("a document is missing or is not text")
    return documents


def _count(blueprint: Blueprint, parts: list[list[Document]], workspace: Workspace) -> CountedDocuments:
    # A vectorizer warns of unused or inconsistent settings before it finds that it has no documents.
    with declining_errors("the analyser"), suppress(ValueError):
        blueprint.build().fit_transform([])
    return workspace.cache(CorpusCache).count(blueprint, parts, workspace.account)
