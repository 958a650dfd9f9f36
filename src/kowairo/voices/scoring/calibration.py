"""Scores that mean the same for any microphone, clip length and library size.

The other enrolled voices are the cohort. What a clip has in common with them is its channel and its
language, and no sign of who speaks, so it is taken off each raw score. A *match* is a weighted sum
of what is left and of the trial's quality. A *score* is the share of strangers whose match is
lower, in the hardest of the conditions of `scripts/calibrate.py`, which fits it all.
"""

import json
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Self

import numpy as np

from kowairo.runtime.arrays import Array
from kowairo.voices.scoring.evidence import Evidence

SHARES = np.array([0.9, 0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.003])  # of strangers
SIZES = np.array([1, 2, 4, 10, 28, 100])  # of libraries
ENCODER, MIXTURES, LEAD, LENGTH, CHANNEL = range(4), range(4, 8), (8, 9), (10, 11), range(12, 20)
_ODDS = np.log(1 / SHARES - 1)
_RANGES = 15, 35  # dB: the dynamic range of noisy speech, and of clean
_NOISY_SPREAD = 6  # noise on both sides spreads strangers' LLRs, the more so for a short voice
_CONFIDENCE = 1.65  # standard errors, by which a user's strangers must contradict a limit


def terms(evidence: Evidence) -> Array:
    """(..., S, 20): the columns are `ENCODER`, `MIXTURES`, `LEAD`, `LENGTH` and `CHANNEL`.

    The channel moves the threshold. It also tells what a cohort would score, which matters less as
    the real one grows, and so it comes again, over the number of voices.
    """
    short_clip = 1 / np.sqrt(np.minimum(evidence.seconds, 8) + 0.3)
    short_voice = 1 / np.sqrt(np.minimum(evidence.enrolled, 60))
    (noise, mismatch), size, columns = _noise(evidence), evidence.llrs.shape[-1], []
    llrs = evidence.llrs / (1 + _NOISY_SPREAD * noise * short_voice)
    for scores in np.nan_to_num(evidence.cosines), llrs:
        columns += [
            scores,
            _cohort(scores),
            _rival(scores),
            short_clip * (scores - _cohort(scores)),
        ]
    # Beside an encoder, an LLR counts only by its lead over a cohort: any other channel lowers it.
    lead = (1 - 1 / size) * _trust(mismatch) * (llrs - _cohort(llrs))
    channel = [noise, mismatch, evidence.narrow.clip(0, 1), evidence.narrow.clip(1, 2) - 1]
    columns += [lead, short_clip * lead, short_clip, short_voice, *channel]
    return np.stack([*columns, *(term / size for term in channel)], axis=-1)


def fused_ranking(evidence: Evidence) -> Array:
    """For the order, the mixtures may speak for a voice but not against it."""
    return evidence.cosines + evidence.ranking.clip(0) * _trust(_noise(evidence)[1].mean())


def _trust(mismatch: Array | float) -> Array:
    """In the mixtures, beside an encoder."""
    return np.exp(-2 * mismatch)


def _noise(evidence: Evidence) -> tuple[Array, Array]:
    """From 0 to 1: that which the voice and the clip both have, and that of the clip alone."""
    ranges = (
        evidence.dynamic_range,
        np.where(
            np.isnan(evidence.enrolled_range), evidence.dynamic_range, evidence.enrolled_range
        ),
    )
    clip, voice = (np.interp(own, _RANGES, (1, 0)) for own in ranges)
    return np.minimum(clip, voice), (clip - voice).clip(0)


def _cohort(scores: Array) -> Array:
    """The mean of the others, drawn towards 0 by one more."""
    return (scores.sum(axis=-1, keepdims=True) - scores) / scores.shape[-1]


def _rival(scores: Array) -> Array:
    """The best of the others."""
    if scores.shape[-1] == 1:
        return np.zeros_like(scores)
    second, first = np.split(np.partition(scores, -2, axis=-1)[..., -2:], 2, axis=-1)
    return np.where(scores == first, second, first)


def claimed(matches: Array) -> Array:
    """For accepting one given voice: less twice what its match is behind the best."""
    return 3 * matches - 2 * matches.max(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Calibration:
    """The tables are (`SIZES`, `SHARES`): the matches that so many strangers exceed."""

    weights: Array
    limits: Array  # with the best voice
    claim_limits: Array  # with one given voice

    @classmethod
    def of(cls, system: str) -> Self:
        """That of a recipe, of "encoder" or of "fusion"."""
        return cls(**{name: np.array(value) for name, value in _built_in()[system].items()})

    def matches(self, evidence: Evidence) -> Array:
        return terms(evidence) @ self.weights

    def scores(self, matches: Array, size: int, *, claims: bool = False) -> Array:
        """Between the limits and beyond them, the odds against a stranger grow exponentially."""
        limits = _at(self.claim_limits if claims else self.limits, size)
        beyond = matches - np.clip(matches, limits[0], limits[-1])
        odds = np.interp(matches, limits, _ODDS) + beyond * np.ptp(_ODDS) / np.ptp(limits)
        return (1 + np.tanh(odds / 2)) / 2

    def fitted_to(self, strangers: Evidence) -> Self:
        """Each limit moves only as far as these clips show it to be wrong, so a few do no harm."""
        matches = self.matches(strangers)
        clips, size = matches.shape
        best, claims = matches.max(axis=1), claimed(matches)
        doubt = _CONFIDENCE * np.sqrt(SHARES * (1 - SHARES) / clips)

        def moved(table: Array, found: Array) -> Array:
            least, most = (
                np.quantile(found, np.clip(1 - SHARES + d, 0, 1)) for d in (-doubt, doubt)
            )
            shown = clips * -np.log1p(-SHARES) > 3  # else all the clips might be under by chance
            usual = _at(table, size)
            limits = np.clip(usual, least, np.where(shown, most, np.inf))
            return table + (np.maximum.accumulate(limits) + 1e-6 * _ODDS - usual)

        return replace(
            self, limits=moved(self.limits, best), claim_limits=moved(self.claim_limits, claims)
        )


def _at(table: Array, size: int) -> Array:
    """Past the largest size, limits go on rising as they did, with its logarithm."""
    place = np.log(SIZES)
    i = min(int(np.searchsorted(SIZES, size, "right")), len(SIZES) - 1)
    slopes = (table[i] - table[i - 1]) / (place[i] - place[i - 1])
    slopes = np.maximum(slopes.mean(), 0) if size > SIZES[-1] else slopes
    return np.maximum.accumulate(table[i] + slopes * (np.log(size) - place[i]))


@cache
def _built_in() -> dict[str, dict[str, list[float]]]:
    return json.loads((files(__package__) / "calibration.json").read_bytes())
