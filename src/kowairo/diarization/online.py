"""Diarization of a stream, a phrase at a time, as in Zhang and Furui's system."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from kowairo.diarization.clustering import cluster
from kowairo.diarization.representation import Blocks, Embedder
from kowairo.diarization.resegmentation import best_path
from kowairo.diarization.settings import BLOCK_RATE, MAX_SPEAKERS, SETTINGS
from kowairo.diarization.statistics import ClusterStatistics, typical_power
from kowairo.diarization.turns import Span, runs
from kowairo.features.vad import RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array


class OnlineDiarizer:
    """It keeps statistics of each speaker, and no audio."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self.joined: dict[int, int] = {}  # speakers who turned out to be others
        self._embedder = Embedder(encoder)
        self._voices, self._neighbours = dict[int, ClusterStatistics](), np.zeros(2)

    def turns(self, samples: Array, start: float) -> list[Span]:
        """Of a phrase at `RATE`, which begins at `start` seconds."""
        if (blocks := self._embedder.blocks(samples, start)) is None:
            return []
        self._neighbours += blocks.neighbours()
        typical, labels = typical_power(self._neighbours), np.empty(len(blocks), int)
        for part in list(self._parts(blocks, typical)):
            labels[part] = self._resume_or_start(blocks[part], typical)
        labels = np.array([self.current(voice) for voice in labels])
        return runs(blocks.spans, labels, start, start + len(samples) / RATE)

    def current(self, speaker: int) -> int:
        while speaker in self.joined:
            speaker = self.joined[speaker]
        return speaker

    def _parts(self, blocks: Blocks, typical: float) -> Iterator[slice]:
        """Stretches of one speaker. Where the UBM wins, several may be new."""
        scores = [blocks.vectors @ v.directions(typical)[0] for v in self._voices.values()]
        table = np.column_stack([*scores / np.sqrt(typical), SETTINGS.new_speaker * blocks.weights])
        path = best_path(table, blocks.pauses, SETTINGS.online_change_cost)
        for part in _steady(path):
            if path[part.start] < len(scores):
                yield part
            else:
                yield from _steady(cluster([blocks[part]])[0], part.start)

    def _resume_or_start(self, blocks: Blocks, typical: float) -> int:
        segments = ClusterStatistics.of(blocks)
        heard = segments.grouped(np.zeros(len(segments), int))
        voice, similarity = self._nearest(heard, typical)
        if voice is not None and similarity >= SETTINGS.new_speaker:
            self._voices[voice] += heard
            return self._reunited(voice, typical)
        full = len(self._voices) >= MAX_SPEAKERS
        if voice is None or (
            heard.weights[0] >= SETTINGS.speaker_seconds[0] * BLOCK_RATE and not full
        ):
            voice = len(self._voices) + len(self.joined)
            self._voices[voice] = heard
        return voice

    def _reunited(self, voice: int, typical: float) -> int:
        """A voice that was started by mistake joins the other once both have enough speech."""
        other, similarity = self._nearest(self._voices[voice], typical, besides=voice)
        if other is None or similarity < SETTINGS.same:
            return voice
        lesser, greater = sorted((voice, other), key=lambda v: self._voices[v].weights[0])
        self._voices[greater] += self._voices.pop(lesser)
        self.joined[lesser] = greater
        return greater

    def _nearest(
        self, heard: ClusterStatistics, typical: float, besides: int | None = None
    ) -> tuple[int | None, float]:
        if not (clusters := [voice for voice in self._voices if voice != besides]):
            return None, 0.0
        known = ClusterStatistics.joined([self._voices[voice] for voice in clusters])
        similarity = known.directions(typical) @ heard.directions(typical)[0]
        return clusters[similarity.argmax()], similarity.max()


def _steady(labels: Array, offset: int = 0) -> list[slice]:
    edges = offset + np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    return [slice(*ends) for ends in pairwise(edges)]
