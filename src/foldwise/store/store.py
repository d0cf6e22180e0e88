"""What searches keep in a store, as plain values. Nothing in it is ever unpickled."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from foldwise.store.database import Database, StoreError, put, verified
from foldwise.store.fingerprint import fingerprint

Rows = tuple[np.ndarray, np.ndarray]
Json = Any


@dataclass(frozen=True)
class StoredBatch:
    """Candidates that a search evaluated together, and the keys that their outcomes are under."""

    params: Sequence[Mapping[str, Json]]
    extra_columns: Mapping[str, Sequence[Json]]
    candidates: Sequence[str]
    folds: Sequence[str]
    splits: Sequence[str]
    own_splits: Sequence[str] = ()
    """The search's own, where the batch has others, as a round of halving does."""


class Store(Database):
    """An open store. Where two processes make the same entry, the first stands for both."""

    def first_generator(self, study: str, state: Json) -> Json:
        """The state of the random generator with which this study first began."""
        with self._writing() as sql:
            put(sql, "studies", [(study, None, json.dumps(state))], replace=False)
            return json.loads(sql.execute("SELECT generator FROM studies WHERE key = ?", (study,)).fetchone()[0])

    def first_seed(self, study: str, seed: int) -> int:
        with self._writing() as sql:
            first, generator = sql.execute("SELECT seed, generator FROM studies WHERE key = ?", (study,)).fetchone()
            if first is not None:
                return first
            put(sql, "studies", [(study, seed, generator)])
            return seed

    def save_splits(self, splits: Iterable[Rows]) -> list[str]:
        """Keep splits of row positions, and return their keys."""
        packed = [(fingerprint(train, test), _pack(train), _pack(test)) for train, test in splits]
        with self._writing() as sql:
            put(sql, "splits", packed, replace=False)
        return [key for key, *_ in packed]

    def splits(self, keys: Sequence[str]) -> list[Rows]:
        with self._transaction() as sql:
            rows = [sql.execute("SELECT train, test FROM splits WHERE key = ?", (key,)).fetchone() for key in keys]
            if None in rows:
                raise sqlite3.DatabaseError("a split is missing")
            return [(_unpack(train), _unpack(test)) for train, test in rows]

    def first_draw(self, draw: str, split_keys: Sequence[str]) -> list[str]:
        """The splits that a splitter gave when it was first asked."""
        with self._writing() as sql:
            put(sql, "draws", [(draw, json.dumps(split_keys))], replace=False)
            return json.loads(sql.execute("SELECT splits FROM draws WHERE key = ?", (draw,)).fetchone()[0])

    def outcomes(self, fold: str, candidates: Sequence[str]) -> dict[str, Json]:
        query = "SELECT outcomes.* FROM json_each(?) CROSS JOIN outcomes ON fold = ? AND candidate = value"
        with self._transaction() as sql:
            rows = verified(sql.execute(query, (json.dumps(candidates), fold)))
            return {key: json.loads(outcome) for _, key, outcome in rows}

    def save_progress(self, search: int, outcomes: Iterable[tuple[str, str, Json]], running: Json) -> None:
        """Commit outcomes, as (fold, candidate, outcome), and what the search is fitting now."""
        with self._writing() as sql:
            put(sql, "outcomes", ((fold, candidate, json.dumps(outcome)) for fold, candidate, outcome in outcomes))
            rows = sql.execute("SELECT search, process FROM running WHERE search = ?", (search,))
            put(sql, "running", ((*row, json.dumps(running)) for row in rows))

    def begin_search(self, study: str, record: Json, process: Json) -> int:
        with self._writing() as sql:
            search = _next_id(sql, "searches")
            put(sql, "searches", [(search, study, json.dumps(record))])
            put(sql, "running", [(search, json.dumps(process), "[]")])
            return search

    def save_batch(self, search: int, batch: StoredBatch) -> None:
        with self._writing() as sql:
            (number,) = sql.execute("SELECT count(*) FROM batches WHERE search = ?", (search,)).fetchone()
            put(sql, "batches", [(search, number, json.dumps(vars(batch)))])

    def end_search(self, search: int, record: Json = None) -> None:
        with self._writing() as sql:
            if record is not None:
                rows = sql.execute("SELECT id, study FROM searches WHERE id = ?", (search,))
                put(sql, "searches", ((*row, json.dumps(record)) for row in rows))
            sql.execute("DELETE FROM running WHERE search = ?", (search,))

    def unended_searches(self, study: str) -> list[tuple[int, Json, Json]]:
        """The number, process and latest work of the study's searches that are running, or died."""
        query = "SELECT search, process, work FROM running JOIN searches ON id = search WHERE study = ?"
        with self._transaction() as sql:
            return [(n, json.loads(process), json.loads(work)) for n, process, work in sql.execute(query, (study,))]

    def latest_search(self) -> tuple[Json, list[StoredBatch]]:
        """The record and the batches of the search that began last."""
        self._verify("outcomes")  # one with a damaged key would pass for unfinished
        with self._transaction() as sql:
            query = "SELECT id, record FROM searches WHERE id = (SELECT max(search) FROM batches)"
            if (found := sql.execute(query).fetchone()) is None:
                raise StoreError(f"The store {self.path} holds no search yet. Run one with it first.")
            batches = sql.execute("SELECT batch FROM batches WHERE search = ? ORDER BY number", found[:1])
            return json.loads(found[1]), [StoredBatch(**json.loads(batch)) for (batch,) in batches]

    def add_look(self, test_set: str, model: str) -> list[str]:
        """Count a look at a test set, and return the model of each look at it so far."""
        with self._writing() as sql:
            put(sql, "looks", [(_next_id(sql, "looks"), test_set, model)])
            return [m for (m,) in sql.execute("SELECT model FROM looks WHERE test_set = ? ORDER BY id", (test_set,))]


def _next_id(sql: sqlite3.Connection, table: str) -> int:
    return sql.execute(f"SELECT coalesce(max(id), 0) + 1 FROM {table}").fetchone()[0]


def _pack(rows: np.ndarray) -> bytes:
    """Most splits count upwards, so their differences shrink to almost nothing."""
    return zlib.compress(np.diff(rows, prepend=0).astype("<i8").tobytes(), level=1)


def _unpack(packed: bytes) -> np.ndarray:
    return np.cumsum(np.frombuffer(zlib.decompress(packed), dtype="<i8"))
