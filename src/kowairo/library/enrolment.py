"""Enrolling: stage the clips, train each voice, and make them all visible at once."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kowairo.corpus import Utterance
from kowairo.features.vad import FRAME_RATE
from kowairo.library.advice import Adviser
from kowairo.library.database import ConflictError
from kowairo.library.results import Enrolment, Speaker
from kowairo.library.runs import Run
from kowairo.library.staging import stage_clips
from kowairo.library.store import Clip, Store, Voice
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.progress import Progress
from kowairo.runtime.spool import Spool
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import spread
from kowairo.voices.embeddings import voice_model
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.training import LEAST_SECONDS, Learned, train
from kowairo.voices.speech import EnrolmentData

_ATTEMPTS = 5
_LONGEST_SENT = 3600  # seconds of a speaker, to another process


class Trained(NamedTuple):
    frames: int
    band: int
    models: dict[str, Array]  # by kind


def enroll(
    store: Store,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    progress: Progress,
) -> Enrolment:
    """No lock is held while it works. If another process erases its clips, it starts again."""
    with serial_blas():
        for _ in range(_ATTEMPTS - 1):
            try:
                return _attempt(store, recipe, encoder, utterances, progress)
            except ConflictError:
                continue
        return _attempt(store, recipe, encoder, utterances, progress)


def speaker_of(voice: Voice, recipe: Recipe) -> Speaker:
    band = recipe.bands[min(voice.band, len(recipe.bands) - 1)]
    return Speaker(voice.name, voice.clips, voice.frames / FRAME_RATE, band.name)


def _attempt(
    store: Store,
    recipe: Recipe,
    encoder: Encoder | None,
    utterances: Sequence[Utterance],
    progress: Progress,
) -> Enrolment:
    def clips_of(name: str) -> list[Clip]:
        new = [clip for clip in staged[name] if not store.clip_with(clip.hash)]
        return sorted(store.clips_of(name) + new, key=lambda clip: clip.hash or b"")

    report, done = Enrolment(), list[tuple[str, list[Clip]]]()
    with Run(store) as run, Spool[Trained]() as waiting:
        staged = stage_clips(run, recipe, encoder, utterances, report, progress)
        pending = {
            name: clips_of(name) for name in staged if staged[name] or not store.clips_of(name)
        }
        jobs = [store.enrolment_data(clips) for clips in pending.values()]
        adviser, voices = (
            Adviser(store, recipe, waiting),
            spread(partial(_trained, recipe), jobs, stays=_is_long),
        )
        for n, ((name, clips), (voice, bands)) in enumerate(
            zip(pending.items(), voices, strict=True)
        ):
            progress("Learning voices", n, len(pending))
            run.beat()
            if bands:
                report.notes.extend(adviser.review(name, waiting.add(voice), bands, staged[name]))
                done.append((name, clips))
            else:
                heard = voice.frames / FRAME_RATE
                cause = (
                    f"heard {heard:.1f} s of speech, and at least {LEAST_SECONDS:g} s are needed"
                )
                report.failures.append((name, cause))

        if done and store.setting("refinement"):
            report.notes.append(
                "The library's refinement is dropped. Refine it again if you want it."
            )
        with run.finishing():
            for (name, clips), voice in zip(done, waiting, strict=True):
                if (now := clips_of(name)) != clips:  # under the lock, nobody gets in first again
                    ((voice, _),) = _trained(recipe, store.enrolment_data(now))
                if voice.models:
                    store.put_voice(name, now, *voice)
    report.speakers.extend(speaker_of(v, recipe) for v in store.voices() if v.name in staged)
    return report


def _is_long(data: EnrolmentData) -> bool:
    return data.frames > _LONGEST_SENT * FRAME_RATE


def _trained(recipe: Recipe, data: EnrolmentData) -> Iterator[tuple[Trained, dict[int, Learned]]]:
    models = {}
    if bands := train(recipe, data):
        models = {f"gmm/{i}": band.model for i, band in bands.items()}
        expected = [bands[i].expected if i in bands else np.nan for i in range(len(recipe.bands))]
        models |= {"held-out": np.array(expected), "mean": bands[max(bands)].mean.astype("<f4")}
        models |= {"embedding": voice_model(data.embedded)} if data.embedded else {}
    yield Trained(data.frames, min(bands, default=0), models), bands
