"""Where the voice is. A room's rustles and knocks can be as loud as speech, but have no pitch."""

import numpy as np
import soxr

from kowairo.features.framing import Framing
from kowairo.features.vad import LOUD, near
from kowairo.runtime.arrays import Array

_RATE = 4000
_FRAMING = Framing(length=160, step=40, window="hann", preemphasis=0.9)
_LAGS = slice(_RATE // 500, _RATE // 65)  # pitches from 500 Hz down to 65
_PERIODIC = 0.6
_LEAST_FRAMES = 5


def voiced(samples: Array, rate: int) -> Array:
    """(T,): whether each frame, one every 10 ms, is amid 50 ms of loud sound with a pitch."""
    padded = np.pad(soxr.resample(samples, rate, _RATE, "LQ"), (30, 200), "edge")
    power, periodic = _FRAMING.apply(_correlated, padded, 2, block_frames=512).T
    decibels = 10 * np.log10(power)
    hits = (periodic > _PERIODIC) & (decibels > LOUD.threshold(decibels))
    return near(hits, _LEAST_FRAMES // 2) == _LEAST_FRAMES


def _correlated(frames: Array) -> Array:
    """Each frame's power, and its greatest autocorrelation at a lag of pitch, for its taper's."""
    frames = np.vstack([_FRAMING.centred(frames), np.pad(np.hanning(160), (0, 96))], dtype="f4")
    lagged = np.fft.irfft(np.abs(np.fft.rfft(frames, norm="ortho")) ** 2, norm="ortho")
    power = lagged[:, 0] + 1e-20
    shares = lagged[:, _LAGS] / power[:, None]
    return np.column_stack([power[:-1], (shares[:-1] / shares[-1]).max(axis=1)])
