"""The options of the commands, with their help. Nothing heavy is imported, so that --help is quick."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from foldwise.cli.messages import UserError

DEFAULT_TRIALS = 40
_DATA, _SEARCH, RUN, _FILE = "The data", "The search", "The run", "Ambiguous files"


def option(panel: str, help: str, metavar: str, **settings: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, **settings)


def flag(panel: str, help: str, name: str) -> Any:
    return typer.Option(name, help=help, metavar=" ", rich_help_panel=panel)


class TaskType(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"


class SearchMethod(StrEnum):
    GRID = "grid"
    RANDOM = "random"
    HALVING = "halving"
    BAYES = "bayes"


class SplitMethod(StrEnum):
    RANDOM = "random"
    STRETCHES = "stretches"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"


@dataclass(frozen=True)
class FileOptions:
    """The options that settle how an ambiguous file is read."""

    header: Annotated[int | None, option(_FILE, "The line of column names; 0 for none.", "LINE", min=0)] = None
    skip: Annotated[Sequence[str], option(_FILE, "Lines to leave out, such as 2 or 2,170.", "LINES")] = ()
    sheet: Annotated[str | None, option(_FILE, "The workbook's sheet. Default: the longest.", "NAME")] = None
    delimiter: Annotated[str | None, option(_FILE, "What separates cells, or 'tab'.", "CHAR")] = None
    encoding: Annotated[str | None, option(_FILE, "The text's encoding, such as cp1251.", "NAME")] = None
    decimal: Annotated[DecimalMark | None, option(_FILE, "The decimal mark: point or comma.", "MARK")] = None
    dates: Annotated[DateOrder | None, option(_FILE, "day-first or month-first.", "ORDER")] = None
    missing: Annotated[Sequence[str], option(_FILE, "A further text that means no value.", "TEXT")] = ()
    not_missing: Annotated[Sequence[str], option(_FILE, "A text, such as NA, that is a value.", "TEXT")] = ()


@dataclass(frozen=True)
class DataOptions:
    """What to predict from which columns, and which rows to seal."""

    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="CSV, TSV, gzip, Parquet, xlsx or ARFF; - for standard input.")
    ] = None
    target: Annotated[str | None, option(_DATA, "The column to predict.", "COLUMN")] = None
    demo: Annotated[bool, flag(_DATA, "Tune an SVM on the bundled breast cancer data.", "--demo")] = False
    task: Annotated[TaskType | None, option(_DATA, "classification or regression. Default: inferred.", "KIND")] = None
    groups: Annotated[str | None, option(_DATA, "Keep rows with one value of it together.", "COLUMN")] = None
    time: Annotated[str | None, option(_DATA, "Train on earlier rows, test on later ones.", "COLUMN")] = None
    split: Annotated[SplitMethod | None, option(_DATA, "random or stretches. Default: as the rows need.", "HOW")] = None
    drop: Annotated[Sequence[str], option(_DATA, "Leave a column out. Repeatable.", "COLUMN")] = ()
    keep: Annotated[Sequence[str], option(_DATA, "Use a column that looks like an ID.", "COLUMN")] = ()
    category: Annotated[Sequence[str], option(_DATA, "Read a column as categories.", "COLUMN")] = ()
    test_size: Annotated[float, option(_DATA, "The share of rows to seal.", "SHARE", min=0, max=0.9)] = 0.2
    cv: Annotated[int, option(_SEARCH, "The number of folds.", "N", min=2, max=100)] = 5
    seed: Annotated[int, option(_SEARCH, "Seeds every random step.", "N", min=0, max=2**32 - 1)] = 0


@dataclass(frozen=True)
class SearchOptions:
    """Which candidates to try, and how to judge them."""

    model: Annotated[
        Sequence[str],
        option(
            _SEARCH,
            "linear, knn, svm, tree, forest or boosting. Repeatable. Default: those that suit the table.",
            "NAME",
        ),
    ] = ()
    search: Annotated[Path | None, option(_SEARCH, "Your own estimators and spaces.", "SPEC.toml")] = None
    scoring: Annotated[
        str | None, option(_SEARCH, "Such as accuracy, f1 or mae. Default: AUC, balanced accuracy or RMSE.", "METRIC")
    ] = None
    method: Annotated[
        SearchMethod | None,
        option(_SEARCH, "grid, random, halving or bayes. Default: grid, or random for distributions.", "NAME"),
    ] = None
    trials: Annotated[
        int | None, option(_SEARCH, f"How many candidates to draw. Default: {DEFAULT_TRIALS}.", "N", min=1, max=100000)
    ] = None
    race: Annotated[bool, flag(_SEARCH, "Drop hopeless candidates between folds.", "--race")] = False
    widen: Annotated[int, option(_SEARCH, "Rounds of extending a grid past a winner on its edge.", "N", min=0)] = 0
    nested: Annotated[bool, flag(_SEARCH, "Also measure optimism by nested cross-validation.", "--nested")] = False


@dataclass(frozen=True)
class RunOptions:
    """Where and for how long the search runs."""

    jobs: Annotated[int, option(RUN, "How many cores to use.", "N", show_default="all")] = -1
    scheduler: Annotated[str | None, option(RUN, "Run on this Dask cluster.", "ADDRESS")] = None
    budget: Annotated[float | None, option(RUN, "Stop searching after this long.", "SECONDS")] = None
    out: Annotated[Path | None, option(RUN, "The run's folder. Default: FILE-TARGET-run.", "DIR")] = None

    def __post_init__(self) -> None:
        if self.jobs == 0:
            raise UserError("--jobs cannot be 0. Give a number of cores, or leave it out to use them all.")
        if self.budget is not None and not self.budget > 0:
            raise UserError(f"--budget must be a positive number of seconds, not {self.budget:g}.")


@dataclass(frozen=True)
class OutputOptions:
    """What `predict` writes, and where."""

    out: Annotated[Path | None, option(RUN, "The CSV file to write. Default: standard output.", "FILE")] = None
    keep: Annotated[Sequence[str], option(RUN, "Copy a column, such as an ID, to the output.", "COLUMN")] = ()
    probabilities: Annotated[bool, flag(RUN, "Add each class's probability.", "--probabilities")] = False
