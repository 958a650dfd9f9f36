"""Sources and live chunks as phrases: what lies between two pauses."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import soxr

from kowairo.corpus import Piece, Utterance, stream
from kowairo.corpus.decoding import decode
from kowairo.corpus.stream import Mixer, check_finite
from kowairo.errors import AudioError
from kowairo.features.endpointing import Endpointer, Phrase
from kowairo.runtime.arrays import Array

_WHOLE_SECONDS = 20  # a shorter recording is one phrase


class Feed:
    """Chunks of any size, rate and channels in; phrases at one `rate` out."""

    def __init__(self, own_rate: int, rate: int, channel: int | None = None) -> None:
        self._endpointer, self._mixer, self._hop = Endpointer(rate), Mixer(channel), own_rate // 10
        self._resampler = soxr.ResampleStream(own_rate, rate, 1) if own_rate != rate else None
        self._held: Array | None = None

    def add(self, chunk: Array) -> Iterator[Phrase]:
        """`chunk` is (channels, n). It is mixed and resampled in fixed hops, whatever its size."""
        if not chunk.size:
            return
        check_finite(chunk)
        if self._held is not None and len(self._held) != len(chunk):
            raise AudioError(f"the stream had {len(self._held)} channels, and now {len(chunk)}")
        held = chunk if self._held is None else np.hstack([self._held, chunk])
        ready = held.shape[1] - held.shape[1] % self._hop
        self._held = held[:, ready:].copy()
        for start in range(0, ready, self._hop):
            yield from self._pass(held[:, start : start + self._hop], last=False)

    def finish(self) -> Iterator[Phrase]:
        if self._held is not None:
            yield from self._pass(self._held, last=True)
        yield from self._endpointer.finish()

    def _pass(self, channels: Array, *, last: bool) -> Iterator[Phrase]:
        samples = self._mixer.mono(channels)
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        return self._endpointer.feed(samples)


def phrases(utterances: Sequence[Utterance], rate: int) -> Iterator[Piece]:
    """Each phrase as a piece. An utterance's last piece may have no samples."""
    if utterances and utterances[0].is_live:
        yield from _live(utterances[0], rate)
        return
    begun: dict[int, Endpointer] = {}
    for piece in stream(utterances, rate):
        if piece.index not in begun and piece.last and len(piece.samples) <= _WHOLE_SECONDS * rate:
            yield piece
            continue
        endpointer = begun.setdefault(piece.index, Endpointer(rate))
        found = list(endpointer.feed(piece.samples))
        if piece.last:
            found += begun.pop(piece.index).finish()
        for start, samples in found:
            start += utterances[piece.index].start
            yield Piece(piece.index, samples, start, piece.share / len(found), last=False)
        yield replace(piece, samples=np.empty(0, np.float32), share=0 if found else piece.share)


def _live(utterance: Utterance, rate: int) -> Iterator[Piece]:
    """If the stream breaks off, what came before is still heard."""
    feed, error = None, None
    try:
        for chunk in decode(utterance.recording, utterance.track):
            feed = feed or Feed(chunk.rate, rate, utterance.channel)
            for start, samples in feed.add(chunk.samples):
                yield Piece(0, samples, start, last=False)
    except AudioError as cause:
        error = str(cause)
    try:
        for start, samples in feed.finish() if feed else ():
            yield Piece(0, samples, start, last=False)
    except AudioError as cause:
        error = error or str(cause)
    yield Piece(0, np.empty(0, np.float32), error=error)
