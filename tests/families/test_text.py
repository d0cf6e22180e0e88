import itertools
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import config_context, get_config
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from transformer_checks import check_transformers, declined_because, variations

from foldwise import GridSearchCV
from foldwise.families.text.rule import TERM_COUNTS
from foldwise.testing import check_rule

WORDS = ["the", "of", "a", "Cat", "cat", "cats", "dog", "dog's", "café", "x_1", "42", "über", "zoo", "ab", "abc"]
WORDS += [f"w{number}" for number in range(60)]


def make_documents(n=40):
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(3, len(WORDS) + 3)
    sizes = rng.integers(0, 25, n)
    return [", ".join(rng.choice(WORDS, size, p=chances / chances.sum())) for size in sizes]


DOCUMENTS = make_documents()
LABELS = np.arange(len(DOCUMENTS)) % 2


def split_at_commas(text):
    return text.split(",")


@pytest.mark.parametrize("vectorizer", [CountVectorizer(), TfidfVectorizer()], ids=repr)
@pytest.mark.parametrize(
    "grid",
    [
        {"min_df": [1, 2, 0.0, 0.15], "max_df": [1.0, 0.5, 9]},
        {"max_features": [1, 17, 1000], "binary": [False, True], "ngram_range": [(1, 1), (1, 2)]},
        {"ngram_range": [(1, 3), (2, 2), (3, 40)], "stop_words": [None, "english", ["cat"]]},
        {"analyzer": ["char", "char_wb"], "ngram_range": [(1, 1), (2, 4)]},
        {"lowercase": [True, False], "strip_accents": [None, "ascii"], "token_pattern": [r"\w+", r"(\w)\w"]},
        {"tokenizer": [str.split, split_at_commas], "token_pattern": [None], "ngram_range": [(1, 1), (1, 2)]},
        {"analyzer": [split_at_commas], "dtype": [np.float32, np.float64], "max_features": [9]},
    ],
    ids=lambda grid: "-".join(grid),
)
def test_matrices_are_identical(vectorizer, grid):
    assert not check_transformers(variations(vectorizer, grid), DOCUMENTS).ordinary


def test_tfidf_settings():
    flags = dict.fromkeys(["use_idf", "smooth_idf", "sublinear_tf"], (True, False))
    vectorizers = variations(TfidfVectorizer(), {"norm": ["l1", None], **flags})
    assert not check_transformers(vectorizers, DOCUMENTS).ordinary


def test_smooth_idf_means_nothing_without_use_idf():
    model = make_pipeline(TfidfVectorizer(use_idf=False), MultinomialNB())
    grid = {"tfidfvectorizer__smooth_idf": [True, False]}
    assert check_rule(model, grid, DOCUMENTS, LABELS, cv=2).shared["TfidfVectorizer"] == 2


def test_counts_feed_a_tfidf_transformer():
    pipeline = make_pipeline(CountVectorizer(), TfidfTransformer())
    grid = {"countvectorizer__min_df": [1, 2], "tfidftransformer__use_idf": [True, False]}
    assert check_transformers(variations(pipeline, grid), DOCUMENTS).shared == {"CountVectorizer": 4}


@pytest.mark.parametrize("container", [np.array, pd.Series, pl.Series, lambda texts: [text.encode() for text in texts]])
def test_containers(container):
    assert not check_transformers([TfidfVectorizer()], container(DOCUMENTS)).ordinary


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="it cannot be configured")
def test_sparse_arrays_where_configured():
    with config_context(sparse_interface="sparray"):
        assert not check_transformers([CountVectorizer(), TfidfVectorizer()], DOCUMENTS).ordinary


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    texts=st.lists(st.text("ab_ \t\x00\x1c-1Éßİ", max_size=20), min_size=4, max_size=8),
    analyzer=st.sampled_from(["word", "char", "char_wb"]),
    pattern=st.sampled_from([r"(?u)\b\w\w+\b", r"[^b]*", r"\S+"]),
    ngram_range=st.sampled_from([(1, 1), (1, 2), (2, 3)]),
)
@pytest.mark.filterwarnings("ignore:The parameter 'token_pattern'")
def test_awkward_text(texts, analyzer, pattern, ngram_range):
    vectorizer = CountVectorizer(analyzer=analyzer, token_pattern=pattern, ngram_range=ngram_range)
    assert not check_transformers([vectorizer], [f"{text} aa bb" for text in texts]).ordinary


@pytest.mark.parametrize("cv", [TimeSeriesSplit(4), ShuffleSplit(4, train_size=9, test_size=5, random_state=0)])
def test_later_folds_may_bring_new_documents(cv):
    assert not check_transformers([TfidfVectorizer(ngram_range=(1, 2))], DOCUMENTS, cv=cv).ordinary


def test_test_rows_teach_nothing():
    """These would change the vocabulary, min_df's and max_features' choices, and the idf, if they counted."""
    hostile = ["aardvark aardvark w7 w7 w7 w7 zoo"] * 30
    cv = PredefinedSplit([-1] * len(DOCUMENTS) + [0] * len(hostile))
    vectorizers = variations(TfidfVectorizer(), {"min_df": [1, 5], "max_df": [1.0, 20], "max_features": [None, 3]})
    assert not check_transformers(vectorizers, DOCUMENTS + hostile, cv=cv).ordinary


def test_each_document_is_tokenised_once():
    readings = Counter()

    def tokenise(text):
        readings[text] += 1
        return text.split()

    grid = {"ngram_range": [(1, 1), (1, 2)], "stop_words": [None, ["cat"]], "min_df": [1, 2]}
    vectorizers = variations(CountVectorizer(tokenizer=tokenise, token_pattern=None), grid)
    check_transformers(vectorizers, DOCUMENTS)
    by_the_check = len(vectorizers) * 3  # it trains on a document once, and queries it on both folds
    typical = np.median([readings[text.lower()] for text in DOCUMENTS])
    assert typical == by_the_check + 1


def test_an_analyser_that_is_not_a_function_of_the_document_gets_ordinary_fits():
    numbers = itertools.count()
    model = make_pipeline(CountVectorizer(analyzer=lambda text: [str(next(numbers))]), MultinomialNB())
    GridSearchCV(model, {"countvectorizer__binary": [True, False]}, cv=2, refit=False).fit(DOCUMENTS, LABELS)
    assert next(numbers) >= 4 * len(DOCUMENTS)


@pytest.mark.parametrize(
    ("vectorizer", "documents", "message"),
    [
        (CountVectorizer(stop_words="english"), ["the of"] * 4, "empty vocabulary"),
        (CountVectorizer(ngram_range=(3, 3)), ["too short"] * 4, "empty vocabulary"),
        (CountVectorizer(), [""] * 4, "empty vocabulary"),
        (CountVectorizer(min_df=5, max_df=2), DOCUMENTS, "max_df corresponds to < documents than min_df"),
        (CountVectorizer(min_df=1000, max_df=2000), DOCUMENTS, "no terms remain"),
        (TfidfVectorizer(), [*DOCUMENTS, np.nan], "np.nan is an invalid document"),
        (TfidfVectorizer(ngram_range=(2, 1)), DOCUMENTS, "Invalid value for ngram_range"),
        (TfidfVectorizer(token_pattern="(a)(b)"), DOCUMENTS, "More than 1 capturing group"),
        (TfidfVectorizer(), [b"\xff\xfe"] * 4, "can't decode"),
    ],
)
def test_errors_stay_errors(vectorizer, documents, message):
    with pytest.raises(ValueError, match=message):
        check_transformers([vectorizer], documents)


@pytest.mark.parametrize(
    ("vectorizer", "message"),
    [
        (CountVectorizer(stop_words=["dog's"]), "stop_words may be inconsistent"),
        (CountVectorizer(analyzer="char", stop_words="english"), "'stop_words' will not be used"),
        (TfidfVectorizer(dtype=np.int64), "'dtype' should be used"),
    ],
)
def test_warnings_stay_warnings(vectorizer, message):
    search = GridSearchCV(make_pipeline(vectorizer, MultinomialNB()), {}, cv=2, refit=False)
    with pytest.warns(UserWarning, match=message):
        search.fit(DOCUMENTS, LABELS)


@pytest.mark.parametrize(
    ("vectorizer", "reason"),
    [
        (CountVectorizer(vocabulary=["cat"]), "vocabulary is given"),
        (CountVectorizer(dtype=np.uint8), "dtype"),
        (CountVectorizer(ngram_range=(0, 1)), "ngram_range"),
    ],
)
def test_declines(vectorizer, reason):
    assert declined_because(check_transformers([vectorizer], DOCUMENTS), reason)


def test_memory_budget():
    vectorizers = variations(CountVectorizer(), {"ngram_range": [(1, 1), (2, 2), (3, 3)], "lowercase": [True, False]})
    assert declined_because(check_transformers(vectorizers, DOCUMENTS, memory=1000), "memory")
    assert not check_transformers(vectorizers, DOCUMENTS, memory=45_000).ordinary  # room for one at a time


def test_a_failed_self_check_means_ordinary_fits(monkeypatch):
    monkeypatch.setitem(TERM_COUNTS.verdicts, (), TERM_COUNTS.mismatch("here"))
    assert check_transformers([CountVectorizer()], DOCUMENTS).ordinary == {"CountVectorizer": 2}


@pytest.mark.filterwarnings("ignore")
def test_search():
    grid = {"tfidfvectorizer__min_df": [1, 2, 500], "tfidfvectorizer__ngram_range": [(1, 1), (1, 2)]}
    model = make_pipeline(TfidfVectorizer(), MultinomialNB())
    work = check_rule(model, grid, pd.Series(DOCUMENTS), LABELS, cv=2, scoring="neg_log_loss", return_train_score=True)
    assert work.shared["TfidfVectorizer"] == 8
