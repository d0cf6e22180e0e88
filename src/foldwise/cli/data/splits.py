"""Set the test rows aside, and split the others into folds: at random, by group or by time."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection as splitters

from foldwise.cli.data.target import Target
from foldwise.cli.messages import UserError, counted, quoted
from foldwise.cli.options import DataOptions, TaskType


class Folding(StrEnum):
    ROWS = "rows"
    GROUPS = "groups"
    TIME = "time"

    @classmethod
    def of(cls, options: DataOptions) -> "Folding":
        return cls.TIME if options.time else cls.GROUPS if options.groups else cls.ROWS


@dataclass(frozen=True)
class LabelledRows:
    """Features and target, indexed by position in the table. `groups` holds each row's group, or its rank in time."""

    X: pd.DataFrame
    y: pd.Series
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @property
    def fit_params(self) -> dict[str, np.ndarray]:
        return {} if self.groups is None else {"groups": self.groups}

    def take(self, positions: np.ndarray) -> "LabelledRows":
        groups = None if self.groups is None else self.groups[positions]
        return LabelledRows(self.X.iloc[positions], self.y.iloc[positions], groups)


class ChronologicalSplit(splitters.TimeSeriesSplit):
    """Folds in time order that never train on the moment they test. `groups` holds the sorted times."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        moments, ranks = np.unique(groups, return_inverse=True)
        for past, future in super().split(moments):
            yield np.flatnonzero(ranks <= past[-1]), np.flatnonzero(np.isin(ranks, future))


def split_off_test_rows(rows: LabelledRows, options: DataOptions, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions of the development rows, in the order to fold them, and of the sealed rows."""
    positions = np.arange(len(rows))
    _check_enough(rows, options, target)
    if options.time:
        return _seal_latest(np.asarray(rows.groups), options.test_size)
    if options.test_size == 0:
        # The demo keeps its order, which reproduces the published scores.
        order = positions if options.demo else np.random.default_rng(options.seed).permutation(positions)
        return order, positions[:0]
    try:
        if options.groups:
            splitter = splitters.GroupShuffleSplit(1, test_size=options.test_size, random_state=options.seed)
            return next(splitter.split(positions, groups=rows.groups))
        strata = target.encode(rows.y) if target.labels else None
        size, seed = options.test_size, options.seed
        return tuple(splitters.train_test_split(positions, test_size=size, random_state=seed, stratify=strata))
    except ValueError as error:
        raise UserError(
            f"--test-size {options.test_size:g} leaves too few of the {len(rows):,} rows on one side: "
            f"{str(error).rstrip('.')}. Change --test-size."
        ) from error


def _seal_latest(times: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(times, kind="stable")
    n_sealed = int(np.ceil(share * len(order)))
    cut = np.searchsorted(times[order], times[order[-n_sealed]]) if n_sealed else len(order)
    return order[:cut], order[cut:]


def make_splitter(folding: Folding, n_splits: int, target: Target) -> splitters.BaseCrossValidator:
    """Choose the folds. Plain ones need no shuffling, since sealing has shuffled the rows."""
    has_classes = target.task is TaskType.CLASSIFICATION
    if folding is Folding.TIME:
        return ChronologicalSplit(n_splits)
    if folding is Folding.GROUPS:
        return splitters.StratifiedGroupKFold(n_splits) if has_classes else splitters.GroupKFold(n_splits)
    return splitters.StratifiedKFold(n_splits) if has_classes else splitters.KFold(n_splits)


def check_folds(development: LabelledRows, options: DataOptions, target: Target) -> None:
    """Stop before any fit if some fold could not be trained or scored."""
    _check_enough(development, options, target, " once the test rows are sealed")
    if len(target.labels) < 2 or development.groups is None:
        return
    y = target.encode(development.y)
    splitter = make_splitter(Folding.of(options), options.cv, target)
    for number, sides in enumerate(splitter.split(y, y, development.groups), start=1):
        trained, tested = (len(np.unique(y[side])) for side in sides)
        if trained < 2 or (tested < 2 and len(target.labels) == 2):
            raise UserError(
                f"Split by {quoted(options.groups or options.time)}, fold {number} has only one class to train "
                "or to test on. Use fewer folds (--cv), or add rows of the rarer class."
            )


def _check_enough(rows: LabelledRows, options: DataOptions, target: Target, when: str = "") -> None:
    folds = f"too few for {options.cv} folds"
    if target.labels and (counts := rows.y.value_counts().reindex(target.labels, fill_value=0)).min() < options.cv:
        numbers = ", or give --task regression" if isinstance(target.classes[0], int) and len(counts) > 2 else ""
        raise UserError(
            f"The class {quoted(counts.idxmin())} of {quoted(target.name)} has {counted(counts.min(), 'row')}{when}, "
            f"{folds}. Add rows, merge or remove the class, or lower --cv{numbers}."
        )
    if len(rows) < 2 * options.cv:
        raise UserError(f"The table has {counted(len(rows), 'row')}{when}, {folds}. Add rows, or lower --cv.")
    if rows.groups is not None and (count := len(np.unique(rows.groups))) < options.cv + bool(options.time):
        raise UserError(
            f"{quoted(options.groups or options.time)} has {counted(count, 'different value')}{when}, {folds}. "
            "Lower --cv."
        )
