"""Read the edges of a LightGBM dataset's bins from the description that its C interface serialises."""

import ctypes
import struct
from typing import Any

import numpy as np
from lightgbm.basic import _LIB, _safe_call

# Every field starts at a multiple of eight bytes.
_PREAMBLE = struct.Struct("=56xQ")  # a token, a version, and the length of the header
_HEADER = struct.Struct("=8xi4xi4x56x")  # usable features, all features. Each one's inner number follows
_GROUP = struct.Struct("=32xi4x")  # features in this bundle
_FEATURE = struct.Struct("=i4x56xI4x")  # bins, the commonest bin. The bins' upper edges follow


def read_bins(dataset: Any) -> tuple[list[np.ndarray], list[int]]:
    """Each feature's edges between bins (none if it was dropped), and the bin that counts as its commonest."""
    description = _describe(dataset)
    (header_length,) = _PREAMBLE.unpack_from(description)
    n_usable, n_features = _HEADER.unpack_from(description, _PREAMBLE.size)
    inner_numbers = np.frombuffer(description, np.int32, n_features, _PREAMBLE.size + _HEADER.size)
    position = _PREAMBLE.size + header_length
    inner: list[tuple[np.ndarray, int]] = []
    while len(inner) < n_usable:
        (n_bundled,) = _GROUP.unpack_from(description, position)
        position += _GROUP.size
        for _ in range(n_bundled):
            n_bins, commonest = _FEATURE.unpack_from(description, position)
            inner.append((np.frombuffer(description, np.float64, n_bins - 1, position + _FEATURE.size), commonest))
            position += _FEATURE.size + 8 * n_bins
    features = [inner[number] if number >= 0 else (np.empty(0), 0) for number in inner_numbers]
    return [edges for edges, _ in features], [commonest for _, commonest in features]


def _describe(dataset: Any) -> bytes:
    buffer, length, byte = ctypes.c_void_p(), ctypes.c_int32(), ctypes.c_uint8()
    _safe_call(_LIB.LGBM_DatasetSerializeReferenceToBinary(dataset._handle, ctypes.byref(buffer), ctypes.byref(length)))
    description, into = bytearray(), ctypes.byref(byte)
    try:
        for position in range(length.value):
            _LIB.LGBM_ByteBufferGetAt(buffer, position, into)
            description.append(byte.value)
    finally:
        _LIB.LGBM_ByteBufferFree(buffer)
    return bytes(description)
