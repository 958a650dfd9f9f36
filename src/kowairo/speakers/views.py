"""The default recipe's front end: several views of one mel spectrogram, in two bands."""

from dataclasses import dataclass

import numpy as np

from kowairo.arrays import Array
from kowairo.features.dynamics import deltas
from kowairo.features.mel import cosine_basis, mel_points
from kowairo.features.speech import N_FILTERS, TOP_FREQUENCY, spectrogram, speech_in
from kowairo.speakers.recipe import Features

RATE = 2 * TOP_FREQUENCY
_EDGES = mel_points(N_FILTERS, 0, TOP_FREQUENCY)
_EMPTY = 10 ** (-45 / 10)  # wide-band speech is seldom 35 dB weaker above 4 kHz than below


def _filters(low: float, high: float) -> slice:
    """The filters that lie wholly between two frequencies."""
    inside = np.flatnonzero((_EDGES[:-2] >= low) & (_EDGES[2:] <= high + 1e-6))
    return slice(inside[0], inside[-1] + 1)


def analyse(samples: Array) -> Features | None:
    """The spectrogram, with a last column that marks the frames of speech."""
    log_energies = spectrogram(samples, RATE)
    speech = speech_in(log_energies)
    if not speech.any():
        return None
    mean = np.exp(log_energies[speech]).mean(axis=0)
    highs = min(mean[_filters(4300, 5800)].mean(), mean[_filters(5800, 7200)].mean())
    narrow = highs < _EMPTY * mean[_filters(300, 3400)].mean()
    values = np.column_stack([log_energies, speech]).astype(np.float16)
    return Features(values, int(speech.sum()), int(narrow))


@dataclass(frozen=True)
class View:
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


def rows_of(views: list[View], values: Array) -> list[Array]:
    """Each view's rows, from the values that `analyse` gives."""
    values = values.astype(np.float32)
    return [view.rows(values[:, :-1], values[:, -1] > 0) for view in views]
