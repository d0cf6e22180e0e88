"""How values, scores and lists are written, the same in every kind of output."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.pipeline import Pipeline

from foldwise.analysis.axes import unboxed
from foldwise.analysis.metrics import Metric
from foldwise.utils.identity import is_estimator

_LONGEST_VALUE = 80


def one_line(text: str, longest: int) -> str:
    """Text with no line breaks, and none of the control codes that a terminal would obey."""
    text = " ".join(text.split())
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    return text if text.isprintable() else "".join(char if char.isprintable() else "?" for char in text)


def value(item: Any) -> str:
    """A parameter's value. 1, 1.0 and True stay different, and a string has no quotes."""
    item = unboxed(item)
    if isinstance(item, float):
        return repr(float(f"{item:.4g}")) if abs(item) < 1e4 else repr(float(f"{item:.6g}"))
    if isinstance(item, Pipeline):
        return one_line(" + ".join(value(step) for _, step in item.steps), _LONGEST_VALUE)
    text = item if isinstance(item, str) else getattr(item, "__name__", None) or repr(item)
    return one_line(text.removesuffix("()") if is_estimator(item) else str(text), _LONGEST_VALUE)


def settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{value(name)}={value(item)}" for name, item in params.items()) or "the given settings"


def amount(number: float, digits: int = 4) -> str:
    """A measured number with about this many significant digits."""
    size = abs(number)
    if not math.isfinite(size) or size == 0 or not 1e-4 <= size < 1e9:
        return f"{number:.{digits - 1}g}"
    return f"{number:,.{max(digits - 1 - math.floor(math.log10(size)), 0)}f}"


def score(stored: float, metric: Metric, digits: int = 4) -> str:
    """A stored score as people read it: a loss as a positive error."""
    has_unit_scale = (metric.is_share or metric.is_explained_share) and abs(stored) < 10
    return f"{stored:.{digits}f}" if has_unit_scale else amount(metric.shown(stored), digits)


def interval(ends: tuple[float, float], metric: Metric) -> str:
    return " to ".join(interval_ends(ends, metric))


def interval_ends(ends: tuple[float, float], metric: Metric) -> list[str]:
    return [score(end, metric, digits=3) for end in sorted(ends, key=metric.shown)]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], last: str = "and") -> str:
    *others, final = items
    return f"{', '.join(others)} {last} {final}" if others else final


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
