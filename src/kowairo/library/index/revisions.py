"""A recording whose file has changed: which of its new turns are the old ones, or were erased."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kowairo.diarization.sampling import Heard
from kowairo.features.envelope import Stretch, common
from kowairo.library.blobs import from_blob
from kowairo.library.store import Store

_REACH = 1.0  # seconds: a stretch's border is only so exact


class OldTurn(NamedTuple):
    id: int
    start: float
    end: float
    voice: int
    confirmed: bool
    score: float | None


class Revision(NamedTuple):
    """New turns go by their places."""

    number: int  # of the recording
    carried: dict[int, OldTurn]
    dropped: set[int]
    erased: list[tuple[float, float]]  # on the new clock
    stretches: list[Stretch]

    @classmethod
    def of(cls, store: Store, number: int, heard: Heard) -> Revision:
        ((blob,),) = store.select("SELECT envelope FROM envelopes WHERE recording = ?", number)
        stretches = common(from_blob(blob), heard.envelope)
        query = "SELECT id, start, end, voice, confirmed, score FROM turns WHERE recording = ?"
        turns = [OldTurn(*row) for row in store.select(query, number)]
        gaps = store.select("SELECT start, end FROM erased WHERE recording = ?", number)
        erased = [span for start, end in gaps for span in moved(start, end, stretches)]
        parts = [(turn, span) for turn in turns for span in moved(turn.start, turn.end, stretches)]

        carried, dropped, seconds = {}, set[int](), Counter[int]()
        spans = [span for _, span in parts] + erased
        for place, n in enumerate(_matched(spans, [turn[:2] for turn in heard.turns])):
            start, end, cluster = heard.turns[place]
            if n is not None and n < len(parts):
                carried[place] = parts[n][0]
            elif n is not None:
                dropped.add(place)
            if n is not None:
                seconds[cluster] += round(1000 * (end - start)) * (1 if place in dropped else -1)
        # Whoever is mostly an erased person is so in any new turns too.
        dropped |= {n for n, t in enumerate(heard.turns) if seconds[t.speaker] > 0} - carried.keys()
        erased = [heard.turns[place][:2] for place in sorted(dropped)]
        return cls(number, carried, dropped, erased, stretches)


def moved(start: float, end: float, stretches: Sequence[Stretch]) -> list[tuple[float, float]]:
    """Where the parts of a span are now."""
    return [
        (max(start, a - _REACH) + shift, min(end, b + _REACH) + shift)
        for a, b, shift in stretches
        if a < end and start < b
    ]


def _matched(
    old: Sequence[tuple[float, float]], new: Sequence[tuple[float, float]]
) -> list[int | None]:
    """For each new span, the old one that is much the same, or else that it alone lies in."""
    before, after = (np.array(spans).reshape(-1, 2).T for spans in (old, new))
    found = list[int | None]()
    for start, end in new:
        shared, beside = (np.minimum(end, b) - np.maximum(start, a) for a, b in (before, after))
        likeness = shared / np.maximum(before[1] - before[0], end - start)
        is_alone = np.sum(beside > (end - start) / 2) == 1
        if likeness.max(initial=0) >= 0.5:
            found.append(int(likeness.argmax()))
        elif is_alone and shared.max(initial=0) > 0.7 * (end - start):
            found.append(int(shared.argmax()))
        else:
            found.append(None)
    return found
