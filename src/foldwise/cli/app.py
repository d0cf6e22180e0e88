"""The commands. Their work is in `commands`, which is imported only when one runs."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import fields, is_dataclass
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, Protocol, get_args

import typer
from typer.core import TyperCommand

from foldwise import __version__
from foldwise.cli.messages import UserError, say, show_library_warning
from foldwise.cli.options import RUN, DataOptions, FileOptions, OutputOptions, RunOptions, SearchOptions, flag, option

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run.")]
NewRows = Annotated[Path, typer.Argument(metavar="FILE", help="The rows to predict; - for standard input.")]
Script = Annotated[str, typer.Argument(metavar="SCRIPT", help="The script, unchanged.")]
ScriptArguments = Annotated[list[str] | None, typer.Argument(metavar="ARGS", help="The script's own arguments.")]
AsJson = Annotated[bool, flag(RUN, "Print one JSON object.", "--json")]
Trust = Annotated[list[str] | None, option(RUN, "A type of your own that the model may hold.", "TYPE")]

# Help is plain text: importing what Typer's boxes need takes a third of the time of --help.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


class _CommandResult(Protocol):
    def show(self) -> None: ...
    def to_json(self) -> dict[str, Any]: ...


class _InSections(TyperCommand):
    """Lists the options under their panels' titles, which Typer's plain help leaves out."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := param.get_help_record(ctx):
                title = "Arguments" if param.param_type_name == "argument" else getattr(param, "rich_help_panel", None)
                sections.setdefault(title or RUN, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


def _command(function: Callable[..., None], needs_extra: bool = False) -> None:
    """Add a command. Each field of a dataclass among its parameters becomes an option."""
    parameters = signature(function).parameters.values()
    groups = {each.name: each.annotation for each in parameters if is_dataclass(each.annotation)}

    def run(**given: Any) -> None:
        with _plain_messages():
            if needs_extra:
                from foldwise.cli.extra import require_extra

                require_extra()
            grouped = {name: _take(group, given) for name, group in groups.items()}
            function(**grouped, **given)

    run.__signature__ = Signature([flat for each in parameters for flat in _flattened(each)])  # type: ignore[attr-defined]
    app.command(function.__name__, cls=_InSections, help=function.__doc__)(run)


def _table_command(function: Callable[..., None]) -> None:
    _command(function, needs_extra=True)


def _flattened(parameter: Parameter) -> Iterator[Parameter]:
    is_group = is_dataclass(parameter.annotation)
    for each in signature(parameter.annotation).parameters.values() if is_group else [parameter]:
        kind, option = get_args(each.annotation)
        if kind == Sequence[str]:  # Typer repeats an option only for a list
            each = each.replace(annotation=Annotated[list[str], option], default=None)
        yield each.replace(kind=Parameter.KEYWORD_ONLY)


def _take(group: Any, given: dict[str, Any]) -> object:
    return group(**{field.name: value for field in fields(group) if (value := given.pop(field.name)) is not None})


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"foldwise {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """From a table to a tuned model, a report and predictions. Start with: foldwise tune --demo"""


@_table_command
def tune(
    data: DataOptions, search: SearchOptions, run: RunOptions, reading: FileOptions, as_json: AsJson = False
) -> None:
    """Seal a test set, compare models, and save the best with a report."""
    from foldwise.cli.commands import tune

    _show(lambda: tune.run(data, reading, search, run), as_json)


@_table_command
def plan(
    data: DataOptions, search: SearchOptions, run: RunOptions, reading: FileOptions, as_json: AsJson = False
) -> None:
    """Show what `tune` would fit and share, and how long it would take."""
    from foldwise.cli.commands import plan

    _show(lambda: plan.run(data, reading, search, run), as_json)


@_table_command
def report(folder: Folder, trust: Trust = None, as_json: AsJson = False) -> None:
    """Rebuild a run's report. It works while a run goes on, and after it was interrupted."""
    from foldwise.cli.commands.report import run

    _show(lambda: run(folder, trust or ()), as_json)


@_table_command
def assess(folder: Folder, trust: Trust = None, as_json: AsJson = False) -> None:
    """Score the tuned model on the sealed rows. Every look is counted."""
    from foldwise.cli.commands.assess import run

    _show(lambda: run(folder, trust or ()), as_json)


@_table_command
def predict(folder: Folder, rows: NewRows, output: OutputOptions, reading: FileOptions, trust: Trust = None) -> None:
    """Predict one value for each row of a file, in order."""
    from foldwise.cli.commands.predict import run

    run(folder, rows, reading, output, trust or ())


@_command
def compile() -> None:
    """Compile all kernels now, as when building an image, so that no search has to do without them."""
    from foldwise.compiling import compile_kernels

    if not compile_kernels():
        raise typer.Exit(1)


@app.command("run", cls=_InSections, context_settings={"allow_interspersed_args": False})
def run_script(script: Script, arguments: ScriptArguments = None) -> None:
    """Run a Python script with foldwise's searches in place of scikit-learn's."""
    from foldwise.cli.script.runner import run_script

    run_script(script, arguments or ())


def _show(work: Callable[[], _CommandResult], as_json: bool) -> None:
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
            # The report explains these. scikit-learn gives the warning no category of its own.
            warnings.filterwarnings("ignore", "One or more of the .* scores are non-finite", UserWarning)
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
