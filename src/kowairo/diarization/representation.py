"""Speech as a row of short blocks, each a vector that points towards its speaker.

A block's vector is how it would move the means of the background mixture, in standard deviations.
So the dot product of two is, to first order, the log-likelihood ratio of one block under the
mixture adapted to the other, against the background. The vectors are scaled to their blocks'
lengths, so that no cough outweighs the speech.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from kowairo.features.speech import FRAME_RATE
from kowairo.features.voicing import near, voiced
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import apart_from, decoys_of, embed, unit
from kowairo.voices.gmm import front_end
from kowairo.voices.gmm.map_recipe import MapBand, MapRecipe
from kowairo.voices.gmm.ubm_files import built_in

RATE = front_end.RATE
BLOCK_RATE = 5  # blocks a second of speech

_REACH = 40  # frames: speech lies this near to a voiced one
_GAP = 15  # frames of quiet, which end a block
_VIEW = 1  # the smaller one, of logarithms
_SIDE, _SHORTEST, _LONGEST = 6, 4, 12  # blocks: either side of a change, and in a segment
_DECOYED = 4  # segments
_ENCODER_SCALE = 1.1
_CHANGE_COST, _ENCODED_CHANGE_COST = 2.5, 1.5


@dataclass(frozen=True)
class Blocks:
    vectors: Array  # (n, D)
    weights: Array  # (n,): the frames of each, as a share of the usual 20
    spans: Array  # (n, 2): seconds
    opens: Array  # (n,): whether a segment starts here. A segment has one speaker.
    change_cost: float = _CHANGE_COST  # what a change of speaker must gain, in blocks that agree

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, part: slice) -> Self:
        opens = self.opens[part].copy()
        opens[:1] = True
        fields = self.vectors[part], self.weights[part], self.spans[part]
        return type(self)(*fields, opens, self.change_cost)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*((p.vectors, p.weights, p.spans, p.opens) for p in parts), strict=True)
        vectors, weights, spans, opens = map(np.concatenate, fields)
        return cls(vectors, weights, spans, opens, parts[0].change_cost)

    @property
    def pauses(self) -> Array:
        """(n,): the seconds before each."""
        return np.append(np.inf, self.spans[1:, 0] - self.spans[:-1, 1])

    def neighbours(self) -> Array:
        """The summed products of blocks half a second apart, and those of their weights."""
        x, w = self.vectors, self.weights
        return np.sum([(np.vdot(x[k:], x[:-k]), w[k:] @ w[:-k]) for k in (2, 3)], axis=0)


class Ear:
    """Makes the blocks of one recording, whose first speech decides the band and the decoys."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self._encoder = encoder
        self._band: int | None = None
        self._common: Array | None = None

    def blocks(self, samples: Array, start: float) -> Blocks | None:
        """Of samples at `RATE` that begin at `start` seconds. None if they have no speech."""
        if (features := front_end.analyse(samples)) is None:
            return None
        values = features.values.astype(np.float32)
        speech = (values[:, -1] > 0) & (near(voiced(samples, RATE), _REACH)[: len(values)] > 0)
        if len(times := np.flatnonzero(speech)) < FRAME_RATE // BLOCK_RATE:
            return None
        self._band = min(features.band, 1) if self._band is None else self._band
        band, edges = _bands()[self._band], _edges(times)
        rows = band.views[_VIEW].rows(values[:, :-1], speech)
        shifts = band.aligners[_VIEW].shifts(rows, edges)
        weights = np.diff(edges).astype(np.float32) * BLOCK_RATE / FRAME_RATE
        vectors = unit(shifts.reshape(len(weights), -1)) * weights[:, None]
        spans = np.column_stack([times[edges[:-1]], times[edges[1:] - 1] + 1]) / FRAME_RATE
        blocks = Blocks(vectors, weights, start + spans, np.empty(0))
        blocks = replace(blocks, opens=_changes(blocks))
        return self._encoded(blocks, samples, start, self._encoder) if self._encoder else blocks

    def _encoded(self, blocks: Blocks, samples: Array, start: float, encoder: Encoder) -> Blocks:
        """Each block's vector goes on with the embedding of its segment."""
        places = np.rint((blocks.spans - start) * RATE).astype(int)
        segments = np.split(places, np.flatnonzero(blocks.opens)[1:])
        clips = [np.concatenate([samples[a:b] for a, b in segment]) for segment in segments]
        if self._common is None:
            some = clips[:: -(-len(clips) // _DECOYED)]
            self._common = np.vstack([decoys_of(encoder, clip) for clip in some]).sum(axis=0)
        embeddings = apart_from(self._common, embed(encoder, [clips])[0])
        scaled = _ENCODER_SCALE * blocks.weights[:, None] * embeddings[blocks.opens.cumsum() - 1]
        vectors = np.hstack([blocks.vectors, scaled])
        return replace(blocks, vectors=vectors, change_cost=_ENCODED_CHANGE_COST)


@cache
def _bands() -> list[MapBand]:
    """The built-in ones, whatever a library's recipe is."""
    return MapRecipe(*built_in("default")).bands


def _edges(times: Array) -> Array:
    """Where the blocks part among frames at these times, and then the end."""
    runs = np.r_[0, np.flatnonzero(np.diff(times) > _GAP) + 1, len(times)]
    counts = np.maximum(np.rint(np.diff(runs) * BLOCK_RATE / FRAME_RATE), 1).astype(int)
    edges = np.interp(np.arange(counts.sum() + 1), np.append(0, counts.cumsum()), runs)
    return np.rint(edges).astype(int)


def _changes(blocks: Blocks) -> Array:
    """Change detection: split where what follows is least likely under what came just before.

    It goes on until every segment is short. Clustering undoes a needless cut, but not a missed one.
    """
    n, at = len(blocks), np.arange(len(blocks))
    totals = np.pad(blocks.vectors, ((1, 0), (0, 0))).cumsum(axis=0)
    before = totals[at] - totals[np.maximum(at - _SIDE, 0)]
    after = totals[np.minimum(at + _SIDE, n)] - totals[at]
    likeness = np.vecdot(unit(before), unit(after)) - 0.05 * np.minimum(blocks.pauses, 1)
    opens, pending = np.zeros(n, bool), [(0, n)]
    while pending:
        first, end = pending.pop()
        opens[first] = True
        if end - first > _LONGEST:
            cut = (
                first + _SHORTEST + int(likeness[first + _SHORTEST : end - _SHORTEST + 1].argmin())
            )
            pending += [(first, cut), (cut, end)]
    return opens
