"""Recordings whose turns are known, to segments, by Whisper."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np

from kowairo.corpus import Piece, Utterance, stream
from kowairo.corpus.phrases import WHOLE_SECONDS
from kowairo.diarization.recordings import PIECE_SECONDS
from kowairo.diarization.turns import Turn
from kowairo.recognisers.whisper import Whisper
from kowairo.runtime.arrays import Array
from kowairo.runtime.workers import cluster, spread
from kowairo.transcription.attribution import Timeline
from kowairo.transcription.recognition import Decoded
from kowairo.transcription.segments import Segment
from kowairo.transcription.windows import Packer, Window

_JOB_SECONDS = 120  # of speech, from which recordings make a job


class _Tracked(NamedTuple):
    number: int  # of the utterance
    utterance: Utterance
    turns: list[Turn]
    error: str | None

    @property
    def recording(self) -> object:
        return self.utterance.recording, self.utterance.track


class _Step(NamedTuple):
    """A piece, without its sound. Once its windows are heard, all before `settled` seconds is."""

    piece: Piece
    windows: deque[Window]  # those that it completed, and that are not yet heard
    settled: float


def whispered(
    utterances: Sequence[Utterance],
    tracked: Iterable[tuple[int, list[Turn]]],
    whisper: Whisper,
    *,
    speakers: bool = True,
) -> Iterator[Decoded]:
    """`tracked` has each utterance's index and turns, with those of one recording together.

    Only the turns are heard. Their `speakers` are the segments', unless the utterance has one.
    """
    work, jobs = partial(_decoded, whisper, speakers), _jobs(utterances, tracked)
    return spread(work, jobs) if cluster.get() else chain.from_iterable(map(work, jobs))


def _jobs(
    utterances: Sequence[Utterance], tracked: Iterable[tuple[int, list[Turn]]]
) -> Iterator[list[_Tracked]]:
    """Whole recordings. Short ones go together, so that their windows are decoded side by side."""
    left = Counter((utterance.recording, utterance.track) for utterance in utterances)
    job, seconds = list[_Tracked](), 0.0
    for index, turns in tracked:
        utterance, spoken = utterances[index], [turn for turn in turns if not turn.error]
        error = next((turn.error for turn in turns if turn.error), None)
        job.append(_Tracked(index, utterance.anchored(), spoken, error))
        seconds += max(sum(turn.end - turn.start for turn in spoken), 10)
        left[utterance.recording, utterance.track] -= 1
        if seconds >= _JOB_SECONDS and not left[utterance.recording, utterance.track]:
            yield job
            job, seconds = [], 0.0
    if job:
        yield job


def _decoded(whisper: Whisper, speakers: bool, job: list[_Tracked]) -> Iterator[Decoded]:
    # Whisper draws several windows before it answers, so the steps wait here in order.
    steps, lines = deque[_Step](), [list[Segment]() for _ in job]
    whisper = replace(whisper)  # which has heard nothing

    def windows() -> Iterator[tuple[object, Array]]:
        packers = [Packer(each.turns) for each in job]
        for piece in _pieces(job, whisper.rate):
            own = list((packer := packers[piece.index]).add(piece))
            bare = replace(piece, samples=np.empty(0), channels=None)
            steps.append(_Step(bare, deque(own), packer.settled))
            yield from ((job[piece.index].recording, window.samples) for window in own)

    def finished() -> Iterator[Decoded]:
        while steps and not steps[0].windows:
            piece, _, settled = steps.popleft()
            tracked, own = job[piece.index], sorted(lines[piece.index], key=lambda line: line.start)
            lines[piece.index] = [line for line in own if line.start >= settled]
            error = (tracked.error or piece.error) if piece.last else None
            done = [line for line in own if line.start < settled]
            yield replace(piece, index=tracked.number, error=error), done

    for words in whisper.hear(windows()):
        yield from finished()
        index, window = steps[0].piece.index, steps[0].windows.popleft()
        if words:
            given, language = (
                job[index].utterance.speaker,
                whisper.language_of(job[index].recording),
            )
            whole = Segment("", speaker=given, language=language).of([*map(window.placed, words)])
            parts = whole.among(Timeline(window.turns)) if speakers and not given else [whole]
            lines[index] += _lines(parts, job[index])
        yield from finished()
    yield from finished()


def _pieces(job: list[_Tracked], rate: int) -> Iterator[Piece]:
    """A recording with no speech is not read again."""
    spoken = {each.utterance.recording for each in job if each.turns}
    for _, own in groupby(enumerate(job), lambda pair: pair[1].utterance.recording):
        indices, utterances = zip(*((n, each.utterance) for n, each in own), strict=True)
        if utterances[0].recording in spoken:
            pieces = stream(utterances, rate, PIECE_SECONDS, apart=True)
            yield from (replace(piece, index=indices[piece.index]) for piece in pieces)
        else:
            yield from (Piece(index, np.empty(0)) for index in indices)


def _lines(parts: list[Segment], tracked: _Tracked) -> list[Segment]:
    """A line for each sentence. As with Sphinx, one speaker's short clip is one line."""
    if max(turn.end for turn in tracked.turns) - tracked.utterance.start <= WHOLE_SECONDS:
        return [part.of(part.words) for part in parts]
    return [sentence for part in parts for sentence in part.sentences()]
