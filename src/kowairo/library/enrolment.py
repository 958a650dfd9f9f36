"""Enrolling: stage the clips, learn each voice, and make them all visible at once."""

from collections.abc import Iterator, Sequence
from functools import partial

from kowairo.corpus import Utterance
from kowairo.features.speech import FRAME_RATE
from kowairo.library.advice import Adviser
from kowairo.library.database import ConflictError
from kowairo.library.results import Enrolment, Speaker
from kowairo.library.staging import stage_clips
from kowairo.library.store import ENCODED, Change, Store, Voice
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.progress import Progress
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import spread
from kowairo.voices.embeddings import voice_model
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.training import LEAST_SECONDS, Learned, Lessons, learn

_ATTEMPTS = 5
_LONGEST_SENT = 3600  # seconds of a speaker, to another process


def enroll(
    store: Store,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    progress: Progress,
) -> Enrolment:
    """No lock is held while it works. If another writer gets in first, it redoes what it must."""
    with serial_blas():
        for _ in range(_ATTEMPTS - 1):
            try:
                return _attempt(store, recipe, encoder, utterances, progress)
            except ConflictError:
                continue
        return _attempt(store, recipe, encoder, utterances, progress)


def speaker_of(voice: Voice, recipe: Recipe) -> Speaker:
    return Speaker(
        voice.speaker, voice.clips, voice.frames / FRAME_RATE, recipe.bands[voice.band].name
    )


def _attempt(
    store: Store,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    progress: Progress,
) -> Enrolment:
    report = Enrolment()
    staged = stage_clips(store, recipe, encoder, utterances, report, progress)
    old = {speaker: store.clips_of(speaker) for speaker in staged}

    def job(speaker: str) -> tuple[str, Lessons]:
        clips = old[speaker] + staged[speaker]  # the order given must not matter
        return speaker, Lessons(store, sorted(clips, key=lambda clip: clip.hash or b""))

    adviser, changes = Adviser(store, recipe), []
    pending = [speaker for speaker in staged if staged[speaker] or not old[speaker]]
    voices = spread(partial(_voice, recipe), list(map(job, pending)), stays=_is_long)
    for done, (voice, bands) in enumerate(voices):
        progress("Learning voices", done, len(pending))
        speaker = voice.speaker
        if not bands:
            heard = voice.frames / FRAME_RATE
            cause = f"heard {heard:.1f} s of speech, and at least {LEAST_SECONDS:g} s are needed"
            report.failures.append((speaker, cause))
            continue
        sketch, notes = adviser.review(voice, bands, staged[speaker])
        report.notes.extend(notes)
        models = {i: band.model for i, band in bands.items()}
        if encoder:
            models[ENCODED] = voice_model(store.embeddings(old[speaker] + staged[speaker]))
        key = store.stage_voice(voice, sketch, models)
        changes.append(Change(key, speaker, *([c.id for c in s[speaker]] for s in (old, staged))))

    if changes and store.setting("refinement"):
        report.notes.append("The library's refinement is dropped. Refine it again if you want it.")
    store.publish(changes, staged)
    report.speakers.extend(speaker_of(v, recipe) for v in store.voices() if v.speaker in staged)
    return report


def _is_long(job: tuple[str, Lessons]) -> bool:
    return sum(frames for frames, _ in job[1].shapes) > _LONGEST_SENT * FRAME_RATE


def _voice(recipe: Recipe, job: tuple[str, Lessons]) -> Iterator[tuple[Voice, dict[int, Learned]]]:
    """A voice in each band that has enough of it: the least speech, and a fair share of it all."""
    speaker, lessons = job
    frames = lessons.frames_by_band(len(recipe.bands))
    enough = frames >= max(LEAST_SECONDS * FRAME_RATE, min(frames[-1] / 3, 20 * FRAME_RATE))
    bands = {i: learn(lessons, band, i) for i, band in enumerate(recipe.bands) if enough[i]}
    expected = [bands[i].expected if i in bands else None for i in range(len(enough))]
    yield Voice(speaker, len(lessons.clips), int(frames[-1]), expected), bands
