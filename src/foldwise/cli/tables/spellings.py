"""Which texts are one category. Written as steps of library functions, so that a saved model can hold them too."""

import operator
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

Step = Callable[[Any], Any]
# Cells are trimmed, so no category can clash with this.
UNSEEN = " unseen"


def each(function: Callable[..., Any], *arguments: Any) -> Step:
    return partial(map, partial(function, *arguments))


def substitute(pattern: str, replacement: str) -> Step:
    return each(re.sub, pattern, replacement)


def apply(steps: Iterable[Step], cells: Iterable[str]) -> list[str]:
    return list(map(str, reduce(lambda values, step: step(values), steps, cells)))


# What pandas or a spreadsheet drops from a cell that it takes for a number or a date: +01.50 becomes 1.5.
_AS_PARSED = (
    substitute(r"^(?:\+|(-))?0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$", r"\1\2\3"),
    substitute(r"^(-?)(\.\d*[1-9])0*$", r"\g<1>0\2"),
    substitute(r"(?<=\d) 00:00:00$", ""),
)


def spelling_steps(values: Iterable[str]) -> list[Step]:
    """Equate what differs only as typists and spreadsheets make it: TRUE and True, 1.0 and 1."""
    letters = {letter for value in values if len(value) <= 2 for letter in value + value.upper()}
    capital = "[A-Z" + "".join(sorted(filter(str.isupper, letters))) + "]"
    return [
        each(unicodedata.normalize, "NFKC"),
        substitute(r"\s+", " "),
        substitute(r"^(-?\d+)\.0$", r"\1"),
        # In short codes, letter case can carry meaning, so the places of their capitals are noted.
        substitute(rf"^(?!(?i:no)$)(?=.?{capital})(?:({capital})|.)(?:({capital})|.)?$", r"\g<0>\t\1\t\2"),
        list,
        partial(np.asarray, dtype=str),
        np.strings.lower,
        substitute(r"(?<=..)\.$", ""),
        substitute("ß", "ss"),
    ]


def survive_parsing(categories: Sequence[str]) -> bool:
    """Tell whether categories stay apart when read as numbers, as 01 and 1 do not."""
    return len(set(apply(_AS_PARSED, map(_parsed, categories)))) == len(categories)


def category_steps(categories: Sequence[str]) -> list[Step]:
    """Turn each cell into the category that it spells, or into `UNSEEN`. An empty one stays so."""
    steps = spelling_steps(categories)
    spelt = {category: category for category in ("", *categories)}
    if survive_parsing(categories):
        steps += _AS_PARSED
        truths = {"1" if name.lower() == "true" else "0": name for name in spelt if name.lower() in ("true", "false")}
        spelt = truths | {_parsed(category): category for category in categories} | spelt
    by_key = defaultdict(partial(str, UNSEEN), zip(apply(steps, spelt), spelt.values(), strict=True))
    return [*steps, each(operator.getitem, by_key)]


def _parsed(category: str) -> str:
    return str(float(category)) if re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", category) else category
