"""Enrolling: stage the clips, train each voice, and make them all visible at once."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from kowairo.corpus import Utterance
from kowairo.corpus.decoding import buffered
from kowairo.corpus.utterance import Encoded, Recording
from kowairo.diarization.models import Models
from kowairo.errors import LibraryError, SourceError
from kowairo.features.vad import FRAME_RATE
from kowairo.library import one_person
from kowairo.library.advice import Adviser
from kowairo.library.database import ConflictError
from kowairo.library.results import Enrolment, Speaker
from kowairo.library.runs import Run
from kowairo.library.staging import Staging, stage_clips
from kowairo.library.store import Clip, Enrolled, Store
from kowairo.pretrained.encoder import Encoder
from kowairo.pretrained.segmenter import Segmenter
from kowairo.runtime.progress import Progress
from kowairo.runtime.spool import Spool
from kowairo.runtime.threads import serial_blas
from kowairo.runtime.workers import spread
from kowairo.voices.consistency import Outliers, outliers
from kowairo.voices.embeddings import is_calibrated
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.speech import EnrolmentData
from kowairo.voices.training import LEAST_SECONDS, Voice, train

_ATTEMPTS = 5
_BATCH, _BATCH_SECONDS = 8, 120
_LONGEST_SENT = 3600  # seconds of a speaker, to another process


class _Job(NamedTuple):
    data: EnrolmentData
    trusted: set[int]  # the clips that are not in question


@dataclass(frozen=True)
class Enroller:
    """No lock is held while it works. With `force`, a name's audio is taken to be of one person."""

    store: Store
    recipe: Recipe
    encoder: Encoder | None
    force: bool
    progress: Progress

    def enroll(self, utterances: Sequence[Utterance]) -> Enrolment:
        """If another process erases its clips, it starts again."""
        utterances = _rereadable(utterances)
        with serial_blas():
            for _ in range(_ATTEMPTS - 1):
                try:
                    return self._attempt(utterances)
                except ConflictError:
                    continue
            return self._attempt(utterances)

    def _attempt(self, utterances: Sequence[Utterance]) -> Enrolment:
        report, store = Enrolment(), self.store
        with Run(store) as run, Spool[Voice]() as voices:
            new, repeats = staging = self._stage(run, utterances, report)
            pending = {name: list[Clip]() for name in outdated(store)}
            pending |= {name: list(clips) for name, clips in new.items() if clips}
            trained = self._train(run, pending, voices, report)
            if trained and store.setting("refinement"):
                report.notes.append(
                    "The library's refinement is dropped. Refine it again if you want it."
                )
            with run.finishing():
                if (store.setting("encoder") or {}).get("sha256") != (
                    self.encoder and self.encoder.sha256
                ):
                    raise LibraryError(f"{store}: its encoder was changed meanwhile. Enrol again.")
                if not (clash := self._clash(staging)):
                    for name, (place, clips) in trained.items():
                        self._publish(name, clips, voices[place])
        if clash:
            raise SourceError(clash)
        report.speakers.extend(speaker_of(v, self.recipe) for v in store.voices() if v.name in new)
        for name in sorted(
            new.keys() - pending.keys() - {speaker.name for speaker in report.speakers}
        ):
            cause = (
                "its clips are enrolled under another name"
                if repeats[name]
                else "none of its clips can be used"
            )
            report.failures.append((name, cause))
        return report

    def _stage(self, run: Run, utterances: Sequence[Utterance], report: Enrolment) -> Staging:
        """A whole recording may be a conversation. An excerpt is taken for somebody's turn."""
        stage = partial(stage_clips, run, self.recipe, self.encoder)
        staging = stage(utterances, report, self.progress)
        whole = {
            c: u
            for own in staging.new.values()
            for c, u in own.items()
            if u.is_whole and not self.force
        }
        clips = [
            c
            for c in whole
            if self.store.enrolment_data([c]).seconds >= one_person.CONVERSATION_SECONDS
        ]
        if clips:
            known = self.encoder and is_calibrated(self.encoder)  # another's scale would mislead
            models, excerpts = Models(Segmenter.find(), self.encoder if known else None), []
            for place, parts in one_person.conversations(
                [whole[c] for c in clips], models, report, run.beating(self.progress)
            ):
                del staging.new[clips[place].name][clips[place]]
                excerpts += parts
            for name, own in stage(excerpts, report, self.progress).new.items():
                staging.new[name] |= own
        return staging

    def _train(
        self, run: Run, new: dict[str, list[Clip]], voices: Spool[Voice], report: Enrolment
    ) -> dict[str, tuple[int, list[Clip]]]:
        """For each speaker who can be enrolled, the voice's place in `voices`, and its clips."""
        clips = {name: self._with_enrolled(name, own) for name, own in new.items()}
        jobs = [
            _Job(self.store.enrolment_data(own), {c.id for c in own if self.force or c.run is None})
            for own in clips.values()
        ]
        results = spread(
            partial(_checked, self.recipe, self.encoder), _batches(jobs), stays=_is_long
        )
        adviser, trained, doubted = Adviser(self.store), {}, set[str]()
        for n, (name, job, (voice, odd)) in enumerate(zip(clips, jobs, results, strict=True)):
            run.beating(self.progress)("Learning voices", n, len(jobs))
            foreign, doubtful = ([c for c in clips[name] if c.id in keys] for keys in map(set, odd))
            kept = [clip for clip in clips[name] if clip.id not in odd.foreign]
            doubted |= {name} if foreign or doubtful else set()
            if not voice:
                heard = f"heard {job.data.frames // 10 / 10} s of speech"
                report.failures.append(
                    (name, f"{heard}, and at least {LEAST_SECONDS:g} s are needed")
                )
            elif one_person.is_one_person(
                name, kept, foreign, voice.frames / job.data.frames, report
            ):
                report.notes.extend([one_person.doubt(name, doubtful)] if doubtful else [])
                report.notes.extend(adviser.review(name, voice) if new[name] else ())
                trained[name] = voices.add(voice), kept
        twins = list(adviser.twins(trained))
        crossed = dict(one_person.crossed(new, doubted.union(*twins)))
        trained = {name: own for name, own in trained.items() if name not in crossed}
        report.failures[:] = [
            *(f for f in report.failures if f[0] not in crossed),
            *crossed.items(),
        ]
        report.notes.extend(f"{a} and {b} sound like one person." for a, b in twins if a in trained)
        return trained

    def _publish(self, name: str, clips: list[Clip], voice: Voice | None) -> None:
        """If another process has got in first, train again. Under the lock, none can again."""
        if (now := self._with_enrolled(name, [c for c in clips if c.run is not None])) != clips:
            voice = train(self.recipe, self.store.enrolment_data(now))
        if voice:
            self.store.put_voice(name, now, voice)

    def _with_enrolled(self, name: str, new: Sequence[Clip]) -> list[Clip]:
        with self.store.reading():
            fresh = [clip for clip in new if not self.store.clip_with(clip.hash)]
            return in_order(self.store.clips_of(name) + fresh)

    def _clash(self, staging: Staging) -> str | None:
        """A label such as speaker-1 holds in one recording, which shows by a clip in common."""
        for name, new in staging.new.items():
            if self.store.select("SELECT 1 FROM voices WHERE name = ? AND NOT named", name):
                return (
                    f"{self.store}: {name} is the label of a voice in its recordings. "
                    "Give that one a name with `kowairo speakers rename`, or enrol under another."
                )
            if any(u.is_numbered for u in new.values()) and (old := self.store.clips_of(name)):
                given = {clip.hash for clip in (*new, *staging.repeats[name])}
                if given.isdisjoint(clip.hash for clip in old):
                    return (
                        f"{self.store}: its {name}, from {old[0].label}, need not be the {name} of "
                        f"{next(iter(new)).label}. Give the speakers names, or rename that one."
                    )
        return None


def speaker_of(voice: Enrolled, recipe: Recipe) -> Speaker:
    band = recipe.bands[min(voice.band, len(recipe.bands) - 1)]
    return Speaker(voice.name, voice.clips, voice.frames / FRAME_RATE, band.name)


def in_order(clips: list[Clip]) -> list[Clip]:
    """So that the order of enrolling does not matter."""
    return sorted(clips, key=lambda clip: clip.hash or b"")


def outdated(store: Store) -> list[str]:
    """Those whom an older release trained, without the copies for other rooms."""
    lacking = "NOT EXISTS (SELECT 1 FROM models WHERE speaker = id AND kind = 'supervector')"
    return [voice.name for voice in store.voices(lacking)]


def _rereadable(utterances: Sequence[Utterance]) -> list[Utterance]:
    """A recording may be decoded again, and a pipe gives its bytes once."""

    @cache
    def kept(recording: Recording) -> Recording:
        with suppress(OSError):  # decoding will name the cause
            if isinstance(recording, Path) and recording.is_fifo():
                return Encoded(recording.read_bytes(), str(recording))
        return buffered(recording)

    return [replace(u, recording=kept(u.recording)) for u in utterances]


def _checked(
    recipe: Recipe, encoder: Encoder | None, jobs: Sequence[_Job]
) -> Iterator[tuple[Voice | None, Outliers]]:
    for job in jobs:
        odd = outliers(recipe, encoder, *job)
        yield train(recipe, job.data.among(job.data.shapes.keys() - odd.foreign)), odd


def _batches(jobs: Sequence[_Job]) -> list[list[_Job]]:
    """Where there are many short ones, several go together, to repay their sending."""
    batches, most = list[list[_Job]](), min(1 + len(jobs) // 16, _BATCH)
    for job in jobs:
        last = batches[-1] if batches else []
        if 0 < len(last) < most and sum(each.data.seconds for each in last) < _BATCH_SECONDS:
            last.append(job)
        else:
            batches.append([job])
    return batches


def _is_long(jobs: Sequence[_Job]) -> bool:
    return jobs[-1].data.seconds > _LONGEST_SENT
