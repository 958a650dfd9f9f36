"""Speech detection, from the level of each frame and the way that the spectrum moves."""

import numpy as np

from kowairo.features.mel import ENERGY_FLOOR, cosine_basis, log_mel
from kowairo.runtime.arrays import Array

FRAME_RATE = 100  # frames a second
N_FILTERS = 60
TOP_FREQUENCY = 8000

_DECIBEL = np.log(10) / 10
_FEWEST_FRAMES = 10
_BLOCK_FRAMES = 200
_LAG = 4

# What tells speech from other sound. The figures are in dB of the spectral envelope, or filters.
_LEAST_VARIETY = 1.1  # steady noise has under 1, and speech about 6
_LEAST_MOTION = 0.8  # in 40 ms; held notes have under 0.5, and speech about 3
_LEAST_BREADTH = 12  # a whistle or a sweep fills 4, and speech about 50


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
    ranked = np.sort(levels)
    top = ranked[-min(n // 2, _FEWEST_FRAMES)]  # above it may be only a click
    audible = ranked[ranked > top - 60]
    active = levels > max(audible[len(audible) // 10] + 2, np.log(1e5 * ENERGY_FLOOR) / _DECIBEL)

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
