"""The report as HTML: one self-contained page, or a fragment for a notebook."""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from foldwise.analysis.analysis import Analysis
from foldwise.analysis.axes import Axis
from foldwise.analysis.table import ScoreTable
from foldwise.reporting import words
from foldwise.reporting.findings import Finding
from foldwise.reporting.heatmaps import make_heatmaps
from foldwise.reporting.text import (
    SHORT_TABLE,
    make_columns,
    make_headline,
    short_columns,
    with_content,
    with_merged_settings,
)

_MOST_ROWS = 1000
_MOST_DETAILS = 16
_MOST_VALUES = 30


def write_page(analysis: Analysis, findings: list[Finding], title: str) -> str:
    from foldwise.reporting import plots

    rows = analysis.table.ranking[:_MOST_ROWS]
    columns = with_merged_settings(with_content(make_columns(analysis), rows), analysis.table, rows)
    details = [column for column in columns if column.is_detail]
    return _render(
        "page.html",
        analysis,
        findings,
        title=title,
        gauge=_gauge(analysis),
        heatmaps=make_heatmaps(analysis),
        curves=plots.curve_charts(analysis),
        progress=plots.progress_chart(analysis),
        columns=[column for column in columns if not column.is_detail] + details[:_MOST_DETAILS],
        rows=rows.tolist(),
        record=_record(analysis.table),
    )


def write_fragment(analysis: Analysis, findings: list[Finding]) -> str:
    rows = analysis.table.ranking[:SHORT_TABLE].tolist()
    return _render("notebook.html", analysis, findings, columns=short_columns(analysis), rows=rows)


def _render(template: str, analysis: Analysis, findings: list[Finding], **context: Any) -> str:
    context |= {"analysis": analysis, "table": analysis.table, "headline": make_headline(analysis)}
    return _environment().get_template(template).render(context, findings=findings)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("foldwise.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        counted=words.count, amount=words.amount, capitalised=words.capitalised, breakable=_breakable
    )
    return environment


def _breakable(name: str) -> Markup:
    """A parameter's name that may wrap after each step."""
    return Markup("__<wbr>").join(name.split("__"))


def _gauge(analysis: Analysis) -> dict[str, Any] | None:
    """The interval's ends as text, and the two scores' places between them, in percent."""
    table, correction = analysis.table, analysis.correction
    if correction.interval is None or table.winner is None:
        return None
    low, high = sorted(map(table.metric.shown, correction.interval))
    scores = {"corrected": correction.score, "best": table.means[table.winner]}
    places = {name: 100 * (table.metric.shown(score) - low) / (high - low) for name, score in scores.items()}
    return {name: round(min(max(place, 0), 100), 1) for name, place in places.items()} | {
        "ends": words.interval_ends(correction.interval, table.metric)
    }


def _record(table: ScoreTable) -> dict[str, str]:
    """The table's record as text. Where it does not name the space, the values tried stand in."""
    record = {key: item for key, item in table.record.items() if key != "baselines" and _says_something(item)}
    if "space" not in record:
        record["values tried"] = {axis.name: _values_tried(axis) for axis in table.axes}
    return {str(key).replace("_", " "): _readable(item) for key, item in record.items()}


def _says_something(item: Any) -> bool:
    return any(each != "" for each in item) if isinstance(item, list) else item is not None


def _values_tried(axis: Axis) -> str:
    ends = axis.values if len(axis.values) <= _MOST_VALUES else (*axis.values[:2], "…", *axis.values[-2:])
    return ", ".join(map(words.value, ends))


def _readable(item: Any, indent: str = "") -> str:
    """An entry of the record: a line for each key, and lists kept on one line."""
    if isinstance(item, Mapping) and item:
        lines = []
        for key, inner in item.items():
            separator = "\n" if isinstance(inner, Mapping) and inner else " "
            lines.append(f"{indent}{key}:{separator}{_readable(inner, indent + '  ')}")
        return "\n".join(lines)
    if isinstance(item, (Mapping, list)) and not item:
        return "none"
    return item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, default=repr)
