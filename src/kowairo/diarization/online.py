"""Following the speakers of a stream, a phrase at a time, as Zhang and Furui's system did."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from kowairo.diarization.clustering import MAX_SPEAKERS, SAME, best_path, cluster
from kowairo.diarization.representation import BLOCK_RATE, RATE, Blocks, Ear
from kowairo.diarization.statistics import Prints, typical_power
from kowairo.diarization.turns import runs
from kowairo.library.naming import Namer, fresh_labels
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.decision import Judge

# Half way to a voice's mean, its mixture and the speaker-independent one are equally likely.
_INDEPENDENT = 0.5
_CHANGE_COST = 1.5
_LEAST_SECONDS = 1.4  # of speech, to start a speaker


class Heard(NamedTuple):
    start: float
    end: float
    voice: int
    speaker: str  # the enrolled name, or else a label
    named: bool
    score: float | None


class Follower:
    """It keeps statistics of each voice, and no audio."""

    def __init__(self, judge: Judge | None = None, encoder: Encoder | None = None) -> None:
        self.joined: dict[int, int] = {}  # voices that turned out to be others
        self._ear, self._namer, self._last = Ear(encoder), Namer(judge, fresh_labels(judge)), 0
        self._voices, self._neighbours = dict[int, Prints](), np.zeros(2)

    def hear(self, samples: Array, start: float) -> list[Heard]:
        """The turns of a phrase at `RATE`, which begins at `start` seconds."""
        if (blocks := self._ear.blocks(samples, start)) is None:
            return []
        self._neighbours += blocks.neighbours()
        typical, labels = typical_power(self._neighbours), np.empty(len(blocks), int)
        for part in list(self._parts(blocks, typical)):
            labels[part] = self._resume_or_start(blocks[part], typical)
        labels = np.array([self.current(voice) for voice in labels])
        heard = []
        for first, last, voice in runs(blocks.spans, labels, start, start + len(samples) / RATE):
            clip = samples[round((first - start) * RATE) : round((last - start) * RATE)]
            self._namer.listen(voice, [clip])
            heard.append(self._heard(first, last, voice))
        return heard

    def shares(self, samples: Array, start: float) -> list[Heard]:
        """The whole phrase, shared out. If it has no voiced speech, it is the last speaker's."""
        end = start + len(samples) / RATE
        turns = self.hear(samples, start) or [self._heard(start, end, self.current(self._last))]
        changes = [(a, b) for a, b in pairwise(turns) if a.voice != b.voice]
        cuts = [start, *((a.end + b.start) / 2 for a, b in changes), end]
        owners = [*(a for a, _ in changes), turns[-1]]
        return [
            o._replace(start=a, end=b) for o, (a, b) in zip(owners, pairwise(cuts), strict=True)
        ]

    def current(self, voice: int) -> int:
        while voice in self.joined:
            voice = self.joined[voice]
        return voice

    def _heard(self, start: float, end: float, voice: int) -> Heard:
        self._last, (name, score) = voice, self._namer.name(voice)
        return Heard(start, end, voice, name or self._namer.label(voice), name is not None, score)

    def _parts(self, blocks: Blocks, typical: float) -> Iterator[slice]:
        """Stretches of one speaker. Where the independent mixture wins, several may be new."""
        scores = [blocks.vectors @ v.directions(typical)[0] for v in self._voices.values()]
        table = np.column_stack([*scores / np.sqrt(typical), _INDEPENDENT * blocks.weights])
        path = best_path(table, blocks.pauses, _CHANGE_COST)
        for part in _steady(path):
            if path[part.start] < len(scores):
                yield part
            else:
                yield from _steady(cluster([blocks[part]])[0], part.start)

    def _resume_or_start(self, blocks: Blocks, typical: float) -> int:
        segments = Prints.of(blocks)
        heard = segments.grouped(np.zeros(len(segments), int))
        voice, likeness = self._nearest(heard, typical)
        if voice is not None and likeness >= _INDEPENDENT:
            self._voices[voice] += heard
            return self._reunited(voice, typical)
        full = len(self._voices) >= MAX_SPEAKERS
        if voice is None or (heard.weights[0] >= _LEAST_SECONDS * BLOCK_RATE and not full):
            voice = len(self._voices) + len(self.joined)
            self._voices[voice] = heard
        return voice

    def _reunited(self, voice: int, typical: float) -> int:
        """A voice that was started by mistake joins the other once both have enough speech."""
        other, likeness = self._nearest(self._voices[voice], typical, besides=voice)
        if other is None or likeness < SAME:
            return voice
        lesser, greater = sorted((voice, other), key=lambda v: self._voices[v].weights[0])
        self._voices[greater] += self._voices.pop(lesser)
        self._namer.join(greater, lesser)
        self.joined[lesser] = greater
        return greater

    def _nearest(
        self, heard: Prints, typical: float, besides: int | None = None
    ) -> tuple[int | None, float]:
        if not (voices := [voice for voice in self._voices if voice != besides]):
            return None, 0.0
        known = Prints.joined([self._voices[voice] for voice in voices])
        likeness = known.directions(typical) @ heard.directions(typical)[0]
        return voices[likeness.argmax()], likeness.max()


def _steady(labels: Array, offset: int = 0) -> list[slice]:
    edges = offset + np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    return [slice(*ends) for ends in pairwise(edges)]
