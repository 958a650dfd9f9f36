"""Utterances to a stream of mono samples at one rate, in bounded memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import soxr

from kowairo.corpus.decoding import Chunk, decode
from kowairo.corpus.tracks import CODEC_DELAY
from kowairo.corpus.utterance import Recording, Utterance
from kowairo.errors import AudioError
from kowairo.features.vad import quietest
from kowairo.runtime.arrays import Array

PIECE_SECONDS = 30
_OVERSHOOT_SECONDS = 0.5  # as in Kaldi, a segment may run this far past its recording


@dataclass(frozen=True)
class Piece:
    """Part of an utterance. An utterance ends with one that is `last`, or has an `error`."""

    index: int  # of the utterance
    samples: Array
    start: float = 0.0  # seconds into the recording
    share: float = 0.0  # of the utterance, where its length is known; for progress bars
    last: bool = True
    error: str | None = None
    channels: Array | None = None  # (C, n): those that were mixed, if they were asked for
    end: float = 0.0  # in seconds too


def stream(
    utterances: Sequence[Utterance],
    rate: int,
    seconds: float = PIECE_SECONDS,
    *,
    apart: bool = False,
) -> Iterator[Piece]:
    """Decode each recording once, however many utterances it holds and in whatever order.

    Pieces of utterances that overlap in one recording may be interleaved. They last about
    `seconds`, and at most half as long again. With `apart`, they keep their `channels`.
    """
    by_recording: dict[tuple[Recording, int | None], list[_Cursor]] = {}
    for index, utterance in enumerate(utterances):
        cursor = _Cursor(index, utterance, utterance.start, seconds, apart)
        by_recording.setdefault((utterance.recording, utterance.track), []).append(cursor)
    for (recording, track), cursors in by_recording.items():
        try:
            yield from _cut(recording, track, cursors, rate)
        except AudioError as error:
            for cursor in cursors:
                if not cursor.done:
                    yield cursor.fail(str(error))


def stated_seconds(utterance: Utterance) -> float:
    """Its length by its own times, or by the header of a large file. Otherwise 0."""
    if utterance.end is not None:
        return utterance.end - utterance.start
    with suppress(AudioError, OSError, ValueError):
        if isinstance(path := utterance.recording, Path) and path.stat().st_size > 1 << 20:
            with closing(decode(path, utterance.track)) as chunks:
                return max((chunk.duration or 0) - utterance.start for chunk in islice(chunks, 1))
    return 0.0


@dataclass(slots=True)
class _Cursor:
    """How far an utterance has been read."""

    index: int
    utterance: Utterance
    position: float  # seconds
    seconds: float  # of a piece
    apart: bool
    done: bool = False

    def fail(self, cause: str) -> Piece:
        self.done = True
        if self.utterance.id != str(self.utterance.recording):
            cause = f"{self.utterance.recording}: {cause}"
        return Piece(self.index, np.empty(0, np.float32), error=cause)

    def take(self, held: Chunk, offset: int, at_end: bool, rate: int) -> Iterator[Piece]:
        """The pieces that `held`, which starts at sample `offset`, completes."""
        start, end = self.utterance.start, self.utterance.end
        available = (offset + held.samples.shape[1]) / held.rate
        if at_end and (start >= available or (end or 0) > available + _OVERSHOOT_SECONDS):
            yield self.fail(f"the recording ends at {available:.2f} s, before the segment does")
        is_split = self.utterance.is_side and len(held.samples) == 1
        channel = None if is_split else self.utterance.channel
        while not self.done:
            stop = available if end is None else min(end, available)
            last = stop - self.position <= 1.5 * self.seconds
            if last and not at_end and stop != end:
                return
            stop = stop if last else _quietest(held, offset, self.position + self.seconds)
            span = slice(
                round(self.position * held.rate) - offset, round(stop * held.rate) - offset
            )
            try:
                samples = Mixer(channel).mono(held.samples[:, span], held.tracks, held.rate)
            except AudioError as error:
                yield self.fail(str(error))
                return
            if held.rate != rate:
                samples = soxr.resample(samples, held.rate, rate)
            channels = None
            if self.apart and channel is None and len(held.samples) > 1 and len(samples):
                channels = soxr.resample(held.samples[:, span].T, held.rate, rate).T
            share = (stop - self.position) / max((end or held.duration or np.inf) - start, 1e-9)
            yield Piece(self.index, samples, self.position, share, last, None, channels, stop)
            self.position, self.done = stop, last


def _cut(
    recording: Recording, track: int | None, cursors: list[_Cursor], rate: int
) -> Iterator[Piece]:
    waiting = deque(sorted(cursors, key=lambda cursor: cursor.position))
    active: list[_Cursor] = []
    held, offset = None, 0
    with closing(decode(recording, track)) as chunks:
        for chunk in chunks:
            if held is not None:
                chunk = chunk._replace(samples=np.hstack([held.samples, chunk.samples]))
            available = offset + chunk.samples.shape[1]
            while waiting and waiting[0].position * chunk.rate < available:
                active.append(waiting.popleft())
            for cursor in active:
                yield from cursor.take(chunk, offset, False, rate)
            active = [cursor for cursor in active if not cursor.done]
            if not active and not waiting:
                return
            needed = min((round(c.position * chunk.rate) for c in active), default=available)
            held, offset = chunk._replace(samples=chunk.samples[:, needed - offset :]), needed
    if held is None:
        raise AudioError("there are no samples in it")
    for cursor in (*active, *waiting):
        yield from cursor.take(held, offset, True, rate)


def _quietest(held: Chunk, offset: int, latest: float) -> float:
    """The middle of the quietest 0.2 s in the 8 s up to `latest`, so that no word is cut in two."""
    size, end = held.rate // 10, round(latest * held.rate) - offset
    with np.errstate(all="ignore"):  # bad samples are refused when the piece is made
        tenths = (
            held.samples[:, end - 80 * size : end].reshape(-1, 80, size).var(axis=2).sum(axis=0)
        )
        return (offset + end - size * (80 - quietest(tenths, 2))) / held.rate


def check_finite(samples: Array) -> None:
    if not np.abs(samples).max(initial=0) < 1e12:
        raise AudioError("some samples are NaN, infinite or absurdly large")


class Mixer:
    """One channel, or their mean with those turned over that have been of opposite phase."""

    def __init__(self, choice: int | None) -> None:
        self._choice, self._products = choice, np.zeros(())

    def mono(self, channels: Array, tracks: Sequence[int] = (), rate: int = 0) -> Array:
        """`tracks` counts the channels of each, if they come from several at this `rate`."""
        if (choice := self._choice) is not None:
            if choice > len(channels):
                raise AudioError(f"there is no channel {choice}: the recording has {len(channels)}")
            channels = channels[choice - 1 : choice]
        check_finite(channels)
        if len(channels) == 1 or not channels.size:
            return np.ascontiguousarray(channels[0])
        if len(tracks) > 1:
            first, *others = np.split(channels, np.cumsum(tracks)[:-1])
            reach = round(CODEC_DELAY * rate)
            channels = np.vstack([first, *(_in_step(other, first, reach) for other in others)])
        varying = channels - channels.mean(axis=1, keepdims=True)
        self._products = products = self._products + varying @ varying.T
        signs = np.where(products[products.diagonal().argmax()] < 0, -1, 1)
        return (signs * signs[0] / len(channels)).astype(np.float32) @ channels


def _in_step(track: Array, first: Array, reach: int) -> Array:
    """A track that repeats the first, moved by up to `reach` samples so that it is no echo."""
    own, other = track.sum(axis=0), first.sum(axis=0)
    size = 1 << (len(own) + 2 * reach).bit_length()
    products = np.fft.irfft(np.fft.rfft(own, size) * np.fft.rfft(other, size).conj())
    near = np.abs(np.r_[products[size - reach :], products[: reach + 1]])
    if not near.max() > 0.5 * np.linalg.norm(own) * np.linalg.norm(other):
        return track
    return np.pad(track, [(0, 0), (reach, reach)])[:, near.argmax() :][:, : len(own)]
