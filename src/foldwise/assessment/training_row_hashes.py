"""What a fitted search remembers of its rows: enough to know them again, and none of their content."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from foldwise.assessment.row_hashes import hash_rows
from foldwise.utils.integers import pack_integers, unpack_integers

_ROWS_PER_PACKED_HASH, _FEWEST_PACKED_HASHES = 10, 1024
_SPARE_BITS = 20  # a shortened hash equals another row's once in a million


@dataclass(frozen=True, eq=False)
class OwnRows:
    """The hashes of all rows or, after `pack`, the leading bits of the lowest.

    Those are a random sample that takes equal rows from any table, so two tables compare within it.
    """

    hashes: np.ndarray
    """Ascending."""
    order: str
    """A digest of the hashes as the rows came."""
    packed: dict[str, Any] | None = None
    """What a sample was unpacked from."""

    @classmethod
    def of(cls, X: Any, y: Any) -> "OwnRows | None":
        hashes = hash_rows(X, y)
        return None if hashes is None else cls(np.sort(hashes), _digest(hashes))

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def content(self) -> str:
        """Equal for the same rows in any order."""
        return self.packed["content"] if self.packed else _digest(self.hashes)

    @property
    def n_with_twin(self) -> int:
        """How many rows equal another."""
        repeats = self.hashes[1:] == self.hashes[:-1]
        return int(np.count_nonzero(np.append(repeats, False) | np.append(False, repeats)))

    def compare(self, others: "OwnRows") -> tuple[int, int]:
        """How many of the other rows equal one of these, and of how many that can be told."""
        hashes = others.hashes
        if self.packed:
            hashes = hashes[hashes <= np.uint64(self.packed["highest"])] >> np.uint64(self.packed["shift"])
        nearest = np.searchsorted(self.hashes, hashes).clip(max=len(self) - 1)
        return int(np.count_nonzero(self.hashes[nearest] == hashes)), len(hashes)

    def pack(self) -> dict[str, Any]:
        """Under three bits a row, in built-in types. Pickled searches hold this, so it must stay readable."""
        if self.packed:
            return self.packed
        distinct, counts = np.unique(self.hashes, return_counts=True)
        n_kept = max(len(self) // _ROWS_PER_PACKED_HASH, _FEWEST_PACKED_HASHES)
        shift = 64 - _SPARE_BITS - len(distinct).bit_length()
        return {
            "gaps": pack_integers(np.diff(distinct[:n_kept] >> np.uint64(shift), prepend=np.uint64(0))),
            "counts": pack_integers(counts[:n_kept]),
            "highest": int(distinct[n_kept - 1]) if n_kept < len(distinct) else 2**64 - 1,
            "shift": shift,
            "order": self.order,
            "content": self.content,
        }

    @classmethod
    def unpack(cls, packed: dict[str, Any]) -> "OwnRows":
        distinct, counts = unpack_integers(packed["gaps"]).cumsum(), unpack_integers(packed["counts"])
        return cls(distinct.repeat(counts.astype(np.intp)), packed["order"], packed)


def _digest(hashes: np.ndarray) -> str:
    return sha256(hashes.astype("<u8").data).hexdigest()[:32]
