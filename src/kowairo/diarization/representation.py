"""Representation: speech as a row of short blocks, each a supervector.

A block's supervector is how it would move the means of the UBM, in standard deviations.
So the dot product of two is, to first order, the log-likelihood ratio of one block under the
mixture adapted to the other, against the background. The vectors are scaled to their blocks'
lengths, so that no cough outweighs the speech.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from kowairo.diarization.segmentation import block_edges, changes, spoken
from kowairo.diarization.settings import BLOCK_RATE, SETTINGS
from kowairo.features.vad import FRAME_RATE, RATE
from kowairo.pretrained.encoder import Encoder
from kowairo.runtime.arrays import Array
from kowairo.voices.embeddings import apart_from, decoys_of, embed, unit
from kowairo.voices.gmm import front_end
from kowairo.voices.gmm.map_recipe import MapBand, MapRecipe

_STREAM = 1  # the smaller one, of logarithms
_DECOYED = 4  # segments


@dataclass(frozen=True)
class Blocks:
    vectors: Array  # (n, D)
    weights: Array  # (n,): the frames of each, as a share of the usual 20
    spans: Array  # (n, 2): seconds
    opens: Array  # (n,): whether a segment starts here. A segment has one speaker.
    change_cost: float = SETTINGS.change_cost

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


class Embedder:
    """Makes the blocks of one recording, whose first speech decides the band and the decoys."""

    def __init__(self, encoder: Encoder | None = None) -> None:
        self._encoder = encoder
        self._band: int | None = None
        self._common: Array | None = None

    def blocks(self, samples: Array, start: float) -> Blocks | None:
        """Of samples at `RATE` that begin at `start` seconds. None if they have no speech."""
        if (features := front_end.analyse(samples)) is None:
            return None
        speech = spoken(samples, features.speech)
        if len(times := np.flatnonzero(speech)) < FRAME_RATE // BLOCK_RATE:
            return None
        self._band = min(features.band, 1) if self._band is None else self._band
        band, edges = _bands()[self._band], block_edges(times)
        rows = band.streams[_STREAM].rows(features.values.astype(np.float32), speech)
        shifts = band.ubms[_STREAM].shifts(rows, edges)
        weights = np.diff(edges).astype(np.float32) * BLOCK_RATE / FRAME_RATE
        vectors = unit(shifts.reshape(len(weights), -1)) * weights[:, None]
        spans = np.column_stack([times[edges[:-1]], times[edges[1:] - 1] + 1]) / FRAME_RATE
        blocks = Blocks(vectors, weights, start + spans, np.empty(0))
        blocks = replace(blocks, opens=changes(blocks.vectors, blocks.pauses))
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
        scaled = (
            SETTINGS.encoder_scale * blocks.weights[:, None] * embeddings[blocks.opens.cumsum() - 1]
        )
        vectors = np.hstack([blocks.vectors, scaled])
        return replace(blocks, vectors=vectors, change_cost=SETTINGS.encoded_change_cost)


@cache
def _bands() -> list[MapBand]:
    return MapRecipe.built_in().bands
