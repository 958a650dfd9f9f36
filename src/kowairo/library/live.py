"""The turns of a stream as they come, with names."""

from itertools import pairwise
from typing import NamedTuple

from kowairo.diarization.online import OnlineDiarizer
from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.library.naming import Namer, fresh_labels
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array


class LiveTurn(NamedTuple):
    start: float
    end: float
    voice: int  # the diarizer's number
    speaker: str  # the enrolled name, or else a label
    named: bool
    score: float | None


class LiveTracker:
    def __init__(self, identifier: Identifier | None, encoder: Encoder | None) -> None:
        self.diarizer, self._last = OnlineDiarizer(encoder), 0
        self._namer = Namer(identifier, fresh_labels(identifier))

    def turns(self, samples: Array, start: float) -> list[LiveTurn]:
        """Of a phrase at `RATE`, which begins at `start` seconds."""
        spans, turns = self.diarizer.turns(samples, start), []
        for voice in self.diarizer.joined:
            self._namer.join(self.diarizer.current(voice), voice)
        for first, last, voice in spans:
            clip = samples[round((first - start) * RATE) : round((last - start) * RATE)]
            self._namer.listen(voice, [clip])
            turns.append(self._named(first, last, voice))
        return turns

    def shares(self, samples: Array, start: float) -> list[LiveTurn]:
        """The whole phrase, shared out. If it has no voiced speech, it is the last speaker's."""
        end = start + len(samples) / RATE
        turns = self.turns(samples, start) or [
            self._named(start, end, self.diarizer.current(self._last))
        ]
        changes = [(a, b) for a, b in pairwise(turns) if a.voice != b.voice]
        cuts = [start, *((a.end + b.start) / 2 for a, b in changes), end]
        owners = [*(a for a, _ in changes), turns[-1]]
        return [
            o._replace(start=a, end=b) for o, (a, b) in zip(owners, pairwise(cuts), strict=True)
        ]

    def _named(self, start: float, end: float, voice: int) -> LiveTurn:
        self._last, (name, score) = voice, self._namer.name(voice)
        return LiveTurn(
            start, end, voice, name or self._namer.label(voice), name is not None, score
        )
