"""Write CSV that a spreadsheet opens as data, never as formulas."""

import re

import pandas as pd

from foldwise.cli.tables.notations import plain_number

_STARTS_A_FORMULA = re.compile(r"[\s\x00-\x1f\ufeff]*[-+=@\uff0d\uff0b\uff1d\uff20]|[\t\r]")
_NUMBER = re.compile(plain_number(".,"))
# Whatever some reader takes for the end of a cell or of a line. The csv module quotes only its own dialect's.
_NEEDS_QUOTES = re.compile(r'[",;\x00-\x1f\x85\u2028\u2029]')


def to_csv(frame: pd.DataFrame) -> bytes:
    """Give a table as UTF-8 CSV, with an apostrophe before any text that a spreadsheet would evaluate."""
    rows = [frame.columns, *frame.astype(object).mask(frame.isna().to_numpy(), "").to_numpy()]
    return "".join((",".join(map(_field, row)) or '""') + "\n" for row in rows).encode()


def _field(cell: object) -> str:
    text = str(cell)
    if not isinstance(cell, float) and _STARTS_A_FORMULA.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
