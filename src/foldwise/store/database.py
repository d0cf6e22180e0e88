"""The store's SQLite file: its format, and errors that say what is wrong with it."""

import json
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"FOLD")
_LOCK_SECONDS = 60

# The tables of format 1, which `_upgrade` builds on. Keys are fingerprints.
# Other text is JSON. docs/store.md describes each table.
_TABLES = (
    "studies (key TEXT PRIMARY KEY, seed INTEGER, generator TEXT NOT NULL)",
    "splits (key TEXT PRIMARY KEY, train BLOB NOT NULL, test BLOB NOT NULL)",
    "draws (key TEXT PRIMARY KEY, splits TEXT NOT NULL)",
    "outcomes (fold TEXT, candidate TEXT, outcome TEXT NOT NULL, PRIMARY KEY (fold, candidate)) WITHOUT ROWID",
    "searches (id INTEGER PRIMARY KEY, study TEXT NOT NULL, record TEXT NOT NULL)",
    "batches (search INTEGER, number INTEGER, batch TEXT NOT NULL, PRIMARY KEY (search, number))",
    "running (search INTEGER PRIMARY KEY, process TEXT NOT NULL, work TEXT NOT NULL)",
    "looks (id INTEGER PRIMARY KEY, test_set TEXT NOT NULL, model TEXT NOT NULL)",
)
_TABLE_NAMES = tuple(table.partition(" ")[0] for table in _TABLES)


class StoreError(OSError):
    """A store cannot be read or written. Its file is left as it was."""


class Database:
    """One connection. Several processes may each have one to the same file."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._is_current = False
        with self._explaining_errors():
            self._connection = sqlite3.connect(self.path.absolute(), timeout=_LOCK_SECONDS, isolation_level=None)
        try:
            self._set_up()
        except BaseException:
            self._connection.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    @contextmanager
    def _transaction(self, begin: str = "BEGIN") -> Iterator[sqlite3.Connection]:
        with self._explaining_errors(), self._connection:
            self._connection.execute(begin)
            yield self._connection

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if not self._is_current:  # only now, so that reading leaves an old store as it is
                _upgrade(connection)
            yield connection
        self._is_current = True

    def _verify(self, *tables: str) -> None:
        with self._transaction() as connection:
            for table in tables:
                for _ in verified(connection.execute(f"SELECT * FROM {table}")):
                    pass

    def _set_up(self) -> None:
        with self._transaction() as connection:  # write nothing before the file is known to be ours
            version = self._check(connection)
        self._is_current = version == FORMAT_VERSION
        if version:  # outcomes are many, and are verified as they are read
            self._verify(*(table for table in _TABLE_NAMES if table != "outcomes"))
        with self._explaining_errors():
            self._use_write_ahead_log()
        if not version:
            with self._writing():
                pass

    def _check(self, connection: sqlite3.Connection) -> int:
        """The format, or 0 for an empty file. Raises if it holds anything but a sound store that we can read."""
        (application,), (version,), (n_tables,) = (
            connection.execute(query).fetchone()
            for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
        )
        if not (application or version or n_tables):
            return 0
        if application != _APPLICATION_ID:
            raise StoreError(f"{self.path} is another program's database, not a foldwise store. Give another path.")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{self.path} has store format {version}, which is newer than this foldwise reads "
                f"({FORMAT_VERSION}). Upgrade foldwise, or give another path."
            )
        if (integrity := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(integrity)
        return version

    def _use_write_ahead_log(self) -> None:
        """With it a commit takes microseconds and survives a kill, and readers never block the search."""
        deadline = time.monotonic() + _LOCK_SECONDS
        while True:
            try:
                self._connection.execute("PRAGMA synchronous = NORMAL")
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:  # SQLite does not wait for this one lock
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, json.JSONDecodeError, UnicodeDecodeError, zlib.error) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            raise StoreError(f"The store {self.path} {_ADVICE.get(code, _DAMAGED)} ({error})") from error


def put(connection: sqlite3.Connection, table: str, rows: Iterable[Sequence[Any]], *, replace: bool = True) -> None:
    """Write rows, each with its checksum."""
    if checked := [(*row, _checksum(*row)) for row in rows]:
        places = ", ".join("?" * len(checked[0]))
        connection.executemany(
            f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO {table} VALUES ({places})", checked
        )


def verified(rows: sqlite3.Cursor) -> Iterator[Sequence[Any]]:
    """Whole rows of one table, without their checksums. Those of format 1 have none."""
    if rows.description[-1][0] != "checksum":
        yield from rows
        return
    for *row, checksum in rows:
        if _checksum(*row) != checksum:
            raise sqlite3.DatabaseError("a row does not match its checksum")
        yield row


def _checksum(*cells: Any) -> int:
    return zlib.crc32(b"\0".join([cell if type(cell) is bytes else str(cell).encode() for cell in cells]))


def _upgrade(connection: sqlite3.Connection) -> None:
    """Bring an empty or older store to the present format, unless another process just has."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version < 1:
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        for table in _TABLES:
            connection.execute(f"CREATE TABLE {table}")
    if version < 2:
        connection.create_function("checksum_of", -1, _checksum)
        for table in _TABLE_NAMES:
            columns = ", ".join(name for _, name, *_ in connection.execute(f"PRAGMA table_info({table})"))
            connection.execute(f"ALTER TABLE {table} ADD COLUMN checksum INTEGER")
            connection.execute(f"UPDATE {table} SET checksum = checksum_of({columns})")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


_DAMAGED = "is corrupt, and has been left as it is. Restore it from a backup, or give another path."
_NO_SPACE = (
    "cannot be written: the disk is full or failing. What it held is safe, and the finished results are on the "
    "search. Free some space and run the same call again."
)
_ADVICE = {
    sqlite3.SQLITE_NOTADB: "is not a foldwise store, and has been left as it is. Give another path.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Give the path of a file in a folder that exists and is writable.",
    sqlite3.SQLITE_READONLY: "is read-only. Copy it to a writable folder, or change its permissions.",
    sqlite3.SQLITE_BUSY: f"has been locked by another program for {_LOCK_SECONDS} s. Close that, and try again.",
    sqlite3.SQLITE_FULL: _NO_SPACE,
    sqlite3.SQLITE_IOERR: _NO_SPACE,
}
