"""A little of each speaker's clearest speech, by which they can be known in other recordings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.diarization.turns import Span
from kowairo.runtime.arrays import Array

_LONGEST, _AMPLE, _SHORTEST = 7.0, 4.0, 0.4  # seconds; any that is ample is as good as another
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly


class Excerpt(NamedTuple):
    """Part of one turn. Its samples are at `RATE`, without the pauses and the overlap."""

    turn: int
    start: float
    end: float
    samples: Array


class _Run(NamedTuple):
    turn: int
    stretch: int
    blocks: Array
    start: float
    end: float
    seconds: float


def excerpts_of(
    turns: Sequence[Span],
    stretches: Iterable[Blocks],
    labels: Sequence[Array],
    audio: Iterable[Sequence[Array]],
    seconds: float,
) -> dict[int, list[Excerpt]]:
    """About so many `seconds` of each speaker, in order, from all through the recording."""
    excerpts = defaultdict[int, list[Excerpt]](list)
    if not seconds:
        return excerpts
    runs, held = list(_runs(turns, stretches, labels)), defaultdict[int, float](float)
    chosen = defaultdict[int, list[_Run]](list)
    for n in sorted(
        range(len(runs)), key=lambda n: (-min(runs[n].seconds, _AMPLE), n * _GOLDEN % 1)
    ):
        speaker = turns[runs[n].turn].speaker
        if held[speaker] < seconds:
            held[speaker] += runs[n].seconds
            chosen[runs[n].stretch].append(runs[n])
    for stretch, sounds in enumerate(audio):
        for run in sorted(chosen[stretch], key=lambda run: run.start):
            samples = np.concatenate([sounds[i] for i in run.blocks])
            excerpts[turns[run.turn].speaker].append(Excerpt(run.turn, run.start, run.end, samples))
    return excerpts


def _runs(
    turns: Sequence[Span], stretches: Iterable[Blocks], labels: Sequence[Array]
) -> Iterator[_Run]:
    starts, ends = np.array([turn[:2] for turn in turns]).reshape(-1, 2).T
    for stretch, (blocks, own) in enumerate(zip(stretches, labels, strict=True)):
        middles, seconds = blocks.spans.mean(axis=1), blocks.seconds
        for n in np.flatnonzero((ends > middles.min()) & (starts < middles.max())).tolist():
            at = np.flatnonzero(
                (own == turns[n].speaker) & (starts[n] < middles) & (middles < ends[n])
            )
            if (total := seconds[at].sum()) >= _SHORTEST:
                for part in np.array_split(at, int(total // _LONGEST) + 1):
                    start, end = blocks.spans[part].min(), blocks.spans[part].max()
                    yield _Run(n, stretch, part, float(start), float(end), seconds[part].sum())
