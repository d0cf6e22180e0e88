"""The heatmaps' cells, which the page writes as a table and matplotlib draws."""

from dataclasses import dataclass

import numpy as np

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import ABSENT, Axis, combine
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words

_MOST_MAPS = 6
_MOST_ROWS, _MOST_COLUMNS, _BINS_FOR_SAMPLES = 20, 12, 5
_PALE, _MIDDLE, _DEEP = (244, 248, 251), (140, 190, 222), (13, 66, 120)


@dataclass(frozen=True)
class Cell:
    """The best candidate with one pair of values."""

    text: str = ""
    """Its score, or why it has none. Empty where no candidate was tried."""
    shade: float | None = None
    """From 0 for the worst cell to 1 for the best."""
    settings: str = ""
    is_winner: bool = False
    is_tie: bool = False

    @property
    def colour(self) -> str:
        if self.shade is None:
            return "#ffffff"
        channels = zip(_PALE, _MIDDLE, _DEEP, strict=True)
        return "#" + "".join(f"{round(np.interp(self.shade, (0, 0.6, 1), stops)):02x}" for stops in channels)

    @property
    def ink(self) -> str:
        return "#6b7480" if self.shade is None else "#ffffff" if self.shade > 0.76 else "#14202b"

    @property
    def mark(self) -> str:
        return "★" if self.is_winner else "●" if self.is_tie else ""


@dataclass(frozen=True)
class MapAxis:
    """The rows or the columns of a map."""

    name: str
    labels: list[str]
    places: np.ndarray
    """The row or column of each of the family's candidates."""


@dataclass(frozen=True)
class Heatmap:
    title: str
    caption: str
    rows: MapAxis
    columns: MapAxis
    cells: list[list[Cell]]


def make_heatmaps(analysis: Analysis) -> list[Heatmap]:
    """A map for each grid of a union, best first, over its two most important parameters."""
    table = analysis.table
    if not len(table.survey):
        return []
    first_round = np.flatnonzero(table.rounds == 0)
    families = list(dict.fromkeys(table.families[table.ranking].tolist()))
    groups = [first_round[table.families[first_round] == family] for family in families]
    mappable = [rows for rows in groups if any(axis.varies(rows) for axis in table.axes)] or [first_round]
    return [_heatmap(analysis, rows, axes) for rows in mappable[:_MOST_MAPS] if (axes := by_importance(analysis, rows))]


def by_importance(analysis: Analysis, rows: np.ndarray) -> list[Axis]:
    """The parameters that vary among these candidates, the most important first."""
    shares = {effect.parameter: effect.share for effect in analysis.effects}
    axes = [axis for axis in analysis.table.axes if axis.varies(rows)]
    return sorted(axes, key=lambda axis: -shares.get(axis.name, 0.0))


def _label(axis: Axis, codes: np.ndarray) -> str:
    """The name of a value, or of a bin of numbers."""
    if codes.min() == codes.max():
        return words.value(axis.values[codes[0]]) if codes[0] >= 0 else "not set"
    ends = (axis.values[codes.min()], axis.values[codes.max()])
    return " to ".join(words.value(float(f"{end:.3g}") if isinstance(end, float) else end) for end in ends)


def _heatmap(analysis: Analysis, rows: np.ndarray, axes: list[Axis]) -> Heatmap:
    table = analysis.table
    # The side with fewer values goes across, to fit a narrow screen.
    down, *across = sorted(axes[:2], key=lambda axis: -len(np.unique(axis.codes[rows])))
    is_sampled = bool(across) and len(np.unique(down.codes[rows])) > max(len(rows) // 2, _BINS_FOR_SAMPLES)
    side = _side(down, rows, _BINS_FOR_SAMPLES if is_sampled else _MOST_ROWS)
    top = MapAxis("", [table.metric.label], np.zeros(len(rows), dtype=int))
    if across:
        top = _side(across[0], rows, _BINS_FOR_SAMPLES if is_sampled else _MOST_COLUMNS)
    fixed = (axis for axis in table.branches if axis.codes[rows[0]] != ABSENT and not axis.varies(rows))
    shared = {axis.name: axis.values[axis.codes[rows[0]]] for axis in fixed}
    title = words.settings(shared) if shared else ""
    return Heatmap(title, _caption(table, axes[2:]), side, top, _cells(analysis, rows, side, top))


def _side(axis: Axis, rows: np.ndarray, most: int) -> MapAxis:
    bins, places = np.unique(axis.bins(rows, most), return_inverse=True)
    labels = [_label(axis, axis.codes[rows][places == place]) for place in range(len(bins))]
    return MapAxis(words.value(axis.name), labels, places)


def _caption(table: ScoreTable, hidden: list[Axis]) -> str:
    sentences = []
    if hidden:
        sentences.append(f"Each cell is the best over {words.listing(words.value(x.name) for x in hidden)}.")
    if table.halving:
        sentences.append("Scores are from the first round; marks show how the last round ended.")
    return " ".join(sentences)


def _cells(analysis: Analysis, rows: np.ndarray, side: MapAxis, top: MapAxis) -> list[list[Cell]]:
    table = analysis.table
    # A halving search's candidate has a row in each round, and is the same by its values.
    identity = combine([axis.codes for axis in table.axes], len(table))
    is_winner = np.isin(identity[rows], identity[[] if table.winner is None else [table.winner]])
    is_tie = np.isin(identity[rows], identity[analysis.ties])
    order = np.argsort(table.ranking)[rows]
    shades = _shades(table)
    cells = [[Cell() for _ in top.labels] for _ in side.labels]
    for down, across in set(zip(side.places.tolist(), top.places.tolist(), strict=True)):
        inside = (side.places == down) & (top.places == across)
        best = rows[inside][order[inside].argmin()]
        is_complete = table.status[best] == "complete"
        cells[down][across] = Cell(
            text=words.score(table.means[best], table.metric, 3) if is_complete else table.status[best],
            shade=float(shades[best]) if is_complete else None,
            settings=words.settings(table.params[best]),
            is_winner=bool(is_winner[inside].any()),
            is_tie=bool(is_tie[inside].any()),
        )
    return cells


def _shades(table: ScoreTable) -> np.ndarray:
    """Half by score and half by rank, so that one dreadful candidate does not make the rest look alike."""
    levels = np.unique(table.means[table.survey])
    if len(levels) == 1:
        return np.full(len(table), 0.5)
    by_score = (levels - levels[0]) / np.ptp(levels)
    return np.interp(table.means, levels, (by_score + np.linspace(0, 1, len(levels))) ** 2 / 4)
