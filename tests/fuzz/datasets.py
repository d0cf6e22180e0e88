"""Random tables, targets and weights, in the containers and dtypes that people bring."""

from contextlib import contextmanager
from functools import partial

import joblib
import numpy as np
import pandas as pd
import polars as pl
from fuzz.drawing import mostly, pick
from scipy import sparse

WORDS = ["the", "and", "film", "Film", "plot", "good", "bad", "café", "no", "not", "a", "ever", "great", "dull"]


def as_list(values):
    return values.tolist()


def read_only(values):
    return np.broadcast_to(values, values.shape)


def strided(values):
    return np.repeat(values, 2, axis=-1)[..., ::2]


def whole_numbers(values, dtype):
    return np.nan_to_num(values).clip(-100, 100).astype(dtype)


def named_frame(X):
    return pd.DataFrame(X, index=np.arange(len(X))[::-1]).add_prefix("x")


def mixed_frame(X):
    return named_frame(X).astype({"x0": np.float32}).assign(x1=X[:, 1] > 0, x2=whole_numbers(X[:, 2], int))


def unsorted_sparse(X):
    mirrored = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix((mirrored.data, X.shape[1] - 1 - mirrored.indices, mirrored.indptr), shape=X.shape)


TABLES = [np.array, np.array, np.asfortranarray, np.float32, pd.DataFrame, named_frame, sparse.csr_matrix]
ODD_TABLES = [
    as_list,
    read_only,
    strided,
    np.float16,
    partial(np.array, dtype=object),
    partial(np.array, dtype=">f8"),
    partial(whole_numbers, dtype=np.int8),
    partial(whole_numbers, dtype=np.int64),
    partial(whole_numbers, dtype=bool),
    mixed_frame,
    partial(pd.DataFrame, dtype=np.float32),
    partial(pd.DataFrame, dtype="Float64"),
    partial(pd.DataFrame, dtype=pd.SparseDtype(float, 0)),
    partial(pl.DataFrame, orient="row"),
    unsorted_sparse,
    partial(sparse.csr_array, dtype=np.float32),
    sparse.csc_array,
    sparse.coo_matrix,
]
COLUMNS = [np.array, pd.Series]
ODD_COLUMNS = [as_list, read_only, strided, lambda values: pd.Series(values).convert_dtypes()]
ODD_TARGETS = [*ODD_COLUMNS, pd.DataFrame, np.vstack]


def draw_size(rng):
    return pick(rng, [30, 60, 150] * 3 + [2500])


def draw_numbers(rng, n_rows):
    """A table, and a noisy signal that depends on it."""
    X = rng.normal(size=(n_rows, pick(rng, [3, 6, 20]))) * pick(rng, [1, 1, 1, 1e-7, 1e3])
    X = pick(rng, [X, X, X.round(), abs(X), abs(X).round(1) * (X > 0)])
    signal = X[:, :3].sum(axis=1) / (X.std() or 1) + rng.normal(size=n_rows)
    if rng.random() < 0.3:
        X[:, rng.integers(3)] = 1
    if rng.random() < 0.3:
        X[-10:] = X[:10]
    if rng.random() < 0.12:
        X[rng.integers(n_rows, size=pick(rng, [1, 20])), rng.integers(3)] = pick(rng, [np.nan] * 5 + [np.inf])
    return mostly(rng, TABLES, ODD_TABLES)(X), signal


def draw_texts(rng, n_rows):
    texts = [" ".join(rng.choice(WORDS, rng.integers(9))) for _ in range(n_rows)]
    signal = np.array([text.count("g") for text in texts]) + rng.normal(size=n_rows)
    return pick(rng, [list, tuple, np.array, pd.Series])(texts), signal


def draw_labels(rng, signal):
    edges = np.quantile(signal, pick(rng, [[0.5], [0.8], [0.3, 0.6], [0.5, 0.98]]))
    codes = np.searchsorted(edges, signal)
    names = np.array(["b", "a", "ccc"])[codes]
    usual = [codes, codes, codes, codes + 1, codes.astype(float), names, names.astype(object)]
    labels = mostly(rng, usual, [codes > 0, np.uint8(codes), np.float32(codes), np.int32(codes) * 2 - 1])
    return mostly(rng, COLUMNS, [*ODD_TARGETS, partial(pd.Series, dtype="category")])(labels)


def draw_values(rng, signal):
    unusual = [np.float16(signal), np.int32(abs(signal)), signal > 0, signal.astype(object)]
    values = mostly(rng, [signal, abs(signal).round(), np.float32(signal)], unusual)
    if rng.random() < 0.05:
        return np.column_stack([values, values[::-1]])
    return mostly(rng, COLUMNS, ODD_TARGETS)(values)


def draw_weights(rng, n_rows):
    weights = rng.uniform(0.1, 3, n_rows)
    weights = mostly(rng, [weights, np.float32(weights), np.int64(weights)], [np.float16(weights), weights > 1])
    return mostly(rng, [*COLUMNS, as_list], ODD_COLUMNS)(weights)


@contextmanager
def unchanged(*inputs):
    before = [digest(data) for data in inputs]
    yield
    assert [digest(data) for data in inputs] == before, "The caller's data was changed"


def digest(data):
    """A hash of the values, and not of what their container caches."""
    if sparse.issparse(data):
        entries = data.tocoo()
        return joblib.hash([entries.data, entries.row, entries.col])
    return joblib.hash(data.to_numpy() if hasattr(data, "to_numpy") else data)
