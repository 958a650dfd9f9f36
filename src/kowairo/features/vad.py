"""Voice activity detection (VAD), from each frame's energy and the way that the spectrum moves."""

from dataclasses import dataclass

import numpy as np

from kowairo.features.mel import ENERGY_FLOOR, cosine_basis, log_mel
from kowairo.runtime.arrays import Array

FRAME_RATE = 100  # frames a second
N_FILTERS = 60
RATE, TOP_FREQUENCY = 16000, 8000  # Hz: of the samples that voices are heard in

_DECIBEL = np.log(10) / 10
_FEWEST_FRAMES, _BLOCK_FRAMES, _LAG = 10, 200, 4

# What tells speech from other sound. The figures are in dB of the spectral envelope, or filters.
_LEAST_VARIETY = 1.1  # steady noise has under 1, and speech about 6
_LEAST_MOTION = 0.8  # in 40 ms; held notes have under 0.5, and speech about 3
_LEAST_BREADTH = 12  # a whistle or a sweep fills 4, and speech about 50


@dataclass(frozen=True)
class EnergyVAD:
    """Sound is a `share` of the way from the noise floor to the peak, and `margin` dB at least."""

    share: float
    margin: float
    clicks: int  # the loudest frames, which may be no more than a click

    def threshold(self, decibels: Array) -> float:
        ranked = np.sort(decibels)
        peak = ranked[-min(len(ranked) // 2, self.clicks)]
        audible = ranked[ranked > peak - 60]
        floor = audible[len(audible) // 10]
        return float(floor + max(self.share * (peak - floor), self.margin))


AUDIBLE, LOUD = EnergyVAD(0, 2, _FEWEST_FRAMES), EnergyVAD(0.3, 3, 30)


def quietest(levels: Array, width: int) -> int:
    """The middle of the last of the quietest runs of `width` frames."""
    totals = np.convolve(levels, np.ones(width, levels.dtype), "valid")
    return len(totals) - 1 - int(totals[::-1].argmin()) + width // 2


def near(marks: Array, reach: int) -> Array:
    """(T,): how many of the frames within `reach` of each are marked."""
    totals = np.pad(marks, (reach + 1, reach)).cumsum()
    return totals[2 * reach + 1 :] - totals[: len(marks)]


def spectrogram(samples: Array, rate: int) -> Array:
    """(T, 60): the log mel energies that `speech_in` is tuned to."""
    high = min(rate / 2, TOP_FREQUENCY)
    return log_mel(samples, rate, n_filters=N_FILTERS, high=high, window="hann", centre=True)


def detect_speech(samples: Array, rate: int) -> Array:
    """(T,): whether each 25 ms frame, one every 10 ms, belongs to speech.

    Quiet sounds within speech count. Silence, steady noise, tones and simple tunes do not.

    >>> bool(detect_speech(np.sin(np.arange(16000)), 16000).any())
    False
    """
    return speech_in(spectrogram(samples, rate))


def speech_in(log_energies: Array) -> Array:
    """`detect_speech` on a `spectrogram`. The overall level does not matter."""
    n = len(log_energies)
    if n < _FEWEST_FRAMES:
        return np.zeros(n, bool)
    energies = np.exp(log_energies, dtype=np.float32)
    levels = np.log(energies.sum(axis=1)) / _DECIBEL
    active = levels > max(AUDIBLE.threshold(levels), np.log(1e5 * ENERGY_FLOOR) / _DECIBEL)

    blocks = max(1, round(n / _BLOCK_FRAMES))
    for i in range(blocks):
        block = slice(n * i // blocks, n * (i + 1) // blocks)
        if not _is_speech(energies[block], levels[block]):
            active[block] = False
    return active


def _is_speech(energies: Array, levels: Array) -> bool:
    """Whether the louder frames have a broad spectrum whose envelope varies, and keeps moving."""
    loud = (levels > np.sort(levels)[-min(len(levels) // 2, _FEWEST_FRAMES)] - 25)[1:-1]
    pairs = loud[_LAG:] & loud[:-_LAG]
    if not pairs.any():
        return False
    shapes = energies[:-2] + energies[1:-1] + energies[2:]
    shapes /= shapes.sum(axis=1, keepdims=True)
    basis = cosine_basis(shapes.shape[1], 7)[:, 1:]
    envelopes = np.log(shapes + 1e-5) @ basis / float(_DECIBEL * np.sqrt(shapes.shape[1]))
    moves = np.linalg.norm((envelopes[_LAG:] - envelopes[:-_LAG])[pairs], axis=1)
    return bool(
        envelopes[loud].var(axis=0).sum() > _LEAST_VARIETY**2
        and (moves > _LEAST_MOTION).mean() > 0.5
        and (shapes[loud] > 1e-4).mean() * shapes.shape[1] > _LEAST_BREADTH
    )
