"""What a fitted search remembers of its rows: enough to know them again, and none of their content."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from foldwise.assessing.row_hashes import hash_rows


@dataclass(frozen=True, eq=False)
class OwnRows:
    hashes: np.ndarray
    """Ascending."""
    order: str
    """A digest of the hashes as the rows came."""

    @classmethod
    def of(cls, X: Any, y: Any) -> "OwnRows | None":
        hashes = hash_rows(X, y)
        return None if hashes is None else cls(np.sort(hashes), _digest(hashes))

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def content(self) -> str:
        """Equal for the same rows in any order."""
        return _digest(self.hashes)

    @property
    def n_with_twin(self) -> int:
        """How many rows equal another."""
        repeats = self.hashes[1:] == self.hashes[:-1]
        return int(np.count_nonzero(np.append(repeats, False) | np.append(False, repeats)))

    def count_among(self, others: "OwnRows") -> int:
        """How many of the other rows equal one of these."""
        nearest = np.searchsorted(self.hashes, others.hashes).clip(max=len(self) - 1)
        return int(np.count_nonzero(self.hashes[nearest] == others.hashes))


def _digest(hashes: np.ndarray) -> str:
    return sha256(hashes.astype("<u8").data).hexdigest()[:32]
