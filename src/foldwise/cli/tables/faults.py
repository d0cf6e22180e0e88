"""Faults that show once the columns have types: rows that are no data, and numbers that stand for a gap."""

import re
from collections.abc import Iterable

import pandas as pd

from foldwise.cli.messages import counted, listed, say
from foldwise.cli.tables.columns import ColumnReader
from foldwise.cli.tables.layout import FEW_ROWS, TextTable


def without_broken_rows(table: TextTable, reader: ColumnReader, names: Iterable[str]) -> TextTable:
    """Skip further rows of the header, and a few rows whose cells have shifted into columns of other types."""
    typed = {name: cells for name in names if (cells := reader.misfits(name)) is not None}
    if not any(map(len, typed.values())):
        return table
    misfits, lines = pd.DataFrame(typed), table.cells.index
    # A word that a column repeats marks a gap, and tells nothing about its row.
    is_odd = pd.concat(cells.drop_duplicates(keep=False) for cells in typed.values()).index
    has_value = pd.concat(reader.valued(name).drop(cells.index) for name, cells in typed.items()).index
    is_header = pd.Series(lines.isin(is_odd) & ~lines.isin(has_value) & table.has_header, lines).cummin()
    is_shifted = ~is_header & lines.isin(misfits.index[misfits.nunique(axis=1) > 1])
    is_shifted &= is_shifted.sum() <= FEW_ROWS * len(lines)
    for skipped, what in (
        (is_header, "under the header, with words for numbers"),
        (is_shifted, "whose cells do not fit their columns"),
    ):
        if skipped.any():
            say(f"Skipped {counted(skipped.sum(), 'row')} {what} (line {listed(lines[skipped])}).")
    return table.rows(~(is_header | is_shifted))


def find_sentinel(values: pd.Series) -> float | None:
    """Find a number such as -200 or 9999 that lies far outside the others, and so probably means no value."""
    counts = values.value_counts().sort_index()
    if len(counts) < 6:
        return None
    for value, rest in ((counts.index[0], counts.index[1:]), (counts.index[-1], counts.index[:-1])):
        distance = min(abs(value - rest[0]), abs(value - rest[-1])) / (rest[-1] - rest[0])
        is_nines = re.fullmatch(r"-?9{2,}(\.9+)?", f"{value:.12g}")
        is_common = counts[value] >= max(3, len(values) / 200) and value % 1 == 0 and value != 0
        is_lone_negative = value <= -9 and rest[0] >= 0
        if (distance > 2 and is_nines) or (is_common and distance > (0.1 if is_lone_negative else 5)):
            return float(value)
    return None
