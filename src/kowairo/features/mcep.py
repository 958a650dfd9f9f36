"""Mel-cepstral analysis: the unbiased estimate of Tokuda and others, as in SPTK's `mcep`.

The model's log power spectrum is 2·Σ c(m)·cos(m·ω̃), on an axis ω̃ warped by an all-pass filter.
The coefficients minimise the mean over ω of exp(R) − R − 1, where R is the log periodogram less
the model. That is convex, and Newton's method solves a block of frames at once.
"""

from functools import cache

import numpy as np

from kowairo.features.framing import Framing, squared_parts
from kowairo.runtime.arrays import Array

# All-pass constants that bring the warped axis near the mel scale, by sample rate
_ALPHAS = {8000: 0.31, 10000: 0.35, 12000: 0.37, 16000: 0.42, 22050: 0.45, 48000: 0.55}
_MAX_STEPS = 60
_LONGEST_STEP = 4.0
_LAST_STEP = 5e-3  # convergence is quadratic, so a step this small leaves an error of about 10⁻⁴


def mel_cepstrum(
    samples: Array,
    rate: int,
    *,
    order: int = 12,
    alpha: float | None = None,
    length: float = 0.0256,
    step: float = 0.010,
    window: str = "blackman",
) -> Array:
    """(T, order + 1): mel-cepstra from c0 up. `alpha` follows the rate unless it is given.

    The window is not normalised: scaling the samples by g adds log g to c0, and nothing else.

    >>> mel_cepstrum(np.random.default_rng(0).normal(size=10000), 10000).shape
    (98, 13)
    """
    framing = Framing.of(rate, length, step, window)
    if alpha is None:
        alpha = float(np.interp(rate, list(_ALPHAS), list(_ALPHAS.values())))
    if not abs(alpha) < 1 or not 0 < order < framing.fft_size // 4:
        raise ValueError(
            f"alpha must be between -1 and 1, and order from 1 to {framing.fft_size // 4 - 1}."
        )
    bases = _bases(framing.fft_size, order, alpha)

    def analyse(frames: Array) -> Array:
        squares = squared_parts(frames)
        power = (squares[:, ::2] + squares[:, 1::2]) * framing.fft_size
        power += 1e-20 * power.mean(axis=1, keepdims=True) + 1e-60  # digital silence is flat
        return _newton(np.log(power).T, *bases).T

    return framing.apply(analyse, samples, order + 1, np.float64, block_frames=512)


@cache
def _bases(fft_size: int, order: int, alpha: float) -> tuple[Array, Array, Array]:
    """Matrices from cepstra to a log spectrum, back again, and from a spectrum to its moments."""
    omega = np.linspace(0, np.pi, fft_size // 2 + 1)
    warped = omega + 2 * np.arctan2(alpha * np.sin(omega), 1 - alpha * np.cos(omega))
    cosines = np.cos(np.outer(np.arange(2 * order + 1), warped))
    shares = np.full(len(omega), 2 / fft_size)
    shares[[0, -1]] /= 2
    synthesis, root = 2 * cosines[: order + 1].T, np.sqrt(shares)
    return synthesis, np.linalg.pinv(root[:, None] * synthesis) * root, cosines * shares


def _newton(log_power: Array, synthesis: Array, analysis: Array, moments: Array) -> Array:
    """(order + 1, T) from (bins, T). Frames lie along the last axis, so every step is a vector."""
    n = len(analysis)
    i, j = np.indices((n, n))
    target = moments[:n].sum(axis=1, keepdims=True)  # the means of cos(m·ω̃), which are (−α)ᵐ
    cepstra = analysis @ log_power
    active, change = np.arange(cepstra.shape[1]), np.zeros_like(cepstra)
    losses = np.full(len(active), np.inf)
    for _ in range(_MAX_STEPS):
        residual = log_power - synthesis @ cepstra[:, active]
        r = moments @ np.exp(residual, out=residual)
        gain = r[0].copy()
        r /= gain  # c0 has a closed form, and taking it first saves Newton several steps
        loss = np.log(gain) + 2 * target[:, 0] @ cepstra[:, active]
        step = _solve(r[abs(i - j)] + r[i + j], r[:n] - target)
        step /= np.maximum(np.abs(step).sum(axis=0) / _LONGEST_STEP, 1)
        step[0] += np.log(gain) / 2
        worse = loss > losses  # such a frame goes back halfway instead
        cepstra[:, active] += np.where(worse, -change / 2, step)
        change, losses = np.where(worse, change / 2, step), np.minimum(loss, losses)
        moving = np.abs(change).max(axis=0) > _LAST_STEP
        if not moving.any():
            break
        if not moving.all():
            active, losses = active[moving], losses[moving]
            log_power, change = log_power[:, moving], change[:, moving]
    return cepstra


def _solve(matrices: Array, vectors: Array) -> Array:
    """Solve positive definite (n, n, T) systems for (n, T), in place, by Cholesky's method."""
    n = len(vectors)
    np.einsum("iit->it", matrices)[:] += 1e-9  # a pure tone leaves the system nearly singular
    for k in range(n):
        column = matrices[k:, k]
        column -= np.einsum("ijt,jt->it", matrices[k:, :k], matrices[k, :k])
        column /= np.sqrt(column[0])
        vectors[k] /= column[0]
        vectors[k + 1 :] -= column[1:] * vectors[k]
    for k in reversed(range(n)):
        vectors[k] /= matrices[k, k]
        vectors[:k] -= matrices[k, :k] * vectors[k]
    return vectors
