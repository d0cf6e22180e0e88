"""What the command line says beside its results: notes, warnings and the user's errors."""

import re
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from difflib import get_close_matches
from pickle import PickleError

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_IN_THE_REPORT = ("FitFailedWarning", "ConvergenceWarning", "IncompleteScoresWarning")


class UserError(Exception):
    """A mistake that the user can put right. Its message says what, where and how."""


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Pass on a library's refusal of the user's data or settings, without its traceback."""
    try:
        yield
    except (ValueError, OSError, ImportError, PickleError, BrokenExecutor) as error:
        raise UserError(f"{what}: {str(error).strip()}") from error


def show(message: str, style: str = "", label: str = "") -> None:
    """Write a result to standard output. On a terminal, its later lines hang below the label."""
    console = Console(file=sys.stdout)
    if console.is_terminal and label:
        grid = Table.grid(Column(no_wrap=True), Column(overflow="fold"))
        grid.add_row(_text(label, console), _text(message, console), style=style)
        console.print(grid)
    else:
        console.print(_text(label + message, console), style=style, soft_wrap=not console.is_terminal)


def show_facts(facts: Mapping[str, str]) -> None:
    """Write labelled lines, as a paragraph."""
    for label, text in facts.items():
        show(text, "bold" if label == "Winner" else "", label=f"{label:<11}")
    if facts:
        show("")


def show_table(titles: tuple[str, str, str], rows: Iterable[Sequence[str]]) -> None:
    """Write a table of names, numbers and descriptions."""
    console = Console(file=sys.stdout)
    table = Table(
        titles[0], Column(titles[1], justify="right"), Column(titles[2], overflow="fold"), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(_text(cell, console) for cell in row))
    console.print(table, "")


def say(message: str, style: str = "") -> None:
    """Write a note to standard error."""
    console = Console(file=sys.stderr)
    console.print(_text(message, console), style=style, soft_wrap=not console.is_terminal)


def _text(message: str, console: Console) -> Text:
    """Keep a file's words from acting as markup or as the terminal's escape sequences."""
    message = _CONTROL_CHARACTERS.sub("?", message)
    return Text(message.encode(console.encoding, "backslashreplace").decode(console.encoding))


def warn(message: str) -> None:
    say(f"Warning: {message}", "yellow")


def show_library_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    """Show a warning's first line, unless the report's findings will explain it."""
    if category.__name__ not in _IN_THE_REPORT:
        warn(str(message).strip().partition("\n")[0])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: object, limit: int = 60) -> str:
    text = str(text)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listed(items: Iterable[object], limit: int = 8) -> str:
    shown = [quoted(item) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def option(name: str, value: str) -> str:
    """Spell an option so that it can be pasted into a shell."""
    return f"--{name} {shlex.quote(value)}"


def nearest(wrong: str, valid: Iterable[str], cutoff: float = 0.6) -> str:
    """Give the valid name most like a wrong one, or "" if none is as alike as `cutoff`."""
    by_folded = {name.casefold(): name for name in valid}
    matches = get_close_matches(wrong.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else ""


def suggestion(wrong: str, valid: Collection[str]) -> str:
    """Name the valid choice nearest to a wrong one or, with none near, list the choices."""
    if "," in wrong and all(nearest(part.strip(), valid, cutoff=1) for part in wrong.split(",")):
        return "Give one name at a time, and repeat the option for more."
    if match := nearest(wrong, valid):
        return f"Did you mean {quoted(match)}?"
    return f"Choose from {listed(valid, limit=20)}."
