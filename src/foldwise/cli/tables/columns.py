"""Give each column a type, and read its cells as that type or say which one cannot be."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.messages import UserError, counted, listed, option, quoted, say
from foldwise.cli.options import DateOrder, DecimalMark, FileOptions
from foldwise.cli.tables.layout import TextTable
from foldwise.cli.tables.notations import (
    UNSEEN,
    apply,
    category_steps,
    plain_number,
    read_dates,
    read_months,
    read_numbers,
    spelling_steps,
)

MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null", "<na>")
# These can be categories, but among numbers or dates they stand for a gap.
NO_VALUE = ("none", "nat", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")
# pandas reads exactly these as missing, so a saved model cannot tell them from a blank. A target may hold them.
PANDAS_MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None", "NaT"),
    *("NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
)
PROSE = "words"
_MOSTLY = 0.8
_MAX_CATEGORIES = 100
_SAMPLED_ROWS = 2_000
_POINT_OR_THOUSANDS = r"[-+]?[1-9]\d{0,2}\.\d{3}"
_QUANTITY = r"[<>~]? ?-?\d[\d.,]* ?[^\d\s]{0,8}"


class ColumnKind(StrEnum):
    NUMBER = "number"
    CATEGORY = "category"
    TEXT = "text"
    DATE = "date"


@dataclass(frozen=True)
class ColumnSpec:
    """What tuning learnt of a column, so that later files are read alike."""

    name: str
    kind: ColumnKind
    notation: str | None = None
    categories: Sequence[str] = ()


class ColumnReader:
    """Reads the columns of one table, whose notation of numbers and dates it works out."""

    def __init__(self, table: TextTable, file_options: FileOptions, also_missing: Sequence[str] = ()) -> None:
        self._table = table
        self._also_missing = also_missing
        self._options = file_options

    def filled(self, name: str) -> pd.Series:
        """Give the cells of a column that are not marked as missing."""
        cells = self._table.cells[name]
        markers = {*MISSING, *(marker.strip().lower() for marker in self._options.missing)}
        is_marked = cells.str.lower().isin(markers) | cells.isin(self._also_missing)
        return cells[~is_marked | cells.isin(self._options.not_missing)]

    def valued(self, name: str) -> pd.Series:
        """Give the cells that hold a value, were the column one of numbers or dates."""
        cells = self.filled(name)
        return cells[~cells.str.lower().isin(NO_VALUE)]

    def kind(self, name: str) -> ColumnKind:
        """Type a column by what most of its cells are. `read` then objects to the others."""
        sample = _sample(self.valued(name))
        if sample.str.fullmatch(plain_number()).sum() > _MOSTLY * len(sample) or _is_mostly(_as_numbers, sample):
            return ColumnKind.NUMBER
        if _is_mostly(_as_dates, sample):
            return ColumnKind.DATE
        return ColumnKind.TEXT if _is_text(self.filled(name)) else ColumnKind.CATEGORY

    def infer(self, name: str) -> ColumnSpec:
        kind = self.kind(name)
        if kind is ColumnKind.NUMBER:
            return ColumnSpec(name, kind, self._decimal_mark(name))
        if kind is ColumnKind.DATE:
            return ColumnSpec(name, kind, self._date_order(name))
        sample = _sample(self.valued(name))
        if _resembles_numbers(sample):
            others = sample[read_numbers(sample, DecimalMark.POINT).isna()].unique()
            say(f"{quoted(name)} is not read as numbers, since it holds {listed(others, 3)}.")
        if kind is ColumnKind.TEXT:
            return ColumnSpec(name, kind, PROSE if sample.str.count(r"\w\w\s+").mean() >= 5 else None)
        return self.as_category(name)

    def as_category(self, name: str) -> ColumnSpec:
        """Take a column's values as categories, each in its commonest spelling."""
        spellings: dict[str, str] = {}
        values = [value for value, _ in Counter(self.filled(name).tolist()).most_common()]
        for value, key in zip(values, apply(spelling_steps(values), values), strict=True):
            if (usual := spellings.setdefault(key, value)) != value:
                say(f"In {quoted(name)}, {quoted(value)} counts as {quoted(usual)}.")
        return ColumnSpec(name, ColumnKind.CATEGORY, categories=sorted(spellings.values()))

    def read(self, column: ColumnSpec) -> pd.Series:
        """Read a column's cells as its type. A filled cell never becomes a missing value."""
        lines = self._table.cells.index
        if column.kind is ColumnKind.TEXT:
            return self.filled(column.name).reindex(lines, fill_value="").astype(object)
        if column.kind is ColumnKind.CATEGORY:
            return self._categories(column).reindex(lines, fill_value="").astype(object)
        cells = self.valued(column.name)
        if column.kind is ColumnKind.NUMBER:
            values = read_numbers(cells, self._decimal_mark(column.name, column.notation))
        else:
            values = read_dates(cells, self._date_order(column.name, column.notation))
        if values.isna().any():
            raise _unreadable(column, cells[values.isna()])
        return values.reindex(lines)

    def read_time(self, name: str) -> pd.Series:
        """Read a column that puts the rows in order: dates, numbers or the names of months."""
        if self.kind(name) in (ColumnKind.NUMBER, ColumnKind.DATE):
            return self.read(self.infer(name))
        if (months := read_months(self._table.cells[name])).isna().all():
            raise UserError(f"--time needs dates or numbers, and {quoted(name)} holds neither.")
        return months

    def _categories(self, column: ColumnSpec) -> pd.Series:
        cells = self.filled(column.name)
        values = list(cells.unique())
        usual = dict(zip(values, apply(category_steps(column.categories), values), strict=True))
        if unseen := [value for value in values if usual[value] == UNSEEN]:
            say(f"{quoted(column.name)} holds categories that the model has not seen: {listed(unseen, 5)}.")
        return cells.map(usual).astype(object)

    def _decimal_mark(self, name: str, known: str | None = None) -> DecimalMark:
        if self._options.decimal:
            return self._options.decimal
        if known == DecimalMark.POINT and self._table.delimiter == ",":
            return DecimalMark.POINT
        cells = self.valued(name)
        cells = cells[cells.str.contains("[.,]")]
        # The usual case, settled without reading a long column twice.
        if cells.str.fullmatch(plain_number()).all() and not (
            len(cells) and cells.str.fullmatch(_POINT_OR_THOUSANDS).all()
        ):
            return DecimalMark.POINT
        readings = _as_numbers(cells)
        if mark := _best(readings) or self._usual_decimal_mark(cells):
            return mark
        if known and cells.str.contains("," if known == DecimalMark.COMMA else r"\.").all():
            return DecimalMark(known)
        if (line := _first_disagreement(readings)) is None:
            return DecimalMark.POINT
        raise _ambiguous(name, cells, line, "decimal", readings)

    def _usual_decimal_mark(self, cells: pd.Series) -> DecimalMark | None:
        """Settle cells such as 1.234, which can be read either way, by the rest of the file."""
        if not cells.str.contains(",").any() and self._table.delimiter != ";":
            return None if self._unambiguous_marks == {DecimalMark.COMMA} else DecimalMark.POINT
        return next(iter(self._unambiguous_marks)) if len(self._unambiguous_marks) == 1 else None

    @cached_property
    def _unambiguous_marks(self) -> set[DecimalMark]:
        columns = (_as_numbers(_sample(self.valued(name))) for name in self._table.cells)
        return {mark for readings in columns if _share_read(readings) >= _MOSTLY and (mark := _best(readings))}

    def _date_order(self, name: str, known: str | None = None) -> DateOrder | None:
        if self._options.dates:
            return self._options.dates
        cells = self.valued(name).drop_duplicates()
        readings = _as_dates(cells[~cells.str.match(r"\d{4}")])
        if order := _best(readings) or known:
            return DateOrder(order)
        if (line := _first_disagreement(readings)) is None:
            return None
        raise _ambiguous(name, cells, line, "dates", readings)


def empty_shares(X: pd.DataFrame) -> dict[str, float]:
    """Give the share of each typed column's cells that have no value."""
    return {name: float(np.mean(X[name] == "" if X[name].dtype == object else X[name].isna())) for name in X}


def _sample(cells: pd.Series) -> pd.Series:
    return cells.iloc[:: max(1, len(cells) // _SAMPLED_ROWS)]


def _as_numbers(cells: pd.Series) -> dict[DecimalMark, pd.Series]:
    return {mark: read_numbers(cells, mark) for mark in DecimalMark}


def _as_dates(cells: pd.Series) -> dict[DateOrder, pd.Series]:
    return {order: read_dates(cells, order) for order in DateOrder}


def _is_mostly(read: Callable[[pd.Series], Mapping[Any, pd.Series]], cells: pd.Series) -> bool:
    """Count cells and distinct values too, so that one common word such as "unknown" cannot hide numbers."""
    if _share_read(read(cells)) >= _MOSTLY:
        return True
    distinct = cells.drop_duplicates()
    return len(distinct) >= 10 and _share_read(read(distinct)) >= 0.9


def _share_read(readings: Mapping[Any, pd.Series]) -> float:
    first, second = readings.values()
    return float(np.mean(first.notna() | second.notna())) if len(first) else 0.0


def _best(readings: Mapping[Any, pd.Series]) -> Any:
    """Give the notation that reads more cells than the other, if one does."""
    counts = Counter({notation: values.count() for notation, values in readings.items()})
    (best, most), (_, fewest) = counts.most_common()
    return best if most > fewest else None


def _first_disagreement(readings: Mapping[Any, pd.Series]) -> int | None:
    first, second = readings.values()
    differs = first.notna() & second.notna() & (first != second)
    return int(differs.idxmax()) if differs.any() else None


def _resembles_numbers(cells: pd.Series) -> bool:
    """Tell whether half the cells are numbers, or quantities such as 12 kg."""
    quantities = cells[cells.str.fullmatch(_QUANTITY)]
    has_units = len(quantities) >= len(cells) / 2 and quantities.nunique() > 8
    return has_units or _share_read(_as_numbers(cells)) >= 0.5


def _is_text(cells: pd.Series) -> bool:
    n_distinct = cells.nunique()
    if n_distinct > _MAX_CATEGORIES:
        return True
    return n_distinct > max(len(cells) / 2, 10) and (n_distinct > 40 or cells.str.count(" ").mean() >= 3)


def _ambiguous(name: str, cells: pd.Series, line: int, flag: str, readings: Mapping[Any, pd.Series]) -> UserError:
    choices = " or ".join(
        f"{option(flag, notation)} for {str(values[line]).removesuffix(' 00:00:00').removesuffix('.0')}"
        for notation, values in readings.items()
    )
    return UserError(f"Line {line}: {quoted(cells[line])} in {quoted(name)} can be read two ways. Give {choices}.")


def _unreadable(column: ColumnSpec, cells: pd.Series) -> UserError:
    value = cells.iloc[0]
    others = f" (nor can {counted(len(cells) - 1, 'other cell')})" if len(cells) > 1 else ""
    notation = "--decimal" if column.kind is ColumnKind.NUMBER else "--dates"
    return UserError(
        f"Line {cells.index[0]}: {quoted(value)} in {quoted(column.name)} cannot be read as a {column.kind}"
        f"{others}. Correct it, set the notation with {notation}, or give {option('missing', value)} if it means "
        f"no value. When tuning, {option('category', column.name)} reads the whole column as categories."
    )
