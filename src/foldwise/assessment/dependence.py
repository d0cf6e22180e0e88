"""What a fitted search remembers of how its rows depend on each other, and of the other rows that it saw."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from foldwise.analysis.folds import splits_by_time
from foldwise.assessment.row_hashes import RowHashes

_PAIRS = ("eval_set", "validation_data")
_TARGETS_OF = {"eval_X": "eval_y", "X_val": "y_val"}


@dataclass(frozen=True)
class RowStructure:
    """The default stands for independent rows, and for a search that was pickled without this."""

    groups: RowHashes | None = None
    """The distinct groups, if new rows are meant to be of other groups."""
    is_in_time_order: bool = False
    eval_sets: tuple[RowHashes, ...] = ()

    @classmethod
    def of(cls, cv: Any, splits: Sequence[tuple[Any, Any]], groups: Any, fit_params: Mapping[str, Any]) -> Self:
        is_in_time_order = splits_by_time(cv, splits)
        if groups is not None and is_in_time_order:
            train, test = (hash_groups(np.asarray(groups)[side]) for side in splits[0])
            groups = None if train.compare(test)[0] else groups  # a forecast for the same subjects
        hashed = (RowHashes.of(X, y) for X, y in eval_sets(fit_params))
        return cls(None if groups is None else hash_groups(groups), is_in_time_order, tuple(filter(None, hashed)))

    def pack(self) -> dict[str, Any]:
        """In built-in types. Pickled searches hold this, so it must stay readable."""
        return {
            "groups": self.groups.pack() if self.groups else None,
            "is_in_time_order": self.is_in_time_order,
            "eval_sets": [rows.pack() for rows in self.eval_sets],
        }

    @classmethod
    def unpack(cls, packed: Mapping[str, Any]) -> Self:
        groups = RowHashes.unpack(packed["groups"]) if packed["groups"] else None
        return cls(groups, packed["is_in_time_order"], tuple(map(RowHashes.unpack, packed["eval_sets"])))


def hash_groups(groups: Any) -> RowHashes:
    """A hash of each distinct label's text. A cell's token would not do: float32 confuses long IDs."""
    labels = set(np.asarray(groups).ravel().tolist())
    texts = {str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels}
    digests = b"".join(blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in texts)
    return RowHashes.from_hashes(np.sort(np.frombuffer(digests, "<u8")))


def eval_sets(fit_params: Mapping[str, Any]) -> Iterator[tuple[Any, Any]]:
    """Each (X, y) that the fits are given to watch, under the names that the common libraries have for it."""
    for path, given in fit_params.items():
        name = path.rpartition("__")[2]
        if name in _PAIRS and isinstance(given, (list, tuple)):
            pairs = given if all(isinstance(each, (list, tuple)) for each in given) else [given]
            yield from ((pair[0], pair[1]) for pair in pairs if len(pair) > 1)
        elif name in _TARGETS_OF and given is not None:
            y = fit_params.get(path.removesuffix(name) + _TARGETS_OF[name])
            yield from zip(given, y, strict=False) if type(given) is type(y) is tuple else [(given, y)]
