"""Compare what the engine makes of some transformers with their ordinary fits, byte for byte."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import KFold, ParameterGrid
from sklearn.utils import _safe_indexing

from foldwise.execution.walk import transform_each
from foldwise.rules import Fold, Needs
from foldwise.rules.memory import MemoryAccount
from foldwise.rules.workspace import Workspace
from foldwise.utils.copies import private_copy


def storage(data):
    """All about some data that can change a later result."""
    if sparse.issparse(data):
        arrays = [storage(part) for part in (data.data, data.indices, data.indptr)]
        return type(data), data.shape, data.has_sorted_indices, arrays
    if isinstance(data, pd.DataFrame):
        return list(data.columns), list(data.index), list(data.dtypes), storage(data.to_numpy())
    if not isinstance(data, np.ndarray):
        return type(data), data.columns, storage(data.to_numpy())
    values = repr(data.tolist()) if data.dtype == object else data.tobytes()
    return data.dtype, data.shape, data.flags.c_contiguous, data.flags.f_contiguous, values


def variations(transformer, grid):
    return [clone(transformer).set_params(**clone(params, safe=False)) for params in ParameterGrid(grid)]


def check_transformers(transformers, X, y=None, cv=None, memory=2**30):
    """Returns the work that the engine did. The queries are the test rows and the training rows."""
    workspace = Workspace(Needs(None), 2, MemoryAccount(memory), transform_each)
    work = workspace.counts
    for train, test in (cv or KFold(2, shuffle=True, random_state=0)).split(X):
        queries = _safe_indexing(X, test), _safe_indexing(X, train)
        targets = None if y is None else _safe_indexing(y, train)
        fold = Fold(_safe_indexing(X, train), targets, queries, {}, workspace)
        served = []
        for position, fit in workspace.transform_each(transformers, fold):
            ordinary = clone(transformers[position])
            expected = ordinary.fit_transform(private_copy(fold.X), targets)
            assert storage(fit.transformed) == storage(expected), ordinary
            for number, query in enumerate(queries):
                expected = ordinary.transform(private_copy(query))
                assert storage(fit.respond("transform", number)) == storage(expected), ordinary
            served.append(position)
        assert sorted(served) == list(range(len(transformers)))
    assert not work.crashes
    return work


def declined_because(work, words):
    return any(words in reason for reason in work.declined)
