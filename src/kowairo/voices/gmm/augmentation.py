"""Speech as it would sound across a room, made in its mel spectrogram.

Every voice gets the same rooms and the same noise, so that none is favoured by its luck.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kowairo.features.mel import mel_points
from kowairo.features.vad import FRAME_RATE, N_FILTERS, RATE, TOP_FREQUENCY
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Features

_HERTZ = mel_points(N_FILTERS, 0, TOP_FREQUENCY)[1:-1]
_EMPHASIS = np.abs(1 - 0.97 * np.exp(2j * np.pi * _HERTZ.clip(100) / RATE)) ** 2
_TABLE_FRAMES = 1050


@dataclass(frozen=True)
class Rooms:
    """They take turns, a quarter of a second each."""

    reverberation: float = 0.6  # T60, in seconds
    direct: tuple[float, ...] = (3, -3, 0)  # dB above the reverberation
    snr: tuple[float, ...] = (20, 12, 16)  # dB
    slope: tuple[float, ...] = (0.5, 1.5, 1)  # of the noise: 0 is white, and 2 brown
    stride: int = 4  # one frame in so many is kept. More would cost accuracy on clean speech.
    most_frames: int = 800  # of a voice, for the same reason

    def copy_of(self, features: Features, frames: int = 0) -> Features:
        """Of part of a voice that has so many `frames` of speech in all."""
        direct, t = np.exp(features.values, dtype=np.float32), np.arange(len(features.values))
        gains, noise, fading, beating = (table[t % _TABLE_FRAMES] for table in _tables(self))
        decay, tail = 10 ** (-6 / self.reverberation / FRAME_RATE), np.zeros_like(direct)
        tail[1:] = (1 - decay) * direct[:-1]
        for lag in 1, 2, 4, 8, 16, 32:  # together, an exponential of 64 frames
            tail[lag:] += decay**lag * tail[:-lag]
        tail *= gains
        diffuse = tail + noise * float((direct + tail).mean(axis=0) @ (1 / _EMPHASIS))
        heard = direct + diffuse * fading + np.sqrt(direct) * np.sqrt(diffuse) * beating
        values = np.log(np.maximum(heard, 0.05 * (direct + diffuse)))
        kept = features.speech & (
            features.speech.cumsum() % max(self.stride, frames // self.most_frames) == 1
        )
        return Features(values, kept, features.band)


@cache
def _tables(rooms: Rooms) -> list[Array]:
    """For each frame: the gain of the tail, the noise for speech of unit power, and their jitter.

    A filter sums a few bins of Gaussian sound, so its energy has a gamma distribution.
    """
    turn, rng = np.arange(_TABLE_FRAMES) // 25 % len(rooms.snr), np.random.RandomState(0)
    direct, snr, slope = (np.array(v)[turn, None] for v in (rooms.direct, rooms.snr, rooms.slope))
    widths = np.gradient(_HERTZ)
    spectra, bins = widths * _HERTZ.clip(100) ** -slope, np.maximum(widths / 35, 1)
    noise = spectra / spectra.sum(axis=1, keepdims=True) * _EMPHASIS * 10 ** (-snr / 10)
    fading, beating = (
        rng.gamma(bins, 1 / bins, noise.shape),
        rng.normal(0, 1.13 / np.sqrt(bins), noise.shape),
    )
    return [table.astype(np.float32) for table in (10 ** (-direct / 10), noise, fading, beating)]
