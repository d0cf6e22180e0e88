"""Set the test rows aside, and split the others into folds: at random, by group, by time or in stretches."""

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
    STRETCHES = "stretches"
    COPIES = "copies"


@dataclass(frozen=True)
class SplitChoice:
    """How rows depend on each other, and so how they are split."""

    folding: Folding = Folding.ROWS
    groups: np.ndarray | None = None
    """Each row's group, or its rank in time."""
    description: str = ""
    reason: str = ""
    """Why it was chosen, unless the user chose it."""
    identifier: str | None = None
    """The column that names the groups. It is no feature."""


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


class KFoldOfGroups(splitters.GroupKFold):
    """Plain or stratified folds of the groups as they come. `StratifiedGroupKFold` is slow on many small groups."""

    def __init__(self, n_splits: int, stratified: bool) -> None:
        super().__init__(n_splits)
        self.stratified = stratified

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        numbers, firsts = _numbered(groups)
        folds = (splitters.StratifiedKFold if self.stratified else splitters.KFold)(self.n_splits)
        for _, tested in folds.split(firsts, np.asarray(y)[firsts]):
            is_tested = np.isin(numbers, tested)
            yield np.flatnonzero(~is_tested), np.flatnonzero(is_tested)


def _numbered(groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """Number the groups as they come, and give the position of each one's first row."""
    numbers = pd.factorize(np.asarray(groups))[0]
    return numbers, np.unique(numbers, return_index=True)[1]


def split_off_test_rows(
    rows: LabelledRows, dependence: SplitChoice, options: DataOptions, target: Target
) -> tuple[np.ndarray, np.ndarray]:
    """Give the positions of the development rows, in the order to fold them, and of the sealed rows.

    Stop, before any fit, if some fold could not be trained or scored.
    """
    _check_enough(rows, dependence, options, target)
    development, sealed = _seal(rows, dependence.folding, options, target)
    _check_folds(rows.take(development), dependence, options, target)
    if dependence.reason and target.labels and rows.y.iloc[sealed].nunique() == 1:
        raise UserError(f"Split {dependence.description}, the sealed rows have only one class. Raise --test-size.")
    return development, sealed


def is_sealed_apart(development: LabelledRows, sealed: LabelledRows, folding: Folding) -> bool:
    """Tell whether the sealed rows are as independent of the others as the folds are of each other."""
    if development.groups is None or sealed.groups is None or not len(sealed):
        return True
    if folding is Folding.TIME:
        return bool(development.groups.max() < sealed.groups.min())
    return not np.isin(sealed.groups, development.groups).any()


def _seal(rows: LabelledRows, folding: Folding, options: DataOptions, target: Target) -> tuple[np.ndarray, np.ndarray]:
    positions, size, seed = np.arange(len(rows)), options.test_size, options.seed
    if folding in (Folding.TIME, Folding.STRETCHES):
        return _seal_latest(np.asarray(rows.groups), size)
    if size == 0:
        # The demo keeps its order, which reproduces the published scores.
        return positions if options.demo else np.random.default_rng(seed).permutation(positions), positions[:0]
    try:
        if folding is Folding.GROUPS:
            splitter = splitters.GroupShuffleSplit(1, test_size=size, random_state=seed)
            return next(splitter.split(positions, groups=rows.groups))
        numbers, firsts = _numbered(positions if rows.groups is None else rows.groups)
        strata = target.encode(rows.y)[firsts] if target.labels else None
        kept, sealed = splitters.train_test_split(numbers[firsts], test_size=size, random_state=seed, stratify=strata)
        by_number = pd.Series(positions, index=numbers)
        return by_number.loc[kept].to_numpy(), by_number.loc[sealed].to_numpy()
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
    if folding in (Folding.STRETCHES, Folding.COPIES):
        return KFoldOfGroups(n_splits, stratified=has_classes and folding is Folding.COPIES)
    if folding is Folding.GROUPS:
        return splitters.StratifiedGroupKFold(n_splits) if has_classes else splitters.GroupKFold(n_splits)
    return splitters.StratifiedKFold(n_splits) if has_classes else splitters.KFold(n_splits)


def _check_folds(development: LabelledRows, dependence: SplitChoice, options: DataOptions, target: Target) -> None:
    _check_enough(development, dependence, options, target, " once the test rows are sealed")
    if len(target.labels) < 2 or development.groups is None:
        return
    y = target.encode(development.y)
    splitter = make_splitter(dependence.folding, options.cv, target)
    for number, sides in enumerate(splitter.split(y, y, development.groups), start=1):
        trained, tested = (len(np.unique(y[side])) for side in sides)
        if trained < 2 or (tested < 2 and len(target.labels) == 2):
            raise UserError(
                f"Split {dependence.description}, fold {number} has only one class to train "
                "or to test on. Use fewer folds (--cv), or add rows of the rarer class."
            )


def _check_enough(
    rows: LabelledRows, dependence: SplitChoice, options: DataOptions, target: Target, when: str = ""
) -> None:
    folds = f"too few for {options.cv} folds"
    # Of several classes, one may be absent from a test fold, if the seal happens to take more than its share.
    fewest = 2 if when and len(target.labels) > 2 else options.cv
    if target.labels and (counts := rows.y.value_counts().reindex(target.labels, fill_value=0)).min() < fewest:
        numbers = ", or give --task regression" if isinstance(target.classes[0], int) and len(counts) > 2 else ""
        raise UserError(
            f"The class {quoted(counts.idxmin())} of {quoted(target.name)} has {counted(counts.min(), 'row')}{when}, "
            f"{folds}. Add rows, merge or remove the class, or lower --cv{numbers}."
        )
    if len(rows) < 2 * options.cv:
        raise UserError(f"The table has {counted(len(rows), 'row')}{when}, {folds}. Add rows, or lower --cv.")
    needed = options.cv + (dependence.folding is Folding.TIME)
    if rows.groups is not None and (count := len(np.unique(rows.groups))) < needed:
        raise UserError(
            f"Split {dependence.description}, there are {counted(count, 'different value')}{when}, {folds}. Lower --cv."
        )
