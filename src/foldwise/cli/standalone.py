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

from foldwise.cli.design import MODEL, PREPARE, Design
from foldwise.cli.options import DecimalMark, Reading
from foldwise.cli.tables.columns import MISSING, NO_VALUE, PANDAS_MISSING, Column, Kind
from foldwise.cli.tables.notations import month_first_steps
from foldwise.cli.tables.spellings import Step, category_steps, each, substitute, survive_parsing
from foldwise.cli.target import Target

_READ, _NAME, _LABEL = "read", "name", "label"
_SHAPE = "newshape" if np.__version__.startswith("2.0.") else "shape"


def standalone(
    winner: Pipeline, design: Design, reading: Reading, headers: Mapping[str, str], X: pd.DataFrame
) -> Pipeline:
    """Put the cleaning around a fitted pipeline. `headers` gives each column's name as pandas reads it."""
    numbers = [column.name for column in design.columns if column.kind is Kind.NUMBER]
    # Where the decimal mark is a comma, pandas takes 1.234 for a fraction.
    commas = [column.name for column in design.columns if column.notation == DecimalMark.COMMA]
    whole = [name for name in commas if (X[name].dropna() % 1 == 0).all()]
    branches = [
        (whole, _number_steps(reading, whole=True)),
        ([name for name in numbers if name not in whole], _number_steps(reading, whole=False)),
        *(([column.name], _text_steps(column, reading)) for column in design.columns if column.kind is not Kind.NUMBER),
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
    return Pipeline([(_READ, read), (_NAME, name), winner.steps[0], _labelled(winner, design.target, X)])


def on_typed_columns(saved: Pipeline) -> Pipeline:
    """Take the pipeline that was searched out of a saved model."""
    model = saved[_LABEL].estimators_[0] if _LABEL in saved.named_steps else saved[MODEL]
    return Pipeline([(PREPARE, saved[PREPARE]), (MODEL, model)])


def _on_cells(steps: Sequence[Step], n_columns: int) -> Pipeline:
    as_array = partial(np.asarray, dtype=object)
    by_row = [list, as_array, partial(np.reshape, **{_SHAPE: (-1, n_columns)})]
    every_step = [as_array, np.ravel, *steps, *by_row]
    return Pipeline([(f"step_{number}", FunctionTransformer(step)) for number, step in enumerate(every_step)])


def _number_steps(reading: Reading, whole: bool) -> list[Step]:
    refuse_fractions = [substitute(r".*\.\d*[1-9].*", r"\g<0> (the point separates thousands)")] if whole else []
    return [each(str), _blank(reading, [*MISSING, *NO_VALUE], "nan"), *refuse_fractions, each(float)]


def _text_steps(column: Column, reading: Reading) -> list[Step]:
    # Where pandas' reading loses a difference, `normalize` is left to raise on every cell that is not text.
    is_lossy = set(reading.not_missing) & set(PANDAS_MISSING) or not survive_parsing(column.categories)
    steps = [] if is_lossy and column.kind is not Kind.DATE else [each(str)]
    steps += [each(unicodedata.normalize, "NFC"), substitute(r'(?s)^ +"(.*)"$', r"\1"), substitute(r"^\s+|\s+$", "")]
    if column.kind is Kind.DATE:
        return [*steps, _blank(reading, [*MISSING, *NO_VALUE], ""), *month_first_steps(column.notation)]
    steps.append(_blank(reading, MISSING, ""))
    return steps + category_steps(column.categories) if column.kind is Kind.CATEGORY else steps


def _blank(reading: Reading, markers: Sequence[str], replacement: str) -> Step:
    """Replace the marks of a missing value, also those that pandas has read as numbers."""
    own = [marker.strip() for marker in reading.missing]
    own += [f"{float(marker)}" for marker in own if re.fullmatch(r"[-+]?\d*\.?\d+", marker)]
    own += [marker.removesuffix(".0") for marker in own]
    kept = "".join(rf"(?!\s*{re.escape(text)}\s*$)" for text in reading.not_missing)
    return substitute(rf"^{kept}\s*(?:(?i:{_any_of([*markers, *own])})|{_any_of(PANDAS_MISSING)})\s*\Z", replacement)


def _any_of(texts: Sequence[str]) -> str:
    return "|".join(map(re.escape, texts))


def _labelled(winner: Pipeline, target: Target, X: pd.DataFrame) -> tuple[str, Any]:
    """Give the last step. A vote of one is scikit-learn's only classifier that renames another's classes."""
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
