"""Resegmentation: give every block to the speaker whose adapted mixture explains it best.

The segmenter's local speakers vote too, as do the embeddings where there are any. Where two speak
at once the mixtures say little, and the votes decide.
"""

import numpy as np

from kowairo.diarization.channels import MIXED
from kowairo.diarization.representation import Blocks
from kowairo.diarization.settings import Settings
from kowairo.diarization.statistics import Clusters, one_hot
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import unit

_SCALE = 100.0  # of supervectors' products, to log-likelihoods
_DOUBT = 0.05  # the share of the votes that anybody has
_PAUSE_SECONDS, _NEARBY_SECONDS = 0.1, 2


def resegment(blocks: Blocks, labels: Array, clusters: Clusters, settings: Settings) -> Array:
    """(n,): new labels, with -1 for overlap. The `clusters` include the blocks as labelled."""
    scores = _likelihoods(blocks, labels, clusters, settings) + _sides(blocks, clusters)
    support = settings.votes * np.log(_votes(blocks, labels, len(clusters)) + _DOUBT)
    if (heard := blocks.clips >= 0).any() and clusters.embeddings.size:
        cosines = blocks.embeddings @ unit(clusters.embeddings).T
        known = clusters.tallies[:, 1, 0] > 0
        cosines = np.where(known, cosines, cosines.max(axis=1, keepdims=True) / 2)
        support[heard] += settings.embeddings * cosines[blocks.clips[heard]]
    scores += blocks.seconds[:, None] * support
    borders = blocks.opens | (blocks.pauses > _PAUSE_SECONDS)
    cost = settings.change_cost if blocks.local.size else settings.vad_change_cost
    costs = cost * np.where(borders, settings.border_discount, 1)
    path, single = np.full(len(blocks), -1), ~blocks.overlapped
    path[single] = best_path(scores[single], costs[single])
    return path


def speakers_of(blocks: Blocks, labels: Array, clusters: Clusters, settings: Settings) -> Array:
    """(n, 2): each block's speaker and -1, or the two of an overlap."""
    speakers, both = np.column_stack([labels, np.full(len(labels), -1)]), blocks.overlapped
    if both.any():
        middles, count = blocks.spans.mean(axis=1), len(clusters)
        closeness = np.exp(-abs(middles[both, None] - middles) / _NEARBY_SECONDS) * blocks.seconds
        support = np.log(_votes(blocks, labels, count)[both] + _DOUBT)
        support += 0.2 * np.log(closeness @ one_hot(labels, count) + 0.01)
        scores = 0.3 * _likelihoods(blocks, labels, clusters, settings)[both]
        scores += 5 * blocks.seconds[both, None] * support
        begins = np.append(True, blocks.spans[both][1:, 0] != blocks.spans[both][:-1, 1])
        totals = np.add.reduceat(scores, np.flatnonzero(begins))[begins.cumsum() - 1]
        totals += (sides := _sides(blocks, clusters)[both])
        best = np.argsort(-totals, axis=1)[:, :2]
        speakers[both, : best.shape[1]] = np.where(np.take_along_axis(sides, best, 1), -1, best)
    return speakers


def best_path(scores: Array, costs: Array) -> Array:
    """Viterbi through (n, K) scores, where a change of speaker before each row has its cost."""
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


def _likelihoods(blocks: Blocks, labels: Array, clusters: Clusters, settings: Settings) -> Array:
    """(n, K): under means that MAP has moved from the recording's towards each speaker's.

    A speaker is adapted without the block's own segment, or it would cling to its mistakes.
    """
    weights = clusters.tallies[:, 0, 0].astype(np.float32)
    centre = clusters.supervectors.sum(axis=0) / (weights.sum() + 1e-6)
    sums = clusters.supervectors - np.outer(weights, centre)
    vectors = blocks.vectors - np.outer(blocks.weights, centre)
    products = vectors @ sums.T
    lengths, totals = (np.tile(v, (len(blocks), 1)) for v in (np.vecdot(sums, sums), weights))

    opens, at = blocks.opens | (np.diff(labels, prepend=-2) != 0), np.flatnonzero(labels >= 0)
    starts, within, own = np.flatnonzero(opens), (opens.cumsum() - 1)[at], labels[at]
    segments = np.add.reduceat(vectors, starts)
    products[at, own] -= np.vecdot(vectors[at], segments[within])
    lengths[at, own] += np.vecdot(segments, segments)[within] - 2 * (segments @ sums.T)[within, own]
    totals[at, own] -= np.add.reduceat(blocks.weights, starts)[within]
    totals = np.maximum(totals, 0) + settings.relevance
    return _SCALE * (products - blocks.weights[:, None] * lengths / totals / 2) / totals


def _votes(blocks: Blocks, labels: Array, count: int) -> Array:
    """(n, K): each local speaker votes for the speakers that its blocks have been given to."""
    local = blocks.local.reshape(len(blocks), -1)
    seconds = (local.T * blocks.seconds) @ one_hot(labels, count)
    return local**2 @ (seconds / (seconds.sum(axis=1, keepdims=True) + 0.05))


def _sides(blocks: Blocks, clusters: Clusters) -> Array:
    """(n, K): far below 0 for a speaker who belongs to another channel than the block's."""
    seconds = np.pad(clusters.seconds, [(0, 0), (0, blocks.channels.max() + 1)])
    elsewhere = 0.2 * seconds[:, 1:].sum(axis=1) > seconds[:, blocks.channels].T
    elsewhere &= (blocks.channels != MIXED)[:, None] & ~elsewhere.all(axis=1, keepdims=True)
    return -1e3 * elsewhere
