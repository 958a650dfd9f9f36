"""Clips, voices and settings as rows of a library's database. All the SQL is here."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from sqlite3 import Connection
from typing import Any, NamedTuple

from kowairo.errors import LibraryError
from kowairo.library.database import ConflictError, Database, damaged, from_blob, to_blob
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import Embedded
from kowairo.voices.gmm.protocols import Features

ENCODED = -1  # the band that a voice's embeddings are filed under
_SETTINGS: dict[str, dict[str, Any]] = {  # what each must have
    "recipe": {"name": str},
    "encoder": {"path": str, "sha256": str, "conventions": str, "rate": int, "n_filters": int},
    "calibration": {"limits": list, "claim_limits": list},
    "refinement": {"band": int},
    "erasing": {},
}


class Clip(NamedTuple):
    id: int
    speaker: str
    enrolled: bool
    label: str  # for messages
    origin: bytes | None  # a digest of its file's path, size and time, which saves decoding again
    hash: bytes | None  # of its samples; None until all of them have been heard


@dataclass(frozen=True)
class Voice:
    """A speaker, all but the models."""

    speaker: str
    clips: int
    frames: int
    expected: list[float | None]  # by band, the ratio of held-out speech; None if it has no model

    @property
    def band(self) -> int:
        """The widest that it has a model in."""
        return self.expected.count(None)

    @property
    def is_whole(self) -> bool:
        match self:
            case Voice(str(), int(), int(frames), [*_, float()] as expected) if frames > 0:
                return len(expected) in (1, 3) and all(
                    isinstance(ratio, float) for ratio in expected[self.band :]
                )
        return False


class Staged(NamedTuple):
    clip: Clip
    position: int
    features: Features | None
    embedded: Embedded | None = None


class Change(NamedTuple):
    """A staged voice, and the clips that it was trained on."""

    voice: int
    speaker: str
    old: list[int]
    new: list[int]


class Store(Database):
    # Settings

    def setting(self, name: str) -> Any:
        with self.reading():
            rows = self._select("SELECT value FROM settings WHERE name = ?", name)
            value = json.loads(str(rows[0][0])) if rows else None
            if value is not None and not (
                isinstance(value, dict)
                and all(isinstance(value.get(k), t) for k, t in _SETTINGS[name].items())
            ):
                raise damaged("a setting")
            return value

    def put_setting(self, name: str, value: Any) -> None:
        with self.writing() as sql:
            sql.execute("REPLACE INTO settings VALUES (?, ?)", (name, json.dumps(value)))

    def arrays(self) -> dict[str, Array]:
        with self.reading():
            return {name: from_blob(blob) for name, blob in self._select("SELECT * FROM arrays")}

    def put_encoder(self, encoder: dict[str, Any]) -> None:
        """Its place may change. Its model may too while nobody is enrolled."""
        with self.writing() as sql:
            old = self.setting("encoder") or {}
            if old | {"path": None} != encoder | {"path": None}:
                if self.voices():
                    raise ConflictError(
                        f"{self}: another process has enrolled with no such encoder"
                    )
                sql.execute("DELETE FROM clips")
            self.put_setting("encoder", encoder)

    def create(self, recipe: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        """Record the recipe, unless another process has just done so."""
        with self.writing() as sql:
            if self.setting("recipe") is None:
                self.put_setting("recipe", recipe)
                rows = [(name, to_blob(array)) for name, array in arrays.items()]
                sql.executemany("INSERT INTO arrays VALUES (?, ?)", rows)

    # Clips

    def clips_from(self, origin: bytes) -> list[Clip]:
        return self._clips("origin = ? AND hash NOT NULL ORDER BY enrolled DESC", origin)

    def clip_with(self, digest: bytes) -> Clip | None:
        return next(iter(self._clips("hash = ? AND enrolled", digest)), None)

    def clips_of(self, speaker: str) -> list[Clip]:
        return self._clips("speaker = ? AND enrolled ORDER BY hash", speaker)

    def shapes(self, clips: Iterable[Clip]) -> list[tuple[int, int]]:
        """The frames and the band of each piece of the clips."""
        query = "SELECT frames, band FROM pieces WHERE clip = ? ORDER BY position"
        with self.reading() as sql:
            shapes = [row for clip in clips for row in sql.execute(query, (clip.id,))]
            if not all(frames in range(1, 10_000) and band in range(3) for frames, band in shapes):
                raise damaged("a clip")
            return shapes

    def features(self, clip: Clip) -> Iterator[Features]:
        """A piece at a time, with no lock held in between."""
        query = "SELECT features, frames, band FROM pieces WHERE clip = ? AND position = ?"
        for position in range(len(self.shapes([clip])) or 1):
            with self.reading() as sql:
                row = sql.execute(query, (clip.id, position)).fetchone()
                if row is None:
                    raise ConflictError(f"{self}: {clip.label} was removed meanwhile")
                piece = Features(from_blob(row[0]), *row[1:])
                if not piece.is_whole:
                    raise damaged("a clip")
            yield piece

    def embeddings(self, clips: Iterable[Clip]) -> list[Embedded]:
        query = "SELECT windows, decoys FROM embeddings WHERE clip = ? ORDER BY position"
        with self.reading():
            rows = (row for clip in clips for row in self._select(query, clip.id))
            return [Embedded(*map(from_blob, row)) for row in rows]

    def stage_pieces(self, pieces: Iterable[Staged]) -> None:
        """Add pieces at their positions, and bring their clips up to date."""
        with self.writing() as sql:
            for clip, position, piece, embedded in pieces:
                if position == 0:
                    sql.execute("INSERT INTO clips VALUES (?, ?, ?, ?, ?, ?)", clip)
                elif clip.hash is not None:
                    sql.execute("UPDATE clips SET hash = ? WHERE id = ?", (clip.hash, clip.id))
                if piece is not None:
                    row = clip.id, position, piece.frames, piece.band, to_blob(piece.values)
                    sql.execute("INSERT INTO pieces VALUES (?, ?, ?, ?, ?)", row)
                if embedded is not None:
                    blobs = clip.id, position, *map(to_blob, embedded)
                    sql.execute("INSERT INTO embeddings VALUES (?, ?, ?, ?)", blobs)

    # Voices

    def voices(self) -> list[Voice]:
        query = (
            "SELECT speaker, clips, frames, expected FROM voices WHERE enrolled ORDER BY speaker"
        )
        with self.reading():
            voices = [Voice(s, c, n, json.loads(str(e))) for s, c, n, e in self._select(query)]
            if not all(voice.is_whole for voice in voices):
                raise damaged("a speaker")
            return voices

    def sketches(self) -> dict[str, bytes]:
        return dict(self._select("SELECT speaker, CAST(sketch AS BLOB) FROM voices WHERE enrolled"))

    def models(
        self, speakers: Iterable[str], band: int, *, staged: bool = False, refined: bool = False
    ) -> list[Array]:
        """`staged` and `refined` ones, where they are asked for and there are any."""
        query = """
            SELECT model FROM voices JOIN models ON voice = id
            WHERE speaker = ? AND band = ? AND (enrolled OR ?) AND refined <= ?
            ORDER BY enrolled, refined DESC LIMIT 1
        """
        with self.reading() as sql:
            rows = [
                sql.execute(query, (name, band, staged, refined)).fetchone() for name in speakers
            ]
            if None in rows:
                raise ConflictError(f"{self}: a speaker was removed or renamed meanwhile")
            return [from_blob(blob) for (blob,) in rows]

    def stage_voice(self, voice: Voice, sketch: bytes, models: Mapping[int, Array]) -> int:
        with self.writing() as sql:
            sql.execute("DELETE FROM voices WHERE speaker = ? AND NOT enrolled", (voice.speaker,))
            row = voice.speaker, voice.clips, voice.frames, json.dumps(voice.expected), sketch
            key = sql.execute("INSERT INTO voices VALUES (NULL, ?, 0, ?, ?, ?, ?)", row).lastrowid
            rows = [(key, band, to_blob(model)) for band, model in models.items()]
            sql.executemany("INSERT INTO models VALUES (?, ?, 0, ?)", rows)
        assert key is not None
        return key

    def publish(self, changes: Sequence[Change], speakers: Iterable[str]) -> None:
        """Make staged voices visible, all at once, and drop what else is staged for `speakers`."""
        with self.writing() as sql:
            for voice, speaker, old, new in changes:
                intact = {clip.id for clip in self.clips_of(speaker)} == set(old)
                sql.execute("DELETE FROM voices WHERE speaker = ? AND enrolled", (speaker,))
                for table, keys in ("voices", [voice]), ("clips", new):
                    query = f"UPDATE {table} SET enrolled = 1 WHERE id = ?"
                    intact &= sql.executemany(query, zip(keys)).rowcount == len(keys)
                if not intact:
                    raise ConflictError(f"{self}: another process is changing {speaker}")
            sql.executemany("DELETE FROM clips WHERE speaker = ? AND NOT enrolled", zip(speakers))
            if changes:
                self._drop_refinement(sql)

    def refine(self, voices: Sequence[Voice], band: int, models: Sequence[Array]) -> None:
        """Put these refined models, or none, in the place of any others."""
        with self.writing() as sql:
            if self.voices() != voices:
                raise ConflictError(f"{self}: it was changed meanwhile. Refine it again.")
            self._drop_refinement(sql)
            query = (
                "INSERT INTO models SELECT id, ?, 1, ? FROM voices WHERE speaker = ? AND enrolled"
            )
            for voice, model in zip(voices, models, strict=False):
                sql.execute(query, (band, to_blob(model), voice.speaker))
            if models:
                self.put_setting("refinement", {"band": band})

    def remove(self, speakers: Iterable[str]) -> None:
        """If it is interrupted after the speakers have gone, the next call finishes the erasing."""
        self._erase()
        with self.writing() as sql:
            for speaker in speakers:
                if not sql.execute("DELETE FROM clips WHERE speaker = ?", (speaker,)).rowcount:
                    raise self.missing(speaker)
                for table in "voices", "adaptations":
                    sql.execute(f"DELETE FROM {table} WHERE speaker = ?", (speaker,))
            self._drop_refinement(sql)
            self.put_setting("erasing", {})
        self._erase()

    def rename(self, old: str, new: str) -> None:
        with self.writing() as sql:
            if not self.clips_of(old):
                raise self.missing(old)
            if old == new:
                return
            if self.clips_of(new):
                raise LibraryError(f"{self}: there is a speaker named {new} already")
            for table in "clips", "voices", "adaptations":
                sql.execute(f"DELETE FROM {table} WHERE speaker = ?", (new,))
                sql.execute(f"UPDATE {table} SET speaker = ? WHERE speaker = ?", (new, old))

    # What a recogniser has learned of each speaker: statistics that add up

    def adaptation(self, speaker: str, model: str) -> Array | None:
        query = "SELECT statistics FROM adaptations WHERE speaker = ? AND model = ?"
        with self.reading() as sql:
            row = sql.execute(query, (speaker, model)).fetchone() if self.format() > 1 else None
            return row and from_blob(row[0])

    def add_adaptation(self, speaker: str, model: str, statistics: Array) -> None:
        """Nothing is kept of a speaker who has been removed meanwhile."""
        with self.writing() as sql:
            if self.clips_of(speaker):
                old = self.adaptation(speaker, model)
                total = to_blob(statistics if old is None else old + statistics)
                sql.execute("REPLACE INTO adaptations VALUES (?, ?, ?)", (speaker, model, total))

    def missing(self, speaker: str) -> LibraryError:
        close = get_close_matches(speaker, [voice.speaker for voice in self.voices()], n=1)
        hint = f". Did you mean {close[0]}?" if close else ""
        return LibraryError(f"{self}: there is no speaker named {speaker}{hint}")

    def _erase(self) -> None:
        if self.setting("erasing") is not None:
            self.compact()
            self.put_setting("erasing", None)

    def _drop_refinement(self, sql: Connection) -> None:
        """Refined models were trained against each other, so any change outdates them all."""
        if sql.execute("DELETE FROM settings WHERE name = 'refinement'").rowcount:
            sql.execute("DELETE FROM models WHERE refined")

    def _clips(self, condition: str, value: object) -> list[Clip]:
        return [Clip(*row) for row in self._select(f"SELECT * FROM clips WHERE {condition}", value)]

    def _select(self, query: str, *values: object) -> list[Any]:
        """All the rows at once: a cursor that an error left half read would keep its lock."""
        with self.reading() as sql:
            return sql.execute(query, values).fetchall()
