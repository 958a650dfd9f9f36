"""The samples of speech that a voice keeps, and the speaker that they make once it is named."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from kowairo.corpus import stream
from kowairo.diarization.excerpts import Excerpt
from kowairo.diarization.models import Models
from kowairo.diarization.sampling import SAMPLE_SECONDS, Sample, speaker_of
from kowairo.errors import UsageError
from kowairo.features.vad import FRAME_RATE, RATE
from kowairo.library import corrections
from kowairo.library.advice import GOOD_SECONDS
from kowairo.library.blobs import to_blob
from kowairo.library.index import files
from kowairo.library.index.catalogue import Voice
from kowairo.library.index.revisions import Revision, moved
from kowairo.library.store import Clip, Store
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.map_recipe import MapRecipe
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.training import LEAST_SECONDS

# Of one voice: a label takes no more samples from this on, and merging keeps so much.
ENOUGH_SECONDS, _MOST_SECONDS = 45, 180
_EXCERPT_SECONDS = 7


@dataclass(frozen=True)
class Index:
    """A library, for the work on its index. The encoder is asked for only if it is needed."""

    store: Store
    recipe: Recipe
    encoder: Callable[[], Encoder | None]

    @property
    def background(self) -> MapRecipe:
        return check_recipe(self.recipe)


def check_recipe(recipe: Recipe) -> MapRecipe:
    if not isinstance(recipe, MapRecipe):
        raise UsageError("An index goes with the default recipe, not with the paper's.")
    return recipe


def samples_of(store: Store, voice: int, *, confirmed: bool = False) -> list[Clip]:
    """The oldest first."""
    turns = "SELECT id FROM turns WHERE voice = ? AND confirmed >= ?"
    return sorted(store.clips(f"turn IN ({turns})", voice, confirmed))


def held_seconds(store: Store, voice: int) -> float:
    query = """SELECT total(frames) FROM turns JOIN clips ON turn = turns.id
        JOIN pieces ON clip = clips.id WHERE voice = ?"""
    return store.select(query, voice)[0][0] / FRAME_RATE


def first_seconds(store: Store, clips: Iterable[Clip], seconds: float) -> list[Clip]:
    kept = []
    for clip in clips:
        if seconds > 0:
            kept.append(clip)
            seconds -= store.enrolment_data([clip]).seconds
    return kept


def keep(
    store: Store, file: files.File, turn: int, sample: Sample, embedding: Array | None
) -> None:
    """As a clip of the turn, which nobody is enrolled from yet."""
    piece, digest = sample.features, hashlib.sha256(file.hash + repr(sample[1:3]).encode()).digest()
    with store.writing() as sql:
        clip = sql.execute(
            """INSERT INTO clips (label, place, hash, recording, turn)
            SELECT ?, ?, ?, recording, id FROM turns WHERE id = ?""",
            (*file.place(round(sample.start, 3), round(sample.end, 3)), digest, turn),
        ).lastrowid
        blobs = map(to_blob, (piece.speech, piece.values))
        sql.execute(
            "INSERT INTO pieces VALUES (?, 0, ?, ?, ?, ?)", (clip, piece.frames, piece.band, *blobs)
        )
        if embedding is not None and clip:
            store.put_embeddings(clip, 0, (piece.seconds * embedding[None]).astype("f4"))


def follow_turns(store: Store, file: files.File, old: Revision) -> None:
    """Enrolled samples of a changed recording belong to its new turns, if their sound is in it."""
    query = """SELECT clips.id, place, voices.id FROM clips JOIN speakers ON speakers.id = speaker
        JOIN voices ON voices.name = speakers.name WHERE recording = ?"""
    turn_at = """SELECT id FROM turns WHERE recording = ? AND voice = ? AND confirmed
        AND ? BETWEEN start AND end"""
    with store.writing() as sql:
        for clip, place, voice in store.select(query, old.number):
            span = json.loads(place)
            for start, end in moved(span["start"], span["end"], old.stretches)[:1]:
                for (turn,) in store.select(turn_at, old.number, voice, (start + end) / 2)[:1]:
                    row = *file.place(round(max(start, 0), 3), round(end, 3)), turn, clip
                    sql.execute("UPDATE clips SET label = ?, place = ?, turn = ? WHERE id = ?", row)


def teach(index: Index, voices: Iterable[Voice], *, listening: Voice | None = None) -> None:
    """Enrol each named voice from its own clips and from the samples of its confirmed turns.

    If that is little speech for the one that is `listening`, more is read from the recordings.
    """
    store, wanted = index.store, dict[str, list[Clip]]()
    with store.writing() as sql:
        for voice in voices:
            samples = samples_of(store, voice.id)
            surplus = set(samples) - set(first_seconds(store, samples, _MOST_SECONDS))
            sql.executemany("DELETE FROM clips WHERE id = ?", [(clip.id,) for clip in surplus])
            wants = voice == listening and voice.named
            if wants and store.enrolment_data(_taught(store, voice)).seconds < GOOD_SECONDS:
                _listen(index, voice)
            own, now = _taught(store, voice), store.clips_of(voice.name)
            if store.enrolment_data(own).seconds < LEAST_SECONDS:
                own = []
            counted = [speaker.clips for speaker in store.voices("name = ?", voice.name)]
            if {c.id for c in own} != {c.id for c in now} or sum(counted) != len(own):
                wanted[voice.name] = own
                query = "UPDATE clips SET speaker = NULL WHERE id = ? AND turn NOT NULL"
                sql.executemany(query, [(clip.id,) for clip in now])
        if wanted:
            corrections.retrain(store, index.recipe, wanted)


def _taught(store: Store, voice: Voice) -> list[Clip]:
    own = store.clips("speakers.name = ? AND turn IS NULL", voice.name)
    return own + samples_of(store, voice.id, confirmed=True) if voice.named else []


def _listen(index: Index, voice: Voice) -> None:
    """To the middles of its longest confirmed turns, in one recording that is still there."""
    store = index.store
    turns = store.select(
        """SELECT recording, id, start, end FROM turns WHERE voice = ? AND confirmed
        AND NOT EXISTS (SELECT 1 FROM clips WHERE turn = turns.id) ORDER BY start - end LIMIT 50""",
        voice.id,
    )
    for number in dict.fromkeys(turn[0] for turn in turns):
        if file := files.present(store, number):
            spans, left = list[tuple[int, float, float]](), float(SAMPLE_SECONDS)
            for _, turn, start, end in (turn for turn in turns if turn[0] == number and left > 0):
                margin = max(end - start - _EXCERPT_SECONDS, 0) / 2
                spans.append((turn, start + margin, end - margin))
                left -= end - start - 2 * margin
            parts = [replace(file.utterance, start=start, end=end) for _, start, end in spans]
            excerpts = [
                Excerpt(*spans[p.index], p.samples) for p in stream(parts, RATE) if not p.error
            ]
            found = speaker_of(Models(None, index.encoder(), index.background), excerpts)
            for sample in found.samples:
                keep(store, file, sample.turn, sample, found.embedding)
            return
