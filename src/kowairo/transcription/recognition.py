"""Utterances to segments: cut at pauses, and decoded on all the cores."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kowairo.corpus import Piece, Utterance
from kowairo.corpus.mapping import reported
from kowairo.corpus.phrases import phrases
from kowairo.features.vad import detect_speech
from kowairo.recognisers.protocol import Recogniser
from kowairo.runtime.progress import Progress
from kowairo.runtime.workers import spread
from kowairo.transcription.segments import Segment
from kowairo.voices.speech import NO_SPEECH

type Decoded = tuple[Piece, list[Segment]]


def segments(
    utterances: Sequence[Utterance],
    recogniser: Recogniser,
    progress: Progress,
    adapted: Callable[[int], Recogniser] | None = None,
) -> Iterator[tuple[int, Segment]]:
    """Each with the index of its utterance, which may have an `adapted` recogniser of its own."""
    jobs = (
        (piece, utterances[piece.index].speaker, adapted(piece.index) if adapted else recogniser)
        for piece in phrases(utterances, recogniser.rate)
    )
    if utterances and utterances[0].is_live:  # no phrase may wait for a later one
        return gathered(utterances, (done for job in jobs for done in _decoded(job)), progress)
    return gathered(utterances, spread(_decoded, jobs), progress)


def gathered(
    utterances: Sequence[Utterance], decoded: Iterable[Decoded], progress: Progress
) -> Iterator[tuple[int, Segment]]:
    """The segments under their utterances' ids, and an error for each that failed or had none."""
    heard: set[int] = set()
    for piece, parts in reported(iter(decoded), len(utterances), progress, "Transcribing"):
        name = utterances[piece.index].id
        for part in parts:
            heard.add(piece.index)
            yield piece.index, replace(part, id=name)
        if piece.error or (piece.last and piece.index not in heard):
            yield piece.index, Segment(name, error=piece.error or NO_SPEECH)


def _decoded(job: tuple[Piece, str | None, Recogniser]) -> Iterator[Decoded]:
    (piece, speaker, recogniser), parts = job, []
    if detect_speech(piece.samples, recogniser.rate).any():
        end = piece.start + len(piece.samples) / recogniser.rate
        words = recogniser.recognise(piece.samples, piece.start)
        if words or not recogniser.knows_speech:
            parts.append(Segment("", piece.start, end, speaker, words, None, recogniser.language))
    yield replace(piece, samples=np.empty(0)), parts
