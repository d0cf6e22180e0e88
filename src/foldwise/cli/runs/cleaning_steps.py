"""The model as it is saved: library steps alone, from a table as pandas reads it to the target's own labels.

The search and `predict` give the winning pipeline typed columns. The step put in front of it here makes the same
columns out of pandas' ones, and raises on a cell for which it cannot.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, LabelEncoder

from foldwise.cli.data.target import Target
from foldwise.cli.models.search_spec import MODEL, PREPARE, SearchSpec
from foldwise.cli.options import DecimalMark, FileOptions
from foldwise.cli.tables.columns import MISSING, NO_VALUE, PANDAS_MISSING, ColumnKind, ColumnSpec
from foldwise.cli.tables.notations import (
    CleaningStep,
    category_steps,
    date_steps,
    each,
    plain_number,
    substitute,
    survive_parsing,
)

_READ, _NAME, _LABEL = "clean cells", "name columns", "label"
CLEANING_STEPS = (_READ, _NAME)
_SHAPE = "newshape" if np.__version__.startswith("2.0.") else "shape"


def with_cleaning(
    winner: Pipeline, spec: SearchSpec, file_options: FileOptions, headers: Mapping[str, str], X: pd.DataFrame
) -> Pipeline:
    """Put the cleaning around a fitted pipeline. `headers` gives each column's name as pandas reads it."""
    numbers = [column.name for column in spec.columns if column.kind is ColumnKind.NUMBER]
    # Where the decimal mark is a comma, pandas takes 1.234 for a fraction.
    commas = [column.name for column in spec.columns if column.notation == DecimalMark.COMMA]
    whole = [name for name in commas if (X[name].dropna() % 1 == 0).all()]
    branches = [
        (whole, _number_steps(file_options, whole=True)),
        ([name for name in numbers if name not in whole], _number_steps(file_options, whole=False)),
        *(
            ([column.name], _text_steps(column, file_options))
            for column in spec.columns
            if column.kind is not ColumnKind.NUMBER
        ),
    ]
    branches = [branch for branch in branches if branch[0]]
    read = ColumnTransformer(
        [
            (f"cells_{number}", _on_cells(steps, len(names)), [headers[name] for name in names])
            for number, (names, steps) in enumerate(branches)
        ]
    )
    read.set_output(transform="default").fit(pd.DataFrame([[""] * X.shape[1]], columns=[headers[name] for name in X]))
    order = [name for names, _ in branches for name in names]
    name = FunctionTransformer(partial(pd.DataFrame, columns=order, dtype=object))
    for branch, encoder in winner[PREPARE].named_transformers_.items():
        if branch.startswith("date_") and _READ not in encoder.named_steps:
            encoder.steps.insert(0, (_READ, FunctionTransformer(partial(pd.to_datetime, format="mixed", utc=True))))
    return Pipeline([(_READ, read), (_NAME, name), winner.steps[0], _labelled(winner, spec.target, X)])


def on_typed_columns(saved: Pipeline) -> Pipeline:
    """Take the pipeline that was searched out of a saved model."""
    model = saved[_LABEL].estimators_[0] if _LABEL in saved.named_steps else saved[MODEL]
    return Pipeline([(PREPARE, saved[PREPARE]), (MODEL, model)])


def _on_cells(steps: Sequence[CleaningStep], n_columns: int) -> Pipeline:
    as_array = partial(np.asarray, dtype=object)
    by_row = [list, as_array, partial(np.reshape, **{_SHAPE: (-1, n_columns)})]
    every_step = [as_array, np.ravel, *steps, *by_row]
    return Pipeline([(f"step_{number}", FunctionTransformer(step)) for number, step in enumerate(every_step)])


def _number_steps(file_options: FileOptions, whole: bool) -> list[CleaningStep]:
    refuse_fractions = [substitute(r".*\.\d*[1-9].*", r"\g<0> (the point separates thousands)")] if whole else []
    return [each(str), _blank(file_options, [*MISSING, *NO_VALUE], "nan"), *refuse_fractions, each(float)]


def _text_steps(column: ColumnSpec, file_options: FileOptions) -> list[CleaningStep]:
    # Where pandas' reading loses a difference, `normalize` is left to raise on every cell that is not text.
    is_lossy = set(file_options.not_missing) & set(PANDAS_MISSING) or not survive_parsing(column.categories)
    steps = [] if is_lossy and column.kind is not ColumnKind.DATE else [each(str)]
    steps += [each(unicodedata.normalize, "NFC"), substitute(r'(?s)^ +"(.*)"$', r"\1"), substitute(r"^\s+|\s+$", "")]
    if column.kind is ColumnKind.DATE:
        return [*steps, _blank(file_options, [*MISSING, *NO_VALUE], ""), *date_steps(column.notation)]
    steps.append(_blank(file_options, MISSING, ""))
    return steps + category_steps(column.categories) if column.kind is ColumnKind.CATEGORY else steps


def _blank(file_options: FileOptions, markers: Sequence[str], replacement: str) -> CleaningStep:
    """Replace the marks of a missing value, also those that pandas has read as numbers."""
    own = [marker.strip() for marker in file_options.missing]
    own += [f"{float(marker)}" for marker in own if re.fullmatch(plain_number(), marker)]
    own += [marker.removesuffix(".0") for marker in own]
    kept = "".join(rf"(?!\s*{re.escape(text)}\s*$)" for text in file_options.not_missing)
    return substitute(rf"^{kept}\s*(?:(?i:{_any_of([*markers, *own])})|{_any_of(PANDAS_MISSING)})\s*\Z", replacement)


def _any_of(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts))


def _labelled(winner: Pipeline, target: Target, X: pd.DataFrame) -> tuple[str, Any]:
    """Give the last step. A `VotingClassifier` of one model is scikit-learn's only way to rename its classes."""
    model = winner[MODEL]
    if all(repr(value) == repr(known) for value, known in zip(target.values, target.classes, strict=True)):
        return MODEL, model
    follows_probabilities = hasattr(model, "predict_proba") and np.array_equal(
        model.classes_[winner.predict_proba(X).argmax(axis=1)], winner.predict(X)
    )
    vote = VotingClassifier([(MODEL, model)], voting="soft" if follows_probabilities else "hard")
    vote.estimators_, vote.le_ = [model], LabelEncoder()
    vote.classes_ = vote.le_.classes_ = np.asarray(target.values)
    return _LABEL, vote
