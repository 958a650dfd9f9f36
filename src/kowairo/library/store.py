"""Speakers, clips, models and settings as rows of a library's database."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np

from kowairo.errors import LibraryError
from kowairo.library.blobs import damaged, from_blob, to_blob
from kowairo.library.database import ConflictError, Database
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import EnrolmentData, Features
from kowairo.voices.training import Voice

_SETTINGS: dict[str, dict[str, Any]] = {  # what each must have
    "recipe": {"name": str},
    "encoder": {"path": str, "sha256": str, "conventions": str, "rate": int, "n_filters": int},
    "old calibration": {},
    "refinement": {"band": int},
    "erasing": {},
    "labels": {"last": int},
}


class Clip(NamedTuple):
    id: int
    name: str  # its speaker's, or the one that it was given for
    run: int | None  # that has staged it; None once it is enrolled
    label: str  # for messages
    place: str | None  # JSON: where its audio was read
    origin: bytes | None  # a digest of its file's path, size and time, which saves decoding again
    hash: bytes | None  # of its samples; None until all of them have been heard

    @property
    def key(self) -> str:
        """What users call it by."""
        return (self.hash or b"").hex()[:12]


class Enrolled(NamedTuple):
    """A speaker, all but the models."""

    id: int
    name: str
    clips: int
    frames: int
    band: int  # the widest that it has a model in


class Store(Database):
    # Settings

    def setting(self, name: str) -> Any:
        with self.reading():
            rows = self.select("SELECT value FROM settings WHERE name = ?", name)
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
            return {name: from_blob(blob) for name, blob in self.select("SELECT * FROM arrays")}

    def put_encoder(self, encoder: dict[str, Any] | None, *, anew: bool = False) -> None:
        """Its place may change. So may its model, while nobody is enrolled or if `anew`."""
        with self.writing() as sql:
            old, new = (own and own | {"path": None} for own in (self.setting("encoder"), encoder))
            if old != new:
                if not anew and not self.is_empty():
                    raise ConflictError(
                        f"{self}: another process has enrolled with another encoder"
                    )
                sql.execute("DELETE FROM runs")
                sql.execute("DELETE FROM embeddings")
                sql.execute("DELETE FROM models WHERE kind = 'impostors'")
            self.put_setting("encoder", encoder)

    def create(self, recipe: dict[str, Any], arrays: Mapping[str, Array]) -> None:
        """Record the recipe, unless another process has just done so."""
        with self.writing() as sql:
            if self.setting("recipe") is None:
                self.put_setting("recipe", recipe)
                rows = [(name, to_blob(array)) for name, array in arrays.items()]
                sql.executemany("INSERT INTO arrays VALUES (?, ?)", rows)

    def is_empty(self) -> bool:
        """Whether nobody is enrolled, and nothing is indexed."""
        return not (self.exists() and (self.has_speakers() or self.has_index()))

    def has_speakers(self) -> bool:
        return bool(self.select("SELECT 1 FROM speakers LIMIT 1"))

    def has_index(self) -> bool:
        return bool(self.select("SELECT 1 FROM recordings LIMIT 1"))

    def last_label(self) -> int:
        return (self.setting("labels") or {"last": 0})["last"]

    # Clips

    def clips(self, condition: str = "speaker NOT NULL", *values: object) -> list[Clip]:
        """In the order of their hashes, so that the order of enrolling does not matter."""
        query = f"""
            SELECT clips.id, coalesce(speakers.name, clips.name), run, label, place, origin, hash
            FROM clips LEFT JOIN speakers ON speakers.id = speaker WHERE {condition} ORDER BY hash
        """
        return [Clip(*row) for row in self.select(query, *values)]

    def clip_with(self, digest: bytes | None) -> Clip | None:
        return next(iter(self.clips("hash = ? AND speaker NOT NULL", digest)), None)

    def clips_of(self, name: str) -> list[Clip]:
        return self.clips("speakers.name = ?", name)

    def enrolment_data(self, clips: Sequence[Clip]) -> EnrolmentData:
        shapes, embeddings = {}, {}
        with self.reading():
            for clip, *_ in clips:
                shapes[clip] = self._shapes(clip)
                query = "SELECT windows FROM embeddings WHERE clip = ? ORDER BY position"
                if rows := self.select(query, clip):
                    embeddings[clip] = np.vstack([from_blob(blob) for (blob,) in rows]).sum(axis=0)
        return EnrolmentData(
            lambda clip: self._features(clip, len(shapes[clip])), shapes, embeddings
        )

    def put_embeddings(self, clip: int, position: int, windows: Array) -> None:
        with self.writing() as sql:
            query = "INSERT INTO embeddings SELECT id, ?, ? FROM clips WHERE id = ?"
            sql.execute(query, (position, to_blob(windows), clip))

    def _shapes(self, clip: int) -> list[tuple[int, int]]:
        shapes = self.select(
            "SELECT frames, band FROM pieces WHERE clip = ? ORDER BY position", clip
        )
        if not shapes:
            raise ConflictError(f"{self}: a clip was removed meanwhile, or is damaged")
        if not all(frames in range(1, 10_000) and band in range(99) for frames, band in shapes):
            raise damaged("a clip")
        return shapes

    def _features(self, clip: int, pieces: int) -> Iterator[Features]:
        """A piece at a time, with no lock held in between."""
        query = "SELECT features, speech, band, frames FROM pieces WHERE clip = ? AND position = ?"
        for position in range(pieces):
            with self.reading():
                if not (rows := self.select(query, clip, position)):
                    raise ConflictError(f"{self}: a clip was removed meanwhile")
                values, speech, band, frames = rows[0]
                piece = Features(from_blob(values), from_blob(speech), band)
                if piece.values.shape[:-1] != piece.speech.shape or piece.frames != frames:
                    raise damaged("a clip")
            yield piece

    # Speakers

    def voices(self, condition: str = "1", *values: object) -> list[Enrolled]:
        with self.reading():
            rows = self.select(f"SELECT * FROM speakers WHERE {condition} ORDER BY name", *values)
            for row in rows:
                match row:
                    case int(), str(), int(), int(frames), int(band) if frames > 0 <= band:
                        continue
                raise damaged("a speaker")
            return [Enrolled(*row) for row in rows]

    def voice(self, name: str) -> Enrolled:
        if found := self.voices("name = ?", name):
            return found[0]
        if self.select("SELECT 1 FROM voices WHERE name = ?", name):
            raise LibraryError(f"{self}: {name} has turns in it, but no name or no enrolled speech")
        raise self.unknown(name)

    def unknown(self, name: str) -> LibraryError:
        names = self.select("SELECT name FROM speakers UNION SELECT name FROM voices")
        close = get_close_matches(name, [str(known) for (known,) in names], n=1)
        hint = f". Did you mean {close[0]}?" if close else ""
        return LibraryError(f"{self}: there is no speaker named {name}{hint}")

    def models(self, speakers: Iterable[int], kind: str) -> list[Array]:
        query = "SELECT model FROM models WHERE speaker = ? AND kind = ?"
        with self.reading():
            rows = [self.select(query, speaker, kind) for speaker in speakers]
            if not all(rows):
                raise ConflictError(f"{self}: a speaker was removed meanwhile, or is damaged")
            return [from_blob(blob) for ((blob,),) in rows]

    def every_model(self, kind: str) -> dict[int, Array]:
        query = "SELECT id, model FROM speakers CROSS JOIN models ON speaker = id AND kind = ?"
        with self.reading():
            return {speaker: from_blob(blob) for speaker, blob in self.select(query, kind)}

    def replace_models(self, kind: str, models: Mapping[int, Array]) -> None:
        """These speakers have one of this kind, and no others do."""
        with self.writing() as sql:
            sql.execute("DELETE FROM models WHERE kind = ?", (kind,))
            query = "INSERT INTO models SELECT id, ?, ? FROM speakers WHERE id = ?"
            sql.executemany(query, ((kind, to_blob(m), speaker) for speaker, m in models.items()))

    def put_voice(self, name: str, clips: Sequence[Clip], voice: Voice) -> None:
        """Enrol the clips under this name, with the models that were trained on them."""
        with self.writing() as sql:
            self.drop_refinement()
            sql.execute("INSERT OR IGNORE INTO speakers VALUES (NULL, ?, 0, 1, 0)", (name,))
            key = self.voice(name).id
            query = "UPDATE speakers SET clips = ?, frames = ?, band = ? WHERE id = ?"
            sql.execute(query, (len(clips), voice.frames, voice.band, key))
            query = "UPDATE clips SET speaker = ?, run = NULL, name = NULL WHERE id = ?"
            if sql.executemany(query, ((key, clip.id) for clip in clips)).rowcount < len(clips):
                raise ConflictError(f"{self}: a clip of {name} was removed meanwhile")
            sql.execute("DELETE FROM models WHERE speaker = ? AND kind != 'impostors'", (key,))
            rows = ((key, kind, to_blob(model)) for kind, model in voice.models.items())
            sql.executemany("REPLACE INTO models VALUES (?, ?, ?)", rows)

    def drop_refinement(self) -> None:
        """Refined models were trained against each other, so any change outdates them all."""
        with self.writing() as sql:
            if sql.execute("DELETE FROM settings WHERE name = 'refinement'").rowcount:
                sql.execute("DELETE FROM models WHERE kind LIKE 'mce/%'")

    @contextmanager
    def erasing(self) -> Iterator[Connection]:
        """`writing`, after which the file is written anew. If that is cut short, later."""
        self._erase()
        with self.writing() as sql:
            yield sql
            self.put_setting("erasing", {})
        self._erase()

    def _erase(self) -> None:
        with self.alone() as is_outermost:
            if is_outermost and self.setting("erasing") is not None:
                with self.writing() as sql:  # until then, the index has the deleted words
                    sql.execute("INSERT INTO search (search) VALUES ('optimize')")
                self.compact()
                self.put_setting("erasing", None)

    # What a recogniser has learned of each speaker: statistics that add up

    def adaptation(self, name: str, model: str) -> Array | None:
        query = """
            SELECT statistics FROM adaptations JOIN speakers ON id = speaker
            WHERE name = ? AND model = ?
        """
        with self.reading():
            return next((from_blob(blob) for (blob,) in self.select(query, name, model)), None)

    def remembered(self, model: str) -> set[bytes]:
        """The digests of the phrases that are in anybody's statistics."""
        rows = self.select("SELECT CAST(phrases AS BLOB) FROM adaptations WHERE model = ?", model)
        return {blob[i : i + 8] for (blob,) in rows for i in range(0, len(blob), 8)}

    def add_adaptation(
        self, name: str, model: str, statistics: Array, phrases: Iterable[bytes] = ()
    ) -> None:
        """Of `phrases` with digests of 8 bytes. Nothing is kept of a removed speaker."""
        query = """
            INSERT INTO adaptations SELECT id, ?, ?, ? FROM speakers WHERE name = ?
            ON CONFLICT DO UPDATE SET statistics = excluded.statistics,
                phrases = CAST(phrases || excluded.phrases AS BLOB)
        """
        with self.writing() as sql:
            old = self.adaptation(name, model)
            total = to_blob(statistics if old is None else old + statistics)
            sql.execute(query, (model, total, b"".join(sorted(phrases)), name))
