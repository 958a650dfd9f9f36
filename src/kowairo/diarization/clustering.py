"""Clustering: join the pair that is likeliest to be one speaker, for as long as that is likely.

The odds are a logistic regression on cues from the mixtures, the encoder and the segmenter. The
cues allow for the length of each cluster and for how much its own speech varies, so no fixed
threshold on a cosine decides how many speakers there are.
"""

from collections.abc import Iterator

import numpy as np

from kowairo.diarization.settings import Settings
from kowairo.diarization.statistics import Clusters
from kowairo.runtime.arrays import Array

# The priors of a cluster's power: the squared weight that each counts for, and the embeddings' mean
_PRIOR_PAIRS, _EMBEDDED_PAIRS, _EMBEDDED_POWER = 6.0, 4.0, 0.8
_HALF_RELIABLE = 3.0  # seconds of supervectors
APART = 60.0  # the odds against two whose channels differ
_ALONGSIDE = float(np.log(2))  # and for two who share one, which leaves half of the speakers
_FEW = 10  # speakers
_ROWS = 64


class Linkage:
    """Clusters as they are joined, with the log odds that each two are one speaker."""

    def __init__(self, clusters: Clusters, typical: float, settings: Settings) -> None:
        self._typical, self._settings = typical, settings
        sums = clusters.supervectors, clusters.embeddings, clusters.seconds[:, 1:]
        self._products = np.array([*(s @ s.T for s in sums), *clusters.links.T], np.float32)
        self._tallies, self.sizes = clusters.tallies.copy(), clusters.sizes
        weights, squares, pairs = clusters.tallies.sum(axis=0).T
        between = (self._products[:2].sum(axis=(1, 2)) - squares) / [typical, _EMBEDDED_POWER]
        # How alike any two stretches of this recording are. A shared channel raises it.
        self._baselines = (between + _PRIOR_PAIRS / 2) / (abs(weights**2 - pairs) + _PRIOR_PAIRS)
        self._owners = at = np.arange(len(clusters))
        self.alive = np.ones(len(at), bool)
        self.odds = np.vstack([self._odds(at[i : i + _ROWS]) for i in at[::_ROWS]])

    @property
    def groups(self) -> Array:
        """(K,): numbers from 0, in the order of each group's first cluster."""
        return np.unique(self._owners, return_inverse=True)[1]

    def best(self) -> Iterator[tuple[int, int, float]]:
        """The likeliest pair, again and again. The caller must `join` or `part` each.

        Among more speakers than the weights were fitted on, any two are less likely to be one.
        """
        while True:
            i, j = sorted(divmod(int(self.odds.argmax()), len(self.odds)))
            if (odds := max(self.odds[i, j], self.odds[j, i])) == -np.inf:
                return
            speakers = (self.sizes >= self._settings.speaker_seconds[1]).sum()
            yield i, j, odds - self._settings.crowding * np.log(max(speakers / _FEW, 1))

    def join(self, i: int, j: int) -> None:
        self._products[:, i] += self._products[:, j]
        self._products[:, :, i] += self._products[:, :, j]
        self._tallies[i] += self._tallies[j]
        self.sizes[i], self.sizes[j] = self.sizes[i] + self.sizes[j], 0
        self.alive[j], self._owners = False, np.where(self._owners == j, i, self._owners)
        self.odds[j] = self.odds[:, j] = -np.inf
        self.odds[i] = self.odds[:, i] = self._odds(np.array([i]))[0]

    def part(self, i: int, j: int) -> None:
        self.odds[i, j] = self.odds[j, i] = -np.inf

    def cues(self, rows: Array) -> dict[str, Array]:
        """Each (rows, K). The embeddings' are 0 unless the encoder has heard both clusters.

        A cluster's *power* is the squared length that its mean would have with endless speech.
        """
        lengths = np.einsum("sii->si", self._products[:2])
        supervectors, embeddings, _, agreed, met = self._products[:, rows]
        (weights, squares, pairs), (worths, norms, couples) = self._tallies.transpose(1, 2, 0)

        def both(values: Array, combine: np.ufunc = np.multiply) -> Array:
            return combine(values[rows, None], values)

        powers = lengths[0] - squares + _PRIOR_PAIRS * self._typical
        powers = np.maximum(powers / (abs(weights**2 - pairs) + _PRIOR_PAIRS), 0.3 * self._typical)
        product = supervectors / (both(weights) + 1e-6)
        likeness = np.minimum(product / np.sqrt(both(powers)), 1.3)
        reliability = np.sqrt(both(weights / (weights + _HALF_RELIABLE)))

        embedded = lengths[1] - norms + _EMBEDDED_PAIRS * _EMBEDDED_POWER
        embedded = np.clip(embedded / (abs(worths**2 - couples) + _EMBEDDED_PAIRS), 0.2, 1.2)
        cosine = embeddings / np.sqrt(abs(both(lengths[1])) + 1e-9)
        sureness = both(worths / (worths + 1))
        distance = both(embedded, np.add) - 2 * embeddings / (both(worths) + 1e-9)

        sizes = np.log((self.sizes + 0.1) / (self.sizes + 60))
        return {
            "bias": np.ones_like(product),
            "larger": both(sizes, np.maximum),
            "smaller": both(sizes, np.minimum),
            "agreement": agreed / (met + 0.3),
            "clash": (met - agreed) / (met + 0.3),
            "reliability": reliability,
            "likeness": likeness,
            "sure likeness": reliability * likeness,
            "distance": reliability * np.sqrt(np.maximum(both(powers, np.add) - 2 * product, 0)),
            "channel": reliability * np.log(self._typical / 0.1),
            "baseline": reliability * self._baselines[0],
            "embedded baseline": sureness * self._baselines[1],
            "embedded reliability": sureness,
            "cosine": cosine,
            "sure cosine": np.sqrt(sureness) * cosine,
            "embedded distance": sureness * distance,
        }

    def _odds(self, rows: Array) -> Array:
        cues = self.cues(rows)
        # The segmenter takes two like voices for one in every window, so more of its agreement
        # proves no more, while the encoder grows surer with all that it hears.
        cues["agreement"] *= 1 - cues["embedded reliability"] ** self._settings.fading
        unheard, heard = (
            sum(weight * cues[name] for name, weight in self._settings.linkage[kind].items())
            for kind in ("unheard", "heard")
        )
        odds = np.where(cues["embedded reliability"] > 0, heard, unheard)
        sides = np.sqrt(self._products[2].diagonal())
        scales = sides[rows, None] * sides
        shared = self._products[2, rows]
        odds += (_ALONGSIDE * shared - APART * (scales - shared)) / (scales + 1e-6)
        others = self.alive & (rows[:, None] != np.arange(len(sides)))
        return np.where(others, odds, -np.inf)


def agglomerate(
    linkage: Linkage, limit: float, least: int = 1, most: float = np.inf, enough: float = 0
) -> Array:
    """(K,): groups, by joining down to the odds of `limit`, and on until `most` are left.

    Those with `enough` seconds are speakers, of which `least` are kept apart.
    """
    for i, j, odds in linkage.best():
        left, speakers = linkage.alive.sum(), linkage.alive & (linkage.sizes >= enough)
        if left <= least or (odds < limit and left <= most):
            break
        if speakers[i] and speakers[j] and speakers.sum() <= least:
            linkage.part(i, j)
        else:
            linkage.join(i, j)
    return linkage.groups


def least_seconds(total: float, settings: Settings) -> float:
    """The speech that makes a speaker, in a recording with so much in all."""
    return float(np.clip(total / 100, *settings.speaker_seconds))
