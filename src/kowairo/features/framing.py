"""Cutting samples into windowed frames, a cache-sized block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from kowairo.runtime.arrays import Array

WINDOWS = {"hamming": np.hamming, "hann": np.hanning, "blackman": np.blackman}
_BLOCK_FRAMES = 128


@cache
def _taper(name: str, length: int, dtype: np.dtype[np.floating]) -> Array:
    if name not in WINDOWS:
        raise ValueError(f"window must be one of {', '.join(WINDOWS)}, not {name!r}.")
    return WINDOWS[name](length).astype(dtype)


@dataclass(frozen=True)
class Framing:
    """Frame t starts at sample t·step. Only whole frames count, so nothing is padded."""

    length: int
    step: int
    window: str
    preemphasis: float = 0.0

    @classmethod
    def of(
        cls, rate: int, length: float, step: float, window: str, preemphasis: float = 0.0
    ) -> Framing:
        """From a length and a step in seconds."""
        if round(length * rate) < 2 or round(step * rate) < 1:
            raise ValueError(f"Frames of {length} s every {step} s are too short at {rate} Hz.")
        return cls(round(length * rate), round(step * rate), window, preemphasis)

    @property
    def fft_size(self) -> int:
        return 1 << (self.length - 1).bit_length()

    def apply(
        self,
        analyse: Callable[[Array], Array],
        samples: Array,
        width: int,
        dtype: DTypeLike = np.float32,
        block_frames: int = _BLOCK_FRAMES,
    ) -> Array:
        """(T, width): `analyse` of blocks of windowed frames, zero-padded to `fft_size`."""
        samples = np.asarray(samples)
        if samples.ndim != 1:
            raise ValueError(f"Expected mono samples, but the array has the shape {samples.shape}.")
        taper = _taper(self.window, self.length, np.dtype(dtype))
        count = max(0, (len(samples) - self.length) // self.step + 1)
        out = np.empty((count, width), dtype)
        buffer = np.zeros((min(count, block_frames), self.fft_size), dtype)
        for first in range(0, count, block_frames):
            n, start = min(block_frames, count - first), first * self.step
            span = self._span(samples, start, (n - 1) * self.step + self.length, dtype)
            frames = as_strided(span, (n, self.length), (self.step * span.itemsize, span.itemsize))
            np.multiply(frames, taper, out=buffer[:n, : self.length])
            out[first : first + n] = analyse(buffer[:n])
        return out

    def centred(self, frames: Array) -> Array:
        """Windowed frames as if each had had its mean removed first, in place."""
        taper = _taper(self.window, self.length, frames.dtype)
        frames[:, : self.length] -= frames.sum(axis=1, keepdims=True) * (taper / taper.sum())
        return frames

    def _span(self, samples: Array, start: int, length: int, dtype: DTypeLike) -> Array:
        span = samples[start : start + length].astype(dtype)
        if not np.isfinite(span).all():
            raise ValueError("The samples contain NaN or infinity.")
        if self.preemphasis:
            span[1:] -= self.preemphasis * span[:-1]
            span[0] -= self.preemphasis * float(samples[max(start - 1, 0)])
        return span


def squared_parts(frames: Array) -> Array:
    """The squared real and imaginary parts of each row's FFT, in turn, over its length."""
    # Without a norm, NumPy would take a float32 transform in float64.
    parts = np.fft.rfft(frames, norm="ortho").view(frames.dtype)
    parts *= parts
    return parts
