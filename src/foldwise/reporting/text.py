"""The report as plain text."""

import textwrap
from collections.abc import Iterator

import numpy as np

from foldwise.analysis.judgement import Judgement
from foldwise.reporting import words
from foldwise.reporting.columns import Column, make_columns, with_content
from foldwise.reporting.findings import Finding
from foldwise.reporting.verdict import make_verdict

SHORT_TABLE = 5
_WIDTH = 100
_LONGEST_CELL = 32


def write_text(judgement: Judgement, findings: list[Finding]) -> str:
    ranking = judgement.table.ranking
    columns = short_columns(judgement)
    more = [f"... and {len(ranking) - SHORT_TABLE:,} more"] if len(ranking) > SHORT_TABLE else []
    blocks = (
        [make_verdict(judgement).scope],
        [_hanging(f"{label:<12}", text) for label, text in _facts(judgement)],
        [_hanging("! " if finding.is_alarm else "- ", str(finding)) for finding in findings],
        [*_aligned(columns, ranking[:SHORT_TABLE]), *more],
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def short_columns(judgement: Judgement) -> list[Column]:
    """The main columns that have something to show for the first few candidates."""
    rows = judgement.table.ranking[:SHORT_TABLE]
    return with_content([column for column in make_columns(judgement) if not column.is_detail], rows)


def _facts(judgement: Judgement) -> Iterator[tuple[str, str]]:
    verdict = make_verdict(judgement)
    if verdict.best:
        yield "Winner", words.settings(dict(verdict.winner))
        yield "Score", f"{verdict.best} {verdict.metric}"
    if verdict.corrected:
        yield "Corrected", verdict.corrected + (f", 95% interval {verdict.interval}" if verdict.interval else "")
    if judgement.shape != "unknown":
        yield "Shape", judgement.shape
    if effects := judgement.effects:
        yield "Importance", ", ".join(f"{words.value(each.parameter)} {each.share:.0%}" for each in effects)


def _hanging(prefix: str, text: str) -> str:
    indent = " " * len(prefix)
    return textwrap.fill(text, _WIDTH, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False)


def _aligned(columns: list[Column], rows: np.ndarray) -> list[str]:
    padded = []
    for column in columns:
        cells = [words.value(column.title), *(words.one_line(column.text(row), _LONGEST_CELL) for row in rows)]
        pad, width = str.ljust if column.is_text else str.rjust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
