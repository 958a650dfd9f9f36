"""Scores that mean the same for any microphone, clip length and library size.

No threshold on a likelihood ratio does. A *match* weighs the ratio against what the speaker's own
held-out speech got, and against how the same clip fits everybody else. A *score* is the share of
strangers whose match is lower, on the hardest of the corpora in `scripts/calibrate.py`.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from kowairo.errors import UsageError
from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.evidence import Evidence

SHARES = np.array([0.9, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003])  # of strangers
LEAST_SECONDS = 0.2  # of speech, for a name
LEAST_STRANGERS = 20  # clips, to calibrate on


def cues(evidence: Evidence, *, alone: bool = False) -> Array:
    """(..., S, cues): what a match is a weighted sum of. `alone` ignores the other speakers."""
    llrs, n = evidence.llrs, 1 if alone else evidence.llrs.shape[-1]
    unit = np.maximum(evidence.expected, 0) + 2
    lead = margin = np.zeros_like(llrs)
    if n > 1:
        deviations = llrs - llrs.mean(axis=-1, keepdims=True)
        squares = (deviations**2).sum(axis=-1, keepdims=True) - deviations**2 * n / (n - 1)
        spread = np.sqrt((squares + 3 * (0.15 * unit) ** 2) / (n + 2))  # of the others, and a prior
        second, first = np.moveaxis(np.partition(llrs, -2, axis=-1)[..., None, -2:], -1, 0)
        lead = deviations * n / (n - 1) / spread
        margin = (llrs - np.where(llrs == first, second, first)) / unit
    company, level = 1 - 1 / n, llrs / unit
    columns = np.broadcast_arrays(
        level,
        1,
        1 / unit,
        1 / np.sqrt(np.minimum(evidence.enrolled, 100)),
        1 / np.sqrt(np.minimum(evidence.seconds, 3) + 0.5),
        math.log(n),
        company,
        company * level,
        company * lead,
        math.log(n) * margin,
    )
    return np.stack(columns, axis=-1)


@dataclass(frozen=True)
class Calibration:
    weights: list[float]  # of the cues
    limits: list[float]  # the matches that each of `SHARES` of strangers exceed with somebody
    claim_limits: list[float]  # and with one given speaker

    @classmethod
    def of(cls, name: str, limits: dict[str, list[float]] | None = None) -> "Calibration":
        """That of a recipe, of "encoder" or of "fusion", perhaps with a library's own limits."""
        return cls(**_built_in()[name] | (limits or {}))

    def scores(self, evidence: Evidence) -> Array:
        """(S,): for naming each speaker, out of them all."""
        return _scored(cues(evidence) @ self.weights, self.limits, evidence)

    def claims(self, evidence: Evidence) -> Array:
        """(S,): for accepting each speaker, when only that one is claimed."""
        return _scored(self.claim_matches(evidence), self.claim_limits, evidence)

    def claim_matches(self, evidence: Evidence) -> Array:
        """The match with that speaker alone, less twice what it is behind the likeliest."""
        matches = cues(evidence, alone=True) @ self.weights
        behind = evidence.llrs.max(axis=-1, keepdims=True) - evidence.llrs
        return matches - 2 * self.weights[0] * behind / (np.maximum(evidence.expected, 0) + 2)

    def limits_for(self, strangers: Iterable[Evidence]) -> tuple[int, dict[str, list[float]]]:
        """How many clips of strangers these are, and the limits that they show."""
        best, claims = [], []
        for evidence in strangers:
            best.append((cues(evidence) @ self.weights)[evidence.best])
            claims.append(self.claim_matches(evidence)[:: 1 + len(evidence.llrs) // 100])
        if len(best) < LEAST_STRANGERS:
            raise UsageError(
                f"Calibrating needs {LEAST_STRANGERS} clips with speech, and there are {len(best)}."
            )
        return len(best), {
            "limits": _measured(np.array(best), len(best), self.limits),
            "claim_limits": _measured(np.concatenate(claims), len(best), self.claim_limits),
        }


@cache
def _built_in() -> dict[str, dict[str, list[float]]]:
    return json.loads((files(__package__) / "calibration.json").read_bytes())


def _scored(matches: Array, limits: list[float], evidence: Evidence) -> Array:
    """Between the limits and beyond them, the odds against a stranger grow exponentially."""
    if evidence.seconds < LEAST_SECONDS:
        return np.zeros_like(matches)
    odds = np.log(1 / SHARES - 1)
    beyond = matches - np.clip(matches, limits[0], limits[-1])
    logits = np.interp(matches, limits, odds) + beyond * np.ptp(odds) / np.ptp(limits)
    return (1 + np.tanh(logits / 2)) / 2


def _measured(matches: Array, clips: int, usual: list[float]) -> list[float]:
    """Quantiles as far as so many clips show them, and past that the usual steps."""
    limits: list[float] = []
    for i, share in enumerate(SHARES):
        if share * (clips + 1) >= 1:
            limit = np.quantile(matches, min((1 - share) * (1 + 1 / clips), 1))
        else:
            limit = limits[-1] + usual[i] - usual[i - 1]
        limits.append(float(max(limit, limits[-1] + 1e-6) if limits else limit))
    return limits
