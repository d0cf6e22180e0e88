"""The page's charts as SVG elements. matplotlib escapes the text in them."""

import io
import re
import warnings
from collections.abc import Callable
from functools import partial

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from foldwise.analysis.analysis import Analysis
from foldwise.reporting.curves import make_curves
from foldwise.reporting.plots import PANEL, draw_curve, draw_progress

_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def curve_charts(analysis: Analysis) -> list[tuple[str, Markup]]:
    """Each parameter's name and chart."""
    curves = make_curves(analysis)
    return [
        (curve.name, _svg(partial(draw_curve, curve=curve, all_curves=curves, table=analysis.table), f"c{n}"))
        for n, curve in enumerate(curves)
    ]


def progress_chart(analysis: Analysis) -> Markup | None:
    table = analysis.table
    return _svg(partial(draw_progress, table=table), "p") if table.winner is not None and len(table) > 1 else None


def _svg(draw: Callable[[Axes], None], salt: str) -> Markup:
    """The same bytes for the same chart, whatever the user's own matplotlib style."""
    buffer = io.StringIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": salt}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure = Figure(figsize=PANEL, layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA, transparent=True)
    document = buffer.getvalue()
    element = re.sub(r' xmlns(:xlink)?="[^"]*"', "", document[document.index("<svg") :], count=2)
    return Markup(re.sub(r'<g id="[^"]*"', "<g", element))  # these ids repeat from chart to chart
