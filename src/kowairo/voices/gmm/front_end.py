"""The default recipe's front end: feature streams from one mel spectrogram, in three bands."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from kowairo.features.dynamics import deltas
from kowairo.features.mel import cosine_basis, mel_points
from kowairo.features.vad import N_FILTERS, RATE, TOP_FREQUENCY, spectrogram, speech_in
from kowairo.runtime.arrays import Array
from kowairo.voices.speech import Features

_EDGES = mel_points(N_FILTERS, 0, TOP_FREQUENCY)
BANDS = "wide", "narrow", "telephone"
_WIDE, _NARROW, _TELEPHONE = range(len(BANDS))


@cache
def _filters(low: float, high: float) -> slice:
    """The filters that lie wholly between two frequencies."""
    inside = np.flatnonzero((_EDGES[:-2] >= low) & (_EDGES[2:] <= high + 1e-6))
    return slice(inside[0], inside[-1] + 1)


def analyse(samples: Array) -> Features | None:
    log_energies = spectrogram(samples, RATE)
    speech = speech_in(log_energies)
    if not speech.any():
        return None
    return Features(log_energies.astype(np.float16), speech, _band(log_energies[speech]))


def dynamic_range(features: Features) -> float:
    """In dB, between the outer tenths of each filter's levels, in a band that any channel has."""
    ranked = np.sort(features.values[:, _filters(300, 3400)].astype(np.float32), axis=0)
    return float(
        np.mean(ranked[9 * len(ranked) // 10] - ranked[len(ranked) // 10]) * 10 / np.log(10)
    )


def _band(log_energies: Array) -> int:
    """The widest band that speech fills, whatever rate it is stored at. The limits are in dB.

    Too narrow a guess costs a little accuracy, and too wide a one costs nearly all of it.
    """
    decibels = log_energies * (10 / np.log(10))
    loud = np.sort(decibels, axis=0)[3 * len(decibels) // 4]

    def level(low: float, high: float) -> float:
        return loud[_filters(low, high)].mean()

    top = min(level(4300, 5800), level(5800, 7200)) - level(300, 3400)
    cliff = level(4300, 5200) - level(2500, 3500)
    if top > -45 and max(top, cliff) > -28:
        return _WIDE
    bass = decibels[:, _filters(60, 200)].mean() - decibels[:, _filters(300, 1000)].mean()
    return _NARROW if bass > -26 else _TELEPHONE


@dataclass(frozen=True)
class FeatureStream:
    """Cepstra and deltas of the filters from `low` to `high` Hz.

    With a `power` above 0, each frame's shares of its energy are raised to it in place of the
    logarithm. That heeds the spectrum's peaks more, and the noise in its valleys less.
    """

    low: float
    high: float
    power: float
    n_cepstra: int  # with c0, which is taken relative to the clip's mean
    n_deltas: int

    @property
    def width(self) -> int:
        return self.n_cepstra + self.n_deltas

    def rows(self, log_energies: Array, speech: Array) -> Array:
        spectra = log_energies[:, _filters(self.low, self.high)]
        if self.power:
            levels = np.log(np.exp(spectra).sum(axis=1, keepdims=True))
            spectra = np.exp(self.power * (spectra - levels)) / self.power
            spectra += levels - spectra.mean(axis=1, keepdims=True)
        cepstra = spectra @ cosine_basis(spectra.shape[1], self.n_cepstra)
        cepstra[:, 0] -= cepstra[speech, 0].mean()
        return np.hstack([cepstra, deltas(cepstra[:, : self.n_deltas], reach=3)])[speech]


def rows_of(streams: list[FeatureStream], features: Features) -> list[Array]:
    log_energies = features.values.astype(np.float32)
    return [stream.rows(log_energies, features.speech) for stream in streams]
