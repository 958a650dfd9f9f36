"""Resegmentation: redrawing the borders between the speakers that clustering has found."""

from collections.abc import Iterable

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.diarization.settings import BLOCK_RATE, SETTINGS
from kowairo.diarization.statistics import ClusterStatistics
from kowairo.runtime.arrays import Array


def best_path(scores: Array, pauses: Array, cost: float) -> Array:
    """Viterbi through (n, K) scores. A change of speaker has a cost, which a pause lowers."""
    costs = cost * np.where(pauses > SETTINGS.pause_seconds, SETTINGS.pause_discount, 1)
    totals, leaders = np.zeros(scores.shape[1]), np.empty(len(scores), int)
    stayed, path = np.empty(scores.shape, bool), np.empty(len(scores), int)
    for t, own in enumerate(scores):
        leaders[t] = totals.argmax()
        changed = totals[leaders[t]] - costs[t]
        stayed[t], totals = totals >= changed, np.maximum(totals, changed) + own
    speaker = totals.argmax()
    for t in reversed(range(len(scores))):
        path[t], speaker = speaker, speaker if stayed[t, speaker] else leaders[t]
    return path


def _opens(blocks: Blocks, labels: Array) -> Array:
    return blocks.opens | (np.diff(labels, prepend=-1) != 0)


def statistics_of(stretches: Iterable[Blocks], labels: list[Array]) -> ClusterStatistics:
    count, total = max(own.max() for own in labels) + 1, None
    for blocks, own in zip(stretches, labels, strict=True):
        opens = _opens(blocks, own)
        part = ClusterStatistics.of(blocks, opens).grouped(own[opens], count)
        total = part if total is None else total + part
    assert total is not None
    return total


def resegmented(
    stretches: Iterable[Blocks],
    labels: list[Array],
    clusters: ClusterStatistics,
    typical: float,
    least: int,
    *,
    cull: bool,
) -> list[Array]:
    """New labels, unless under `least` speakers would be left. `cull` drops the slightest."""
    enough = np.clip(
        clusters.weights.sum() / 100, *np.multiply(SETTINGS.speaker_seconds, BLOCK_RATE)
    )
    kept = clusters.weights >= min(enough * cull, np.sort(clusters.weights)[-least:][0])
    scales = 1 / np.sqrt(clusters.powers(typical) * typical)
    paths = []
    for blocks, own in zip(stretches, labels, strict=True):
        # A voice is scored without the segment itself, or it would cling to its mistakes.
        opens, at = _opens(blocks, own), np.arange(len(blocks))
        segments, within = ClusterStatistics.of(blocks, opens), opens.cumsum() - 1
        products, weights = (
            blocks.vectors @ clusters.sums.T,
            np.tile(clusters.weights, (len(at), 1)),
        )
        products[at, own] -= np.vecdot(blocks.vectors, segments.sums[within])
        weights[at, own] -= segments.weights[within]
        scores = products * scales / (weights + 3)
        path = best_path(scores[:, kept], blocks.pauses, blocks.change_cost)
        paths.append(np.flatnonzero(kept)[path])
    used = np.unique(np.concatenate(paths))
    return labels if len(used) < least else [np.searchsorted(used, path) for path in paths]
