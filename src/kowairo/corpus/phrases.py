"""Sources and live chunks as phrases: what lies between two pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import soxr

from kowairo.corpus import Piece, Utterance, stream
from kowairo.corpus.decoding import decode
from kowairo.corpus.stream import Mixer, check_finite
from kowairo.errors import AudioError
from kowairo.features.endpointing import Endpointer
from kowairo.runtime.arrays import Array

WHOLE_SECONDS = 20  # a shorter recording is one phrase


class Hop(NamedTuple):
    mixed: Array
    channels: Array | None  # (C, n), if several were mixed


class Feed:
    """Chunks of any size, rate and channels in; tenths of a second at one `rate` out."""

    def __init__(self, own_rate: int, rate: int, channel: int | None = None) -> None:
        self._rates, self._channel, self._mixer = (own_rate, rate), channel, Mixer(channel)
        self._resampler: soxr.ResampleStream | None = None
        self._held: Array | None = None

    def add(self, chunk: Array) -> Iterator[Hop]:
        """`chunk` is (channels, n). It is mixed and resampled in fixed hops, whatever its size."""
        if not chunk.size:
            return
        check_finite(chunk)
        if self._held is not None and len(self._held) != len(chunk):
            raise AudioError(f"the stream had {len(self._held)} channels, and now {len(chunk)}")
        held = chunk if self._held is None else np.hstack([self._held, chunk])
        ready = held.shape[1] - held.shape[1] % (size := self._rates[0] // 10)
        self._held = held[:, ready:].copy()
        for start in range(0, ready, size):
            yield self._hop(held[:, start : start + size], last=False)

    def finish(self) -> Iterator[Hop]:
        if self._held is not None:
            yield self._hop(self._held, last=True)

    def _hop(self, channels: Array, *, last: bool) -> Hop:
        apart = len(channels) > 1 and self._channel is None
        rows = np.vstack([self._mixer.mono(channels), *channels[: len(channels) * apart]])
        if self._rates[0] != self._rates[1]:
            self._resampler = self._resampler or soxr.ResampleStream(*self._rates, len(rows))
            rows = self._resampler.resample_chunk(np.ascontiguousarray(rows.T), last).T
        return Hop(rows[0], rows[1:] if apart else None)


def arriving(utterance: Utterance, rate: int) -> Iterator[Piece]:
    """A live stream, a hop at a time. If it breaks off, what came before is still heard."""
    feed, error = None, None
    try:
        for chunk in decode(utterance.recording, utterance.track):
            feed = feed or Feed(chunk.rate, rate, utterance.channel)
            for mixed, channels in feed.add(chunk.samples):
                yield Piece(0, mixed, last=False, channels=channels)
    except AudioError as cause:
        error = str(cause)
    try:
        for mixed, channels in feed.finish() if feed else ():
            yield Piece(0, mixed, last=False, channels=channels)
    except AudioError as cause:
        error = error or str(cause)
    yield Piece(0, np.empty(0, np.float32), error=error)


def phrases(utterances: Sequence[Utterance], rate: int) -> Iterator[Piece]:
    """Each phrase as a piece. An utterance's last piece may have no samples."""
    live = bool(utterances) and utterances[0].is_live
    begun: dict[int, Endpointer] = {}
    for piece in arriving(utterances[0], rate) if live else stream(utterances, rate):
        if piece.index not in begun and piece.last and len(piece.samples) <= WHOLE_SECONDS * rate:
            yield piece
            continue
        endpointer = begun.setdefault(piece.index, Endpointer(rate))
        found = list(endpointer.feed(piece.samples))
        if piece.last:
            found += begun.pop(piece.index).finish()
        for start, samples in found:
            start += utterances[piece.index].start
            yield Piece(piece.index, samples, start, piece.share / len(found), last=False)
        if piece.last or not live:
            share = 0 if found else piece.share
            yield replace(piece, samples=np.empty(0, np.float32), share=share, channels=None)
