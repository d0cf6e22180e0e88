"""How a search's folds relate to each other, which decides the statistics that are sound."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn import model_selection as splitters

Kind = Literal["kfold", "repeated", "time", "overlapping", "single", "unknown"]

_PARTITIONS = (
    splitters.KFold,
    splitters.StratifiedKFold,
    splitters.GroupKFold,
    splitters.StratifiedGroupKFold,
    splitters.LeaveOneGroupOut,
)
_REPEATED = (splitters.RepeatedKFold, splitters.RepeatedStratifiedKFold)
_SHUFFLED = (splitters.ShuffleSplit, splitters.StratifiedShuffleSplit, splitters.GroupShuffleSplit)


@dataclass(frozen=True)
class Folds:
    """What is known of the splits. Build it with `from_splits` or `from_splitter`."""

    kind: Kind = "unknown"
    """"kfold" stands for any test sets that share no row, grouped ones too."""
    repeats: int = 1
    test_to_train: float | None = None
    """Test rows for each training row. None means that of plain K-fold."""
    test_rows: float | None = None
    """The mean size of a test set."""
    train_rows: int | None = None
    """The size of the smallest training set."""
    leaks: bool = False
    """Whether a split tests on rows that it trains on."""

    @classmethod
    def from_splits(cls, splits: Sequence[tuple[Any, Any]]) -> "Folds":
        """Read the (train, test) indices themselves, whatever made them."""
        pairs = [(row_positions(train), row_positions(test)) for train, test in splits]
        test_rows = float(np.mean([len(test) for _, test in pairs]))
        train_sizes = [len(train) for train, _ in pairs]
        repeats = _count_repeats([test for _, test in pairs])
        return cls(
            kind=_kind_of(pairs, repeats),
            repeats=repeats or 1,
            test_to_train=test_rows / max(float(np.mean(train_sizes)), 1.0),
            test_rows=test_rows,
            train_rows=min(train_sizes),
            leaks=any(np.isin(test, train).any() for train, test in pairs),
        )

    @classmethod
    def from_splitter(cls, cv: Any, n_splits: int, n_samples: int | None = None) -> "Folds":
        """Go by a search's `cv` argument, where its splits were not kept."""
        if isinstance(cv, splitters.PredefinedSplit):
            cv = list(cv.split())
        if isinstance(cv, (list, tuple)):
            return cls.from_splits(cv)
        folds = _by_class(cv, n_splits)
        if n_splits == 1:
            folds = replace(folds, kind="single")
        if n_samples is None or folds.test_rows is not None:
            return folds
        blocks = n_splits // folds.repeats + (folds.kind == "time")
        return replace(folds, test_rows=n_samples / blocks) if blocks > 1 else folds

    def variance_factor(self, n_splits: int) -> float:
        """Nadeau and Bengio's (2003) factor from the variance of fold scores to that of their mean.

        It exceeds 1 / n_splits because folds share training rows. For K-fold it is a heuristic.
        """
        return 1 / n_splits + (self.test_to_train or 1 / max(n_splits // self.repeats - 1, 1))


def row_positions(rows: Any) -> np.ndarray:
    """One side of a split, which may be a mask."""
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)


def follows_row_order(splits: Sequence[tuple[Any, Any]]) -> bool:
    """Whether the splits take the rows to be in time order: all test after they train or, if several, all before."""
    directions = set()
    for split in splits:
        train, test = map(row_positions, split)
        if not (len(train) and len(test)):
            return False
        directions.add(1 if train.max() < test.min() else -1 if test.max() < train.min() else 0)
        if 0 in directions:
            return False
    return directions == {1} or (directions == {-1} and len(splits) > 1)


def splits_by_time(cv: Any, splits: Sequence[tuple[Any, Any]]) -> bool:
    """One split shows no time order unless it was asked not to shuffle: any validation rows may be stacked last."""
    return (len(splits) > 1 or not getattr(cv, "shuffle", True)) and follows_row_order(splits)


def _are_disjoint(tests: Sequence[np.ndarray]) -> bool:
    return bool(np.diff(np.sort(np.concatenate(tests))).all())


def _count_repeats(tests: Sequence[np.ndarray]) -> int | None:
    """How many times consecutive test sets partition the same rows. None if they do no such thing."""
    if _are_disjoint(tests):
        return 1
    rows = np.concatenate(tests)
    uses = np.bincount(rows - rows.min())
    repeats = int(uses.max())
    size, rest = divmod(len(tests), repeats)
    if rest or size < 2 or uses[uses > 0].min() < repeats:
        return None
    blocks = (tests[start : start + size] for start in range(0, len(tests), size))
    return repeats if all(map(_are_disjoint, blocks)) else None


def _kind_of(pairs: Sequence[tuple[np.ndarray, np.ndarray]], repeats: int | None) -> Kind:
    if len(pairs) == 1:
        return "single"
    if repeats is None:
        return "overlapping"
    if repeats > 1:
        return "repeated"
    # Rows need not be sorted by time: what marks a time series is a fold that no split trains on.
    first_test, last_test = pairs[0][1], pairs[-1][1]
    looks_ahead = np.isin(last_test, pairs[0][0]).any() and np.isin(first_test, pairs[-1][0]).any()
    return "kfold" if looks_ahead else "time"


def _by_class(cv: Any, n_splits: int) -> Folds:
    if cv is None or isinstance(cv, (Integral, *_PARTITIONS)):
        return Folds("kfold")
    if isinstance(cv, splitters.LeaveOneOut):
        return Folds("kfold", test_rows=1, train_rows=n_splits - 1)
    if isinstance(cv, _REPEATED):
        return Folds("repeated", repeats=cv.n_repeats)
    if isinstance(cv, splitters.TimeSeriesSplit):
        return Folds("time", test_to_train=2 / (n_splits + 1), test_rows=cv.test_size)
    if isinstance(cv, _SHUFFLED):
        return Folds("overlapping", test_to_train=_shuffled_ratio(cv))
    if isinstance(cv, (splitters.LeavePOut, splitters.LeavePGroupsOut)):
        return Folds("overlapping")
    return Folds()


def _shuffled_ratio(cv: Any) -> float | None:
    test, train = cv.test_size, cv.train_size
    if test is None and train is None:
        test = 0.2 if isinstance(cv, splitters.GroupShuffleSplit) else 0.1
    if isinstance(test, Integral) or isinstance(train, Integral):
        return test / train if type(test) is type(train) else None
    return (test or 1 - train) / (train or 1 - test)
