"""Comparing speech with the mixtures of every voice, on the band that they share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from kowairo.features.vad import FRAME_RATE
from kowairo.runtime.arrays import Array
from kowairo.runtime.threads import serial_blas
from kowairo.voices.gmm.protocols import Recipe, Summary
from kowairo.voices.speech import Features, Tally

_BANK_SIZE = 128  # voices
_KEPT_BANKS = 3  # a larger library is read again for each batch, so that memory stays bounded
_SPAN_FRAMES = 5 * FRAME_RATE  # a distance is of so many at most, since it falls with their number
_DISTANCE_POWER, _DIVERGENCE_POWER = 1.5, 0.5  # an LLR is divided by these powers of the two


class Probe(NamedTuple):
    """A piece of speech, ready to be compared."""

    frames: int
    band: int
    dynamic_range: float
    summaries: dict[int, tuple[Summary, float]]  # by band, with its distance from the UBM


def probe_of(recipe: Recipe, bands: Iterable[int], features: Features) -> Probe:
    """For voices that fill these widest `bands`."""
    summaries = {}
    for index in {max(band, features.band) for band in bands}:
        band = recipe.bands[index]
        spans = np.array_split(rows := band.rows(features), -(-len(rows) // _SPAN_FRAMES))
        parts = list(map(band.summarise, spans))
        summaries[index] = band.pool(parts), float(np.mean(list(map(band.distance, parts))))
    return Probe(features.frames, features.band, recipe.dynamic_range(features), summaries)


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

    def __getstate__(self) -> dict[str, Any]:
        """The models go with it to another machine."""
        models = {}
        for index in range(len(self._recipe.bands)):
            places = np.flatnonzero(self._own_bands <= index)
            for kind in self._kinds(index):
                models[kind] = dict(zip(places.tolist(), self._load(places, kind), strict=True))
        return vars(self) | {"_load": partial(_held, models), "_banks": {}}

    def tallies(self, probes: Sequence[Probe]) -> list[Tally]:
        frames = np.zeros((len(probes), len(self._recipe.bands)))
        totals = np.zeros((*frames.shape, 2, len(self._own_bands)))
        for index in range(len(self._recipe.bands)):
            if members := [i for i, probe in enumerate(probes) if index in probe.summaries]:
                with serial_blas():
                    llrs = self._compared(index, [probes[i].summaries[index] for i in members])
                modelled = self._own_bands <= index
                for i, own in zip(members, llrs, strict=True):
                    frames[i, index] = probes[i].frames
                    totals[i, index][:, modelled] = probes[i].frames * own
        return [
            Tally(f, t, *p.frames / FRAME_RATE * np.array([1, p.band > 0, p.dynamic_range]))
            for f, t, p in zip(frames, totals, probes, strict=True)
        ]

    def llrs(self, tally: Tally) -> Array:
        """(2, S): for scores and for the order, in the widest band shared with the likeliest voice.

        Those whom that band leaves out are placed by how far behind they were in the last.
        """
        index, *wider = np.flatnonzero(tally.frames >= tally.frames.max() / 2)[::-1]
        means = tally.llrs[index] / tally.frames[index]
        for index in wider:
            best, absent = means[1].argmax(), self._own_bands > index
            if absent[best]:
                break
            own = tally.llrs[index] / tally.frames[index]
            means = np.where(absent, means + (own - means)[:, best, None], own)
        return means

    def _compared(self, index: int, probes: Sequence[tuple[Summary, float]]) -> Array:
        """(probes, 2, voices): for scores, and for the order.

        That the clip and the voice lie far from the UBM is no sign that they are one person. The
        order is that of the LLRs themselves, under the refined models if there are any.
        """
        band, count, divergences = self._recipe.bands[index], (self._own_bands <= index).sum(), []
        summaries, distances = zip(*probes, strict=True)

        def banks() -> Iterator[Any]:
            for bank in self._banks_in(index):
                divergences.append(band.divergences(bank))
                yield bank

        llrs = band.llrs(summaries, banks()) / np.array(distances)[:, None] ** _DISTANCE_POWER
        scales = np.concatenate(divergences)[:count].clip(0.01) ** _DIVERGENCE_POWER
        return np.stack([llrs[:, :count] / scales, llrs[:, -count:] / scales.mean()], axis=1)

    def _banks_in(self, index: int) -> Iterable[Any]:
        if index in self._banks:
            return self._banks[index]
        places = np.flatnonzero(self._own_bands <= index)
        blocks = list(product(self._kinds(index), range(0, len(places), _BANK_SIZE)))
        bank = self._recipe.bands[index].bank
        banks = (bank(self._load(places[i : i + _BANK_SIZE], kind)) for kind, i in blocks)
        return banks if len(blocks) > _KEPT_BANKS else self._banks.setdefault(index, list(banks))

    def _kinds(self, index: int) -> list[str]:
        """The enrolled models, and then the refined ones if this band has any."""
        return [f"gmm/{index}", f"mce/{index}"][: 1 + (index == self._refined_band)]


def _held(models: Mapping[str, Mapping[int, Array]], places: Array, kind: str) -> list[Array]:
    return [models[kind][place] for place in places.tolist()]
