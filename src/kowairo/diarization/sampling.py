"""What is kept of each speaker of a recording, to know them by in others."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kowairo.corpus import Piece, Utterance
from kowairo.diarization.excerpts import Excerpt
from kowairo.diarization.models import Models
from kowairo.diarization.offline import Count, Kept
from kowairo.diarization.recordings import diarized
from kowairo.diarization.turns import Span
from kowairo.features.envelope import ENVELOPE_RATE, envelope
from kowairo.features.vad import RATE
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas
from kowairo.voices.embeddings import embed, is_calibrated, unit, windows_of
from kowairo.voices.linking import Voiceprint
from kowairo.voices.speech import Features

SAMPLE_SECONDS = 20  # of each speaker
_EMBEDDED_SECONDS = 6  # of those, if the encoder has yet to hear any


class Sample(NamedTuple):
    """An excerpt, as features."""

    turn: int
    start: float
    end: float
    features: Features


class Sampled(NamedTuple):
    """A speaker. One who was never heard alone has no samples, and so no print."""

    samples: list[Sample]
    embedding: Array | None  # of unit length
    voiceprint: Voiceprint | None


class Heard(NamedTuple):
    """A recording."""

    seconds: float
    turns: list[Span]
    speakers: list[Sampled]
    envelope: Array


def sampled(
    models: Models, count: Count | None, utterances: Sequence[Utterance]
) -> Iterator[tuple[Piece, Heard | None]]:
    """Every piece, and with each utterance's last what was heard in it."""
    envelopes = defaultdict[int, list[Array]](list)

    def tap(piece: Piece) -> None:
        own = envelopes[piece.index]
        wanted = round(piece.end * ENVELOPE_RATE) - sum(map(len, own))  # so that no error adds up
        own.append(np.resize(envelope(piece.samples, RATE), max(wanted, 0)))

    for piece, found in diarized(models, count, Kept(excerpts=SAMPLE_SECONDS), utterances, tap):
        if found is None:
            yield piece, None
            continue
        with serial_blas():
            pairs = zip(found.excerpts, found.embeddings, strict=True)
            speakers = [speaker_of(models, *pair) for pair in pairs]
        yield piece, Heard(piece.end, found.turns, speakers, np.hstack(envelopes.pop(piece.index)))


def speaker_of(
    models: Models, excerpts: Sequence[Excerpt], embedded: Array | None = None
) -> Sampled:
    """What diarization has `embedded` spares the encoder, unless it had to correct that."""
    spoken = [(e, own) for e in excerpts if (own := models.background.analyse(e.samples))]
    if not spoken:
        return Sampled([], None, None)
    embedding, known = None, models.encoder and is_calibrated(models.encoder)
    if known and embedded is not None and embedded.any():
        embedding = unit(embedded)
    elif models.encoder:
        lengths = np.array([own.seconds for _, own in spoken])
        some = spoken[: lengths.cumsum().searchsorted(_EMBEDDED_SECONDS) + 1]
        windows = [window for each, own in some for window in windows_of(each.samples, own)]
        embedding = unit(embed(models.encoder, [windows])[0].sum(axis=0))
    return Sampled(
        [Sample(*excerpt[:3], own) for excerpt, own in spoken],
        embedding,
        Voiceprint.of([own for _, own in spoken], embedding if known else None),
    )
