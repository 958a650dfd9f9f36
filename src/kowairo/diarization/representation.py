"""Speech as a row of short blocks, each with a supervector that points towards its speaker.

A block's supervector is how it would move the means of the UBM, in standard deviations. So the dot
product of two is, to first order, the LLR of one block under the mixture adapted to the other. They
are scaled to their blocks' lengths, so that no cough outweighs the speech.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Self

import numpy as np

from kowairo.diarization.channels import HOP, Lane, sliding_max
from kowairo.diarization.models import Models
from kowairo.diarization.segmentation import Segmentation, Window
from kowairo.diarization.settings import Settings
from kowairo.features.vad import FRAME_RATE, RATE, near, spectrogram
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import unit
from kowairo.voices.gmm import front_end
from kowairo.voices.gmm.map_recipe import MapBand

_BLOCK = 20  # frames
_PAUSE = 8  # frames of quiet, which part two blocks
_LONG_PAUSE = 0.5  # seconds, which part two segments
_CONTEXT, _FEWEST = 6, 3  # blocks: either side of a change, and in a segment that we cut
# Of log energy under the nearby peak: where a frame tells nothing more, and where a pause begins
_RANGE, _LULL = 7, 4.5
_FLUENT = 0.3  # what the lack of a pause adds to the likeness of its two sides


@dataclass(frozen=True)
class Blocks:
    """A *segment* is a run of blocks with one speaker. A *clip* is what the encoder has heard."""

    spans: Array  # (n, 2): seconds
    channels: Array  # (n,)
    overlapped: Array  # (n,): whether two speak
    pauses: Array  # (n,): the seconds of quiet before each
    opens: Array  # (n,): whether a segment starts here
    weights: Array  # (n,): the seconds of sound in each
    vectors: Array  # (n, D)
    local: Array  # (n, windows, 3): see `Segmentation.local_speakers`
    clips: Array  # (n,): the row of the `embeddings` that each is part of, or -1
    embeddings: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Before the encoder has heard any."""
        ends = np.cumsum([part.local.shape[1] for part in parts])
        padded = [
            replace(
                p, local=np.pad(p.local, [(0, 0), (n - p.local.shape[1], ends[-1] - n), (0, 0)])
            )
            for p, n in zip(parts, ends, strict=True)
        ]
        names = [name for name in vars(parts[0]) if name != "embeddings"]
        return cls(*(np.concatenate([getattr(part, name) for part in padded]) for name in names))

    @property
    def seconds(self) -> Array:
        return self.spans[:, 1] - self.spans[:, 0]

    def segments(self) -> Array:
        """(n,): numbers from 0, and -1 for overlap and for segments with next to no sound."""
        numbers = self.opens.cumsum() - 1
        usable = (np.bincount(numbers, self.weights) > 0.2) & ~self.overlapped[self.opens]
        return np.where(usable, usable.cumsum() - 1, -1)[numbers]

    def neighbours(self) -> Array:
        """The summed products of a segment's blocks half a second apart, and their weights'."""
        x, w, numbers, totals = self.vectors, self.weights, self.opens.cumsum(), np.zeros(2)
        for k in 2, 3, 4:
            same = numbers[k:] == numbers[:-k]
            totals += np.vecdot(x[k:], x[:-k]) @ same, (w[k:] * w[:-k]) @ same
        return totals


@dataclass(frozen=True)
class Speech:
    """Blocks, with the sound that they were made of."""

    blocks: Blocks
    sounds: list[Array]  # of each block, at `RATE`

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        sounds = [sound for part in parts for sound in part.sounds]
        return cls(Blocks.joined([part.blocks for part in parts]), sounds)


def typical_power(neighbours: Array) -> float:
    """What one speaker's blocks have in common in this recording, from `Blocks.neighbours`."""
    return max(float((neighbours[0] + 0.04) / (neighbours[1] + 0.4)), 0.02)


def band_of(samples: Array) -> int | None:
    """The band that a recording is heard in, from some of it. None if that has no speech."""
    features = front_end.analyse(samples)
    return None if features is None else min(features.band, 1)


def speech_of(
    lanes: Iterable[tuple[Lane, Sequence[Window]]],
    start: float,
    band: int,
    models: Models,
    borders: Sequence[int] = (),
) -> Speech | None:
    """Of lanes that begin at `start` seconds, if they have any. Blocks also part at `borders`."""
    parts = []
    for lane, windows in lanes:
        if blocks := _blocks(lane, windows, band, models, borders):
            sounds = [lane.samples[a:b] for a, b in np.rint(blocks.spans * RATE).astype(int)]
            parts.append(Speech(replace(blocks, spans=start + blocks.spans), sounds))
    return Speech.joined(parts) if parts else None


def _blocks(
    lane: Lane, windows: Sequence[Window], band: int, models: Models, borders: Sequence[int]
) -> Blocks | None:
    if (n_frames := len(lane.samples) // HOP) < _BLOCK:
        return None
    log_energies = spectrogram(np.pad(lane.samples, HOP, "reflect"), RATE)[:n_frames]
    log_energies = np.pad(log_energies, [(0, n_frames - len(log_energies)), (0, 0)], "edge")
    if models.segmenter:
        found = Segmentation.by_segmenter(lane, windows, models.settings)
    else:
        found = Segmentation.by_energy(lane, log_energies)
    levels = np.log(np.exp(log_energies).sum(axis=1))
    peaks = sliding_max(levels, 40)
    sound = (found.counts > 0) & (
        levels > np.maximum(peaks - _RANGE, np.quantile(levels, 0.05) + 0.4)
    )
    if sound.sum() < _BLOCK:
        return None

    loud = sound & (levels > peaks - _LULL)
    quiet = (near(~loud, _PAUSE // 2) > _PAUSE) | (found.counts == 0)
    lulls = np.flatnonzero(np.diff(quiet, prepend=False, append=False)).reshape(-1, 2)
    spans = _spans(found, [*lulls.sum(axis=1) // 2, *borders])
    times = np.flatnonzero(sound)
    firsts, ends = np.searchsorted(times, spans.T)
    marks = np.r_[-np.inf, np.flatnonzero(loud), n_frames]
    after, beyond = np.searchsorted(marks, spans.T)
    pauses = np.where(beyond > after, marks[after] - marks[after - 1] - 1, 0) / FRAME_RATE

    steady = (
        log_energies
        - np.convolve(np.pad(peaks, 50, "edge"), np.ones(101, "f4") / 101, "valid")[:, None]
    )
    shifts = _shifts(models.background.bands[band], steady, sound, firsts[ends > firsts])
    shifts[:, :, : models.settings.channel_cepstra] = 0
    weights = ((ends - firsts) / FRAME_RATE).astype(np.float32)
    vectors = np.zeros((len(spans), shifts[0].size), np.float32)
    vectors[ends > firsts] = unit(shifts.reshape(len(shifts), -1))

    overlapped = found.counts[spans[:, 0]] == 2
    opens = found.changes[spans[:, 0]] | (pauses > _LONG_PAUSE) | overlapped
    opens |= np.append(True, overlapped[:-1])
    blocks = Blocks(
        spans / FRAME_RATE,
        np.full(len(spans), lane.channel),
        overlapped,
        pauses,
        opens,
        weights,
        vectors * weights[:, None],
        found.local_speakers(spans),
        np.full(len(spans), -1),
    )
    return replace(blocks, opens=_split(blocks, models.settings))


def _spans(found: Segmentation, borders: Sequence[int]) -> Array:
    """(n, 2): the frames of speech, in even blocks between any two changes or `borders`."""
    edges = np.flatnonzero(found.changes | (np.diff(found.counts, prepend=-1) != 0))
    spans: list[tuple[int, int]] = []
    for start, end in pairwise(sorted({*edges, *borders, len(found.counts)})):
        if found.counts[start]:
            n = max(round((end - start) / _BLOCK), 1)
            spans += pairwise(start + (end - start) * i // n for i in range(n + 1))
    return np.array(spans)


def _shifts(band: MapBand, log_energies: Array, sound: Array, firsts: Array) -> Array:
    """By the band's last feature stream, which is the smallest, and the best on short speech."""
    rows = band.streams[-1].rows(log_energies, sound)
    return band.ubms[-1].shifts(rows, np.append(firsts, len(rows)))


def _split(blocks: Blocks, settings: Settings) -> Array:
    """Change detection, for what the segmenter has missed.

    A segment is cut where the next blocks are least like those before, until it is short and has no
    pause between unlike sides. Clustering undoes a needless cut, but not a missed one.
    """
    n, at, opens = len(blocks), np.arange(len(blocks)), blocks.opens.copy()
    sums = np.pad(blocks.vectors, ((1, 0), (0, 0))).cumsum(axis=0)
    weights, typical = np.append(0, blocks.weights.cumsum()), typical_power(blocks.neighbours())
    pending = list(pairwise([*np.flatnonzero(opens), n]))
    while pending:
        first, end = pending.pop()
        opens[first] = True
        if not len(cuts := at[first + _FEWEST : max(end - _FEWEST + 1, 0)]):
            continue
        left, right = np.maximum(cuts - _CONTEXT, first), np.minimum(cuts + _CONTEXT, end)
        products = np.vecdot(sums[cuts] - sums[left], sums[right] - sums[cuts])
        pairs = (weights[cuts] - weights[left]) * (weights[right] - weights[cuts])
        likeness = (products / typical + 0.15) / (pairs + 0.15)  # near 1 for one speaker
        likeness += _FLUENT * (blocks.pauses[cuts] < _PAUSE / FRAME_RATE)
        is_long = blocks.spans[end - 1, 1] - blocks.spans[first, 0] > settings.longest_segment
        if is_long or likeness.min() < settings.unlike:
            pending += [(first, cut := cuts[likeness.argmin()]), (cut, end)]
    return opens
