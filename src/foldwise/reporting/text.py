"""The report's headline and table of candidates, which every form of it shows, and the form that is plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import ABSENT, Axis
from foldwise.analysis.metrics import Metric
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words
from foldwise.reporting.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

_MOST_SPARSE_COLUMNS = 3
_METHODS = {"grid": "Grid", "random": "Randomized", "halving": "Halving", "bayes": "Bayesian"}
_MOST_COMPARISONS = 8
SHORT_TABLE = 5
_WIDTH = 100
_LONGEST_CELL = 32


@dataclass(frozen=True)
class TableColumn:
    name: str
    title: str
    values: np.ndarray
    """One for each candidate, in the search's order. For a parameter, its axis's codes."""
    write: Callable[[Any], str] = str
    axis: Axis | None = None
    is_detail: bool = False
    """Whether a short table leaves it out."""

    @property
    def is_text(self) -> bool:
        return not self.axis.is_ordered if self.axis else self.values.dtype.kind not in "if"

    def text(self, row: int) -> str:
        return "" if self.is_missing(row) else self.write(self.values[row])

    def is_missing(self, row: int) -> bool:
        value = self.values[row]
        return bool(value == ABSENT if self.axis else isinstance(value, float) and np.isnan(value))


def make_columns(analysis: Analysis) -> list[TableColumn]:
    table = analysis.table
    tied = np.isin(np.arange(len(table)), analysis.ties)
    columns = [TableColumn("rank", "rank", _ranks(table)), _scores(table.metric, table.means)]
    if table.halving:
        resource, amounts = table.halving.resource, np.asarray(table.halving.amounts)
        columns += [TableColumn("round", "round", table.rounds), TableColumn(resource, resource, amounts)]
    trailing = [
        TableColumn("tied", "tied", tied, lambda is_tied: "yes" if is_tied else ""),
        TableColumn("status", "status", table.status, lambda status: "" if status == "complete" else status),
        *_details(table),
    ]
    taken = {column.name for column in (*columns, *trailing)}
    return [*columns, *(_parameter(axis, taken) for axis in table.axes), *trailing]


def _parameter(axis: Axis, taken: set[str]) -> TableColumn:
    name = f"param_{axis.name}" if axis.name in taken else axis.name
    return TableColumn(name, axis.name, axis.codes, cache(lambda code: words.value(axis.values[code])), axis)


def with_content(columns: list[TableColumn], rows: np.ndarray) -> list[TableColumn]:
    """The columns that have something to show for these candidates."""
    return [column for column in columns if any(map(column.text, rows))]


def with_merged_settings(columns: list[TableColumn], table: ScoreTable, rows: np.ndarray) -> list[TableColumn]:
    """One column for the parameters that only some grids of a union have, if they would leave a table of gaps."""
    sparse = [column for column in columns if column.axis and any(map(column.is_missing, rows))]
    if len(sparse) <= _MOST_SPARSE_COLUMNS:
        return columns

    def write(row: int) -> str:
        return ", ".join(f"{column.title}={column.text(row)}" for column in sparse if not column.is_missing(row))

    merged = TableColumn("settings", "settings", np.arange(len(table), dtype=object), write)
    names = {column.name for column in sparse[:-1]}
    return [merged if column is sparse[-1] else column for column in columns if column.name not in names]


def _ranks(table: ScoreTable) -> np.ndarray:
    """From 1. Equal means share the lowest rank among them, and so do all failed candidates."""
    order = table.ranking
    means = np.nan_to_num(table.means[order], nan=np.finfo(float).min)
    keys = (means, table.rounds[order], table.status[order] == "complete", table.status[order] == "failed")
    is_new = np.r_[True, np.any([key[1:] != key[:-1] for key in keys], axis=0)]
    ranks = np.empty(len(order), dtype=int)
    ranks[order] = np.maximum.accumulate(np.where(is_new, np.arange(1, len(order) + 1), 0))
    return ranks


def _scores(metric: Metric, stored: np.ndarray) -> TableColumn:
    shown = metric.shown(np.asarray(stored, dtype=float))
    return TableColumn(metric.name, metric.label, shown, lambda value: words.score(metric.shown(value), metric))


def _details(table: ScoreTable) -> list[TableColumn]:
    def unless_failed(values: np.ndarray) -> np.ndarray:
        return np.where(table.status == "failed", np.nan, values)

    metric = table.metric
    columns = [_scores(other, unless_failed(means)) for other, means in table.other_metrics.items()]
    if table.train_scores is not None:
        train = _scores(metric, unless_failed(table.train_scores))
        columns.append(replace(train, name=f"train_{metric.name}", title=f"training {metric.label}"))
    if table.fit_seconds is not None:
        seconds = np.asarray(table.fit_seconds, dtype=float)
        columns.append(TableColumn("fit_seconds", "fit seconds", seconds, partial(words.amount, digits=2)))
    for fold, scores in enumerate(table.scores.T):
        columns.append(replace(_scores(metric, scores), name=f"fold_{fold}", title=f"fold {fold}"))
    return [replace(column, is_detail=True) for column in columns]


def make_frame(columns: list[TableColumn], ranking: np.ndarray) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame({column.name: _series(column) for column in columns})
    return frame.rename_axis("candidate").take(ranking)


def _series(column: TableColumn) -> Any:
    """A parameter keeps its values' own types, and <NA> where a grid does not set it: None is a value."""
    import pandas as pd

    if (axis := column.axis) is None:
        return column.values
    values = pd.Series([*axis.values, pd.NA], dtype=object).take(axis.codes).reset_index(drop=True)
    is_uniform = len({type(value) for value in axis.values}) == 1 and ABSENT not in axis.codes
    return values.infer_objects() if is_uniform else values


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
        comparisons=list(_comparisons(table)),
    )


def qualified_score(table: ScoreTable, candidate: int) -> str:
    """A mean score, marked if it rests on fewer folds or rows than the winner's."""
    return ("" if candidate in table.finalists else "(partial) ") + words.score(table.means[candidate], table.metric)


def _comparisons(table: ScoreTable) -> Iterator[tuple[str, str]]:
    for row in table.best_of_each(table.families)[:_MOST_COMPARISONS] if table.branches else ():
        choices = (table.params[row][axis.name] for axis in table.branches if axis.name in table.params[row])
        yield ", ".join(map(words.value, choices)) or "the rest", qualified_score(table, row)
    if table.baseline is not None:
        yield "dummy", words.score(table.baseline, table.metric)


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
        [_scope(analysis.table)],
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
