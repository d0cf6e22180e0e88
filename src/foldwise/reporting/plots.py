"""Heatmaps, curves and the best score so far, drawn with matplotlib: as figures, and as SVG for the page."""

import io
import math
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import ABSENT, Axis, is_distribution
from foldwise.analysis.ranges import is_logarithmic
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words
from foldwise.reporting.heatmaps import Heatmap, by_importance, make_heatmaps

_MOST_CURVES = 12
_MOST_LABELS = 12
_POINTS_FOR_SAMPLES = 8
_FEW_SAMPLES = 5
_PANEL = (3.7, 2.7)
_INK, _MUTED, _RULE, _BLUE, _PALE_BLUE, _GOLD = "#14202b", "#5b6672", "#e3e8ed", "#15599c", "#7fb2d9", "#f5b301"
_MOST_DOTS = 600
_LABEL_ROOM = 42  # characters that fit side by side under a panel
_NARROWEST = 9  # characters to which a label is worth wrapping
_PANELS_ACROSS = 3
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class Curve:
    """The best candidate at each value of one parameter. Scores are as shown, so losses are positive."""

    name: str
    x: np.ndarray
    scores: np.ndarray
    """A row of fold scores for each point."""
    joined: int
    """How many of the points, from the first, are numbers that a line may join."""
    labels: list[str] | None
    """The name of each point, where `x` only counts them."""
    is_logarithmic: bool
    winner: int | None
    """The point that has the winner's value."""
    others: tuple[np.ndarray, np.ndarray] | None = None
    """For a parameter with many values: the value and the mean score of every candidate."""


def make_curves(analysis: Analysis) -> list[Curve]:
    """A curve for each choice between the grids of a union, and each parameter of the winner's grid."""
    table = analysis.table
    if table.winner is None:
        return []
    family = table.relatives(table.winner, table.survey)
    pairs = [(axis, table.survey) for axis in table.branches if axis.varies(table.survey)]
    pairs += [(axis, family) for axis in by_importance(analysis, family)]
    return [_curve(table, table.winner, axis, rows[axis.codes[rows] != ABSENT]) for axis, rows in pairs[:_MOST_CURVES]]


def _curve(table: ScoreTable, winner: int, axis: Axis, rows: np.ndarray) -> Curve:
    codes = np.unique(axis.codes[rows])
    values = [axis.values[code] for code in codes]
    is_drawn = any(is_distribution(space.get(axis.name)) for space in table.spaces)
    has_many = len(codes) > (_FEW_SAMPLES if is_drawn else _MOST_LABELS)
    is_numeric = has_many and codes[-1] < axis.n_numbers
    is_sampled = has_many and (len(codes) > len(rows) // 2 or not is_numeric)
    bins = axis.bins(rows, min(_POINTS_FOR_SAMPLES, len(codes) // 2) if is_sampled else 5 * _MOST_LABELS)
    best = np.array([rows[bins == each][table.means[rows[bins == each]].argmax()] for each in np.unique(bins)])
    best_codes = axis.codes[best]
    same_value = np.flatnonzero(axis.codes[rows] == axis.codes[winner])
    return Curve(
        name=words.value(axis.name),
        x=axis.numbers[best] if is_numeric else np.arange(len(best)),
        scores=table.metric.shown(table.scores[best]),
        joined=int((best_codes < axis.n_numbers).sum()) if axis.is_ordered else 0,
        labels=None if is_numeric else [words.value(axis.values[code]) for code in best_codes],
        is_logarithmic=is_numeric and 0 < 20 * values[0] < values[-1] and is_logarithmic(axis.name, values),
        winner=int(np.searchsorted(np.unique(bins), bins[same_value[0]])) if len(same_value) else None,
        others=(axis.numbers[rows], table.metric.shown(table.means[rows])) if is_numeric else None,
    )


def make_figures(analysis: Analysis) -> list[Figure]:
    """Figures that pyplot knows, so that `plt.show()` and notebooks display them."""
    import matplotlib.pyplot as plt

    def new_figure(label: str, width: float, height: float) -> Figure:
        figures.append(plt.figure(figsize=(width, height), layout="constrained"))
        figures[-1].set_label(label)
        return figures[-1]

    table = analysis.table
    figures: list[Figure] = []
    for heatmap in make_heatmaps(analysis):
        size = max(2.5 + 0.8 * len(heatmap.columns.labels), 5.5), 1.6 + 0.4 * len(heatmap.rows.labels)
        _draw_heatmap(new_figure("heatmap", *size).add_subplot(), heatmap, table)
    if curves := make_curves(analysis):
        down, across = math.ceil(len(curves) / _PANELS_ACROSS), min(len(curves), _PANELS_ACROSS)
        figure = new_figure("curves", _PANEL[0] * across, _PANEL[1] * down)
        for place, curve in enumerate(curves, start=1):
            _draw_curve(figure.add_subplot(down, across, place), curve, curves, table)
    if table.winner is not None:
        _draw_progress(new_figure("best so far", 1.6 * _PANEL[0], 1.2 * _PANEL[1]).add_subplot(), table)
    return figures


def curve_charts(analysis: Analysis) -> list[tuple[str, Markup]]:
    """Each parameter's name and chart."""
    curves = make_curves(analysis)
    return [
        (curve.name, _svg(partial(_draw_curve, curve=curve, all_curves=curves, table=analysis.table), f"c{n}"))
        for n, curve in enumerate(curves)
    ]


def progress_chart(analysis: Analysis) -> Markup | None:
    table = analysis.table
    return _svg(partial(_draw_progress, table=table), "p") if table.winner is not None and len(table) > 1 else None


def _svg(draw: Callable[[Axes], None], salt: str) -> Markup:
    """The same bytes for the same chart, whatever the user's own style. matplotlib escapes the text in it."""
    buffer = io.StringIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=_PANEL, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA, transparent=True)
    document = buffer.getvalue()
    element = re.sub(r' xmlns(:xlink)?="[^"]*"', "", document[document.index("<svg") :], count=2)
    return Markup(re.sub(r'<g id="[^"]*"', "<g", element))  # these ids repeat from chart to chart


def _draw_heatmap(axes: Axes, heatmap: Heatmap, table: ScoreTable) -> None:
    axes.imshow([[to_rgb(cell.colour) for cell in row] for row in heatmap.cells], aspect="auto")
    for down, row in enumerate(heatmap.cells):
        for across, cell in enumerate(row):
            text = f"{cell.mark} {cell.text}".strip()
            axes.text(across, down, text, ha="center", va="center", color=cell.ink, fontsize=9)
            if cell.is_winner:
                corner = (across - 0.5, down - 0.5)
                axes.add_patch(Rectangle(corner, 1, 1, fill=False, color=_GOLD, lw=2.5, clip_on=False))
    _label_ticks(axes, heatmap.columns.labels, room=max(9 * len(heatmap.columns.labels), _LABEL_ROOM))
    axes.set_yticks(range(len(heatmap.rows.labels)), [_literal(text) for text in heatmap.rows.labels])
    axes.set(xlabel=_literal(heatmap.columns.name), ylabel=_literal(heatmap.rows.name))
    key = f"{words.capitalised(table.metric.label)}: ★ winner, ● not distinguishable from the best"
    lines = [_literal(line) for line in (heatmap.title, key, heatmap.caption) if line]
    axes.set_title("\n".join(lines), loc="left", fontsize=9, wrap=True)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=9)


def _draw_curve(axes: Axes, curve: Curve, all_curves: Sequence[Curve], table: ScoreTable) -> None:
    """One parameter's curve, on the same scale as the others so that a flat one looks flat."""
    means = curve.scores.mean(axis=1)
    if curve.others is not None:
        axes.plot(*_thinned(*curve.others), ".", color="#c3cbd3", ms=3.5)
    folds = _thinned(np.repeat(curve.x, curve.scores.shape[1]), curve.scores.ravel())
    axes.plot(*folds, "o", color=_PALE_BLUE, ms=3.5, alpha=0.7, mew=0)
    axes.plot(curve.x[: curve.joined], means[: curve.joined], color=_BLUE, lw=1.6)
    axes.plot(curve.x, means, "o", color=_BLUE, ms=5 if curve.labels else 3.5)
    if curve.winner is not None:
        _mark_winner(axes, curve.x[curve.winner], means[curve.winner])
    if curve.labels is not None:
        _label_ticks(axes, curve.labels, _LABEL_ROOM)
        axes.set_xlim(-0.5, len(curve.labels) - 0.5)
    elif curve.is_logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    _frame(axes, curve.name, table, np.concatenate([each.scores.ravel() for each in all_curves]))


def _draw_progress(axes: Axes, table: ScoreTable) -> None:
    """Each complete candidate in the order searched, and the best so far within each round."""
    complete = np.flatnonzero(table.status == "complete")
    shown = table.metric.shown(table.means)
    axes.plot(*_thinned(complete + 1, shown[complete]), "o", color=_PALE_BLUE, ms=3.5, alpha=0.7, mew=0)
    for number in np.unique(table.rounds[complete]):
        rows = complete[table.rounds[complete] == number]
        best = table.metric.shown(np.maximum.accumulate(table.means[rows]))
        axes.plot(rows + 1, best, drawstyle="steps-post", color=_BLUE, lw=1.6)
        if number:
            axes.axvline(rows[0] + 0.5, color=_MUTED, lw=0.6, ls=":")
    if table.winner is not None:
        _mark_winner(axes, table.winner + 1, shown[table.winner])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    _frame(axes, "candidates, round by round" if table.halving else "candidates tried", table, shown[complete])


def _mark_winner(axes: Axes, x: float, y: float) -> None:
    axes.plot([x], [y], "*", color=_GOLD, mec=_INK, mew=0.6, ms=14, zorder=5)


def _label_ticks(axes: Axes, labels: list[str], room: int) -> None:
    width = room // len(labels) - 1
    labels = [_wrapped(label, width) if width >= _NARROWEST else words.one_line(label, 16) for label in labels]
    is_crowded = width < _NARROWEST and max(map(len, labels)) > width
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(labels)), [_literal(label) for label in labels], **slant)


def _wrapped(label: str, width: int) -> str:
    """A label on up to three lines, broken between words or between the parts of a class's name."""
    lines = [""]
    for part in re.split(r"(?<=[a-z])(?=[A-Z(])|(?<=[ _])", label):
        if lines[-1] and len(lines[-1] + part) > width:
            lines.append("")
        lines[-1] += part
    return "\n".join(words.one_line(line, width) for line in (*lines[:2], "".join(lines[2:])) if line)


def _frame(axes: Axes, x_label: str, table: ScoreTable, shown: np.ndarray) -> None:
    axes.set_xlabel(_literal(words.one_line(x_label, _LABEL_ROOM)), color=_INK, fontsize=10)
    axes.set_ylabel(_literal(table.metric.label), color=_MUTED, fontsize=9)
    axes.set_ylim(_limits(shown))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.9g}")
    axes.grid(axis="y", color=_RULE, lw=0.8)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(_RULE)
    axes.tick_params(length=0, labelsize=9, labelcolor=_MUTED, pad=5)


def _limits(shown: np.ndarray) -> tuple[float, float]:
    """The range of the scores, but for any that diverged so far as to flatten the rest."""
    lower, middle, upper = np.quantile(shown, [0.25, 0.5, 0.75])
    kept = shown[np.abs(shown - middle) <= 10 * max(upper - lower, abs(middle))] if upper > lower else shown
    margin = 0.07 * (np.ptp(kept) or abs(middle) or 1.0)
    return float(kept.min() - margin), float(kept.max() + margin)


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fair sample of the dots, where there are more than the eye can use."""
    kept = np.random.default_rng(0).permutation(len(x))[:_MOST_DOTS]
    return x[kept], y[kept]


def _literal(text: str) -> str:
    """Text that matplotlib will not read as a formula."""
    return text.replace("$", r"\$")
