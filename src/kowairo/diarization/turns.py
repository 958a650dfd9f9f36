"""Turns: who speaks from when to when."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kowairo.runtime.arrays import Array

_PAUSE_SECONDS = 1.5  # a longer one ends a turn
_MARGIN_SECONDS = 0.1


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


def runs(spans: Array, labels: Array, first: float, last: float) -> list[Span]:
    """The turns of some blocks, which lie from `first` to `last`."""
    pauses = spans[1:, 0] - spans[:-1, 1]
    breaks = np.flatnonzero((np.diff(labels) != 0) | (np.abs(pauses) > _PAUSE_SECONDS))
    margins = np.minimum(np.abs(pauses[breaks]) / 2, _MARGIN_SECONDS)
    starts = np.append(max(spans[0, 0] - _MARGIN_SECONDS, first), spans[breaks + 1, 0] - margins)
    ends = np.append(spans[breaks, 1] + margins, min(spans[-1, 1] + _MARGIN_SECONDS, last))
    own = labels[np.append(0, breaks + 1)]
    return list(map(Span, starts.round(3).tolist(), ends.round(3).tolist(), own.tolist()))


def speaker_during(
    turns: Sequence[Turn], start: float, end: float, reach: float = np.inf
) -> str | None:
    """Who speaks for the longest in a span, or else nearest to it, within `reach` seconds.

    The turns are in order.
    """

    first = max(bisect(turns, start, key=lambda turn: turn.start) - 1, 0)
    close = turns[first : bisect(turns, end, key=lambda turn: turn.start) + 1]
    shared = [min(end, turn.end) - max(start, turn.start) for turn in close]
    totals = dict.fromkeys((turn.speaker for turn in close), 0.0)
    for turn, seconds in zip(close, shared, strict=True):
        totals[turn.speaker] += max(seconds, 0)
    if any(totals.values()):
        return max(totals, key=totals.__getitem__)
    return close[int(np.argmax(shared))].speaker if close and max(shared) > -reach else None
