"""The turns of a stream as they come, with names."""

from itertools import pairwise
from typing import NamedTuple

from kowairo.diarization.models import Models
from kowairo.diarization.online import OnlineDiarizer, Spoken
from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.library.naming import Namer, fresh_labels
from kowairo.runtime.arrays import Array

_LEAST_SECONDS = 0.3  # of a share of a phrase


class LiveTurn(NamedTuple):
    start: float
    end: float
    voice: int  # the diarizer's number
    speaker: str  # the enrolled name, or else a label
    named: bool
    score: float | None


class LiveTracker:
    def __init__(self, identifier: Identifier | None, models: Models) -> None:
        self.diarizer, self._last = OnlineDiarizer(models), 0
        self._namer = Namer(identifier, fresh_labels(identifier))

    def feed(self, mixed: Array, channels: Array | None) -> list[LiveTurn]:
        """The turns that end with these samples at `RATE`."""
        return self._turns(self.diarizer.feed(mixed, channels))

    def finish(self) -> list[LiveTurn]:
        return self._turns(self.diarizer.finish())

    def shares(self, samples: Array, start: float) -> list[LiveTurn]:
        """A whole phrase, shared out with no overlap. With no turn, it is the last speaker's."""
        end, turns = start + len(samples) / RATE, list[LiveTurn]()
        for turn in self._turns(self.diarizer.phrase(samples, start)):
            if not turns or turn.end > turns[-1].end + _LEAST_SECONDS:
                turns.append(turn)
        turns = turns or [self._named(start, end, self.diarizer.current(self._last))]
        changes = [(a, b) for a, b in pairwise(turns) if a.voice != b.voice]
        cuts = [start, *((a.end + b.start) / 2 for a, b in changes), end]
        owners = [*(a for a, _ in changes), turns[-1]]
        return [
            o._replace(start=a, end=b) for o, (a, b) in zip(owners, pairwise(cuts), strict=True)
        ]

    def _turns(self, ended: list[Spoken]) -> list[LiveTurn]:
        for voice in self.diarizer.joined:
            self._namer.join(self.diarizer.current(voice), voice)
        for turn, clip in ended:
            self._namer.listen(turn.speaker, [clip])
        return [self._named(*turn) for turn, _ in ended]

    def _named(self, start: float, end: float, voice: int) -> LiveTurn:
        self._last, (name, score) = voice, self._namer.name(voice)
        return LiveTurn(
            start, end, voice, name or self._namer.label(voice), name is not None, score
        )
