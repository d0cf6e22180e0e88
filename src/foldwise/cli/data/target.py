"""The column to predict: its task, its labels, and the metric that suits it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import get_scorer_names

from foldwise.cli.messages import UserError, counted, listed, quoted, say, suggestion
from foldwise.cli.options import DataOptions, TaskType
from foldwise.cli.tables.columns import ColumnKind, ColumnReader, ColumnSpec
from foldwise.search.config import METRIC_ABBREVIATIONS

MAX_CLASSES = 200
_RARE_ROWS = 0.1  # the largest share that is left out for its classes
_POSITIVE_LABELS = ("1", "yes", "y", "true", "positive")
NEED_A_POSITIVE_CLASS = ("f1", "precision", "recall", "jaccard", "average_precision", "neg_brier_score")


@dataclass(frozen=True)
class Target:
    """`labels` are the classes as the file spells them, and `classes` the same as the model knows them."""

    name: str
    task: TaskType
    labels: Sequence[str] = ()
    classes: Sequence[Any] = ()

    @property
    def values(self) -> list[Any]:
        """The labels with the type that pandas gives them, unless that would change how one is written."""
        if sorted(label.lower() for label in self.labels) == ["false", "true"]:
            return [label.lower() == "true" for label in self.labels]
        if _are_whole(self.labels):
            return [int(float(label)) for label in self.labels]
        if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9]|\.0)?", label) for label in self.labels):
            return [float(label) for label in self.labels]
        return list(self.labels)

    def encode(self, values: pd.Series) -> np.ndarray:
        if self.task is TaskType.REGRESSION:
            return values.to_numpy(float)
        return np.asarray(self.classes)[pd.Index(self.labels).get_indexer(values)]

    def decode(self, predictions: np.ndarray) -> np.ndarray:
        if self.task is TaskType.REGRESSION:
            return predictions
        return np.asarray(self.labels, dtype=object)[pd.Index(self.classes).get_indexer(predictions)]

    def numbered(self, values: pd.Series) -> "Target":
        """Number the classes from 0, as some models and metrics need. Of two, 1 is a yes or else the rarer."""
        labels = list(self.labels)
        if len(labels) == 2:
            counts = values.value_counts()
            labels.sort(key=lambda label: (label.lower() in _POSITIVE_LABELS, -counts[label]))
            say(f"The positive class is {quoted(labels[1])}.")
        return replace(self, labels=labels, classes=list(range(len(labels))))


def has_target(reader: ColumnReader, cells: pd.Series) -> np.ndarray:
    """Mark the rows that have a target, and say how many do not."""
    name = str(cells.name)
    given = reader.valued(name, reader.unit(name)) if reader.kind(name) is ColumnKind.NUMBER else reader.filled(name)
    if given.empty:
        raise UserError(f"The target {quoted(name)} has no values.")
    lacking = cells.drop(given.index)
    if len(lacking):
        marks = [mark for mark in lacking.unique() if mark]
        how = f", marked {listed(marks)}" if marks else ""
        say(f"Left out {counted(len(lacking), 'row')} without a target{how} (line {listed(lacking.index, 5)}).")
    return cells.index.isin(given.index)


def has_common_class(y: pd.Series, target: Target, options: DataOptions) -> np.ndarray:
    """Mark all rows but the few whose class is too rare to be in every fold, and say which those are."""
    counts = y.value_counts()
    rare = counts[np.ceil(counts * (1 - options.test_size)) < options.cv]
    if not target.labels or rare.empty or len(counts) - len(rare) < 2 or rare.sum() > _RARE_ROWS * len(y):
        return np.full(len(y), True)
    say(
        f"Left out {counted(rare.sum(), 'row')} of classes too rare for {options.cv} folds: {listed(rare.index)}. "
        "The model will never predict those; a lower --cv needs fewer rows."
    )
    return ~y.isin(rare.index).to_numpy()


def read_target(reader: ColumnReader, name: str, task: TaskType | None) -> tuple[Target, pd.Series]:
    """Read the target's values, as numbers or as labels, and infer the task unless it is given."""
    if (task or _infer_task(reader, name)) is TaskType.REGRESSION:
        if not reader.filled(name).str.contains(r"\d").any():
            examples = listed(reader.filled(name).unique(), 3)
            raise UserError(f"Regression needs numbers, and {quoted(name)} holds {examples}. Leave out --task.")
        values = reader.read(ColumnSpec(name, ColumnKind.NUMBER, unit=reader.unit(name)))
        if values.nunique() < 2:
            raise UserError(f"The target {quoted(name)} is {values.iloc[0]:g} in every row: nothing to predict.")
        return Target(name, TaskType.REGRESSION), values
    column = reader.as_category(name)
    return _classes(name, list(column.categories)), reader.read(column)


def _infer_task(reader: ColumnReader, name: str) -> TaskType:
    counts = reader.filled(name).value_counts()
    if len(counts) <= 2 or reader.kind(name) is not ColumnKind.NUMBER:
        return TaskType.CLASSIFICATION
    if counts.index.str.fullmatch(r"\d+[A-Za-z]").all():  # 1A to 12A are labels, not amperes
        return TaskType.CLASSIFICATION
    is_whole = counts.index.str.fullmatch(r"[-+]?\d+([.,]0)?|\D.*|\d+\D+").all()
    # A scale of many steps with rare ends is better served as a number.
    is_few = len(counts) <= 5 or (len(counts) <= 10 and counts.min() >= 10)
    return TaskType.CLASSIFICATION if is_whole and is_few else TaskType.REGRESSION


def _are_whole(labels: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(0|-?[1-9][0-9]{0,15})(\.0)?", label) for label in labels)


def _classes(name: str, labels: list[str]) -> Target:
    if len(labels) < 2:
        raise UserError(f"The target {quoted(name)} has only one class, {listed(labels)}; it needs at least two.")
    if len(labels) > MAX_CLASSES:
        raise UserError(
            f"The target {quoted(name)} has {len(labels):,} different values, past the limit of {MAX_CLASSES} "
            "classes. Check --target or, if these are numbers, give --task regression."
        )
    if _are_whole(labels):
        labels.sort(key=float)
        return Target(name, TaskType.CLASSIFICATION, labels, [int(float(label)) for label in labels])
    target = Target(name, TaskType.CLASSIFICATION, labels, labels)
    # The saved model gives truth values and fractions by their position.
    return target if target.values == labels else replace(target, classes=list(range(len(labels))))


def choose_scoring(wanted: str | None, target: Target) -> str:
    """Give scikit-learn's name for the metric, checked against the task."""
    if wanted is None:
        if target.task is TaskType.REGRESSION:
            return "neg_root_mean_squared_error"
        return "roc_auc" if len(target.labels) == 2 else "balanced_accuracy"
    names = {short: name for name in get_scorer_names() for short in (name.removeprefix("neg_"), name)}
    names |= METRIC_ABBREVIATIONS
    if (scoring := names.get(wanted.lower())) is None:
        raise UserError(f"There is no metric {quoted(wanted)}. {suggestion(wanted, names)}")
    measures_numbers = bool(re.search("error|deviance|variance|^r2$", scoring))
    if measures_numbers != (target.task is TaskType.REGRESSION):
        raise UserError(f"The metric {scoring} does not measure {target.task}. Change --scoring, or set --task.")
    if len(target.labels) > 2 and scoring in ("roc_auc", "f1", "precision", "recall", "jaccard"):
        instead = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
        raise UserError(f"The metric {scoring} is for two classes, not {len(target.labels)}. Use --scoring {instead}.")
    return scoring
