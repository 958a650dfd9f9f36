"""Endpointing: cutting a stream at its pauses as it arrives, with no look at what follows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kowairo.features.vad import FRAME_RATE, LOUD, quietest
from kowairo.runtime.arrays import Array

# In frames
_HOP = 10
_LENGTHS, _PAUSES = (100, 400, 1000), (100, 50, 30)  # the pause that ends a phrase of each length
_LONGEST = 2000
_MARGIN = 40  # of quiet, on either side
_MEMORY = 3000  # of levels, which set the limit of loudness


class Phrase(NamedTuple):
    start: float  # seconds into the stream
    samples: Array


class Endpointer:
    """Decides every tenth of a second, so the sizes of the chunks make no difference."""

    def __init__(self, rate: int) -> None:
        self._rate, self._step = rate, rate // FRAME_RATE
        self._samples = np.empty(0, np.float32)  # from the start of the open phrase
        self._first = self._now = 0  # frames: that start, and how far the levels go
        self._levels, self._limit = np.empty(0), np.inf

    def feed(self, samples: Array) -> Iterator[Phrase]:
        """The phrases that these samples complete."""
        self._samples = np.concatenate([self._samples, samples])
        fresh = self._samples[(self._now - self._first) * self._step :]
        hops = fresh[: len(fresh) - len(fresh) % (_HOP * self._step)].reshape(-1, _HOP, self._step)
        powers = (hops[..., 1:] - np.float32(0.9) * hops[..., :-1]).var(axis=2)
        for levels in 10 * np.log10(powers + 1e-20):
            self._levels = np.concatenate([self._levels[-_MEMORY:], levels])
            self._now += _HOP
            if self._now % FRAME_RATE == 0 or self._now < 5 * FRAME_RATE:
                self._limit = LOUD.threshold(self._levels)
            yield from self._decide()

    def finish(self) -> Iterator[Phrase]:
        if len(loud := self._loud()):
            yield self._cut(loud[0], loud[-1] + _MARGIN)

    def _loud(self) -> Array:
        """The loud frames of the open phrase."""
        return np.flatnonzero(self._open() > self._limit)

    def _open(self) -> Array:
        return self._levels[len(self._levels) - (self._now - self._first) :]

    def _decide(self) -> Iterator[Phrase]:
        loud, length = self._loud(), self._now - self._first
        if not len(loud):  # the limit may yet fall, so the last two seconds are kept
            self._cut(0, max(length - 2 * FRAME_RATE, 0))
            return
        quiet = length - 1 - loud[-1]
        if quiet >= np.interp(loud[-1] - loud[0], _LENGTHS, _PAUSES):
            yield self._cut(loud[0], loud[-1] + min(2 * quiet // 3, _MARGIN))
        elif length >= _LONGEST:
            yield self._cut(loud[0], length // 2 + quietest(self._open()[length // 2 :], 2 * _HOP))

    def _cut(self, onset: int, end: int) -> Phrase:
        start = max(int(onset) - _MARGIN, 0)
        samples = self._samples[start * self._step : end * self._step].copy()
        phrase = Phrase((self._first + start) * self._step / self._rate, samples)
        self._samples, self._first = self._samples[end * self._step :], self._first + int(end)
        return phrase
