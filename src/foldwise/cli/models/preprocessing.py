"""The step that turns typed columns into numbers. It is part of the model, so it is fitted inside each fold."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from foldwise.cli.tables.columns import PROSE, ColumnKind, ColumnSpec

_MAX_INDICATORS = 50


class Preparation(StrEnum):
    SCALED = "scaled"
    """Standardised numbers and an indicator for each category: for any model."""
    SPARSE = "sparse"
    """The same, but with a weight for every word of a text: for linear models."""
    ORDINAL = "ordinal"
    """Numbers as they are and one code for each category: for trees."""


def make_preprocessor(preparation: Preparation, columns: Sequence[ColumnSpec], seed: int) -> ColumnTransformer:
    """Build the encoders. Types are settled beforehand, so that no fold guesses them anew."""
    names = {kind: [column.name for column in columns if column.kind is kind] for kind in ColumnKind}
    branches: list[tuple[str, Any, Any]] = [
        ("numbers", _numbers(preparation), names[ColumnKind.NUMBER]),
        ("categories", _categories(preparation), names[ColumnKind.CATEGORY]),
    ]
    for position, column in enumerate(columns):
        if column.kind is ColumnKind.DATE:
            branches.append((f"date_{position}", _date(preparation), column.name))
        elif column.kind is ColumnKind.TEXT:
            branches.append((f"text_{position}", _text(preparation, column, seed), column.name))
    keeps_words = preparation is Preparation.SPARSE and bool(names[ColumnKind.TEXT])
    return ColumnTransformer([branch for branch in branches if branch[2]], sparse_threshold=float(keeps_words))


def _numbers(preparation: Preparation) -> Pipeline:
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return make_pipeline(imputer) if preparation is Preparation.ORDINAL else make_pipeline(imputer, StandardScaler())


def _categories(preparation: Preparation) -> OneHotEncoder | OrdinalEncoder:
    if preparation is Preparation.ORDINAL:
        return OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MAX_INDICATORS, sparse_output=False)


def _date(preparation: Preparation) -> Pipeline:
    from skrub import DatetimeEncoder

    periodic = None if preparation is Preparation.ORDINAL else "circular"
    return make_pipeline(DatetimeEncoder(add_weekday=True, periodic_encoding=periodic), _numbers(preparation))


def _text(preparation: Preparation, column: ColumnSpec, seed: int) -> Any:
    from skrub import StringEncoder

    terms = {"analyzer": "word", "ngram_range": (1, 1)}
    if column.notation != PROSE:
        terms = {"analyzer": "char_wb", "ngram_range": (3, 4)}
    if preparation is Preparation.SPARSE:
        return TfidfVectorizer(sublinear_tf=True, max_features=50_000, **terms)
    return StringEncoder(random_state=seed, **terms)
