"""List a splitter's splits, and check them before anything is fitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from foldwise.compat.search import count_rows
from foldwise.execution import Split
from foldwise.search.config import NO_FITS, SearchConfig


def list_splits(config: SearchConfig, cv: Any = None) -> list[Split]:
    """The splits of `cv`, which by default is the search's own."""
    job, expected = config.job, config.n_splits
    pairs = (cv or config.cv).split(job.X, job.y, **config.split_params)
    splits = [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]
    if len(splits) != expected:
        raise ValueError(
            f"cv.split and cv.get_n_splits return inconsistent results. Expected {expected} splits, "
            f"got {len(splits)}. Make the two methods of the splitter agree."
        )
    if not splits:
        raise ValueError(
            f"{NO_FITS} Here `cv` gave no splits. A generator such as `KFold().split(X)` is used up after one "
            "pass: give the splitter itself, or a list of its splits."
        )
    for fold, split in enumerate(splits):
        for rows in split:
            _check_positions(rows, count_rows(job.X), fold)
    return splits


def _check_positions(rows: np.ndarray, n_rows: int, fold: int) -> None:
    if rows.dtype.kind == "b" and rows.shape == (n_rows,):
        return
    if rows.dtype.kind not in "iu" and rows.size:
        raise IndexError(
            f"Split {fold} holds values such as {rows.flat[0]!r}. A split must hold row positions from 0 to "
            f"{n_rows - 1}, or a mask of {n_rows} booleans. Turn index labels into positions with "
            "`X.index.get_indexer(labels)`."
        )
    outside = rows[(rows >= n_rows) | (rows < -n_rows)]
    if outside.size:
        raise IndexError(
            f"Split {fold} asks for row {outside[0]}, but X has {n_rows} rows. Splits hold positions, not index "
            "labels: convert labels with `X.index.get_indexer(labels)`. Inside nested cross-validation, give "
            "a splitter, since splits of the whole data do not fit an outer fold."
        )


def random_state_of(cv: Any) -> Any:
    """The state of the generator that a splitter is about to draw from. None if it has a seed, or no use for one."""
    source = getattr(cv, "random_state", 0)
    if source is None or source is np.random:
        return np.random.get_state(legacy=False)
    return source.get_state(legacy=False) if isinstance(source, np.random.RandomState) else None


@contextmanager
def keeping_global_generator() -> Iterator[None]:
    """Looking at a plan must not change what a search after `np.random.seed` draws."""
    state = np.random.get_state()
    try:
        yield
    finally:
        np.random.set_state(state)
