"""What is known of each cluster: statistics of its segments, which add up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kowairo.diarization.representation import Blocks
from kowairo.runtime.arrays import Array

_PRIOR_PAIRS = 150.0  # of blocks


def typical_power(neighbours: Array) -> float:
    """What one voice's blocks have in common in this recording, from `Blocks.neighbours`."""
    return max(float((neighbours[0] + 1) / (neighbours[1] + 10)), 0.02)


@dataclass(frozen=True)
class ClusterStatistics:
    """K clusters. The squares are what a voice's segments add to its sum's length by themselves."""

    sums: Array  # (K, D): of the blocks' vectors
    tallies: Array  # (K, 3): the weights, and the segments' squared lengths and squared weights

    @classmethod
    def of(cls, blocks: Blocks, opens: Array | None = None) -> Self:
        """One for each segment."""
        starts = np.flatnonzero(blocks.opens if opens is None else opens)
        sums, weights = (np.add.reduceat(v, starts) for v in (blocks.vectors, blocks.weights))
        return cls(
            sums, np.column_stack([weights, np.vecdot(sums, sums), weights**2]).astype(float)
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(np.vstack([p.sums for p in parts]), np.vstack([p.tallies for p in parts]))

    def __len__(self) -> int:
        return len(self.sums)

    def __add__(self, other: Self) -> Self:
        return type(self)(self.sums + other.sums, self.tallies + other.tallies)

    def grouped(self, labels: Array, count: int | None = None) -> Self:
        members = labels == np.arange(count or labels.max() + 1)[:, None]
        return type(self)(members.astype(np.float32) @ self.sums, members @ self.tallies)

    @property
    def weights(self) -> Array:
        return self.tallies[:, 0]

    def powers(self, typical: float) -> Array:
        return powers(np.vecdot(self.sums, self.sums), self.tallies, typical)

    def directions(self, typical: float) -> Array:
        """(K, D): the product of two is near 1 for one voice and near 0 for two, at any length."""
        scales = np.maximum(self.weights, 1e-6) * np.sqrt(self.powers(typical))
        return self.sums / scales[:, None].astype(np.float32)


def powers(lengths: Array, tallies: Array, typical: float) -> Array:
    """The mean product of a voice's blocks across its segments, from its sum's squared length.

    That is the squared length which its mean would have with endless speech.
    """
    weights, squares, pairs = tallies.T
    shrunk = (lengths - squares + _PRIOR_PAIRS * typical) / (weights**2 - pairs + _PRIOR_PAIRS)
    return np.maximum(shrunk, 0.3 * typical)
