"""LightGBM's private names: its number of threads, and the bins in the description that it serialises of a dataset."""

import ctypes
import struct
from typing import Any, NamedTuple

import numpy as np
from lightgbm import basic

# Every field starts at a multiple of eight bytes.
_PREAMBLE = struct.Struct("=56xQ")  # a token, a version, and the length of the header
_HEADER = struct.Struct("=8xi4xi4x56x")  # usable features, all features. Each one's inner number follows
_GROUP = struct.Struct("=8x?23xi4x")  # whether a row may hold several values, the number of features
_FEATURE = struct.Struct("=i4x56xI4x")  # bins, the most frequent bin. The bins' upper edges follow


class BinMappers(NamedTuple):
    edges: list[np.ndarray]
    """Between each feature's bins. A feature that was dropped has none."""
    most_freq_bin: list[int]
    bundles: list[np.ndarray]
    """The features that share a column, in which a row can be off its most frequent bin for only one of them."""

    def lose_values(self, codes: np.ndarray) -> bool:
        """Whether the library has bundled features that clash in some row, and so trains on altered data."""
        is_uncommon = codes != np.array(self.most_freq_bin)[:, np.newaxis]
        return any(is_uncommon[bundle].sum(axis=0).max() > 1 for bundle in self.bundles)


def requested_threads(estimator: Any) -> Any:
    """The `num_threads` that `fit` would pass on. By default one for each physical core, whatever OpenMP's limit."""
    params = basic._choose_param_value("num_threads", estimator.get_params(), None)
    return estimator._process_n_jobs(params["num_threads"])


def read_bins(dataset: Any) -> BinMappers:
    description = _describe(dataset)
    (header_length,) = _PREAMBLE.unpack_from(description)
    n_usable, n_features = _HEADER.unpack_from(description, _PREAMBLE.size)
    inner_numbers = np.frombuffer(description, np.int32, n_features, _PREAMBLE.size + _HEADER.size)
    features = np.argsort(inner_numbers)[n_features - n_usable :]  # in the order described; -1 marks the dropped
    bins, position = BinMappers([np.empty(0)] * n_features, [0] * n_features, []), _PREAMBLE.size + header_length
    while len(features):
        keeps_all_values, n_members = _GROUP.unpack_from(description, position)
        members, features, position = features[:n_members], features[n_members:], position + _GROUP.size
        if not keeps_all_values:
            bins.bundles.append(members)
        for feature in members:
            n_bins, bins.most_freq_bin[feature] = _FEATURE.unpack_from(description, position)
            bins.edges[feature] = np.frombuffer(description, np.float64, n_bins - 1, position + _FEATURE.size)
            position += _FEATURE.size + 8 * n_bins
    return bins


def _describe(dataset: Any) -> bytes:
    buffer, length, byte = ctypes.c_void_p(), ctypes.c_int32(), ctypes.c_uint8()
    lib = basic._LIB
    status = lib.LGBM_DatasetSerializeReferenceToBinary(dataset._handle, ctypes.byref(buffer), ctypes.byref(length))
    basic._safe_call(status)
    description, into = bytearray(), ctypes.byref(byte)
    try:
        for position in range(length.value):
            lib.LGBM_ByteBufferGetAt(buffer, position, into)
            description.append(byte.value)
    finally:
        lib.LGBM_ByteBufferFree(buffer)
    return bytes(description)
