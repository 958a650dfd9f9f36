"""Clustering: join the segments that are alike, which also counts the speakers.

The blocks come in stretches, of which one is in memory at a time.
"""

from collections.abc import Iterable

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.diarization.resegmentation import resegmented, statistics_of
from kowairo.diarization.settings import MAX_SPEAKERS, SETTINGS
from kowairo.diarization.statistics import ClusterStatistics, powers, typical_power
from kowairo.runtime.arrays import Array


def cluster(stretches: Iterable[Blocks], count: int | None = None) -> list[Array]:
    """Each stretch's speaker numbers. The stretches are gone through several times."""
    typical = typical_power(sum(blocks.neighbours() for blocks in stretches))  # type: ignore[arg-type]
    labels, clusters = _first_labels(stretches, typical, 2 * (count or 0))
    for turn, limit in enumerate(
        (*SETTINGS.first_similarities[1:], SETTINGS.same, SETTINGS.same), 1
    ):
        labels = resegmented(stretches, labels, clusters, typical, count or 1, cull=turn > 1)
        clusters = statistics_of(stretches, labels)
        groups = merged(clusters, typical, limit, count or 1, count if count and turn > 1 else None)
        labels, clusters = [groups[own] for own in labels], clusters.grouped(groups)
    return resegmented(stretches, labels, clusters, typical, count or 1, cull=True)


def merged(
    clusters: ClusterStatistics, typical: float, limit: float, least: int, most: int | None
) -> Array:
    """(K,): groups, by joining the most alike down to the `limit`, or until `least` are left.

    If more than `most` are left then, those are joined that lose the least likelihood by it.
    """
    products, tallies = (clusters.sums @ clusters.sums.T).astype(float), clusters.tallies.copy()
    groups, alive = np.arange(len(clusters)), np.ones(len(clusters), bool)

    def similarity(rows: Array) -> Array:
        scales = tallies[:, 0] * np.sqrt(powers(products.diagonal(), tallies, typical))
        others = alive & (rows[:, None] != np.arange(len(alive))) & alive[rows, None]
        return np.where(others, products[rows] / scales / scales[rows, None], -np.inf)

    table = similarity(groups)
    for left in range(len(clusters), max(least, 1), -1):
        i, j = divmod(table.argmax(), len(table))
        if table[i, j] < limit:
            if most is None or left <= most:
                break
            sizes = 1 / tallies[:, 0]
            i, j = divmod(((1 - table) / (sizes + sizes[:, None])).argmin(), len(table))
        products[i] += products[j]
        products[:, i] += products[:, j]
        tallies[i] += tallies[j]
        alive[j], groups[groups == j], table[j], table[:, j] = False, i, -np.inf, -np.inf
        table[i] = table[:, i] = similarity(np.array([i]))[0]
    return np.unique(groups, return_inverse=True)[1]


def _first_labels(
    stretches: Iterable[Blocks], typical: float, least: int
) -> tuple[list[Array], ClusterStatistics]:
    """Each stretch's segments join the clusters so far, whose number is kept within bounds."""
    labels, known = list[Array](), list[ClusterStatistics]()
    for blocks in stretches:
        clusters, before = (
            ClusterStatistics.joined([*known, ClusterStatistics.of(blocks)]),
            sum(map(len, known)),
        )
        groups = merged(clusters, typical, SETTINGS.first_similarities[0], least, 2 * MAX_SPEAKERS)
        labels = [groups[own] for own in (*labels, before + blocks.opens.cumsum() - 1)]
        known = [clusters.grouped(groups)]
    return labels, known[0]
