"""Write CSV that a spreadsheet opens as data, never as formulas."""

import re

import pandas as pd

_STARTS_A_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


def to_csv(frame: pd.DataFrame) -> bytes:
    """Give a table as UTF-8 CSV, with an apostrophe before any text that a spreadsheet would evaluate."""
    safe = pd.DataFrame([[_as_text(cell) for cell in row] for row in frame.to_numpy(object)], dtype=object)
    return safe.to_csv(header=[_as_text(name) for name in frame], index=False, lineterminator="\n").encode()


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and _STARTS_A_FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
