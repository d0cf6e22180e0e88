"""The ways in which people write numbers, dates and categories.

Dates and categories are cleaned by steps made of library functions alone, so that a saved model can hold them too.
"""

import operator
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from foldwise.cli.options import DateOrder, DecimalMark

CleaningStep = Callable[[Any], Any]
# Cells are trimmed, so no category can clash with this.
UNSEEN = " unseen"
_MARKS = {DecimalMark.POINT: (".", ","), DecimalMark.COMMA: (",", ".")}
_TIME = r"(?:,?[ T]+\d{1,2}:\d\d.*)?"
_YEAR_FIRST = rf"\d{{4}}(?:[-/.]\d\d?[-/.]\d\d?{_TIME}|[-/](?:0[1-9]|1[0-2])|\d{{4}}T\d{{4}}.*|-?Q[1-4])"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_DAY, _WEEKDAY = r"\d\d?(?:st|nd|rd|th)?", r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_MONTH_NAMED = (
    rf"{_WEEKDAY}(?:(?:{_DAY}[-/ ]?{_MONTH}[-/ ,]*(?:\d\d)?|{_MONTH}[-/ ,]+(?:{_DAY},? )?\d\d)\d\d"
    rf"|\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?){_TIME}"
)
# A short year needs slashes or padding, or version numbers such as 1.2.10 would pass.
_YEAR_LAST = rf"(?:\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d){_TIME}"
_NOT_A_DATE = "not a date as in tuning: "
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₦₱]|Rs\.?|Rp|RM|kr\.?|USD|EUR|GBP|CHF|INR|BRL|CAD|AUD|JPY|CNY|PLN|SEK|AED)"


class DateForm(StrEnum):
    """Forms that a whole column must have, since one such cell alone could mean something else."""

    CLOCK = "clock"
    DIGITS = "digits"
    SERIAL = "serial"


DATE_FORMS = {
    DateForm.CLOCK: r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?",
    DateForm.DIGITS: r"((?:19|20)\d\d)(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])?(?:\.0)?",
    DateForm.SERIAL: r"[2-5]\d{4}(?:\.\d+)?",  # a spreadsheet's days, from 1954 to 2064
}


def each(function: Callable[..., Any], *arguments: Any) -> CleaningStep:
    return partial(map, partial(function, *arguments))


def substitute(pattern: str, replacement: str) -> CleaningStep:
    return each(re.sub, pattern, replacement)


def apply(steps: Iterable[CleaningStep], cells: Iterable[str]) -> list[str]:
    return list(map(str, reduce(lambda values, step: step(values), steps, cells)))


# What pandas or a spreadsheet drops from a cell that it takes for a number or a date: +01.50 becomes 1.5.
_AS_PARSED = (
    substitute(r"^(?:\+|(-))?0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2\3"),
    substitute(r"^(-?)(\.\d*[1-9])0*$", r"\g<1>0\2"),
    substitute(r"(?<=\d) 00:00:00$", ""),
)


def spelling_steps(values: Iterable[str]) -> list[CleaningStep]:
    """Equate what differs only as typists and spreadsheets make it: TRUE and True, 1.0 and 1."""
    letters = {letter for value in values if len(value) <= 2 for letter in value + value.upper()}
    capital = "[A-Z" + "".join(sorted(filter(str.isupper, letters))) + "]"
    return [
        each(unicodedata.normalize, "NFKC"),
        substitute(r"\s+", " "),
        substitute(r"^(-?\d+)\.0$", r"\1"),
        # In short codes, letter case can carry meaning, so the places of their capitals are noted.
        substitute(rf"^(?!(?i:no)$)(?=.?{capital})(?:({capital})|.)(?:({capital})|.)?$", r"\g<0>\t\1\t\2"),
        list,
        partial(np.asarray, dtype=str),
        np.strings.lower,
        substitute(r"(?<=..)\.$", ""),
        substitute("ß", "ss"),
    ]


def survive_parsing(categories: Sequence[str]) -> bool:
    """Tell whether categories stay apart when read as numbers, as 01 and 1 do not."""
    return len(set(apply(_AS_PARSED, map(_parsed, categories)))) == len(categories)


def category_steps(categories: Sequence[str]) -> list[CleaningStep]:
    """Turn each cell into the category that it spells, or into `UNSEEN`. An empty one stays so."""
    steps = spelling_steps(categories)
    spelt = {category: category for category in ("", *categories)}
    if survive_parsing(categories):
        steps += _AS_PARSED
        truths = {"1" if name.lower() == "true" else "0": name for name in spelt if name.lower() in ("true", "false")}
        spelt = truths | {_parsed(category): category for category in categories} | spelt
    by_key = defaultdict(partial(str, UNSEEN), zip(apply(steps, spelt), spelt.values(), strict=True))
    return [*steps, each(operator.getitem, by_key)]


def _parsed(category: str) -> str:
    return str(float(category)) if re.fullmatch(plain_number(), category) else category


def read_numbers(cells: pd.Series, mark: DecimalMark) -> pd.Series:
    """Read finite numbers, with thousands separators, currency signs and accountants' negatives."""
    numbers = _read_plain(cells, _MARKS[mark][0])
    rest = numbers.isna() & cells.str.contains(r"[\d０-９]")  # noqa: RUF001
    if rest.any():
        numbers[rest] = _read_plain(_undecorated(cells[rest], mark), _MARKS[mark][0])
    return numbers.where(np.isfinite(numbers))


def plain_number(marks: str = ".") -> str:
    """The pattern of a number as a program writes it, with one of these decimal marks."""
    return rf"[-+]?(?:[0-9]+[{marks}]?[0-9]*|[{marks}][0-9]+)(?:[eE][-+]?[0-9]+)?"


def _read_plain(cells: pd.Series, decimal: str) -> pd.Series:
    plain = cells.where(cells.str.fullmatch(plain_number(decimal)))
    return plain.str.replace(decimal, ".").astype("float64[pyarrow]").astype(float)


def _undecorated(cells: pd.Series, mark: DecimalMark) -> pd.Series:
    decimal, thousands = _MARKS[mark]
    cells = cells.str.normalize("NFKC").str.replace("\N{MINUS SIGN}", "-")
    cells = cells.str.replace(r"^([-(]?)[$€£¥₹] ?| ?[$€£¥₹%]$", r"\1", regex=True)
    cells = cells.str.replace(r"^\(([\d.,' ]+)\)$", r"-\1", regex=True)
    cells = cells.str.replace(r"^([\d.,' ]+)-$", r"-\1", regex=True)
    separator = f"[{re.escape(thousands)} ']"
    grouped = cells.str.fullmatch(rf"[-+]?[1-9](?:\d{{0,2}}|\d?(?:,\d\d)+)(?:{separator}\d{{3}})+(?:[{decimal}]\d*)?")
    return cells.mask(grouped, cells.str.replace(separator, "", regex=True))


def unit_pattern(unit: str) -> str:
    """Match a unit or a currency on either side of its number."""
    return rf"(?i)^\s*{re.escape(unit)}\.?\s*(?=-?\d)|(?:(?<=\d)|\s+){re.escape(unit)}s?\.?\s*$"


def date_steps(notation: str | None) -> list[CleaningStep]:
    """Put the month first, for pandas, and mark as `_NOT_A_DATE` each text at which pandas would guess."""
    if notation == DateForm.SERIAL:
        from_days = partial(pd.to_datetime, unit="D", origin="1899-12-30")
        others = substitute(rf"(?s)^(?!{DATE_FORMS[DateForm.SERIAL]}$).*\d.*", rf"{_NOT_A_DATE}\g<0>")
        return [others, substitute("^$", "nan"), each(float), list, from_days, each(str), substitute(r"\.\d+$", "")]
    rewritings: dict[str | None, list[CleaningStep]] = {
        DateForm.CLOCK: [substitute(f"^{DATE_FORMS[DateForm.CLOCK]}$", r"2000-01-01 \g<0>")],
        DateForm.DIGITS: [substitute(f"^{DATE_FORMS[DateForm.DIGITS]}$", r"\1-\2-\3"), substitute("-$", "")],
    }
    forms = f"{_YEAR_FIRST}|{_MONTH_NAMED}" + (f"|{_YEAR_LAST}" if notation in list(DateOrder) else "")
    return [
        *rewritings.get(notation, []),
        substitute(r"^(0?[1-9]|1[0-2])[-/]((?:19|20)\d\d)$", r"\2-\1-1"),
        substitute(rf"^({_MONTH})(?:-| ?')(\d\d)$", r"1 \1 \2"),  # Jan-24, as spreadsheets write a month
        substitute(rf"(?s)^(?!(?:{forms})$).+", rf"{_NOT_A_DATE}\g<0>"),
        substitute(r"^(\d\d?)[-/.](\d\d?)[-/.]", r"\2/\1/" if notation == DateOrder.DAY_FIRST else r"\1/\2/"),
        # pandas would silently take a 13th month for the day.
        substitute(r"^(?!(?:0?[1-9]|1[0-2])/)\d\d?/", rf"{_NOT_A_DATE}\g<0>"),
    ]


def read_dates(cells: pd.Series, notation: str | None) -> pd.Series:
    """Read dates and times; those with an offset become UTC."""
    # The steps leave year-first dates as they are, so only the distinct others need them.
    others = cells[~cells.str.fullmatch(_YEAR_FIRST)]
    distinct = others.unique().tolist()
    if notation == DateForm.SERIAL and not others.str.fullmatch(DATE_FORMS[DateForm.SERIAL]).all():
        is_serial = cells.str.fullmatch(DATE_FORMS[DateForm.SERIAL])
        return read_dates(cells[is_serial], notation).reindex(cells.index)
    cleaned = dict(zip(distinct, apply(date_steps(notation or DateOrder.MONTH_FIRST), distinct), strict=True))
    texts = cells.copy()
    texts[others.index] = others.map(cleaned).tolist()
    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(texts.mask(texts.str.startswith(_NOT_A_DATE)), format="mixed", errors="coerce", utc=True)
    return dates.dt.tz_localize(None).astype("datetime64[us]")


def read_months(cells: pd.Series) -> pd.Series:
    """Read the English names of months as 1 to 12."""
    return pd.to_datetime(cells.str[:3], format="%b", errors="coerce").dt.month
