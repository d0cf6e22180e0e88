"""Each searched parameter as an axis: its distinct values, and where every candidate lies on it."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from foldwise.utils.identity import is_estimator, value_key

ABSENT = -1
Space = Mapping[str, Any]

# Numbers whose size means nothing to the model.
_LABELS = frozenset({"random_state", "seed", "n_jobs", "verbose", "verbosity", "cache_size"})


def unboxed(value: Any) -> Any:
    """A NumPy scalar as the Python value that it stands for."""
    return value.item() if isinstance(value, np.generic) else value


def is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def is_distribution(values: Any) -> bool:
    return hasattr(values, "rvs")


def last_part(name: str) -> str:
    """``"C"`` for ``"svc__C"``."""
    return name.rpartition("__")[2]


@dataclass(frozen=True, eq=False)
class Axis:
    """One parameter. Its numbers come first, ascending, then other values as they first appear."""

    name: str
    values: tuple[Any, ...]
    codes: np.ndarray
    """Each candidate's position in `values`, or ABSENT where its grid does not set the parameter."""

    @classmethod
    def of(cls, name: str, candidates: Sequence[Mapping[str, Any]]) -> "Axis":
        # A grid repeats the same few objects, and keying an estimator is slow.
        objects = {id(params[name]): unboxed(params[name]) for params in candidates if name in params}
        keys = {address: value_key(value) for address, value in objects.items()}
        distinct = {keys[address]: value for address, value in objects.items()}
        # A count of 1 comes before a fraction of 1.0.
        places = {key: (value, isinstance(value, float)) for key, value in distinct.items() if is_number(value)}
        order = sorted(distinct, key=lambda key: places.get(key, (math.inf, False)))
        position = {key: code for code, key in enumerate(order)}
        code_of = {address: position[key] for address, key in keys.items()}
        codes = [code_of[id(params[name])] if name in params else ABSENT for params in candidates]
        return cls(name, tuple(distinct[key] for key in order), np.array(codes, dtype=np.intp))

    @cached_property
    def n_numbers(self) -> int:
        return sum(map(is_number, self.values))

    @property
    def is_ordered(self) -> bool:
        return self.n_numbers > 0 and last_part(self.name) not in _LABELS

    @cached_property
    def numbers(self) -> np.ndarray:
        """Each candidate's value as a float, NaN where it is no number."""
        by_code = np.full(len(self.values) + 1, np.nan)  # ABSENT reads the last
        by_code[: self.n_numbers] = self.values[: self.n_numbers]
        return by_code[self.codes]

    def varies(self, rows: np.ndarray) -> bool:
        """Whether these candidates give it more than one value."""
        codes = self.codes[rows]
        return len(np.unique(codes[codes != ABSENT])) > 1

    def bins(self, rows: np.ndarray, most: int) -> np.ndarray:
        """These candidates' codes, with over `most` numbers merged into bins of about equal counts.

        A bin goes by its lowest code.
        """
        codes = self.codes[rows].copy()
        numeric = (codes != ABSENT) & (codes < self.n_numbers)
        ordered = np.sort(codes[numeric])
        if len(np.unique(ordered)) > most:
            starts = np.unique(ordered[np.arange(most) * len(ordered) // most])
            codes[numeric] = starts[np.searchsorted(starts, codes[numeric], side="right") - 1]
        return codes


def combine(columns: Sequence[np.ndarray], length: int) -> np.ndarray:
    """One code for each distinct combination of the columns' codes."""
    combined = np.zeros(length, dtype=np.intp)
    for column in columns:
        shifted = column.astype(np.intp) + 1
        combined = np.unique(combined * (shifted.max(initial=0) + 1) + shifted, return_inverse=True)[1]
    return combined


def is_full_grid(axes: Sequence[Axis], rows: np.ndarray) -> bool:
    """Whether these candidates hold every combination of their values, equally often."""
    columns = [axis.codes[rows] for axis in axes]
    counts = np.bincount(combine(columns, len(rows)))
    return len(counts) == math.prod(len(np.unique(column)) for column in columns) and np.ptp(counts) == 0


def branching_axes(axes: Sequence[Axis], spaces: Sequence[Space]) -> list[Axis]:
    """The choices, such as a kernel or a model, that tell the grids of a union apart."""
    choices = [axis for axis in axes if not axis.is_ordered]
    if not spaces:
        return [axis for axis in choices if any(map(is_estimator, axis.values))]
    return [
        axis for axis in choices if len({_declared(space[axis.name]) for space in spaces if axis.name in space}) > 1
    ]


def _declared(values: Any) -> Hashable:
    return id(values) if is_distribution(values) else frozenset(value_key(unboxed(value)) for value in values)
