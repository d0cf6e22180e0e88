"""The rule for scikit-learn's vectorizers, and its probe."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from numbers import Integral
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from foldwise.families.text.corpus import Corpus, Counted, terms_key
from foldwise.families.text.matrices import WEIGHT_SETTINGS, FoldCounts
from foldwise.families.text.tokens import Document
from foldwise.rules.base import Fit, Needs, Rule
from foldwise.rules.fold import Fold
from foldwise.rules.probes import require
from foldwise.rules.refusals import Decline
from foldwise.utils.blueprint import Blueprint
from foldwise.utils.identity import value_key

# Narrower types overflow, and SciPy reorders a row while it widens them for a sum.
_DTYPES = (np.int64, np.float64, np.float32, int, float, "int64", "float64", "float32")


class VectorizerRule(Rule):
    estimators = (CountVectorizer, TfidfVectorizer)
    shares = "each document's tokens, across folds and settings"
    free = ("min_df", "max_df", "max_features", "binary", *WEIGHT_SETTINGS)
    fit_params = ()
    transforms = True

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
        require(vectorizers_match, "foldwise's counting of terms")
        train, *queries = (_documents(part) for part in (fold.X, *fold.queries))
        corpus = fold.workspace.memo.setdefault(Corpus, Corpus(fold.workspace.memory))
        alike: dict[Hashable, dict[int, Blueprint]] = defaultdict(dict)
        for position, blueprint in enumerate(group):
            alike[terms_key(blueprint)][position] = blueprint
        for members in alike.values():
            counted = _count(corpus, next(iter(members.values())), [train, *queries])
            yield from _fit_alike(members, counted, train, queries)


def _is_ngram_range(value: tuple[Any, ...]) -> bool:
    return len(value) == 2 and all(isinstance(size, Integral) for size in value) and 1 <= value[0] <= value[1]


def _documents(part: Any) -> list[Document]:
    documents = part.tolist() if hasattr(part, "tolist") else list(part)
    if not all(issubclass(kind, str | bytes) for kind in set(map(type, documents))):
        raise Decline("a document is missing or is not text")
    return documents


def _count(corpus: Corpus, blueprint: Blueprint, parts: list[list[Document]]) -> Counted:
    try:
        _warn_of_settings(blueprint)
        return corpus.count(blueprint, parts)
    except Decline:
        raise
    except Exception as error:  # from a pattern, an encoding or the user's code: the ordinary fit reports it
        raise Decline(f"the analyser raised {type(error).__name__}") from error


def _warn_of_settings(blueprint: Blueprint) -> None:
    """A vectorizer warns of unused or inconsistent settings before it finds that it has no documents."""
    with suppress(ValueError):
        blueprint.build().fit_transform([])


def _fit_alike(
    members: Mapping[int, Blueprint], counted: Counted, train: list[Document], queries: list[list[Document]]
) -> Iterator[tuple[int, Fit]]:
    start = perf_counter()
    counts = FoldCounts(counted, train, queries)
    shared_seconds = counted.seconds + perf_counter() - start
    for position, blueprint in members.items():
        start = perf_counter()
        terms = counts.vocabulary(blueprint)
        if len(terms):
            transformed, respond = counts.vectorize(blueprint, terms)
            seconds = shared_seconds + perf_counter() - start
            yield position, Fit(respond, seconds, transformed=transformed)


def vectorizers_match() -> bool:
    """Whether our matrices are the library's, down to the order within a row."""
    train: list[Document] = ["Zoo, the_end: a zoo of ants", "ants bite the zoo keeper's bees", "Éa bees b zoo"]
    query: list[Document] = ["keeper of new ants, bite bite"]
    corpus = Corpus(memory=2**20)
    for vectorizer in (
        CountVectorizer(ngram_range=(1, 2), stop_words=["the"], max_df=0.9),
        TfidfVectorizer(analyzer="char", ngram_range=(2, 3), max_features=20),
    ):
        blueprint = Blueprint.of(vectorizer)
        counts = FoldCounts(corpus.count(blueprint, [train, query]), train, [query])
        transformed, respond = counts.vectorize(blueprint, counts.vocabulary(blueprint))
        expected = vectorizer.fit_transform(train), vectorizer.transform(query)
        if not all(map(_stored_alike, (transformed, respond("transform", 0)), expected)):
            return False
    return True


def _stored_alike(ours: Any, theirs: Any) -> bool:
    def storage(matrix: Any) -> tuple[Any, ...]:
        arrays = matrix.data, matrix.indices, matrix.indptr
        return type(matrix), matrix.shape, [(array.dtype, array.tobytes()) for array in arrays]

    return storage(ours) == storage(theirs)
