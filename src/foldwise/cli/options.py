"""What the user asked for, as plain values. Nothing heavy is imported, so that --help is quick."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from foldwise.cli.messages import UserError

DEFAULT_TRIALS = 40


class TaskType(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class SearchMethod(StrEnum):
    GRID = "grid"
    RANDOM = "random"
    HALVING = "halving"
    BAYES = "bayes"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


@dataclass(frozen=True)
class FileOptions:
    """The options that settle how an ambiguous file is read."""

    header: int | None = None
    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()


@dataclass(frozen=True)
class DataOptions:
    """What to predict from which columns, and which rows to seal."""

    file: Path | None = None
    target: str | None = None
    demo: bool = False
    task: TaskType | None = None
    groups: str | None = None
    time: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    category: Sequence[str] = ()
    test_size: float = 0.2
    cv: int = 5
    seed: int = 0


@dataclass(frozen=True)
class SearchOptions:
    """Which candidates to try, and how to judge them."""

    model: Sequence[str] = ()
    search: Path | None = None
    scoring: str | None = None
    method: SearchMethod | None = None
    trials: int | None = None
    race: bool = False
    widen: int = 0
    nested: bool = False


@dataclass(frozen=True)
class RunOptions:
    """Where and for how long the search runs."""

    jobs: int = -1
    scheduler: str | None = None
    budget: float | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        if self.jobs == 0:
            raise UserError("--jobs cannot be 0. Give a number of cores, or leave it out to use them all.")
        if self.budget is not None and not self.budget > 0:
            raise UserError(f"--budget must be a positive number of seconds, not {self.budget:g}.")
