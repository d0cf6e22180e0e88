"""Give each column a type, and read its cells as that type or say which one cannot be."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.messages import UserError, listed, option, quoted, say
from foldwise.cli.options import DateOrder, DecimalMark, FileOptions
from foldwise.cli.tables.errors import UnreadableCells
from foldwise.cli.tables.layout import TextTable
from foldwise.cli.tables.notations import (
    CURRENCY,
    DATE_FORMS,
    UNSEEN,
    DateForm,
    apply,
    category_steps,
    plain_number,
    read_dates,
    read_months,
    read_numbers,
    spelling_steps,
    substitute,
    unit_pattern,
)

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!")
MISSING = ("", "?", "na", "n/a", "nan", "null", "<na>", *_SPREADSHEET_ERRORS)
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
_WITH_UNIT = rf"^(?:({CURRENCY}) ?-?\d[\d.,' ]*|-?\d[\d.,' ]*?(?: ?)((?:[^\W\d_]|°|{CURRENCY})[^\d]{{0,11}}[23]?))$"
_MULTIPLIERS = {"k", "m", "b", "mn", "bn", "cr", "lakh", "thousand", "million", "billion"}
_NAMES_A_DATE = (
    r"(?i:(?<![a-z])(?:date(?:time)?|datum|fecha|timestamp)(?![a-z])|^(?:day|month|period|dt)$)|Date(?![a-z])"
)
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
    unit: str | None = None


class ColumnReader:
    """Reads the columns of one table, whose notation of numbers and dates it works out."""

    def __init__(self, table: TextTable, file_options: FileOptions, also_missing: Sequence[str] = ()) -> None:
        self._table = table
        self._also_missing = also_missing
        self._options = file_options
        self._filled: dict[str, pd.Series] = {}

    def filled(self, name: str) -> pd.Series:
        """Give the cells of a column that are not marked as missing."""
        if name not in self._filled:
            self._filled[name] = self._unmarked(self._table.cells[name])
        return self._filled[name]

    def _unmarked(self, cells: pd.Series) -> pd.Series:
        markers = {*MISSING, *(marker.strip().lower() for marker in self._options.missing)}
        is_marked = cells.str.lower().isin(markers) | cells.isin(self._also_missing)
        if numbers := marker_values(self._options.missing):
            mark = self._options.decimal or _best(_as_numbers(_sample(cells))) or DecimalMark.POINT
            is_marked |= read_numbers(cells, mark).isin(numbers)
        return cells[~is_marked | cells.isin(self._options.not_missing)]

    def valued(self, name: str, unit: str | None = None) -> pd.Series:
        """Give the cells that hold a value, were the column one of numbers or dates, less their unit."""
        cells = self.filled(name)
        if unit:
            bare = apply([substitute(unit_pattern(unit), "")], cells.tolist())  # Arrow's patterns cannot look around
            cells = self._unmarked(pd.Series(bare, cells.index, cells.dtype))
        return cells[~cells.str.lower().isin(NO_VALUE)]

    def unit(self, name: str) -> str | None:
        """Give the one unit or currency that most of a column's cells carry. With few values they are categories."""
        sample = _sample(self.valued(name))
        if sample.str.fullmatch(plain_number(".,")).sum() > len(sample) / 2 or sample.nunique() <= 8:
            return None
        found = (re.match(_WITH_UNIT, cell) for cell in sample if len(cell) < 40)
        units = Counter((match[1] or match[2]).rstrip(". ") for match in found if match)
        singulars = {re.sub(r"(?<=..)s$", "", unit.lower()) for unit in units}  # "ms" is no plural of "m"
        if units.total() < len(sample) / 2 or len(singulars) > 1:
            return None
        if singulars <= _MULTIPLIERS and self.valued(name).str.fullmatch(plain_number(".,")).any():
            return None  # 950 is less than 1.2K
        return min(units, key=len)

    def _date_form(self, name: str) -> DateForm | None:
        cells = self.valued(name)
        forms = list(DateForm) if re.search(_NAMES_A_DATE, name) else [DateForm.CLOCK]
        return next((form for form in forms if _has_form(cells, form)), None)

    def kind(self, name: str) -> ColumnKind:
        """Type a column by what most of its cells are. `read` then objects to the others."""
        if self._date_form(name):
            return ColumnKind.DATE
        sample = _sample(self.valued(name, self.unit(name)))
        if sample.str.fullmatch(plain_number()).sum() > _MOSTLY * len(sample) or _is_mostly(_as_numbers, sample):
            return ColumnKind.NUMBER
        if _is_mostly(_as_dates, sample):
            return ColumnKind.DATE
        return ColumnKind.TEXT if _is_text(self.filled(name)) else ColumnKind.CATEGORY

    def infer(self, name: str) -> ColumnSpec:
        kind = self.kind(name)
        if kind is ColumnKind.NUMBER:
            if unit := self.unit(name):
                say(f"{quoted(name)} is read as numbers, in {quoted(unit)}.")
            return ColumnSpec(name, kind, self._decimal_mark(name, unit), unit=unit)
        if kind is ColumnKind.DATE:
            return ColumnSpec(name, kind, self._date_form(name) or self._date_order(name))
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
        cells = self.valued(column.name, column.unit)
        if column.kind is ColumnKind.NUMBER:
            values = read_numbers(cells, self._decimal_mark(column.name, column.unit, column.notation))
        elif column.notation in list(DateForm):
            values = read_dates(cells, column.notation)
        else:
            values = read_dates(cells, self._date_order(column.name, column.notation))
        if values.isna().any():
            raise UnreadableCells({(column.name, column.kind): self.filled(column.name)[cells.index[values.isna()]]})
        return values.reindex(lines)

    def misfits(self, name: str) -> pd.Series | None:
        """Give the cells that no notation reads, if the column is one of numbers or dates."""
        if (kind := self.kind(name)) not in (ColumnKind.NUMBER, ColumnKind.DATE):
            return None
        cells = self.valued(name, self.unit(name))
        return cells[_are_misfits(cells, kind, self._date_form(name))]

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

    def _decimal_mark(self, name: str, unit: str | None, known: str | None = None) -> DecimalMark:
        if self._options.decimal:
            return self._options.decimal
        if known == DecimalMark.POINT and self._table.delimiter == ",":
            return DecimalMark.POINT
        cells = self.valued(name, unit)
        cells = cells[cells.str.contains("[.,]")]
        # The usual case, settled without reading a long column twice.
        if cells.str.fullmatch(plain_number()).all() and not (
            len(cells) and cells.str.fullmatch(_POINT_OR_THOUSANDS).all()
        ):
            return DecimalMark.POINT
        readings = _as_numbers(cells)
        if mark := _best(readings) or self._usual_decimal_mark(cells, unit):
            return mark
        if known and cells.str.contains("," if known == DecimalMark.COMMA else r"\.").all():
            return DecimalMark(known)
        if (line := _first_disagreement(readings)) is None:
            return DecimalMark.POINT
        raise _ambiguous(name, cells, line, "decimal", readings)

    def _usual_decimal_mark(self, cells: pd.Series, unit: str | None) -> DecimalMark | None:
        """Settle cells such as 1.234, which can be read either way, by their currency or the rest of the file."""
        if (unit in ("$", "US$", "£", "¥", "₹", "Rs") and cells.str.contains(",").any()) or cells.str.match(
            r"[-(]?[$£¥₹].*,"
        ).any():
            return DecimalMark.POINT
        if not cells.str.contains(",").any() and self._table.delimiter != ";" and unit not in ("€", "R$", "Rp", "kr"):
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


def marker_values(markers: Sequence[str]) -> list[float]:
    """Give the numbers among the marks of a missing value, which stand for every spelling of them."""
    plain = [marker.strip() for marker in markers if re.fullmatch(plain_number(".,"), marker.strip())]
    return [float(marker.replace(",", ".")) for marker in plain if not re.search(r",\d{3}$", marker)]


def _has_form(cells: pd.Series, form: DateForm) -> bool:
    """Every cell with a digit must have it: among durations, 25:10 shows that 3:45 is no time of day."""
    if not _sample(cells).str.fullmatch(DATE_FORMS[form]).sum() > _MOSTLY * len(_sample(cells)):
        return False
    return bool(cells[cells.str.match(r"\d")].str.fullmatch(DATE_FORMS[form]).all())


def _are_misfits(cells: pd.Series, kind: ColumnKind, form: DateForm | None) -> pd.Series:
    """Mark the cells that no notation reads."""
    if form:
        return ~cells.str.fullmatch(DATE_FORMS[form])
    doubtful = cells[~cells.str.fullmatch(plain_number(".,"))] if kind is ColumnKind.NUMBER else cells
    doubtful = doubtful.drop_duplicates()
    first, second = (_as_numbers if kind is ColumnKind.NUMBER else _as_dates)(doubtful).values()
    return cells.isin(doubtful[first.isna() & second.isna()])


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
