"""Recordings to text with times, cut at pauses and decoded on all the cores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from kowairo.arrays import Array
from kowairo.corpus import Piece, Source, Utterance, read_source, stream
from kowairo.corpus.hearing import reported
from kowairo.corpus.subtitles import Cue
from kowairo.features.speech import FRAME_RATE, detect_speech
from kowairo.progress import Progress, silent
from kowairo.transcription.recogniser import Recogniser, Word
from kowairo.workers import spread

File: TypeAlias = str | PathLike[str] | None

_WHOLE_SECONDS = 20  # a shorter recording is one utterance
_PAUSE_FRAMES = 50
_SHORTEST_FRAMES = 400
_CUE_LETTERS = 70


@dataclass(frozen=True)
class Segment:
    """What was said between two pauses. Times are seconds into the recording."""

    id: str
    start: float = 0.0
    end: float = 0.0
    speaker: str | None = None  # as the source gives it
    words: list[Word] = field(default_factory=list)
    error: str | None = None

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    def cues(self) -> Iterator[Cue]:
        """Parts that are short enough to read as subtitles."""
        line: list[Word] = []
        for word, after in zip(self.words, [*self.words[1:], None], strict=False):
            line.append(word)
            text = " ".join(word.text for word in line)
            if (
                after is None
                or after.start - word.end > 0.4
                or len(text) + len(after.text) > _CUE_LETTERS
            ):
                yield Cue(line[0].start, word.end, text)
                line = []


def as_path(file: File) -> Path | None:
    return None if file is None else Path(file)


def transcribe(
    source: Source,
    model: File = None,
    *,
    grammar: File = None,
    lm: File = None,
    dictionary: File = None,
    sample_rate: int | None = None,
    progress: Progress = silent,
) -> Iterator[Segment]:
    """One segment for a short clip, several for a long one, or one with an `error`.

    Parameters
    ----------
    model
        A Sphinx model's folder, such as `adapt` writes. The default is PocketSphinx's English.
    grammar, lm, dictionary
        A JSGF grammar, a language model and a dictionary, in the place of the English ones.
    """
    utterances = read_source(source, sample_rate=sample_rate)
    recogniser = Recogniser.of(*map(as_path, (model, grammar, lm, dictionary)))
    recogniser.load()
    return (segment for _, segment in segments(utterances, recogniser, progress))


def segments(
    utterances: Sequence[Utterance], recogniser: Recogniser, progress: Progress
) -> Iterator[tuple[int, Segment]]:
    """Each with the index of its utterance."""
    heard: set[int] = set()
    decoded = spread(partial(_decoded, recogniser), stream(utterances, recogniser.rate))
    for piece, parts in reported(decoded, len(utterances), progress, "Transcribing"):
        utterance = utterances[piece.index]
        for start, end, words in parts:
            heard.add(piece.index)
            yield piece.index, Segment(utterance.id, start, end, utterance.speaker, words)
        if piece.error or (piece.last and piece.index not in heard):
            yield piece.index, Segment(utterance.id, error=piece.error or "no speech")


def _decoded(
    recogniser: Recogniser, piece: Piece
) -> Iterator[tuple[Piece, list[tuple[float, float, list[Word]]]]]:
    rate, parts = recogniser.rate, []
    for first, last in [] if piece.error else _spans(piece.samples, rate):
        start = piece.start + first / rate
        words = recogniser.recognise(piece.samples[first:last])
        timed = [word._replace(start=start + word.start, end=start + word.end) for word in words]
        parts.append((start, piece.start + last / rate, timed))
    yield replace(piece, samples=np.empty(0)), parts


def _spans(samples: Array, rate: int) -> list[tuple[int, int]]:
    """The stretches that hold speech, cut in the middle of pauses."""
    spoken = np.flatnonzero(detect_speech(samples, rate))
    if not len(spoken) or len(samples) <= _WHOLE_SECONDS * rate:
        return [(0, len(samples))] * bool(len(spoken))
    cuts = [0]
    for i in np.flatnonzero(np.diff(spoken) > _PAUSE_FRAMES) + 1:
        if spoken[i] - spoken[cuts[-1]] > _SHORTEST_FRAMES:
            cuts.append(int(i))
    step, margin = rate / FRAME_RATE, _PAUSE_FRAMES // 2
    return [
        (
            int(max(spoken[a] - margin, 0) * step),
            min(int((spoken[b - 1] + margin) * step), len(samples)),
        )
        for a, b in pairwise([*cuts, len(spoken)])
    ]
