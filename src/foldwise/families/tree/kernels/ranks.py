"""Features as ranks, so that values are sorted once for all trees. This file needs no numba."""

from typing import Any, NamedTuple

import numpy as np

from foldwise.compat.tree import FEATURE_THRESHOLD

_CELLS_AT_A_TIME = 2**18


class Features(NamedTuple):
    """A feature's levels are its distinct values in ascending order, with NaN as the last."""

    columns: np.ndarray  # [feature, row] -> value
    ranks: np.ndarray  # [feature, row] -> position of the value among the feature's levels
    levels: np.ndarray  # those of all features, end to end
    starts: np.ndarray  # feature -> where its levels start
    feature_threshold: Any = FEATURE_THRESHOLD  # float32

    @property
    def most_levels(self) -> int:
        return int(np.diff(self.starts).max())


class PackedRanks(NamedTuple):
    """Each row's ranks side by side, in as few bits as they need. A small node's rows then stay in the cache."""

    words: np.ndarray  # [row, word]
    offsets: np.ndarray  # feature -> its first bit in a row. No rank straddles two words


def pack_ranks(features: Features) -> PackedRanks:
    offsets, end = np.zeros(len(features.ranks), np.int64), 0
    for feature, n_levels in enumerate(np.diff(features.starts).tolist()):
        width = max(n_levels - 1, 1).bit_length()
        offsets[feature] = start = end if end % 64 + width <= 64 else end + -end % 64
        end = start + width
    firsts, shifts = np.flatnonzero(offsets % 64 == 0), offsets[:, np.newaxis] % 64
    words = np.empty((features.ranks.shape[1], len(firsts)), np.int64)
    height = max(1, _CELLS_AT_A_TIME // len(offsets))
    for at in range(0, len(words), height):
        words[at : at + height] = np.bitwise_or.reduceat(features.ranks[:, at : at + height] << shifts, firsts).T
    return PackedRanks(words, offsets)


def as_columns(X: np.ndarray) -> np.ndarray:
    return np.require(X.T, np.float32, ["C", "W", "E"])


def unranked_features(X: np.ndarray) -> Features:
    """For extra trees, which never sort."""
    return Features(as_columns(X), np.empty((0, 0), np.uint32), np.empty(0, np.float32), np.empty(0, np.int64))


def rank_features(X: np.ndarray) -> Features:
    columns = as_columns(X)
    ranks = np.empty(columns.shape, np.uint32)
    width = max(1, _CELLS_AT_A_TIME // len(X))
    levels = [_rank(columns[at : at + width], ranks[at : at + width]) for at in range(0, len(columns), width)]
    starts = np.concatenate([[0], np.cumsum(ranks.max(axis=1) + 1, dtype=np.int64)])
    return Features(columns, ranks, np.concatenate(levels), starts)


def _rank(columns: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Fill in the ranks of some columns, and return their levels."""
    order = columns.argsort(axis=1)
    order += np.arange(0, columns.size, columns.shape[1])[:, np.newaxis]
    ascending = columns.take(order)
    is_new = np.ones(columns.shape, bool)
    is_new[:, 1:] = (ascending[:, 1:] != ascending[:, :-1]) & ~np.isnan(ascending[:, :-1])
    ranks.ravel()[order] = is_new.cumsum(axis=1, dtype=np.uint32) - 1
    return ascending[is_new]
