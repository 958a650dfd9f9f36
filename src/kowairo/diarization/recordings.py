"""Diarization of every recording of a source, on all the cores or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from kowairo.corpus import Piece, Source, Utterance, read_source, stream
from kowairo.corpus.mapping import map_recordings, reported
from kowairo.diarization.channels import HOP, lanes_of
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count, Diarization, Diarizer, Kept
from kowairo.diarization.representation import Speech, band_of, speech_of
from kowairo.diarization.segmentation import window_starts, windows_of
from kowairo.errors import AudioError
from kowairo.features.vad import RATE
from kowairo.runtime.progress import Progress
from kowairo.runtime.workers import ahead

PIECE_SECONDS = 60
Tap = Callable[[Piece], None]  # is shown each piece while that has its samples


def diarize(
    source: Source,
    models: Models,
    count: Count | None = None,
    *,
    kept: float = 0,
    sample_rate: int | None = None,
) -> Diarization:
    """The anonymous turns of one recording, and up to `kept` seconds of each speaker's speech.

    >>> import numpy as np
    >>> diarize(np.zeros(16000), Models(), sample_rate=16000).turns
    []
    """
    (utterance,) = read_source(source, sample_rate=sample_rate)
    *_, (piece, found) = diarized(models, count, Kept(kept), [utterance])
    if piece.error or found is None:
        raise AudioError(f"{utterance.label}: {piece.error}")
    return found


def diarize_all(
    utterances: Sequence[Utterance],
    models: Models,
    count: Count | None,
    kept: float,
    progress: Progress,
) -> Iterator[tuple[Piece, Diarization]]:
    """Each one's last piece, and what was found before any error."""
    heard = map_recordings(utterances, partial(diarized, models, count, Kept(kept)))
    for piece, found in reported(heard, len(utterances), progress, "Tracking"):
        if found is not None:
            yield piece, found


def analysed(
    utterances: Sequence[Utterance], models: Models, tap: Tap = lambda piece: None
) -> Iterator[tuple[Piece, Speech | None]]:
    """Each piece without its samples. The first speech of an utterance sets its band."""

    def jobs() -> Iterator[tuple[Piece, int | None, bool]]:
        bands = dict[int, int | None]()
        for piece in stream(utterances, RATE, PIECE_SECONDS, apart=True):
            tap(piece)
            if bands.get(key := piece.index) is None:
                bands[key] = band_of(piece.samples) if len(piece.samples) else None
            yield piece, bands[key], piece.last and piece.start == utterances[piece.index].start

    return ahead(partial(_analysed, models), jobs())


def _analysed(models: Models, job: tuple[Piece, int | None, bool]) -> tuple[Piece, Speech | None]:
    (piece, band, is_whole), segmenter = job, models.segmenter
    bare = replace(piece, samples=piece.samples[:0].copy(), channels=None)
    if band is None or not len(piece.samples):
        return bare, None
    starts = window_starts(len(piece.samples) // HOP, models.settings, is_whole=is_whole)
    lanes = (
        (lane, windows_of(segmenter, lane.samples, starts) if segmenter else [])
        for lane in lanes_of(piece.samples, piece.channels)
    )
    return bare, speech_of(lanes, piece.start, band, models)


def diarized(
    models: Models,
    count: Count | None,
    kept: Kept,
    utterances: Sequence[Utterance],
    tap: Tap = lambda piece: None,
) -> Iterator[tuple[Piece, Diarization | None]]:
    """Every piece, and with each utterance's last what was found in it."""
    begun = dict[int, Diarizer]()
    try:
        for piece, speech in analysed(utterances, models, tap):
            if piece.index not in begun:
                begun[piece.index] = Diarizer(models, count, kept)
            begun[piece.index].add(speech)
            if piece.last:
                with closing(begun.pop(piece.index)) as diarizer:
                    found = diarizer.finish()
            yield piece, found if piece.last else None
    finally:
        for diarizer in begun.values():
            diarizer.close()
