"""Segmentation: where there is speech, and where its speaker may change."""

import numpy as np

from kowairo.diarization.settings import BLOCK_RATE, SETTINGS
from kowairo.features.vad import FRAME_RATE, RATE, near
from kowairo.features.voicing import voiced
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import unit


def spoken(samples: Array, active: Array) -> Array:
    """(T,): those of the VAD's `active` frames that lie near to a voiced one."""
    return active & (near(voiced(samples, RATE), SETTINGS.voicing_reach)[: len(active)] > 0)


def block_edges(times: Array) -> Array:
    """Where the blocks part among frames at these times, and then the end."""
    runs = np.r_[0, np.flatnonzero(np.diff(times) > SETTINGS.block_gap) + 1, len(times)]
    counts = np.maximum(np.rint(np.diff(runs) * BLOCK_RATE / FRAME_RATE), 1).astype(int)
    edges = np.interp(np.arange(counts.sum() + 1), np.append(0, counts.cumsum()), runs)
    return np.rint(edges).astype(int)


def changes(vectors: Array, pauses: Array) -> Array:
    """(n,): split where the next blocks are least like those just before.

    It goes on until every segment is short. Clustering undoes a needless cut, but not a missed one.
    """
    n, at, side = len(vectors), np.arange(len(vectors)), SETTINGS.change_context
    totals = np.pad(vectors, ((1, 0), (0, 0))).cumsum(axis=0)
    before = totals[at] - totals[np.maximum(at - side, 0)]
    after = totals[np.minimum(at + side, n)] - totals[at]
    similarity = np.vecdot(unit(before), unit(after)) - 0.05 * np.minimum(pauses, 1)
    opens, pending, (fewest, most) = np.zeros(n, bool), [(0, n)], SETTINGS.segment_blocks
    while pending:
        first, end = pending.pop()
        opens[first] = True
        if end - first > most:
            cut = first + fewest + int(similarity[first + fewest : end - fewest + 1].argmin())
            pending += [(first, cut), (cut, end)]
    return opens
