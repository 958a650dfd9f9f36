"""Names for the voices that tracking finds: a library's, or else numbered labels."""

from collections.abc import Iterator, Sequence
from itertools import count

from kowairo.diarization.representation import RATE
from kowairo.library.scorer import Tally
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.decision import Judge

AMPLE_SECONDS = 90  # of a voice; more does not change its name


def fresh_labels(judge: Judge | None) -> Iterator[str]:
    taken = set(judge.scorer.speakers if judge else ())
    return (label for n in count(1) if (label := f"speaker-{n}") not in taken)


class Namer:
    """A voice is a number. It gets a label when it is first asked for one, and keeps it."""

    def __init__(self, judge: Judge | None, unused: Iterator[str]) -> None:
        self._judge, self._tallies, self._labels = judge, dict[int, Tally](), dict[int, str]()
        self._unused = unused

    def listen(self, voice: int, clips: Sequence[Array]) -> None:
        known = self._tallies.get(voice)
        if self._judge and not (known and known.seconds > AMPLE_SECONDS):
            self._add(voice, self._judge.scorer.tally(clips, RATE))

    def join(self, voice: int, other: int) -> None:
        """The other voice has turned out to be this one."""
        self._add(voice, self._tallies.pop(other, None))

    def name(self, voice: int) -> tuple[str | None, float | None]:
        """The enrolled speaker that it is, if any, and its score."""
        if self._judge is None or voice not in self._tallies:
            return None, None
        return self._judge.verdict(self._judge.scorer.evidence(self._tallies[voice]))

    def label(self, voice: int) -> str:
        if voice not in self._labels:
            self._labels[voice] = next(self._unused)
        return self._labels[voice]

    def _add(self, voice: int, tally: Tally | None) -> None:
        if tally:
            self._tallies[voice] = self._tallies[voice] + tally if voice in self._tallies else tally
