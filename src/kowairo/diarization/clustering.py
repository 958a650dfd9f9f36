"""Blocks to speakers: join the segments that are alike, and redraw their borders in turn.

The blocks come in stretches, of which one is in memory at a time.
"""

from collections.abc import Iterable

import numpy as np

from kowairo.diarization.representation import BLOCK_RATE, Blocks
from kowairo.diarization.statistics import Prints, powers, typical_power
from kowairo.runtime.arrays import Array

MAX_SPEAKERS = 200
SAME = 0.6  # the likeness from which two voices are one

_LIKENESS = (0.8, 0.7, SAME, SAME)  # before each resegmentation
_PAUSE_SECONDS, _PAUSE_DISCOUNT = 0.2, 0.4
_LEAST_SECONDS = 1.4, 10  # of a speaker's speech: a hundredth of it all, within these


def cluster(stretches: Iterable[Blocks], count: int | None = None) -> list[Array]:
    """Each stretch's speaker numbers. The stretches are gone through several times."""
    typical = typical_power(sum(blocks.neighbours() for blocks in stretches))  # type: ignore[arg-type]
    labels, voices = _first_labels(stretches, typical, 2 * (count or 0))
    for turn, limit in enumerate(_LIKENESS[1:], 1):
        labels = _resegmented(stretches, labels, voices, typical, count or 1, cull=turn > 1)
        voices = _voices(stretches, labels)
        groups = merged(voices, typical, limit, count or 1, count if count and turn > 1 else None)
        labels, voices = [groups[own] for own in labels], voices.grouped(groups)
    return _resegmented(stretches, labels, voices, typical, count or 1, cull=True)


def merged(voices: Prints, typical: float, limit: float, least: int, most: int | None) -> Array:
    """(K,): groups, by joining the most alike down to the `limit`, or until `least` are left.

    If more than `most` are left then, those are joined that lose the least likelihood by it.
    """
    products, tallies = (voices.sums @ voices.sums.T).astype(float), voices.tallies.copy()
    groups, alive = np.arange(len(voices)), np.ones(len(voices), bool)

    def likeness(rows: Array) -> Array:
        scales = tallies[:, 0] * np.sqrt(powers(products.diagonal(), tallies, typical))
        others = alive & (rows[:, None] != np.arange(len(alive))) & alive[rows, None]
        return np.where(others, products[rows] / scales / scales[rows, None], -np.inf)

    table = likeness(groups)
    for left in range(len(voices), max(least, 1), -1):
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
        table[i] = table[:, i] = likeness(np.array([i]))[0]
    return np.unique(groups, return_inverse=True)[1]


def best_path(scores: Array, pauses: Array, cost: float) -> Array:
    """Viterbi through (n, K) scores. A change of speaker has a cost, which a pause lowers."""
    costs = cost * np.where(pauses > _PAUSE_SECONDS, _PAUSE_DISCOUNT, 1)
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


def _first_labels(
    stretches: Iterable[Blocks], typical: float, least: int
) -> tuple[list[Array], Prints]:
    """Each stretch's segments join the voices so far, whose number is kept within bounds."""
    labels, known = list[Array](), list[Prints]()
    for blocks in stretches:
        voices, before = Prints.joined([*known, Prints.of(blocks)]), sum(map(len, known))
        groups = merged(voices, typical, _LIKENESS[0], least, 2 * MAX_SPEAKERS)
        labels = [groups[own] for own in (*labels, before + blocks.opens.cumsum() - 1)]
        known = [voices.grouped(groups)]
    return labels, known[0]


def _opens(blocks: Blocks, labels: Array) -> Array:
    return blocks.opens | (np.diff(labels, prepend=-1) != 0)


def _voices(stretches: Iterable[Blocks], labels: list[Array]) -> Prints:
    count, total = max(own.max() for own in labels) + 1, None
    for blocks, own in zip(stretches, labels, strict=True):
        opens = _opens(blocks, own)
        part = Prints.of(blocks, opens).grouped(own[opens], count)
        total = part if total is None else total + part
    assert total is not None
    return total


def _resegmented(
    stretches: Iterable[Blocks],
    labels: list[Array],
    voices: Prints,
    typical: float,
    least: int,
    *,
    cull: bool,
) -> list[Array]:
    """New labels, unless under `least` speakers would be left. `cull` drops the slightest."""
    enough = np.clip(voices.weights.sum() / 100, *np.multiply(_LEAST_SECONDS, BLOCK_RATE))
    kept = voices.weights >= min(enough * cull, np.sort(voices.weights)[-least:][0])
    scales = 1 / np.sqrt(voices.powers(typical) * typical)
    paths = []
    for blocks, own in zip(stretches, labels, strict=True):
        # A voice is scored without the segment itself, or it would cling to its mistakes.
        opens, at = _opens(blocks, own), np.arange(len(blocks))
        segments, within = Prints.of(blocks, opens), opens.cumsum() - 1
        products, weights = blocks.vectors @ voices.sums.T, np.tile(voices.weights, (len(at), 1))
        products[at, own] -= np.vecdot(blocks.vectors, segments.sums[within])
        weights[at, own] -= segments.weights[within]
        scores = products * scales / (weights + 3)
        path = best_path(scores[:, kept], blocks.pauses, blocks.change_cost)
        paths.append(np.flatnonzero(kept)[path])
    used = np.unique(np.concatenate(paths))
    return labels if len(used) < least else [np.searchsorted(used, path) for path in paths]
