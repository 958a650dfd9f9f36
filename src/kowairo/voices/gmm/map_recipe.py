"""The default recipe: a UBM of factor analyzers, adapted to each voice by MAP."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from kowairo.features.vad import N_FILTERS, RATE
from kowairo.mixture import prior
from kowairo.mixture.aligned import UBM, Bank
from kowairo.mixture.covariance import Factored
from kowairo.mixture.model import Mixture
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm import front_end, ubm_files
from kowairo.voices.gmm.augmentation import Rooms
from kowairo.voices.gmm.front_end import FeatureStream
from kowairo.voices.gmm.protocols import Summary
from kowairo.voices.speech import Features

PARAMETERS = ("weights", "means", "loadings", "noise", "offsets")


@dataclass(frozen=True, eq=False)
class MapBand:
    """A `Band` with a UBM for each feature stream. Its LLRs are the means of theirs."""

    name: str
    streams: list[FeatureStream]
    ubms: list[UBM]
    mean_relevance: float
    covariance_relevance: float

    def rows(self, features: Features) -> Array:
        return np.hstack(front_end.rows_of(self.streams, features))

    def summarise(self, rows: Array) -> Summary:
        parts = np.hsplit(
            rows, np.cumsum([stream.width for stream in self.streams[:-1]], dtype=int)
        )
        return tuple(ubm.moments(part) for ubm, part in zip(self.ubms, parts, strict=True))

    def pool(self, summaries: Sequence[Summary]) -> Summary:
        return tuple(sum(parts[1:], parts[0]) for parts in zip(*summaries, strict=True))

    def train(self, summary: Summary) -> Array:
        """Every stream's coefficients, end to end. Half precision moves an LLR by about 0.001."""
        parts, relevances = [], (self.mean_relevance, self.covariance_relevance)
        for ubm, moments in zip(self.ubms, summary, strict=True):
            adapted = prior.adapt(ubm.background, ubm.statistics(moments), *relevances)
            parts.append(ubm.coefficients(adapted).ravel())
        return np.concatenate(parts, dtype=np.float16)

    def standardised(self, summary: Summary) -> Array:
        """What refinement is linear in."""
        pairs = zip(self.ubms, summary, strict=True)
        return np.concatenate([ubm.standardised(moments) for ubm, moments in pairs])

    def supervector(self, summary: Summary) -> Array:
        moments = summary[-1]
        return self.ubms[-1].standardised(moments).reshape(len(moments), -1)[:, 1:].ravel()

    def distance(self, summary: Summary) -> float:
        pairs = zip(self.ubms, summary, strict=True)
        return float(
            np.mean([ubm.distance(moments, self.mean_relevance) for ubm, moments in pairs])
        )

    def divergences(self, bank: list[Bank]) -> Array:
        return np.mean([ubm.divergences(own) for ubm, own in zip(self.ubms, bank, strict=True)], 0)

    def corrected(self, model: Array, change: Array) -> Array:
        """A model whose LLRs are greater by `standardised(summary) @ change`."""
        ends = np.cumsum([a.background.means.size + len(a.background.means) for a in self.ubms])
        pairs = zip(self.ubms, np.split(len(ends) * change, ends[:-1]), strict=True)
        corrections = [ubm.correction(part).ravel() for ubm, part in pairs]
        return (model + np.concatenate(corrections)).astype(np.float16)

    def bank(self, models: Sequence[Array]) -> list[Bank]:
        ends = np.cumsum([0] + [ubm.n_coefficients for ubm in self.ubms])
        return [
            ubm.bank(np.stack([model[start:end] for model in models], dtype=np.float32))
            for ubm, start, end in zip(self.ubms, ends, ends[1:], strict=False)
        ]

    def llrs(self, summaries: Sequence[Summary], banks: Iterable[list[Bank]]) -> Array:
        by_view = zip(self.ubms, zip(*summaries, strict=True), strict=True)
        expansions = [ubm.expand(moments) for ubm, moments in by_view]
        blocks = [[e.llrs(b) for e, b in zip(expansions, bank, strict=True)] for bank in banks]
        return np.hstack([np.mean(block, axis=0) for block in blocks])


@dataclass(frozen=True, eq=False)
class MapRecipe:
    """A `Recipe`. Its arrays are named band/stream/parameter, as in "wide/0/means"."""

    settings: dict[str, Any]
    arrays: dict[str, Array]
    rate = RATE

    @cached_property
    def bands(self) -> list[MapBand]:
        return [
            MapBand(
                name,
                [FeatureStream(**stream) for stream in band],
                [_ubm(self.arrays, f"{name}/{i}") for i in range(len(band))],
                self.settings["mean_relevance"],
                self.settings["covariance_relevance"],
            )
            for name, band in self.settings["bands"].items()
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent with every job, and its bands take longer to prepare than some jobs do."""
        return _received, (pickle.dumps((self.settings, self.arrays)),)

    def __str__(self) -> str:
        built_in = ubm_files.built_in("default")[1]
        usual = all(np.array_equal(built_in.get(name, ()), a) for name, a in self.arrays.items())
        return "the default recipe" + ("" if usual else ", on a background of its own")

    @classmethod
    def built_in(cls) -> Self:
        return cls(*ubm_files.built_in("default"))

    @classmethod
    def recorded(cls, settings: dict[str, Any], arrays: dict[str, Array]) -> Self:
        recipe, features = (
            cls(settings, arrays),
            Features(np.ones((8, N_FILTERS)), np.ones(8, bool), 0),
        )
        if tuple(settings["bands"]) != front_end.BANDS:
            raise ValueError
        for band in recipe.bands:
            rows = front_end.rows_of(band.streams, features)
            for stream, ubm, own in zip(band.streams, band.ubms, rows, strict=True):
                if (own.shape[1], len(ubm.offsets)) != (
                    ubm.background.means.shape[1],
                    stream.n_cepstra,
                ):
                    raise ValueError
            if not (band.streams and min(band.mean_relevance, band.covariance_relevance) > 0):
                raise ValueError
        return recipe

    def analyse(self, samples: Array) -> Features | None:
        return front_end.analyse(samples)

    def copies(self, features: Features, frames: int) -> list[Features]:
        return [Rooms().copy_of(features, frames)]

    def dynamic_range(self, features: Features) -> float:
        return front_end.dynamic_range(features)


@lru_cache(2)
def _received(pickled: bytes) -> MapRecipe:
    return MapRecipe(*pickle.loads(pickled))


def _ubm(arrays: Mapping[str, Array], prefix: str) -> UBM:
    weights, means, loadings, noise, offsets = (
        arrays[f"{prefix}/{name}"].astype(np.float64) for name in PARAMETERS
    )
    return UBM(Mixture(weights, means, Factored(loadings, noise)), offsets)
