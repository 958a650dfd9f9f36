"""Names for the speakers that diarization finds: a library's, or else numbered labels."""

from collections.abc import Iterator, Sequence
from itertools import count

from kowairo.features.vad import RATE
from kowairo.library.identifier import Identifier
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Tally

AMPLE_SECONDS = 90  # of a speaker; more does not change their name


def fresh_labels(identifier: Identifier | None) -> Iterator[str]:
    """None is a name or a label of the library's, which would be taken for that voice."""
    taken, last = (set(identifier.names), identifier.labels) if identifier else (set(), 0)
    return (label for n in count(last + 1) if (label := f"speaker-{n}") not in taken)


class Namer:
    """A speaker is a number. It gets a label when it is first asked for one, and keeps it."""

    def __init__(self, identifier: Identifier | None, unused: Iterator[str]) -> None:
        self._identifier, self._unused = identifier, unused
        self._tallies, self._labels = dict[int, Tally](), dict[int, str]()

    def listen(self, speaker: int, clips: Sequence[Array]) -> None:
        """Samples at `RATE` in which only this speaker is heard."""
        known = self._tallies.get(speaker)
        if self._identifier and not (known and known.seconds > AMPLE_SECONDS):
            self._add(speaker, self._identifier.tally(clips, RATE))

    def join(self, speaker: int, other: int) -> None:
        """The other speaker has turned out to be this one."""
        self._add(speaker, self._tallies.pop(other, None))

    def name(self, speaker: int) -> tuple[str | None, float | None]:
        """The enrolled speaker that it is, if any, and its score."""
        if self._identifier is None or speaker not in self._tallies:
            return None, None
        return self._identifier.verdict(self._identifier.evidence(self._tallies[speaker]))

    def label(self, speaker: int) -> str:
        if speaker not in self._labels:
            self._labels[speaker] = next(self._unused)
        return self._labels[speaker]

    def _add(self, speaker: int, tally: Tally | None) -> None:
        if tally:
            known = self._tallies.get(speaker)
            self._tallies[speaker] = known + tally if known else tally
