"""The file of a speaker library: opening it, and transactions on it."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from typing import Any

from kowairo.errors import LibraryError
from kowairo.library import migration
from kowairo.library.blobs import damaged
from kowairo.library.schema import APPLICATION_ID, FORMAT_VERSION, SCHEMA

_PATIENCE = 120  # seconds to wait for another process


class ConflictError(LibraryError):
    """Another process has changed what this one relied on. Trying again may succeed."""


class _Patient(sqlite3.Connection):
    """It waits for a lock in short spells, since Ctrl-C is not heard while SQLite waits."""

    patience: float = _PATIENCE

    def execute(self, *arguments: Any) -> sqlite3.Cursor:
        deadline = time.monotonic() + self.patience
        while True:
            try:
                return super().execute(*arguments)
            except sqlite3.OperationalError as error:
                busy = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
                if not busy or time.monotonic() > deadline:
                    raise


class Database:
    """One SQLite file, which is made at the first write. With no path, it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, RLock()
        self._connection: _Patient | None = None

    def __str__(self) -> str:
        return "the library" if self.path is None else str(self.path)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def exists(self) -> bool:
        """Whether anything has been written. A file that is no library is refused."""
        if self._connection is None and (self.path is None or not os.path.lexists(self.path)):
            return False
        with self.reading() as sql:
            return self._format(sql) > 0

    def select(self, query: str, *values: object) -> list[Any]:
        """All the rows at once: a cursor that an error left half read would keep its lock."""
        with self._lock:
            if self._connection and self._connection.in_transaction:  # whose end explains errors
                return self._connection.execute(query, values).fetchall()
            with self.reading() as sql:
                return sql.execute(query, values).fetchall()

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN", "ROLLBACK", _PATIENCE) as (sql, version):
            if 0 < version < FORMAT_VERSION:
                migration.view(sql, version)
            yield sql

    @contextmanager
    def writing(self, *, patient: bool = True) -> Iterator[sqlite3.Connection]:
        """All of the block's changes are made, or none."""
        with self._transaction("BEGIN IMMEDIATE", "COMMIT", _PATIENCE * patient) as (sql, version):
            if version < FORMAT_VERSION:
                if version:
                    migration.upgrade(sql, version)
                else:
                    self._create(sql)
                sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            yield sql
        if 0 < version < FORMAT_VERSION:
            with suppress(LibraryError):  # it only gives back the old tables' room
                self.compact()

    def version(self) -> tuple[int, int]:
        """Differs after any change, by this process or another."""
        with self.reading() as sql:
            return sql.execute("PRAGMA data_version").fetchone()[0], sql.total_changes

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """No other thread uses it meanwhile. Yields whether this one is outside a transaction."""
        with self._lock:
            yield not self._connected().in_transaction

    def compact(self) -> None:
        """Write the file anew from its live rows, so that no stale copy of a row lingers."""
        with self._lock, self._explained():
            self._connected().execute("VACUUM")

    def clear_leftovers(self) -> None:
        """Of an older release's interrupted runs, unless the file is read-only."""
        with self.reading() as sql:
            found = self._format(sql) < FORMAT_VERSION and migration.has_leftovers(sql)
        if found:
            with suppress(LibraryError):
                with self._transaction("BEGIN IMMEDIATE", "COMMIT", _PATIENCE) as (sql, version):
                    if version < FORMAT_VERSION:
                        migration.erase_leftovers(sql)
                self.compact()

    @contextmanager
    def _transaction(
        self, begin: str, end: str, patience: float
    ) -> Iterator[tuple[sqlite3.Connection, int]]:
        """With the tables' format. Within another transaction, they are up to date already."""
        with self._lock, self._explained():
            sql = self._connected()
            if sql.in_transaction:
                yield sql, FORMAT_VERSION
                return
            try:
                sql.patience = patience
                sql.execute(begin)
                yield sql, self._format(sql)
                sql.execute(end)
            finally:
                sql.rollback()

    def _create(self, sql: sqlite3.Connection) -> None:
        if self.path is not None:
            self.path.chmod(0o600)  # an empty file may have been there
        for statement in (f"PRAGMA application_id = {APPLICATION_ID}", *SCHEMA):
            sql.execute(statement)

    def _connected(self) -> _Patient:
        if self._connection is None:
            target = ":memory:"
            if self.path is not None:
                if self.path.is_dir():
                    raise LibraryError(f"{self}: this is a folder, and a library is one file")
                with suppress(FileExistsError):
                    os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
                target = str(self.path.absolute())
            sql = sqlite3.connect(
                target, timeout=0.1, isolation_level=None, check_same_thread=False, factory=_Patient
            )
            migration.connect(sql)
            for pragma in "foreign_keys", "secure_delete", "recursive_triggers":
                sql.execute(f"PRAGMA {pragma} = ON")
            sql.execute("PRAGMA page_size = 16384")
            self._connection = sql
        return self._connection

    def _format(self, sql: sqlite3.Connection) -> int:
        """0 for an empty file."""
        application, version, changes = (
            sql.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("application_id", "user_version", "schema_version")
        )
        # SQLite takes a file of one byte for an empty one.
        if not (application or changes or (self.path and self.path.stat().st_size == 1)):
            return 0
        if application != APPLICATION_ID:
            raise LibraryError(f"{self}: this is not a kowairo speaker library")
        if not 0 < version <= FORMAT_VERSION:
            raise LibraryError(
                f"{self}: this library has format {version}, and this kowairo reads formats 1 to "
                f"{FORMAT_VERSION}. Upgrade kowairo."
            )
        return version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError:
            raise ConflictError(f"{self}: another process is changing the same speakers") from None
        except sqlite3.Error as error:
            foreign = getattr(error, "sqlite_errorname", None) == "SQLITE_NOTADB"
            cause = "this is not a kowairo speaker library" if foreign else error
            raise LibraryError(f"{self}: {cause}") from None
        except json.JSONDecodeError, UnicodeDecodeError:
            raise LibraryError(f"{self}: {damaged('a setting')}") from None
        except OSError as error:
            raise LibraryError(f"{self}: {error.strerror}") from None
