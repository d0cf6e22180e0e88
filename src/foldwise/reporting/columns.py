"""The table of candidates, best first: as columns, which become a DataFrame or rows of text."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import ABSENT, Axis
from foldwise.analysis.metrics import Metric
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words

if TYPE_CHECKING:
    import pandas as pd

_MOST_SPARSE_COLUMNS = 3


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
    leading = [
        TableColumn("rank", "rank", _ranks(table)),
        _scores(table.metric, table.means),
        *_rounds(table),
    ]
    trailing = [
        TableColumn("tied", "tied", tied, lambda is_tied: "yes" if is_tied else ""),
        TableColumn("status", "status", table.status, lambda status: "" if status == "complete" else status),
        *_details(table),
    ]
    taken = {column.name for column in (*leading, *trailing)}
    return [*leading, *(_parameter(axis, taken) for axis in table.axes), *trailing]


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


def _rounds(table: ScoreTable) -> list[TableColumn]:
    if table.halving is None:
        return []
    resource, amounts = table.halving.resource, np.asarray(table.halving.amounts)
    return [TableColumn("round", "round", table.rounds), TableColumn(resource, resource, amounts)]


def _parameter(axis: Axis, taken: set[str]) -> TableColumn:
    name = f"param_{axis.name}" if axis.name in taken else axis.name
    return TableColumn(name, axis.name, axis.codes, cache(lambda code: words.value(axis.values[code])), axis)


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
