"""Segmentation: how many speak in each frame, and where the speaker changes.

The segmenter numbers up to three *local speakers* afresh in each window of 10 s. Without it, the
VAD finds speech, and nothing is known of overlap or changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from kowairo.diarization.channels import HOP, Lane, sliding_max
from kowairo.diarization.settings import Settings
from kowairo.features.vad import FRAME_RATE, RATE, near, speech_in
from kowairo.features.voicing import voiced
from kowairo.pretrained import segmenter as network
from kowairo.pretrained.segmenter import POWERSET, Segmenter
from kowairo.runtime.arrays import Array

WINDOW = network.WINDOW // HOP  # frames

_CENTRES = (np.arange(WINDOW) + 0.5) * HOP - network.FIRST_CENTRE
_NEAREST = np.rint(_CENTRES / network.HOP).astype(int).clip(0, network.N_FRAMES - 1)
_TAPER = np.hamming(WINDOW).astype(np.float32)  # a window is surest of its middle
_COUNTS = np.eye(3, dtype=np.float32)[POWERSET.sum(axis=1).astype(int)]
_SIDE = 10  # frames, either side of a change
_VOICING_REACH, _MARGIN = 40, 10  # frames, for the VAD


class Window(NamedTuple):
    start: int  # frame
    posteriors: Array  # (frames, 7), where the frames are `WINDOW` unless the samples end first


def window_starts(n_frames: int, settings: Settings, *, is_whole: bool = False) -> list[int]:
    """Evenly spaced, from the first frame to the last. A recording that `is_whole` gets more."""
    room = max(n_frames - WINDOW, 0)
    count = -(-room // round(settings.window_step * FRAME_RATE)) + 1
    if is_whole:
        count = max(count, min(settings.short_windows, room // FRAME_RATE + 1))
    return np.linspace(0, room, count).astype(int).tolist()


def windows_of(segmenter: Segmenter, samples: Array, starts: Sequence[int]) -> list[Window]:
    padded = np.pad(_levelled(samples), (0, max(network.WINDOW - len(samples), 0)))
    found = segmenter.posteriors([padded[start * HOP :][: network.WINDOW] for start in starts])
    return list(map(Window, starts, found[:, _NEAREST], strict=True))


def _levelled(samples: Array) -> Array:
    """Faint voices are raised as far as the noise allows, or loud ones would hide them."""
    powers = np.resize(samples, (len(samples) // HOP + 1, HOP)).var(axis=1) + 1e-20
    floor, peak = np.quantile(powers[powers >= powers.max() * 1e-9], [0.05, 0.98])
    levels = np.clip(
        sliding_max(powers, 25), min(max(3e3 * floor, peak / 3e3), peak / 10), peak / 10
    )
    gains = np.convolve(np.pad(-np.log(levels / peak) / 2, 10, "edge"), np.ones(21) / 21, "valid")
    return samples * np.repeat(np.exp(gains, dtype=np.float32), HOP)[: len(samples)]


@dataclass(frozen=True)
class Segmentation:
    counts: Array  # (T,): of speakers, up to two
    changes: Array  # (T,): whether another speaker may start here
    windows: Sequence[Window] = ()

    @classmethod
    def by_segmenter(cls, lane: Lane, windows: Sequence[Window], settings: Settings) -> Self:
        beliefs = np.zeros((len(lane.samples) // HOP, 3), np.float32)
        for start, posteriors in windows:
            frames = np.arange(max(start, 0), min(start + len(posteriors), len(beliefs)))
            beliefs[frames] += _TAPER[frames - start, None] * (posteriors[frames - start] @ _COUNTS)
        _, one, two = beliefs.T / (beliefs.sum(axis=1) + 1e-9)
        runs = (one + two <= settings.offset).cumsum()
        spoken = (one + two > settings.offset) & np.isin(runs, runs[one + two > settings.onset])
        counts = _gated(spoken * (1 + (two > settings.overlap)), lane)
        return cls(counts, _changes(counts, windows, settings.change), windows)

    @classmethod
    def by_energy(cls, lane: Lane, log_energies: Array) -> Self:
        """The VAD's frames that lie near to a voiced one, with a margin."""
        voicing = np.resize(near(voiced(lane.samples, RATE), _VOICING_REACH), len(log_energies))
        spoken = speech_in(log_energies) & (voicing > 0)
        counts = (near(spoken & (spoken.sum() >= 2 * _MARGIN), _MARGIN) > 0).astype(int)
        return cls(_gated(counts, lane), np.zeros(len(counts), bool))

    def local_speakers(self, spans: Array) -> Array:
        """(n, windows, 3): how active each is in some spans of frames.

        A span's weights in the windows that cover it have squares that add up to 1.
        """
        middles = spans.sum(axis=1) // 2
        local = np.zeros((len(spans), len(self.windows), 3), np.float32)
        weights = np.zeros(local.shape[:2], np.float32)
        for w, (start, posteriors) in enumerate(self.windows):
            inside = np.flatnonzero((middles >= start) & (middles < start + len(posteriors)))
            totals = np.pad(posteriors @ POWERSET, ((1, 0), (0, 0))).cumsum(axis=0)
            first, end = np.clip(spans[inside] - start, 0, len(posteriors)).T
            local[inside, w] = (totals[end] - totals[first]) / (end - first)[:, None]
            weights[inside, w] = _TAPER[middles[inside] - start]
        return local * np.sqrt(weights / (weights.sum(axis=1, keepdims=True) + 1e-9))[:, :, None]


def _gated(counts: Array, lane: Lane) -> Array:
    return counts if lane.open is None else counts * lane.open


def _changes(counts: Array, windows: Sequence[Window], least: float) -> Array:
    """Where the windows' local speakers change, among the frames of one speaker laid end to end."""
    single, changes = np.flatnonzero(counts == 1), np.zeros(len(counts), bool)
    if len(single) <= 2 * _SIDE:
        return changes
    beliefs, weights = np.zeros(len(single)), np.full(len(single), 1e-9)
    for start, posteriors in windows:
        first, end = np.searchsorted(single, [start, start + len(posteriors)])
        if end - first > 2 * _SIDE:
            shares = posteriors[single[first:end] - start] @ POWERSET + 1e-6
            shares /= shares.sum(axis=1, keepdims=True)
            middle = slice(first + _SIDE, end - _SIDE)
            taper = _TAPER[single[middle] - start]
            beliefs[middle] += taper * abs(shares[2 * _SIDE :] - shares[: -2 * _SIDE]).sum(1) / 2
            weights[middle] += taper
    beliefs = np.convolve(beliefs / weights, np.ones(15) / 15, "same")
    peaks = np.flatnonzero((beliefs > least) & (beliefs == sliding_max(beliefs, 2 * _SIDE)))
    resumed = np.flatnonzero(np.diff(single, prepend=-2) > 1)  # after a pause or an overlap
    nearest = resumed[abs(resumed - peaks[:, None]).argmin(axis=1)]
    changes[single[np.where(abs(nearest - peaks) <= _SIDE, nearest, peaks)]] = True
    return changes
