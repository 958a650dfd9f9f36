"""Loudness over time, by which a stretch of a recording is found again in an edited copy."""

from typing import NamedTuple

import numpy as np

from kowairo.runtime.arrays import Array

ENVELOPE_RATE = 25  # Hz, which is far too coarse to keep a voice or a word
_WINDOW, _SMOOTHING = 4 * ENVELOPE_RATE, np.hanning(7)
_SAME = 0.85  # the correlation of two windows' slopes


class Stretch(NamedTuple):
    """From `start` to `end` seconds of the old, which is `shift` seconds later in the new."""

    start: float
    end: float
    shift: float


def envelope(samples: Array, rate: int) -> Array:
    hop = rate // ENVELOPE_RATE
    frames = np.resize(samples, (round(len(samples) / hop), hop))
    return np.sqrt(frames.std(axis=1)).astype(np.float16)


def common(old: Array, new: Array) -> list[Stretch]:
    """What two envelopes share, whatever was cut, added, moved or made louder."""
    if (size := min(_WINDOW, len(old), len(new))) <= len(_SMOOTHING):
        return []
    before, after = (
        np.gradient(np.convolve(e.astype(float), _SMOOTHING, "same")) for e in (old, new)
    )
    length = 1 << (len(after) + size).bit_length()
    spectrum, powers = np.fft.rfft(after, length), np.append(0, (after**2).cumsum())
    norms = np.sqrt(powers[size:] - powers[:-size] + 1e-9)
    found, shift = list[list[int]](), 0
    for start in (*range(0, len(before) - size, size // 4), len(before) - size):
        window = before[start : start + size]
        window, at = window / (np.linalg.norm(window) + 1e-9), start + shift
        if not (0 <= at < len(norms) and window @ after[at : at + size] > _SAME * norms[at]):
            products = np.fft.irfft(spectrum * np.fft.rfft(window, length).conj())
            if (fits := products[: len(norms)] / norms).max() <= _SAME:
                continue
            shift = int(fits.argmax()) - start
        if found and abs(found[-1][2] - shift) <= 1:
            found[-1][1] = start + size
        else:
            found.append([start, start + size, shift])
    return [Stretch(*(value / ENVELOPE_RATE for value in own)) for own in found]
