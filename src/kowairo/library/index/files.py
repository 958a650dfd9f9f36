"""Which recording a file holds. A recording is its content, and may be at several paths."""

import hashlib
import json
import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Self

from kowairo.corpus import Utterance
from kowairo.errors import AudioError, LibraryError
from kowairo.library.store import Store


@dataclass(frozen=True)
class File:
    """Or one channel or track of it. `stamp` is what changes whenever its content may have."""

    path: Path
    channel: int | None = None
    track: int | None = None
    stamp: str = ""
    hash: bytes = b""

    @property
    def utterance(self) -> Utterance:
        return Utterance(str(self.path), self.path, channel=self.channel, track=self.track)

    def stamped(self) -> Self:
        try:
            file = self.path.stat()
        except (OSError, ValueError) as error:
            raise AudioError(getattr(error, "strerror", error)) from None
        if not self.path.is_file():
            raise AudioError("only a file can be indexed, since it must be there to play later")
        return replace(self, stamp=f"{file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}")

    def hashed(self) -> Self:
        return replace(self, hash=_hash_of(self))

    def place(self, start: float, end: float) -> tuple[str, str]:
        """The label and the place of a clip from it."""
        span = {"start": start, "end": end, "channel": self.channel, "track": self.track}
        label = replace(self.utterance, start=start, end=end).label
        return label, json.dumps({"recording": str(self.path)} | span)


@lru_cache(64)
def _hash_of(file: File) -> bytes:
    """Kept for as long as its stamp is the same: a player asks for a file many times."""
    try:
        with file.path.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256")
    except OSError as error:
        raise AudioError(error.strerror) from None
    digest.update(f"{file.channel} {file.track}".encode())
    return digest.digest()


def last_seen(store: Store, file: File) -> tuple[int, str] | None:
    """The recording that was at its path, and the stamp that it had there."""
    query = """SELECT recording, stamp FROM files JOIN recordings ON id = recording
        WHERE files.path = ? AND channel IS ? AND track IS ?"""
    return next(iter(store.select(query, os.fsencode(file.path), file.channel, file.track)), None)


def holding(store: Store, file: File) -> int | None:
    """The recording that has its hash."""
    rows = store.select("SELECT id FROM recordings WHERE hash = ?", file.hash)
    return rows[0][0] if rows else None


def usual(store: Store, number: int) -> File:
    """The one that it goes by, which may have gone."""
    for path, *part in store.select(
        "SELECT path, channel, track FROM recordings WHERE id = ?", number
    ):
        return File(Path(os.fsdecode(path)), *part)
    raise LibraryError(f"{store}: it has no recording {number}")


def present(store: Store, number: int) -> File | None:
    """A file that still holds the recording."""
    query = """SELECT files.path, channel, track, stamp, hash FROM files JOIN recordings
        ON id = recording WHERE id = ? ORDER BY files.path != recordings.path"""
    for path, *rest in store.select(query, number):
        known = File(Path(os.fsdecode(path)), *rest)
        try:
            if (now := known.stamped()) == known or now.hashed().hash == known.hash:
                return now
        except AudioError:
            continue
    return None


def needed(store: Store, number: int) -> File:
    if file := present(store, number):
        return file
    raise AudioError(
        f"{usual(store, number).path}: this has gone or changed since it was indexed. "
        "If it has moved, run `kowairo index` on its new place."
    )


def note(store: Store, file: File, number: int) -> str:
    """The file holds this recording now. Returns whether that is "known", "moved" or a "copy"."""
    path = os.fsencode(file.path)
    if is_new := last_seen(store, file) != (number, file.stamp):
        with store.writing() as sql:
            if before := last_seen(store, file):
                leave(store, file, before[0])
            sql.execute("INSERT INTO files VALUES (?, ?, ?)", (path, number, file.stamp))
    if (first := usual(store, number)).path == file.path:
        return "known"
    if (found := present(store, number)) and found.path == first.path:
        return "copy" if is_new else "known"
    with store.writing():
        leave(store, first, number)
        move(store, file, number)
    return "moved"


def leave(store: Store, file: File, number: int) -> None:
    """The file holds this recording no more."""
    with store.writing() as sql:
        query = "DELETE FROM files WHERE path = ? AND recording = ?"
        sql.execute(query, (os.fsencode(file.path), number))


def move(store: Store, file: File, number: int) -> None:
    """The recording goes by this file's path from now on."""
    with store.writing() as sql:
        sql.execute("UPDATE recordings SET path = ? WHERE id = ?", (os.fsencode(file.path), number))
        for clip, place in store.select("SELECT id, place FROM clips WHERE recording = ?", number):
            own = file.place(*(json.loads(place)[side] for side in ("start", "end")))
            sql.execute("UPDATE clips SET label = ?, place = ? WHERE id = ?", (*own, clip))
