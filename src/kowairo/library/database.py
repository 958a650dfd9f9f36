"""The file of a speaker library: opening it, its format, and transactions on it."""

import io
import json
import math
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import RLock
from tokenize import TokenError

import numpy as np

from kowairo.errors import LibraryError
from kowairo.runtime.arrays import Array

APPLICATION_ID = int.from_bytes(b"kowa")
_PATIENCE = 120  # seconds to wait for another process

# Rows that are not `enrolled` are staged: only the work that staged them, or its rerun, sees them.
_FORMAT_1 = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE arrays (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE clips (
    id INTEGER PRIMARY KEY, speaker TEXT NOT NULL, enrolled INTEGER NOT NULL DEFAULT 0,
    label TEXT NOT NULL, origin BLOB, hash BLOB
);
CREATE INDEX clips_by_speaker ON clips (speaker, enrolled);
CREATE INDEX clips_by_origin ON clips (origin);
CREATE UNIQUE INDEX clips_by_hash ON clips (hash) WHERE enrolled;
CREATE TABLE pieces (
    clip INTEGER NOT NULL REFERENCES clips ON DELETE CASCADE, position INTEGER NOT NULL,
    frames INTEGER NOT NULL, band INTEGER NOT NULL, features BLOB NOT NULL,
    PRIMARY KEY (clip, position)
);
CREATE TABLE voices (
    id INTEGER PRIMARY KEY AUTOINCREMENT, speaker TEXT NOT NULL,
    enrolled INTEGER NOT NULL DEFAULT 0, clips INTEGER NOT NULL, frames INTEGER NOT NULL,
    expected TEXT NOT NULL, sketch BLOB NOT NULL, UNIQUE (speaker, enrolled)
);
CREATE TABLE models (
    voice INTEGER NOT NULL REFERENCES voices ON DELETE CASCADE, band INTEGER NOT NULL,
    refined INTEGER NOT NULL, model BLOB NOT NULL, PRIMARY KEY (voice, band, refined)
)
"""
_FORMAT_2 = """
CREATE TABLE embeddings (
    clip INTEGER NOT NULL REFERENCES clips ON DELETE CASCADE, position INTEGER NOT NULL,
    windows BLOB NOT NULL, decoys BLOB NOT NULL, PRIMARY KEY (clip, position)
);
CREATE TABLE adaptations (
    speaker TEXT NOT NULL, model TEXT NOT NULL, statistics BLOB NOT NULL,
    PRIMARY KEY (speaker, model)
)
"""
_STEPS = _FORMAT_1, _FORMAT_2  # each makes its format from the one before, at the first write
FORMAT_VERSION = len(_STEPS)


class ConflictError(LibraryError):
    """Another process has changed what this one relied on. Trying again may succeed."""


def to_blob(array: Array) -> bytes:
    """NumPy's .npy form, and then its CRC-32, which format 1 did not have."""
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue() + zlib.crc32(buffer.getbuffer()).to_bytes(4)


def from_blob(blob: bytes) -> Array:
    try:
        file = io.BytesIO(blob)
        np.lib.format.read_magic(file)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(file)
        array = np.frombuffer(blob, dtype, math.prod(shape), file.tell())
        end = file.tell() + array.nbytes
        if dtype.kind == "f" and blob[end:] in (
            b"",
            zlib.crc32(memoryview(blob)[:end]).to_bytes(4),
        ):
            return array.reshape(shape, order="F" if by_column else "C")
    except (ValueError, TypeError, SyntaxError, OverflowError, TokenError):
        pass
    raise damaged("an array")


def damaged(what: str) -> sqlite3.DatabaseError:
    return sqlite3.DatabaseError(f"{what} in it is damaged")


class Database:
    """One SQLite file, which is made at the first write. With no path, it lives in memory."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._lock = path, RLock()
        self._connection: sqlite3.Connection | None = None

    def __str__(self) -> str:
        return "the library" if self.path is None else str(self.path)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def exists(self) -> bool:
        """Whether anything has been written. A file that is no library is refused."""
        if self._connection is None and (self.path is None or not os.path.lexists(self.path)):
            return False
        return self.format() > 0

    def format(self) -> int:
        with self.reading() as sql:
            return self._format(sql)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._transaction("BEGIN") as sql:
            yield sql

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """All of the block's changes are made, or none."""
        with self._transaction("BEGIN IMMEDIATE") as sql:
            if (own := self._format(sql)) < FORMAT_VERSION:
                if self.path is not None and not own:
                    self.path.chmod(0o600)  # an empty file may have been there
                sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                sql.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
                for statement in ";".join(_STEPS[own:]).split(";"):
                    sql.execute(statement)
            yield sql

    def version(self) -> tuple[int, int]:
        """Differs after any change, by this process or another."""
        with self.reading() as sql:
            return sql.execute("PRAGMA data_version").fetchone()[0], sql.total_changes

    def compact(self) -> None:
        """Write the file anew from its live rows, so that no stale copy of a row lingers."""
        with self._lock, self._explained():
            self._connected().execute("VACUUM")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            sql = self._connected()
            if sql.in_transaction:
                yield sql
                return
            with sql:
                sql.execute(begin)
                yield sql

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            target = ":memory:"
            if self.path is not None:
                if self.path.is_dir():
                    raise LibraryError(f"{self}: this is a folder, and a library is one file")
                with suppress(FileExistsError):
                    os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
                target = str(self.path.absolute())
            sql = sqlite3.connect(target, _PATIENCE, isolation_level=None, check_same_thread=False)
            for pragma in "foreign_keys = ON", "secure_delete = ON", "page_size = 16384":
                sql.execute(f"PRAGMA {pragma}")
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
        except (json.JSONDecodeError, UnicodeDecodeError):
            raise LibraryError(f"{self}: {damaged('a setting')}") from None
        except OSError as error:
            raise LibraryError(f"{self}: {error.strerror}") from None
