"""Comparing speech with the mixtures of every voice, on the band that they share."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas
from kowairo.voices.gmm.protocols import Recipe, Summary
from kowairo.voices.scoring.evidence import Tally
from kowairo.voices.speech import Features

_BANK_SIZE = 128  # voices
_KEPT_BANKS = 3  # a larger library is read again for each batch, so that memory stays bounded


def summaries(recipe: Recipe, bands: Iterable[int], features: Features) -> dict[int, Summary]:
    """In each band that some speech shares with voices that fill these widest `bands`."""
    shared = {i: recipe.bands[i] for i in {max(band, features.band) for band in bands}}
    return {i: band.summarise(band.rows(features)) for i, band in shared.items()}


class GmmScorer:
    """`load` gives the models of one kind, for the voices at some places."""

    def __init__(
        self,
        recipe: Recipe,
        bands: Array,
        load: Callable[[Array, str], list[Array]],
        refined_band: int | None,
    ) -> None:
        self._recipe, self._own_bands, self._load = recipe, bands, load
        self._refined_band, self._banks = refined_band, dict[int, list[Any]]()
        self._expected = np.array(load(np.arange(len(bands)), "held-out")).T  # (bands, S)

    def tallies(self, probes: Sequence[tuple[int, dict[int, Summary]]]) -> list[Tally]:
        """Of each piece's frames and `summaries`."""
        frames = np.zeros((len(probes), len(self._recipe.bands)))
        totals = np.zeros((*frames.shape, 2, len(self._own_bands)))
        for index, band in enumerate(self._recipe.bands):
            members = [i for i, (_, own) in enumerate(probes) if index in own]
            if not members:
                continue
            with serial_blas():
                llrs = band.llrs([probes[i][1][index] for i in members], self._banks_in(index))
            modelled = self._own_bands <= index
            for i, own in zip(members, llrs, strict=True):
                frames[i, index] = probes[i][0]
                totals[i, index][:, modelled] = probes[i][0] * own.reshape(-1, modelled.sum())
        return [
            Tally(f, t, n / FRAME_RATE, np.empty(0))
            for f, t, (n, _) in zip(frames, totals, probes, strict=True)
        ]

    def llrs(self, tally: Tally) -> tuple[Array, Array, Array]:
        """Enrolled, refined and held-out, in the widest band shared with the likeliest voice.

        Those whom that band leaves out are placed by how far behind they were in the last.
        """
        index, *wider = np.flatnonzero(tally.frames >= tally.frames.max() / 2)[::-1]
        means, expected = tally.totals[index] / tally.frames[index], self._expected[index]
        for index in wider:
            best, absent = means[1].argmax(), self._own_bands > index
            if absent[best]:
                break
            own = tally.totals[index] / tally.frames[index]
            means = np.where(absent, means + (own - means)[:, best, None], own)
            expected = np.where(absent, expected, self._expected[index])
        return means[0], means[1], expected

    def _banks_in(self, index: int) -> Iterable[Any]:
        """The enrolled models, and then the refined ones if this band has any."""
        if index in self._banks:
            return self._banks[index]
        places = np.flatnonzero(self._own_bands <= index)
        kinds = [f"gmm/{index}", f"mce/{index}"][: 1 + (index == self._refined_band)]
        blocks = list(product(kinds, range(0, len(places), _BANK_SIZE)))
        bank = self._recipe.bands[index].bank
        banks = (bank(self._load(places[i : i + _BANK_SIZE], kind)) for kind, i in blocks)
        return banks if len(blocks) > _KEPT_BANKS else self._banks.setdefault(index, list(banks))
