"""One recording's segments, and how they fall into paragraphs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

from kowairo.corpus import Utterance
from kowairo.transcription.attribution import ends_sentence
from kowairo.transcription.segments import Segment

_PAUSE_SECONDS = 3  # a longer one ends a paragraph
_LETTERS = 500  # of a paragraph that ends with its sentence; twice as many end one anywhere


class Transcript(NamedTuple):
    sound: Utterance  # the whole recording, whose id is its title
    parts: Sequence[Utterance]  # of it, which were transcribed
    segments: Iterator[Segment]  # each has words

    @classmethod
    def of(cls, first: Segment, rest: Iterable[Segment], parts: Sequence[Utterance]) -> Self:
        parts = parts or [Utterance(first.id, Path(first.id))]
        one = parts[0]
        channel = one.channel if all(part.channel == one.channel for part in parts) else None
        whole = replace(one, id=str(one.recording), start=0.0, end=None, channel=channel)
        return cls(whole, parts, chain([first], rest))

    def paragraphs(self) -> Iterator[tuple[Segment, bool]]:
        """Each segment, and whether it starts one."""
        last, letters = None, 0
        for segment in self.segments:
            starts = (
                last is None
                or segment.speaker != last.speaker
                or abs(segment.start - last.end) > _PAUSE_SECONDS
                or letters > _LETTERS * (1 if ends_sentence(last.words[-1]) else 2)
            )
            last, letters = segment, len(segment.text) + (0 if starts else letters)
            yield segment, starts


def clock(seconds: float) -> str:
    """As a player shows it.

    >>> clock(65.9), clock(3600)
    ('1:05', '1:00:00')
    """
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
