"""Turns: who speaks from when to when."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kowairo.runtime.arrays import Array

LEAST_SECONDS = 0.15  # of a turn


class Span(NamedTuple):
    """A turn of an anonymous speaker."""

    start: float
    end: float
    speaker: int


@dataclass(frozen=True)
class Turn:
    """Times are seconds into the recording. `speaker` is an enrolled name, or such as "speaker-1".

    With a library, `score` is as in `Identification`, for all the speech of that speaker.
    """

    id: str
    start: float = 0.0
    end: float = 0.0
    speaker: str | None = None
    score: float | None = None
    error: str | None = None
    channel: int | None = None  # from 1, if only that one was heard


def spans_of(times: Array, speakers: Array) -> list[Span]:
    """Of blocks, with their (n, 2) `speakers`, where -1 is nobody."""
    blocks, places = np.nonzero(speakers >= 0)
    starts, ends = times[blocks].round(3).T.tolist()
    return list(map(Span, starts, ends, speakers[blocks, places].tolist(), strict=True))


def bridged(spans: Iterable[Span], pause: float) -> list[Span]:
    """By their starts. A turn goes on over a `pause`, or over half of one if another speaks."""
    turns, latest, longest = list[Span](), dict[int, int](), 0.0
    for span in sorted(spans):
        last = turns[latest[span.speaker]] if span.speaker in latest else None
        if last and span.start - last.end <= pause / (1 + (longest > last.end + pause / 2)):
            turns[latest[span.speaker]] = last._replace(end=max(last.end, span.end))
        else:
            latest[span.speaker] = len(turns)
            turns.append(span)
        longest = max(longest, span.end)
    return turns
