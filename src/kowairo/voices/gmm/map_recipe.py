"""The default recipe: each voice is a background mixture of factor analyzers, adapted by MAP."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from kowairo.features.speech import N_FILTERS
from kowairo.mixture import prior
from kowairo.mixture.aligned import UBM, Bank
from kowairo.mixture.covariance import Factored
from kowairo.mixture.model import Mixture
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm import front_end
from kowairo.voices.gmm.front_end import View
from kowairo.voices.gmm.protocols import Features, Summary

PARAMETERS = ("weights", "means", "loadings", "noise", "offsets")


@dataclass(frozen=True, eq=False)
class MapBand:
    """A `Band` with a background for each view. Its ratios are the means of theirs."""

    name: str
    views: list[View]
    aligners: list[UBM]
    mean_relevance: float
    covariance_relevance: float

    def rows(self, values: Array) -> Array:
        return np.hstack(front_end.rows_of(self.views, values))

    def summarise(self, rows: Array) -> Summary:
        parts = np.hsplit(rows, np.cumsum([view.width for view in self.views[:-1]], dtype=int))
        return tuple(
            aligner.moments(part) for aligner, part in zip(self.aligners, parts, strict=True)
        )

    def pool(self, summaries: Sequence[Summary]) -> Summary:
        return tuple(sum(parts[1:], parts[0]) for parts in zip(*summaries, strict=True))

    def train(self, summary: Summary) -> Array:
        """Every view's coefficients, end to end. Half precision moves a ratio by about 0.001."""
        parts, relevances = [], (self.mean_relevance, self.covariance_relevance)
        for aligner, moments in zip(self.aligners, summary, strict=True):
            adapted = prior.adapt(aligner.background, aligner.statistics(moments), *relevances)
            parts.append(aligner.coefficients(adapted).ravel())
        return np.concatenate(parts, dtype=np.float16)

    def standardised(self, summary: Summary) -> Array:
        """What refinement is linear in."""
        pairs = zip(self.aligners, summary, strict=True)
        return np.concatenate([aligner.standardised(moments) for aligner, moments in pairs])

    def corrected(self, model: Array, change: Array) -> Array:
        """A model whose ratios are greater by `standardised(summary) @ change`."""
        ends = np.cumsum([a.background.means.size + len(a.background.means) for a in self.aligners])
        pairs = zip(self.aligners, np.split(len(ends) * change, ends[:-1]), strict=True)
        corrections = [aligner.correction(part).ravel() for aligner, part in pairs]
        return (model + np.concatenate(corrections)).astype(np.float16)

    def bank(self, models: Sequence[Array]) -> list[Bank]:
        ends = np.cumsum([0] + [aligner.n_coefficients for aligner in self.aligners])
        return [
            aligner.bank(np.stack([model[start:end] for model in models], dtype=np.float32))
            for aligner, start, end in zip(self.aligners, ends, ends[1:], strict=False)
        ]

    def ratios(self, summaries: Sequence[Summary], banks: Iterable[list[Bank]]) -> Array:
        by_view = zip(self.aligners, zip(*summaries, strict=True), strict=True)
        expansions = [aligner.expand(moments) for aligner, moments in by_view]
        blocks = [[e.ratios(b) for e, b in zip(expansions, bank, strict=True)] for bank in banks]
        return np.hstack([np.mean(block, axis=0) for block in blocks])


@dataclass(frozen=True, eq=False)
class MapRecipe:
    """A `Recipe`. Its arrays are named band/view/parameter, as in "wide/0/means"."""

    settings: dict[str, Any]
    arrays: dict[str, Array]
    rate = front_end.RATE

    @cached_property
    def bands(self) -> list[MapBand]:
        return [
            MapBand(
                name,
                [View(**view) for view in band],
                [_aligner(self.arrays, f"{name}/{i}") for i in range(len(band))],
                self.settings["mean_relevance"],
                self.settings["covariance_relevance"],
            )
            for name, band in self.settings["bands"].items()
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """It is sent with every job, and its bands take longer to prepare than some jobs do."""
        return _received, (pickle.dumps((self.settings, self.arrays)),)

    def check(self) -> None:
        """Raise `ValueError`, or the like, unless the settings and the arrays fit together."""
        values = np.ones((8, N_FILTERS + 1))
        if self.settings["name"] != "default" or len(self.bands) != 3:
            raise ValueError
        for band in self.bands:
            for view, aligner in zip(band.views, band.aligners, strict=True):
                shape = front_end.rows_of([view], values)[0].shape[1], len(aligner.offsets)
                if shape != (aligner.background.means.shape[1], view.n_cepstra):
                    raise ValueError
            if not (band.views and min(band.mean_relevance, band.covariance_relevance) > 0):
                raise ValueError

    def analyse(self, samples: Array) -> Features | None:
        return front_end.analyse(samples)


@lru_cache(2)
def _received(pickled: bytes) -> MapRecipe:
    return MapRecipe(*pickle.loads(pickled))


def _aligner(arrays: Mapping[str, Array], prefix: str) -> UBM:
    weights, means, loadings, noise, offsets = (
        arrays[f"{prefix}/{name}"].astype(np.float64) for name in PARAMETERS
    )
    return UBM(Mixture(weights, means, Factored(loadings, noise)), offsets)
