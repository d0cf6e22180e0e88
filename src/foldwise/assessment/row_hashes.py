"""What a fitted search remembers of its rows: a hash of each, equal for equal rows in any container.

Every cell becomes a 32-bit token: a number's float32 bits, or a checksum of its text. A row's hash is
the sum of its tokens, each times its column's random odd multiplier. Zero adds nothing, so sparse
rows equal dense ones.
"""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from foldwise.rules.refusals import logger
from foldwise.store import fingerprint
from foldwise.utils.containers import container_name, has_one_dtype
from foldwise.utils.integers import pack_integers, unpack_integers

_BLOCK_CELLS = 2**16  # stays in the cache
_FIRST_TARGET_COLUMN = 2**48
_MISSING = int(np.float32("nan").view(np.uint32))
_ROWS_PER_PACKED_HASH, _FEWEST_PACKED_HASHES = 10, 1024
_SPARE_BITS = 20  # a shortened hash equals another row's once in a million
_BY_CHANCE = 1e-4  # strict, since twins come in pairs and so vary more than the test assumes


@dataclass(frozen=True, eq=False)
class RowHashes:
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
    def of(cls, X: Any, y: Any) -> "RowHashes | None":
        hashes = hash_rows(X, y)
        return None if hashes is None else cls.from_hashes(hashes)

    @classmethod
    def from_hashes(cls, hashes: np.ndarray) -> "RowHashes":
        return cls(np.sort(hashes), _digest(hashes))

    def __len__(self) -> int:
        return len(self.hashes)

    @property
    def content(self) -> str:
        """Equal for the same rows in any order."""
        return self.packed["content"] if self.packed else _digest(self.hashes)

    @property
    def n_duplicated(self) -> int:
        """How many rows equal another."""
        repeats = self.hashes[1:] == self.hashes[:-1]
        return int(np.count_nonzero(np.append(repeats, False) | np.append(False, repeats)))

    def compare(self, others: "RowHashes") -> tuple[int, int]:
        """How many of the other rows equal one of these, and of how many that can be told."""
        hashes = others.hashes
        if self.packed:
            hashes = hashes[hashes <= np.uint64(self.packed["highest"])] >> np.uint64(self.packed["shift"])
        nearest = np.searchsorted(self.hashes, hashes).clip(max=len(self) - 1)
        return int(np.count_nonzero(self.hashes[nearest] == hashes)), len(hashes)

    def share_taken(self, others: "RowHashes") -> float:
        """The share of the other rows that were taken from these. 0.0 unless beyond chance."""
        if self.content == others.content:
            return 1.0
        n_matching, n_compared = self.compare(others)
        return _leaked_share(n_matching, n_compared, self.n_duplicated, len(self)) if n_compared else 0.0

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
    def unpack(cls, packed: dict[str, Any]) -> "RowHashes":
        distinct, counts = unpack_integers(packed["gaps"]).cumsum(), unpack_integers(packed["counts"])
        return cls(distinct.repeat(counts.astype(np.intp)), packed["order"], packed)


def _digest(hashes: np.ndarray) -> str:
    return sha256(hashes.astype("<u8").data).hexdigest()[:32]


def hash_rows(X: Any, y: Any) -> np.ndarray | None:
    """None for data that cannot be read as rows of cells."""
    try:
        with np.errstate(all="ignore"):
            return _hash_table(X, 0) + (0 if y is None else _hash_table(y, _FIRST_TARGET_COLUMN))
    except Exception:  # any data that the estimator takes must do
        logger.debug("The rows could not be hashed, so they will not be compared with others.", exc_info=True)
        return None


def hash_halves(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of the left and right half of each row, or of each text if there is no other column."""
    if sparse.issparse(X):
        return _hash_table(X[:, : X.shape[1] // 2], 0), _hash_table(X[:, X.shape[1] // 2 :], X.shape[1])
    columns = [column for part in _parts(X) for column in part.reshape(len(X), -1).T]
    if len(columns) == 1 and isinstance(columns[0][0], str):
        texts = list(map(str, columns[0]))
        columns = [
            _listed([text[: len(text) // 2] for text in texts]),
            _listed([text[len(text) // 2 :] for text in texts]),
        ]
    halves = np.zeros((2, len(X)), dtype=np.uint64)
    with np.errstate(all="ignore"):
        for number, (column, multiplier) in enumerate(zip(columns, _multipliers(0, len(columns)), strict=True)):
            halves[2 * number // len(columns)] += _tokens(column) * multiplier
    return halves[0], halves[1]


def _hash_table(table: Any, first_column: int) -> np.ndarray:
    if sparse.issparse(table):
        rows = table.tocsr()
        tokens = sparse.csr_array((_tokens(rows.data), rows.indices, rows.indptr), shape=rows.shape)
        return tokens @ _multipliers(first_column, rows.shape[1])
    hashes, column = np.zeros(len(table), dtype=np.uint64), first_column
    for part in _parts(table):
        cells = part.reshape(len(hashes), -1)
        multipliers, step = _multipliers(column, cells.shape[1]), max(_BLOCK_CELLS // cells.shape[1], 8)
        for start in range(0, len(cells), step):
            hashes[start : start + step] += np.einsum("ij,j->i", _tokens(cells[start : start + step]), multipliers)
        column += cells.shape[1]
    return hashes


def _parts(table: Any) -> Iterable[np.ndarray]:
    """The table's columns from left to right, in arrays of one type each."""
    if isinstance(table, (list, tuple)):
        return [_listed(table)]
    container, library = container_name(type(table)), type(table).__module__.partition(".")[0]
    if container == "pandas.DataFrame":
        return [table.to_numpy()] if has_one_dtype(table) else (np.asarray(column) for _, column in table.items())
    if container == "polars.DataFrame" or (library == "pyarrow" and hasattr(table, "columns")):
        return map(np.asarray, table.get_columns() if library == "polars" else table.columns)
    if container is not None or library in ("pandas", "pyarrow"):
        return [np.asarray(table)]
    raise TypeError  # it may be lazy, and far too large to load


def _listed(rows: list[Any] | tuple[Any, ...]) -> np.ndarray:
    """As fixed-width text, one long document would make every row as large, so only arrays are stacked."""
    with suppress(ValueError):
        return np.array(rows, dtype=None if rows and isinstance(rows[0], np.ndarray) else object)
    return np.fromiter(rows, dtype=object, count=len(rows))


def _multipliers(first: int, count: int) -> np.ndarray:
    """Steele, Lea and Flood's SplitMix64 of the column numbers."""
    state = np.arange(first + 1, first + count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return state | np.uint64(1)


def _tokens(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "biuf":
        return (cells.astype(np.float32, copy=False) + np.float32(0)).view(np.uint32).astype(np.uint64)  # no -0.0
    if cells.dtype.kind == "M":
        ticks = cells.astype("M8[us]").view(np.uint64)
        return (ticks ^ (ticks >> np.uint64(32))) & np.uint64(2**32 - 1)
    return _object_tokens(cells.ravel().tolist()).reshape(cells.shape)


def _object_tokens(cells: list[Any]) -> np.ndarray:
    kinds = set(map(type, cells))
    if kinds <= {float, int, bool}:
        return _tokens(np.array(cells, dtype=float))
    if kinds == {str}:
        with suppress(UnicodeEncodeError):  # as `_token`, without a call of Python code for each cell
            return np.fromiter(map(zlib.crc32, map(str.encode, cells), repeat(1)), np.uint64, len(cells))
    try:
        token_of = {cell: _token(cell) for cell in set(cells)}.__getitem__
    except TypeError:  # lists, dicts or arrays as cells
        token_of = _token
    return np.fromiter(map(token_of, cells), dtype=np.uint64, count=len(cells))


def _token(cell: Any) -> int:
    if isinstance(cell, str):
        return zlib.crc32(cell.encode(errors="surrogatepass"), 1)
    if cell is None or type(cell).__name__ == "NAType":
        return _MISSING
    if isinstance(cell, (Real, np.bool_)) or hasattr(cell, "to_datetime64"):
        return int(_tokens(np.array([cell.to_datetime64() if hasattr(cell, "to_datetime64") else float(cell)]))[0])
    is_plain = type(cell).__module__ in ("builtins", "datetime", "decimal")
    return _token(repr(cell) if is_plain else fingerprint(cell))


def _leaked_share(n_matching: int, n_test: int, n_duplicated: int, n_train: int) -> float:
    """Estimate the share of test rows that were taken from the training rows. 0.0 unless beyond chance.

    A fresh row equals some training row about as often as a training row equals another (Good, 1953).
    Only matches beyond that rate count, and only if Fisher's exact test finds them too many. Where
    every training row has a twin, a leak cannot be seen.
    """
    usual, seen = n_duplicated / n_train, n_matching / n_test
    if seen <= usual or hypergeom.sf(n_matching - 1, n_train + n_test, n_duplicated + n_matching, n_test) > _BY_CHANCE:
        return 0.0
    return (seen - usual) / (1 - usual)
