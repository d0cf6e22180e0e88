"""Arrays of whole numbers from 0 up, as few bytes. Pickled searches hold these, so the format is fixed."""

import zlib

import numpy as np


def pack_integers(values: np.ndarray) -> bytes:
    """The number of bytes that a value needs; then, compressed, all lowest bytes, all second bytes and so on."""
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    planes = values.astype("<u8").view(np.uint8).reshape(-1, 8).T
    n_needed = (int(values.max(initial=1)).bit_length() + 7) // 8
    blocks = [compressor.compress(plane.tobytes()) + compressor.flush(zlib.Z_BLOCK) for plane in planes[:n_needed]]
    return b"".join([bytes([n_needed]), *blocks, compressor.flush()])


def unpack_integers(packed: bytes) -> np.ndarray:
    planes = np.frombuffer(zlib.decompress(packed[1:]), np.uint8).reshape(packed[0], -1)
    return np.uint64(256) ** np.arange(len(planes), dtype=np.uint64) @ planes
