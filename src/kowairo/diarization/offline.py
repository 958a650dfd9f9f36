"""Diarization of a whole recording, which comes a piece at a time."""

import numpy as np

from kowairo.diarization.clustering import cluster
from kowairo.diarization.representation import Blocks, Embedder
from kowairo.diarization.settings import BLOCK_RATE
from kowairo.diarization.turns import Span, runs
from kowairo.features.vad import RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.runtime.spool import Spool

_STRETCH_BLOCKS = 8 * 60 * BLOCK_RATE


class Diarizer:
    """`add` the audio, `cluster` it, and then ask for `turns`. The blocks wait in `stretches`."""

    def __init__(self, stretches: Spool[Blocks], start: float, encoder: Encoder | None) -> None:
        self._stretches, self._embedder = stretches, Embedder(encoder)
        self._waiting, self._spans, self._labels = list[Blocks](), list[Array](), np.empty(0, int)
        self._start = self._end = start

    def add(self, samples: Array, start: float) -> bool:
        """Returns whether these samples, at `RATE`, have any speech."""
        self._end = max(self._end, start + len(samples) / RATE)
        if blocks := self._embedder.blocks(samples, start):
            self._waiting.append(blocks)
            self._spans.append(blocks.spans)
        if sum(map(len, self._waiting)) > _STRETCH_BLOCKS:
            self._flush()
        return bool(blocks)

    def cluster(self, count: int | None) -> None:
        self._flush()
        if self._spans:
            self._labels = np.concatenate(cluster(self._stretches, count))

    def join(self, speaker: int, other: int) -> None:
        self._labels[self._labels == other] = speaker

    def turns(self) -> list[Span]:
        if not self._spans:
            return []
        return runs(np.concatenate(self._spans), self._labels, self._start, self._end)

    def _flush(self) -> None:
        if self._waiting:
            self._stretches.add(Blocks.joined(self._waiting))
            self._waiting = []
