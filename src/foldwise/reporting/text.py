"""The report as plain text, and the few facts with which every form of it opens."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words
from foldwise.reporting.columns import TableColumn, make_columns, with_content
from foldwise.reporting.findings import Finding

_METHODS = {"grid": "Grid", "random": "Randomized", "halving": "Halving", "bayes": "Bayesian"}
_MOST_COMPARISONS = 8
SHORT_TABLE = 5
_WIDTH = 100
_LONGEST_CELL = 32


@dataclass(frozen=True)
class Headline:
    """Each part is ready to print, and empty where there is nothing to say."""

    scope: str
    metric: str
    winner: list[tuple[str, str]]
    best: str
    corrected: str
    interval: str
    comparisons: list[tuple[str, str]]
    """The best score of each grid of a union, and the dummy's."""


def make_headline(analysis: Analysis) -> Headline:
    table, correction, metric = analysis.table, analysis.correction, analysis.table.metric
    params = {} if table.winner is None else table.params[table.winner]
    return Headline(
        scope=_scope(table),
        metric=words.value(metric.label) + (" (lower is better)" if metric.is_loss else ""),
        winner=[(words.value(name), words.value(value)) for name, value in params.items()],
        best="" if table.winner is None else words.score(table.means[table.winner], metric),
        corrected="" if correction.score is None else words.score(correction.score, metric),
        interval="" if correction.interval is None else words.interval(correction.interval, metric),
        comparisons=_comparisons(table),
    )


def qualified_score(table: ScoreTable, candidate: int) -> str:
    """A mean score, marked if it rests on fewer folds or rows than the winner's."""
    return ("" if candidate in table.finalists else "(partial) ") + words.score(table.means[candidate], table.metric)


def _comparisons(table: ScoreTable) -> list[tuple[str, str]]:
    leaders = table.best_of_each(table.families)[:_MOST_COMPARISONS]
    comparisons = [(_branch_name(table, row), qualified_score(table, row)) for row in leaders if table.branches]
    return (
        comparisons if table.baseline is None else [*comparisons, ("dummy", words.score(table.baseline, table.metric))]
    )


def _branch_name(table: ScoreTable, candidate: int) -> str:
    params = table.params[candidate]
    return ", ".join(words.value(params[axis.name]) for axis in table.branches if axis.name in params) or "the rest"


def _scope(table: ScoreTable) -> str:
    method = f"{_METHODS[table.method]} search" if table.method in _METHODS else "Search"
    candidates = words.count(int((table.rounds == 0).sum()), "candidate")
    folds = "one split" if table.n_splits == 1 else words.count(table.n_splits, "fold")
    rounds = f" in {words.count(int(table.rounds.max()) + 1, 'round')}" if table.halving else ""
    raced = f"; racing dropped {len(table.dropped):,}" if len(table.dropped) else ""
    return f"{method} of {candidates} on {folds}{rounds}{raced}"


def write_text(analysis: Analysis, findings: list[Finding]) -> str:
    ranking = analysis.table.ranking
    columns = short_columns(analysis)
    more = [f"... and {len(ranking) - SHORT_TABLE:,} more"] if len(ranking) > SHORT_TABLE else []
    blocks = (
        [make_headline(analysis).scope],
        [_hanging(f"{label:<12}", text) for label, text in _facts(analysis)],
        [_hanging("! " if finding.is_alarm else "- ", str(finding)) for finding in findings],
        [*_aligned(columns, ranking[:SHORT_TABLE]), *more],
    )
    return "\n\n".join("\n".join(block) for block in blocks if block)


def short_columns(analysis: Analysis) -> list[TableColumn]:
    """The main columns that have something to show for the first few candidates."""
    rows = analysis.table.ranking[:SHORT_TABLE]
    return with_content([column for column in make_columns(analysis) if not column.is_detail], rows)


def _facts(analysis: Analysis) -> Iterator[tuple[str, str]]:
    headline = make_headline(analysis)
    if headline.best:
        yield "Winner", words.settings(dict(headline.winner))
        yield "Score", f"{headline.best} {headline.metric}"
    if headline.corrected:
        yield "Corrected", headline.corrected + (f", 95% interval {headline.interval}" if headline.interval else "")
    if analysis.shape != "unknown":
        yield "Shape", analysis.shape
    if effects := analysis.effects:
        yield "Importance", ", ".join(f"{words.value(each.parameter)} {each.share:.0%}" for each in effects)


def _hanging(prefix: str, text: str) -> str:
    indent = " " * len(prefix)
    return textwrap.fill(text, _WIDTH, initial_indent=prefix, subsequent_indent=indent, break_on_hyphens=False)


def _aligned(columns: list[TableColumn], rows: np.ndarray) -> list[str]:
    padded = []
    for column in columns:
        cells = [words.value(column.title), *(words.one_line(column.text(row), _LONGEST_CELL) for row in rows)]
        pad, width = str.ljust if column.is_text else str.rjust, max(map(len, cells))
        padded.append([pad(cell, width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*padded, strict=True)]
