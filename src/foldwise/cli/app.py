"""The commands and their options. The work is in `commands`, which is imported only when one runs."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand

from foldwise import __version__
from foldwise.cli.messages import UserError, say, show_library_warning
from foldwise.cli.options import (
    DEFAULT_TRIALS,
    DataOptions,
    DateOrder,
    DecimalMark,
    FileOptions,
    RunOptions,
    SearchMethod,
    SearchOptions,
    TaskType,
)

# Help is plain text: importing what Typer's boxes need takes a third of the time of --help.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

_Options = TypeVar("_Options", FileOptions, DataOptions, SearchOptions, RunOptions)
_DATA, _SEARCH, _RUN, _FILE = "The data", "The search", "The run", "Ambiguous files"


class _InSections(TyperCommand):
    """Lists the options under their panels' titles, which Typer's plain help leaves out."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                title = "Arguments" if param.param_type_name == "argument" else getattr(param, "rich_help_panel", None)
                sections.setdefault(title or _RUN, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


_command = partial(app.command, cls=_InSections)


def _option(panel: str, help: str, metavar: str, **settings: Any) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, **settings)


def _flag(panel: str, help: str, name: str) -> Any:
    return typer.Option(name, help=help, metavar=" ", rich_help_panel=panel)


Names = list[str] | None
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
AsJson = Annotated[bool, _flag(_RUN, "Print one JSON object.", "--json")]
Trust = Annotated[Names, _option(_RUN, "A type of your own that the model may hold.", "TYPE")]
Header = Annotated[int | None, _option(_FILE, "The line of column names; 0 for none.", "LINE", min=0)]
Sheet = Annotated[str | None, _option(_FILE, "The workbook's sheet. Default: the longest.", "NAME")]
Delimiter = Annotated[str | None, _option(_FILE, "What separates cells, or 'tab'.", "CHAR")]
Encoding = Annotated[str | None, _option(_FILE, "The text's encoding, such as cp1251.", "NAME")]
Decimal = Annotated[DecimalMark | None, _option(_FILE, "The decimal mark: point or comma.", "MARK")]
Dates = Annotated[DateOrder | None, _option(_FILE, "day-first or month-first.", "ORDER")]
Missing = Annotated[Names, _option(_FILE, "A further text that means no value.", "TEXT")]
NotMissing = Annotated[Names, _option(_FILE, "A text, such as NA, that is a value.", "TEXT")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"foldwise {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """From a table to a tuned model, a report and predictions. Start with: foldwise tune --demo"""


@_command("plan", help="Show what `tune` would fit and share, and how long it would take.")
@_command("tune", help="Seal a test set, compare models, and save the best with a report.")
def _search(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="CSV, TSV, gzip, Parquet or xlsx; - for standard input.")
    ] = None,
    target: Annotated[str | None, _option(_DATA, "The column to predict.", "COLUMN")] = None,
    demo: Annotated[bool, _flag(_DATA, "Tune an SVM on the bundled breast cancer data.", "--demo")] = False,
    task: Annotated[TaskType | None, _option(_DATA, "classification or regression. Default: inferred.", "KIND")] = None,
    groups: Annotated[str | None, _option(_DATA, "Keep rows with one value of it together.", "COLUMN")] = None,
    time: Annotated[str | None, _option(_DATA, "Train on earlier rows, test on later ones.", "COLUMN")] = None,
    drop: Annotated[Names, _option(_DATA, "Leave a column out. Repeatable.", "COLUMN")] = None,
    keep: Annotated[Names, _option(_DATA, "Use a column that looks like an ID.", "COLUMN")] = None,
    category: Annotated[Names, _option(_DATA, "Read a column as categories.", "COLUMN")] = None,
    test_size: Annotated[
        float, _option(_DATA, "The share of rows to seal.", "SHARE", min=0, max=0.9)
    ] = DataOptions.test_size,
    model: Annotated[
        Names,
        _option(
            _SEARCH,
            "linear, knn, svm, tree, forest or boosting. Repeatable. Default: those that suit the table.",
            "NAME",
        ),
    ] = None,
    search: Annotated[Path | None, _option(_SEARCH, "Your own estimators and spaces.", "SPEC.toml")] = None,
    scoring: Annotated[
        str | None, _option(_SEARCH, "Such as accuracy, f1 or mae. Default: AUC, balanced accuracy or RMSE.", "METRIC")
    ] = None,
    cv: Annotated[int, _option(_SEARCH, "The number of folds.", "N", min=2, max=100)] = DataOptions.cv,
    method: Annotated[
        SearchMethod | None,
        _option(_SEARCH, "grid, random, halving or bayes. Default: grid, or random for distributions.", "NAME"),
    ] = None,
    trials: Annotated[
        int | None,
        _option(_SEARCH, f"How many candidates to draw. Default: {DEFAULT_TRIALS}.", "N", min=1, max=100_000),
    ] = None,
    race: Annotated[bool, _flag(_SEARCH, "Drop hopeless candidates between folds.", "--race")] = False,
    widen: Annotated[int, _option(_SEARCH, "Rounds of extending a grid past a winner on its edge.", "N", min=0)] = 0,
    nested: Annotated[bool, _flag(_SEARCH, "Also measure optimism by nested cross-validation.", "--nested")] = False,
    seed: Annotated[int, _option(_SEARCH, "Seeds every random step.", "N", min=0, max=2**32 - 1)] = 0,
    out: Annotated[Path | None, _option(_RUN, "The run's folder. Default: FILE-TARGET-run.", "DIR")] = None,
    budget: Annotated[float | None, _option(_RUN, "Stop searching after this long.", "SECONDS")] = None,
    jobs: Annotated[int, _option(_RUN, "How many cores to use.", "N", show_default="all")] = RunOptions.jobs,
    scheduler: Annotated[str | None, _option(_RUN, "Run on this Dask cluster.", "ADDRESS")] = None,
    as_json: AsJson = False,
    header: Header = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
) -> None:
    given = dict(locals())
    with _plain_messages():
        from foldwise.cli.commands import plan, tune

        chosen = plan if context.info_name == "plan" else tune
        options = (
            _pick(DataOptions, given),
            _pick(FileOptions, given),
            _pick(SearchOptions, given),
            _pick(RunOptions, given),
        )
        _show(lambda: chosen.run(*options), as_json)


@_command()
def report(folder: Folder, trust: Trust = None, as_json: AsJson = False) -> None:
    """Rebuild a run's report. It works while a run goes on, and after it was interrupted."""
    with _plain_messages():
        from foldwise.cli.commands.report import run

        _show(lambda: run(folder, trust or ()), as_json)


@_command()
def assess(folder: Folder, trust: Trust = None, as_json: AsJson = False) -> None:
    """Score the tuned model on the sealed rows. Every look is counted."""
    with _plain_messages():
        from foldwise.cli.commands.assess import run

        _show(lambda: run(folder, trust or ()), as_json)


@_command()
def predict(
    folder: Folder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The rows to predict; - for standard input.")],
    out: Annotated[Path | None, _option(_RUN, "The CSV file to write. Default: standard output.", "FILE")] = None,
    keep: Annotated[Names, _option(_RUN, "Copy a column, such as an ID, to the output.", "COLUMN")] = None,
    probabilities: Annotated[bool, _flag(_RUN, "Add each class's probability.", "--probabilities")] = False,
    trust: Trust = None,
    header: Header = None,
    sheet: Sheet = None,
    delimiter: Delimiter = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
    missing: Missing = None,
    not_missing: NotMissing = None,
) -> None:
    """Predict one value for each row of a file, in order."""
    given = dict(locals())
    with _plain_messages():
        from foldwise.cli.commands.predict import OutputOptions, run

        run(folder, file, _pick(FileOptions, given), OutputOptions(out, keep or (), probabilities), trust or ())


def _pick(options: type[_Options], given: Mapping[str, Any]) -> _Options:
    return options(**{field.name: given[field.name] for field in fields(options) if given[field.name] is not None})


def _show(work: Callable[[], Any], as_json: bool) -> None:
    if not as_json:
        work().show()
        return
    with _output_to_stderr():
        result = work().to_json()
    print(json.dumps(result, indent=2))


@contextmanager
def _plain_messages() -> Iterator[None]:
    """End a user's mistake with status 2, and keep tracebacks and source lines out of sight."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_library_warning
            yield
    except UserError as error:
        say(f"Error: {error}", "red")
        raise typer.Exit(2) from error


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Keep standard output clean, also of what native libraries and worker processes print."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
