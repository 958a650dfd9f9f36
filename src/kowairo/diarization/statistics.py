"""What is known of each cluster: statistics of its blocks, which add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.diarization.settings import Settings
from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Clusters:
    """K clusters, in two spaces: that of the supervectors, and that of the embeddings.

    In each, a cluster has a sum, and three tallies: its weight, and what its segments or clips add
    by themselves to the sum's squared length and to the squared weight.
    """

    supervectors: Array  # (K, D)
    embeddings: Array  # (K, E), where E is 0 until the encoder has heard something
    tallies: Array  # (K, 2, 3)
    seconds: Array  # (K, 1 + channels): of speech, mixed and in each channel that was heard apart
    links: Array  # (K, K, 2): how long two were the same local speaker, and were in one window

    @classmethod
    def of(cls, blocks: Blocks, labels: Array, count: int, settings: Settings) -> Self:
        """Blocks with a label of -1 belong to none."""
        starts = np.flatnonzero(blocks.opens | (np.diff(labels, prepend=-2) != 0))
        members = one_hot(labels[starts], count).T
        sums, weights, seconds, local = (
            np.add.reduceat(values, starts)
            for values in (
                blocks.vectors,
                blocks.weights,
                blocks.seconds,
                blocks.local * blocks.seconds[:, None, None].astype(np.float32),
            )
        )
        own = members @ np.column_stack([weights, np.vecdot(sums, sums), weights**2])

        # A clip of d seconds is d / (d + half_reliable) signal, and weighted for the least noise.
        heard = np.zeros((count + 1, len(blocks.embeddings) + 1), np.float32)
        np.add.at(heard, (labels, blocks.clips), blocks.seconds)
        worths = heard[:, :-1].sum(axis=0) / settings.half_reliable
        shares, squares = heard[:-1, :-1] / heard[:, :-1].sum(axis=0), worths * (1 + worths)
        embedded = shares @ np.column_stack([worths, squares, worths**2])

        local = np.tensordot(members / np.sqrt(seconds + 0.3), local, 1)
        speakers, windows = local.reshape(count, blocks.local[0].size), local.sum(axis=2)
        channels = one_hot(blocks.channels[starts], blocks.channels.max() + 1)
        return cls(
            members @ sums,
            shares * np.sqrt(squares) @ blocks.embeddings,
            np.stack([own, embedded], axis=1).astype(float),
            members * seconds @ channels,
            np.dstack([speakers @ speakers.T, windows @ windows.T]),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        links, first = np.zeros((total := sum(map(len, parts)), total, 2)), 0
        for part in parts:
            links[first : first + len(part), first : first + len(part)] = part.links
            first += len(part)
        return cls(
            _stacked([part.supervectors for part in parts]),
            _stacked([part.embeddings for part in parts]),
            np.concatenate([part.tallies for part in parts]),
            _stacked([part.seconds for part in parts]),
            links,
        )

    def __len__(self) -> int:
        return len(self.tallies)

    def __add__(self, other: Self) -> Self:
        return self.joined([self, other]).grouped(np.tile(np.arange(len(self)), 2))

    def grouped(self, labels: Array, count: int | None = None) -> Self:
        members = one_hot(labels, labels.max() + 1 if count is None else count).T
        return type(self)(
            members @ self.supervectors,
            members @ self.embeddings,
            np.tensordot(members, self.tallies, 1),
            members @ self.seconds,
            (members @ self.links.transpose(2, 0, 1) @ members.T).transpose(1, 2, 0),
        )

    @property
    def sizes(self) -> Array:
        return self.seconds.sum(axis=1)


def one_hot(labels: Array, count: int) -> Array:
    return (labels[:, None] == np.arange(count)).astype(np.float32)


def renumbered(labels: Array, groups: Array) -> Array:
    """Each label's group. Those of -1 stay so."""
    return np.append(groups, -1)[labels]


def _stacked(parts: Sequence[Array]) -> Array:
    width = max(part.shape[1] for part in parts)
    return np.vstack([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts])
