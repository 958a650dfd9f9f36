"""One piece of evidence from an encoder's and the mixtures'."""

from dataclasses import replace

import numpy as np

from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.evidence import Evidence

_SPREAD = 0.2  # of a good encoder's cosines among other people's voices


def weight(evidence: Evidence) -> Array:
    """How much the mixtures count for this clip, when the encoder counts 1.

    They count more when the clip fits somebody as well as their own held-out speech did, which
    shows that the channel is the same; when the clip is short; and when the encoder is noisy.
    """
    assert evidence.cosines is not None
    n, fit = evidence.cosines.shape[-1], (evidence.llrs / _unit(evidence)).max(-1, keepdims=True)
    variance = evidence.cosines.var(axis=-1, keepdims=True) if n > 10 else _SPREAD**2
    spread = np.sqrt((n * variance + 10 * _SPREAD**2) / (n + 10)) / _SPREAD
    length = np.minimum(evidence.seconds, 6) + 0.3
    return np.exp(1.9 * np.clip(fit, -0.25, 1) - 0.9) * spread**1.8 / np.sqrt(length)


def fused(evidence: Evidence, *, alone: bool = False) -> Evidence:
    """The weighted mean of both parts, or the encoder's `alone`, on the mixtures' scale."""
    assert evidence.cosines is not None
    share = 0 if alone else 1 - 1 / (1 + weight(evidence))
    llrs, refined = (
        10 * ((1 - share) * evidence.cosines + share * own / _unit(evidence))
        for own in (evidence.llrs, evidence.refined)
    )
    expected = np.full_like(llrs, 8)
    return replace(evidence, llrs=llrs, refined=refined, expected=expected, cosines=None)


def _unit(evidence: Evidence) -> Array:
    return np.maximum(evidence.expected, 0).mean(axis=-1, keepdims=True) + 2
