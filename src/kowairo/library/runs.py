"""An enrolment under way. Its clips wait in the library, so that an interrupted one can resume."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import NamedTuple, Self

from kowairo.errors import LibraryError
from kowairo.library.blobs import to_blob
from kowairo.library.store import Clip, Store
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.voices.speech import Features

_BEAT_SECONDS, _DEAD_SECONDS = 10, 120


class Staged(NamedTuple):
    clip: Clip
    position: int
    features: Features | None
    embeddings: Array | None = None


class Run:
    """What a run has staged goes when it finishes. If it dies, that goes when the next one does."""

    def __init__(self, store: Store) -> None:
        self.store, self.id = store, secrets.randbits(62)
        self.clip_ids = count(self.id)  # no other writer's will be near
        self._runs, self._beaten = {self.id}, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._beaten:
            with suppress(LibraryError), self.store.writing(patient=False) as sql:
                sql.execute("UPDATE runs SET heartbeat = 0 WHERE id = ?", (self.id,))

    def known(self, origin: bytes | None, name: str) -> Clip | None:
        """The clip of this origin if it is enrolled, or if another run has staged it for `name`."""
        clips = self.store.clips("origin = ? AND hash NOT NULL", origin)
        usable = [clip for clip in clips if clip.run is None or clip.name == name]
        clip = min(usable, key=lambda clip: clip.run is not None, default=None)
        if clip and clip.run is not None:
            self._runs.add(clip.run)
        return clip

    def beating(self, progress: Progress) -> Progress:
        """The same, which also shows other processes that the run is alive."""

        def report(stage: str, done: float, total: float) -> None:
            progress(stage, done, total)
            self._beat()

        return report

    def _beat(self) -> None:
        if (now := time.time()) > self._beaten + _BEAT_SECONDS:
            with self.store.writing() as sql:
                sql.execute("INSERT OR IGNORE INTO runs VALUES (?, 0)", (self.id,))
                sql.executemany(
                    "UPDATE runs SET heartbeat = ? WHERE id = ?", ((now, r) for r in self._runs)
                )
            self._beaten = now

    def stage(self, pieces: Iterable[Staged]) -> None:
        """Add pieces at their positions, and bring their clips up to date."""
        with self.store.writing() as sql:
            self._beat()
            for clip, position, piece, embeddings in pieces:
                if position == 0:
                    columns = "id, name, run, label, place, origin, hash"
                    sql.execute(f"INSERT INTO clips ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", clip)
                elif clip.hash is not None:
                    sql.execute("UPDATE clips SET hash = ? WHERE id = ?", (clip.hash, clip.id))
                if piece is not None:
                    blobs = map(to_blob, (piece.speech, piece.values))
                    row = clip.id, position, piece.frames, piece.band, *blobs
                    sql.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?, ?)", row)
                if embeddings is not None:
                    self.store.put_embeddings(clip.id, position, embeddings)

    @contextmanager
    def finishing(self) -> Iterator[None]:
        """One transaction, at whose end all that is still staged by it or by the dead is erased."""
        with self.store.writing() as sql:
            yield
            sql.executemany("DELETE FROM runs WHERE id = ?", zip(self._runs))
            sql.execute("DELETE FROM runs WHERE heartbeat < ?", (time.time() - _DEAD_SECONDS,))
            free, pages = (
                sql.execute(f"PRAGMA {name}_count").fetchone()[0] for name in ("freelist", "page")
            )
        self._beaten = 0
        if free > pages / 2:
            with suppress(LibraryError):  # it only gives back room, which has been zeroed
                self.store.compact()


def unfinished(store: Store) -> Counter[str]:
    """The staged clips of each name."""
    return Counter(sorted(clip.name for clip in store.clips("run NOT NULL")))
