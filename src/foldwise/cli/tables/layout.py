"""Find the table among a file's cells: its header, its rows, and what is neither."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.cli.messages import UserError, counted, listed, quoted, say, suggestion
from foldwise.cli.options import FileOptions
from foldwise.cli.tables.files import read_cells

FEW_ROWS = 0.02  # the share that may be broken, and skipped
_TOP_LINES = 200
_STARTS_A_NUMBER = re.compile(r"[-+]?[.,]?\d")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class TextTable:
    """Named columns of trimmed text, indexed by the file's line numbers."""

    cells: pd.DataFrame
    delimiter: str | None = None
    has_header: bool = True
    headers: Mapping[str, str] = field(default_factory=dict)
    """Each column's name as pandas reads it."""

    def lookup(self, wanted: str) -> str | None:
        """Give the name of the one column that is meant, whatever its letter case and spacing."""
        names = list(self.cells.columns)
        if wanted in names:
            return wanted
        for simplify in (_folded, _letters):
            if len(matches := [name for name in names if simplify(name) == simplify(wanted)]) == 1:
                return matches[0]
        return None

    def find(self, wanted: str, purpose: str) -> str:
        """Give the column that an option names. A file without a header takes positions too."""
        names = list(self.cells.columns)
        if name := self.lookup(wanted):
            return name
        if self.has_header:
            advice = suggestion(wanted, names) if len(names) > 1 else "Only one was found: check --delimiter."
            raise UserError(f"There is no column {quoted(wanted)} for {purpose}. {advice}")
        if name := {"first": names[0], "last": names[-1]}.get(wanted) or self.lookup(f"column_{wanted}"):
            return name
        raise UserError(
            f"There is no column {quoted(wanted)} for {purpose}: the file has no header, so its columns are "
            f"{names[0]} to {names[-1]}. Use one of those or 'last', or give the header's line with --header."
        )

    def rows(self, chosen: pd.Series | np.ndarray) -> "TextTable":
        return replace(self, cells=self.cells[chosen])

    def without_empty_rows(self) -> "TextTable":
        return self.rows(_filled(self.cells).any(axis=1))


def read_table(
    path: Path, file_options: FileOptions, expected: Collection[str] = (), may_skip: bool = False
) -> TextTable:
    """Read the table in a file. Column names that are `expected` help to find its header."""
    source = read_cells(path, file_options)
    grid = _without_margins(source.grid.drop(_lines(file_options.skip), errors="ignore").apply(_trimmed))
    names = headers = source.names
    if names is None:
        line, grid = _split_header(grid, file_options.header, expected)
        if line:
            names, headers = list(_trimmed(source.grid.loc[line]).fillna("")), source.headers(line)
            grid = _without_total(_without_repeated_headers(grid, names))
    if not _filled(grid).any(axis=None):
        hint = " If its only line is data, give --header 0." if source.names is None else ""
        raise UserError(f"The file has no rows of data.{hint}")
    if source.delimiter is not None:
        grid = _without_long_rows(grid, names, may_skip)
    cells = _named(grid.fillna(""), names)
    used = [bool(name) or filled for name, filled in zip(names or repeat(""), _filled(grid).any(), strict=False)]
    as_in_pandas = dict(zip(cells, headers or (), strict=False))
    return TextTable(cells.loc[:, used], source.delimiter, names is not None, as_in_pandas)


def _lines(given: Sequence[str]) -> list[int]:
    try:
        return [int(line) for lines in given for line in lines.split(",")]
    except ValueError as error:
        raise UserError(f"--skip takes the numbers of lines, such as 2 or 2,170, not {listed(given)}.") from error


def skip_option(lines: Collection[int]) -> str:
    return f"--skip {','.join(map(str, sorted(lines)))}"


def _trimmed(cells: pd.Series) -> pd.Series:
    """Strip padding, and compose accents that were stored apart, which is slow enough to do only there."""
    cells = cells.str.strip()
    accented = cells.str.contains(r"[^\x00-\x7f]", na=False)
    return cells.mask(accented, cells[accented].str.normalize("NFC")) if accented.any() else cells


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", _folded(name))


def _filled(grid: pd.DataFrame) -> pd.DataFrame:
    return (grid.fillna("") != "").astype(bool)


def _without_margins(grid: pd.DataFrame) -> pd.DataFrame:
    """Drop blank lines. An empty row inside the table stays, so that predictions line up with the file."""
    used = _filled(grid).any(axis=1)
    if not used.any():
        raise UserError("The file has no rows of data.")
    inside = used.cummax() & used[::-1].cummax()[::-1]
    return grid[used | (inside & ((grid.notna().sum(axis=1) > 1) | (grid.shape[1] == 1)))]


def _split_header(grid: pd.DataFrame, line: int | None, expected: Collection[str]) -> tuple[int | None, pd.DataFrame]:
    """Give the line of column names, if there is one, and the rows below it."""
    if line == 0:
        return None, grid
    if line is not None and line not in grid.index:
        raise UserError(f"--header {line} names a line that is empty or past the end of the file.")
    top = grid.head(_TOP_LINES).fillna("").astype(object)
    line = line or _line_naming(top, expected)
    counts = _filled(top).sum(axis=1)
    start = line or int((counts > counts.quantile(0.75) / 2).idxmax())  # the first full line
    if skipped := [row for row in grid.loc[: start - 1].fillna("").to_numpy() if any(row)]:
        title = quoted(next(filter(None, skipped[0])))
        say(f"Skipped {counted(len(skipped), 'line')} above the table ({title}); --header sets its first line.")
    if line is None and _starts_with_data(top.loc[start:]):
        say("The file has no header, so its columns are called column_1, column_2 and so on.")
        return None, grid.loc[start:]
    return start, grid.loc[start + 1 :]


def _line_naming(top: pd.DataFrame, expected: Collection[str]) -> int | None:
    """Find the first line that names an expected column and is too full to be a title."""
    numbers = {_letters(name) for name in expected if _STARTS_A_NUMBER.match(name)}
    words = {_letters(name) for name in expected} - numbers
    positions = {str(position) for position in range(top.shape[1] + 1)}
    counts = _filled(top).sum(axis=1)
    full = {line: set(map(_letters, row)) for line, row in top[counts > 0.6 * counts.median()].iterrows()}
    # Names such as 2020 could be data, so they must all be in the first line.
    if full and numbers - positions and numbers <= full[min(full)]:
        return min(full)
    return next((line for line, cells in full.items() if words & cells), None)


def _starts_with_data(top: pd.DataFrame) -> bool:
    first, rest = top.iloc[0], top.iloc[1:]
    if list(first) == [str(position) for position in range(len(first))]:
        return False
    is_number = top.map(lambda cell: bool(_STARTS_A_NUMBER.match(cell)))
    numeric = (is_number.iloc[1:].sum() > _filled(rest).sum() / 2) & ~first.isin(["", "?", "NA"])
    periods = first[numeric][first[numeric].str.fullmatch(r"(19|20)\d\d([-/.Q]\d\d?)*")]
    if len(periods) >= 3 and periods.is_unique and not rest[periods.index].isin(list(periods)).any(axis=None):
        return bool(rest[periods.index].iloc[0].str.match(r"(19|20)\d\d").all()) if len(rest) else False
    if numeric.any():
        return bool(is_number.iloc[0][numeric].all())
    return bool(((rest == first).sum()[first != ""] > 1).mean() >= 0.5)


def _without_repeated_headers(grid: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Join tables that were pasted one below the other, each perhaps under a title."""
    repeated = (grid.fillna("") == list(names)).all(axis=1).astype(bool)
    if len(names) == 1 or not repeated.any():
        return grid
    skipped = repeated | (repeated.shift(-1, fill_value=False) & (_filled(grid).sum(axis=1) == 1))
    say(f"Skipped a repeat of the header and any title above it (line {listed(grid.index[skipped])}).")
    return grid[~skipped]


def _without_total(grid: pd.DataFrame) -> pd.DataFrame:
    if len(grid) < 3:
        return grid
    last = grid.iloc[-1].fillna("")
    words = last[[bool(cell) and not _STARTS_A_NUMBER.match(cell) for cell in last]]
    if len(words) != 1 or not _TOTAL.fullmatch(words.iloc[0]):
        return grid
    if (grid[words.index[0]] == words.iloc[0]).sum() > 1:
        return grid
    say(f"Skipped the row of totals on line {grid.index[-1]}.")
    return grid.iloc[:-1]


def _without_long_rows(grid: pd.DataFrame, names: Sequence[str] | None, may_skip: bool) -> pd.DataFrame:
    """Skip or stop at lines with too many cells, and point out those with too few: their values may have shifted."""
    lengths = grid.notna().sum(axis=1)
    named = max((position for position, name in enumerate(names or (), start=1) if name), default=0)
    width = max(named, int(lengths.mode().min()))
    overflowing = _filled(grid.iloc[:, width:]).any(axis=1)
    lines = grid.index[overflowing]
    if len(lines) > may_skip * FEW_ROWS * len(grid):
        others = f", and {counted(len(lines) - 1, 'other line')} too many as well" if len(lines) > 1 else ""
        skip = f" {skip_option(lines)} leaves them out." if len(lines) <= 20 else ""
        raise UserError(
            f"Line {lines[0]} has {lengths[lines[0]]} cells where the table has {width}{others}. Put quotation marks "
            f"around a cell that holds the separator, or name the separator with --delimiter.{skip}"
        )
    if len(lines):
        say(f"Skipped {counted(len(lines), 'row')} with too many cells (line {listed(lines)}).")
    grid, lengths = grid[~overflowing], lengths[~overflowing]
    filled = _filled(grid)
    last_used = np.flatnonzero(filled.any())[-1]
    if len(short := grid.index[(lengths <= last_used) & filled.any(axis=1)]):
        say(f"{counted(len(short), 'row')} ended early (line {listed(short)}); the last cells count as missing.")
    return grid


def _named(grid: pd.DataFrame, names: Sequence[str] | None) -> pd.DataFrame:
    """Give every column a name, and no two the same."""
    seen: Counter[str] = Counter()
    distinct, stem = [], "unnamed" if names else "column"
    for position, given in enumerate(names or [""] * grid.shape[1], start=1):
        name = " ".join(given.split()) or f"{stem}_{position}"
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        if seen[name] > 1:
            say(f"Another column is called {quoted(name)}; this one is now {quoted(distinct[-1])}.")
    return grid.set_axis(distinct, axis=1)
