"""Mel filterbank energies and their cepstra (MFCC)."""

from functools import cache

import numpy as np

from kowairo.features.framing import Framing, squared_parts
from kowairo.runtime.arrays import Array

# Far below the noise of 24-bit audio, so that a quiet recording keeps its shape.
ENERGY_FLOOR = 1e-20


def mel_points(n_filters: int, low: float, high: float) -> Array:
    """(n_filters + 2,) in Hz. Filter i rises from point i, peaks at i + 1 and ends at i + 2."""
    return 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), n_filters + 2))


@cache
def _filterbank(
    rate: int, fft_size: int, n_filters: int, low: float, high: float
) -> list[tuple[slice, Array]]:
    """Groups of filters, each with the few of the `squared_parts` that it weighs."""
    if not 0 <= low < high <= rate / 2:
        raise ValueError(f"The band from {low} to {high} Hz does not fit a rate of {rate} Hz.")
    points, bins = mel_points(n_filters, low, high), np.fft.rfftfreq(fft_size, 1 / rate)
    triangles = [np.interp(bins, points[i : i + 3], [0, 1, 0]) for i in range(n_filters)]
    if not np.any(triangles, axis=1).all():
        raise ValueError(f"{n_filters} filters are too narrow for an FFT of {fft_size} points.")
    weights, groups = np.repeat(triangles, 2, axis=1).astype(np.float32) * fft_size, []
    for group in np.split(weights, range(16, n_filters, 16)):
        used = slice(*np.flatnonzero(group.any(axis=0))[[0, -1]] + [0, 1])
        groups.append((used, group[:, used].T.copy()))
    return groups


@cache
def cosine_basis(n_filters: int, n_cepstra: int) -> Array:
    """(n_filters, n_cepstra): the first columns of the orthonormal DCT-II."""
    if not 0 < n_cepstra <= n_filters:
        raise ValueError(f"n_cepstra must be from 1 to n_filters={n_filters}, not {n_cepstra}.")
    basis = np.cos(np.outer(np.arange(n_filters) + 0.5, np.arange(n_cepstra)) * np.pi / n_filters)
    return (basis / np.linalg.norm(basis, axis=0)).astype(np.float32)


def log_mel(
    samples: Array,
    rate: int,
    *,
    n_filters: int = 40,
    low: float = 0.0,
    high: float | None = None,
    length: float = 0.025,
    step: float = 0.010,
    window: str = "hamming",
    preemphasis: float = 0.97,
    centre: bool = False,
) -> Array:
    """(T, n_filters): the natural log of the power in triangular filters on HTK's mel scale.

    `low` and `high` are in Hz, and `length` and `step` in seconds. `centre` removes each frame's
    DC offset.
    """
    framing = Framing.of(rate, length, step, window, preemphasis)
    filters = _filterbank(rate, framing.fft_size, n_filters, low, high or rate / 2)

    def analyse(frames: Array) -> Array:
        squares = squared_parts(framing.centred(frames) if centre else frames)
        return np.hstack([squares[:, used] @ weights for used, weights in filters])

    energies = framing.apply(analyse, samples, n_filters)
    energies += ENERGY_FLOOR
    return np.log(energies, out=energies)


def mfcc(
    samples: Array,
    rate: int,
    *,
    n_cepstra: int = 20,
    n_filters: int = 40,
    low: float = 0.0,
    high: float | None = None,
    length: float = 0.025,
    step: float = 0.010,
    window: str = "hamming",
    preemphasis: float = 0.97,
) -> Array:
    """(T, n_cepstra): the cosine transform of `log_mel`, from c0 up.

    >>> mfcc(np.sin(np.arange(16000)), 16000, n_cepstra=13).shape
    (98, 13)
    """
    basis = cosine_basis(n_filters, n_cepstra)
    energies = log_mel(
        samples,
        rate,
        n_filters=n_filters,
        low=low,
        high=high,
        length=length,
        step=step,
        window=window,
        preemphasis=preemphasis,
    )
    return energies @ basis
