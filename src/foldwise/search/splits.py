"""A search's splits: listed and checked before anything is fitted, and packed for its pickle.

Packed, they take a few bits a row, where positions take 8 bytes a row for each split. Every form must stay readable:

- "masks": which rows each side has, where all positions ascend.
- "splitter": how to draw them again. Nothing shorter gives the order of shuffled rows.
- "positions": the arrays themselves, for all else.
"""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from typing import Any

import numpy as np
from sklearn import model_selection

from foldwise.compat.search import INCONSISTENT_SPLITS, count_rows
from foldwise.execution import Split
from foldwise.rules.refusals import logger
from foldwise.search.config import NO_FITS, SearchConfig
from foldwise.search.holdout import Holdout
from foldwise.utils.integers import pack_integers, unpack_integers

Pair = tuple[np.ndarray, np.ndarray]
PackedSplits = dict[str, Any]

_STRATIFIED = (model_selection.StratifiedShuffleSplit, model_selection.RepeatedStratifiedKFold)
_GROUPED = (model_selection.GroupShuffleSplit,)
_RANDOM = (*_STRATIFIED, *_GROUPED, model_selection.ShuffleSplit, model_selection.RepeatedKFold, Holdout)
_FEW_ROWS = 1000  # too few to repay a second draw


def list_splits(config: SearchConfig, cv: Any = None) -> list[Split]:
    """The splits of `cv`, which by default is the search's own."""
    job, expected = config.job, config.n_splits
    pairs = (cv or config.cv).split(job.X, job.y, **config.split_params)
    splits = [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]
    if len(splits) != expected:
        raise ValueError(
            f"{INCONSISTENT_SPLITS} Expected {expected} splits, "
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


def pack_splits(splits: Sequence[Pair], n_rows: int, recipe: PackedSplits | None = None) -> PackedSplits:
    """The smallest form that gives these splits back exactly. `recipe` is from `recipe_for`."""
    if recipe and not recipe["bytes"]:
        return recipe
    forms = [recipe] if recipe else []
    if all(_ascends(rows) for split in splits for rows in split):
        forms.append({"form": "masks", "n_rows": n_rows, "n_splits": len(splits), "bytes": _to_masks(splits, n_rows)})
    positions = {"form": "positions", "splits": [tuple(split) for split in splits]}
    return min(forms, key=lambda packed: len(packed["bytes"]), default=positions)


def unpack_splits(packed: PackedSplits) -> list[Pair]:
    if packed["form"] == "positions":
        return packed["splits"]
    if packed["form"] == "masks":
        return list(_from_masks(packed["bytes"], packed["n_rows"], packed["n_splits"]))
    splits = _draw(packed)
    if _checksum(splits) != packed["checksum"]:
        raise AttributeError(
            f"`splits_` cannot be restored: {type(packed['splitter']).__name__} now draws other rows than when the "
            "search was fitted. Load the search under the versions in `record_['versions']`."
        )
    return splits


def recipe_for(
    splits: Sequence[Pair], cv: Any, rng_state: Any, n_rows: int, y: Any, groups: Any
) -> PackedSplits | None:
    """The "splitter" form, if a second draw shows that it serves. `rng_state` is from before the first."""
    if type(cv) not in _RANDOM or n_rows < _FEW_ROWS or (type(cv) is Holdout and groups is not None):
        return None
    role = "groups" if type(cv) in _GROUPED else "y" if type(cv) in _STRATIFIED or vars(cv).get("stratify") else None
    recipe = {"form": "splitter", "splitter": copy(cv), "n_rows": n_rows, "role": role, "checksum": _checksum(splits)}
    try:
        if rng_state is not None:
            recipe["splitter"].random_state = np.random.RandomState()
            recipe["splitter"].random_state.set_state(rng_state)
        recipe["bytes"] = pack_integers(_codes(y if role == "y" else groups)) if role else b""
        return recipe if _checksum(_draw(recipe)) == recipe["checksum"] else None
    except (TypeError, ValueError):
        logger.debug("%r could not draw its splits a second time.", cv, exc_info=True)
        return None


def _codes(labels: Any) -> np.ndarray:
    """Numbers that sort as the labels do, which is all that a splitter sees in them."""
    table = np.asarray(labels).reshape(len(labels), -1)
    return np.unique(table, return_inverse=True, axis=0 if table.shape[1] > 1 else None)[1].ravel()


def _draw(recipe: PackedSplits) -> list[Pair]:
    labels = {recipe["role"]: unpack_integers(recipe["bytes"]).astype(np.intp)} if recipe["role"] else {}
    with warnings.catch_warnings(action="ignore"):  # the search has raised them
        return list(deepcopy(recipe["splitter"]).split(np.zeros(recipe["n_rows"], bool), **labels))


def _checksum(splits: Sequence[Pair]) -> int:
    checksum = 0
    for split in splits:
        for rows in split:
            checksum = zlib.crc32(np.ascontiguousarray(rows, "<i8").data, checksum)
    return checksum


def _ascends(rows: np.ndarray) -> bool:
    return rows.dtype.kind in "iu" and rows.ndim == 1 and bool((rows[:1] >= 0).all() and (rows[1:] > rows[:-1]).all())


def _to_masks(splits: Sequence[Pair], n_rows: int) -> bytes:
    """For each split: which fresh rows it tests, which rows it tests again, and which are on both sides or neither.

    In K-fold the last two are all zeros, which compress to nothing.
    """
    compressor, blocks, tested = zlib.compressobj(strategy=zlib.Z_RLE), [], np.zeros(n_rows, bool)
    for train_rows, test_rows in splits:
        train, test = np.zeros((2, n_rows), bool)
        train[train_rows] = test[test_rows] = True
        bits = np.concatenate([test[~tested], test[tested], train == test])
        blocks.append(compressor.compress(np.packbits(bits).data))
        tested |= test
    return b"".join([*blocks, compressor.flush()])


def _from_masks(masks: bytes, n_rows: int, n_splits: int) -> Iterator[Pair]:
    tested = np.zeros(n_rows, bool)
    for block in np.frombuffer(zlib.decompress(masks), np.uint8).reshape(n_splits, -1):
        bits, test = np.unpackbits(block, count=2 * n_rows).view(bool), np.empty(n_rows, bool)
        test[~tested], test[tested], is_odd = np.split(bits, [n_rows - np.count_nonzero(tested), n_rows])
        yield np.flatnonzero(test == is_odd), np.flatnonzero(test)
        tested |= test
