"""The cepstrum of a linear-prediction model, with normalised log power."""

import numpy as np

from kowairo.features.framing import Framing
from kowairo.runtime.arrays import Array

_POWER_RANGE = 5 * np.log(10)  # 50 dB, so that digital silence is no outlier


def lpc_cepstrum(
    samples: Array,
    rate: int,
    *,
    order: int = 16,
    n_cepstra: int = 16,
    length: float = 0.032,
    step: float = 0.010,
    window: str = "hamming",
    preemphasis: float = 0.97,
) -> Array:
    """(T, n_cepstra + 1): c1 to cn of an all-pole model, then the frame's log power.

    The power is in nepers below that of the loudest frame, down to 50 dB.

    >>> lpc_cepstrum(np.random.default_rng(0).normal(size=16000), 16000).shape
    (97, 17)
    """
    framing = Framing.of(rate, length, step, window, preemphasis)
    if not 0 < order < framing.length or n_cepstra < 1:
        raise ValueError(f"order must be from 1 to {framing.length - 1}, and n_cepstra positive.")

    def analyse(frames: Array) -> Array:
        n = frames.shape[1]
        lags = np.stack([np.vecdot(frames[:, k:], frames[:, : n - k]) for k in range(order + 1)])
        lags[0] = lags[0] * (1 + 1e-12) + 1e-60  # keeps silence and pure tones solvable
        return np.vstack([_cepstra(_predictors(lags), n_cepstra), np.log(lags[0])]).T

    features = framing.apply(analyse, samples, n_cepstra + 1, np.float64, block_frames=512)
    power = features[:, -1]
    power[:] = np.maximum(power - power.max(initial=-np.inf), -_POWER_RANGE)
    return features


def _predictors(lags: Array) -> Array:
    """Levinson and Durbin: (p, T) weights of the past samples, from (p + 1, T) autocorrelations."""
    weights, error = np.zeros_like(lags[1:]), lags[0].copy()
    for k in range(len(weights)):
        reflection = (lags[k + 1] - (weights[:k] * lags[k:0:-1]).sum(axis=0)) / error
        weights[:k] -= reflection * weights[:k][::-1]
        weights[k] = reflection
        error *= 1 - reflection**2
    return weights


def _cepstra(weights: Array, count: int) -> Array:
    """(count, T): cₙ = aₙ + Σ (k/n)·cₖ·aₙ₋ₖ."""
    a = np.zeros((max(count, len(weights)), weights.shape[1]))
    a[: len(weights)] = weights
    cepstra = a[:count].copy()
    for n in range(2, count + 1):
        cepstra[n - 1] += np.arange(1, n) / n @ (cepstra[: n - 1] * a[: n - 1][::-1])
    return cepstra
