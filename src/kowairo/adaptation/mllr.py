"""Maximum likelihood linear regression of the means, over a regression tree.

A class moves its means by μ′ = μ + Vξ, with ξ = [1, μ]. Row i of V solves Gᵢv = kᵢ, where
Gᵢ = Σ (n/σᵢ²)ξξᵀ and kᵢ = Σ ((fᵢ − nμᵢ)/σᵢ²)ξ over its Gaussians, and gains vᵀkᵢ − ½vᵀGᵢv in
log-likelihood. G and k add up the tree, so one pass over the audio prices every class count.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kowairo.adaptation.alignment import Accumulator
from kowairo.adaptation.model import AcousticModel
from kowairo.adaptation.tree import Tree
from kowairo.runtime.arrays import Array

SHAPES = ("full", "block", "diagonal")
_RIDGE = 1e-6  # in frames. It keeps G invertible.

type Transforms = list[Array]  # for each stream, (nodes, blocks, b, b + 1): V


class _Stream(NamedTuple):
    """A stream's columns, as some blocks of b each."""

    columns: slice
    extended: Array  # (blocks, G, b + 1): ξ
    precisions: Array  # (G, d), or 0 for a Gaussian that must not move
    members: list[Array]  # the Gaussians of each leaf


@dataclass(frozen=True)
class Equations:
    """For each stream, G as (nodes, blocks, b, b + 1, b + 1) and k as (nodes, blocks, b, b + 1)."""

    matrices: list[Array]
    vectors: list[Array]

    def __sub__(self, other: Equations) -> Equations:
        matrices = [a - b for a, b in zip(self.matrices, other.matrices, strict=True)]
        return Equations(
            matrices, [a - b for a, b in zip(self.vectors, other.vectors, strict=True)]
        )

    def gains(self, transforms: Transforms) -> Array:
        """(nodes,): the log-likelihood that each node's transform gains on that node's speech."""
        parts = zip(self.matrices, self.vectors, transforms, strict=True)
        return np.sum(
            [(v * (k - (g @ v[..., None])[..., 0] / 2)).sum(axis=(1, 2, 3)) for g, k, v in parts],
            axis=0,
        )


class Regression:
    """The transforms of one model, of one of the `SHAPES`. Each stream has its own."""

    def __init__(self, model: AcousticModel, shape: str = "block") -> None:
        self.model, self.tree, self._streams = model, Tree.of(model), list[_Stream]()
        for s, columns in enumerate(model.streams):
            means = model.means[:, columns].astype(np.float64)
            blocks = {"full": 1, "block": model.windows, "diagonal": means.shape[1]}[shape]
            extended = np.insert(np.stack(np.hsplit(means, blocks)), 0, 1, axis=2)
            precisions = model.precisions[:, columns] * model.movable[s, :, None]
            members = [
                np.flatnonzero(self.tree.leaves[s] == leaf) for leaf in range(self.tree.n_leaves)
            ]
            self._streams.append(_Stream(columns, extended, precisions, members))
        usual = model.masses.sum(axis=1) / len(model.codebooks)
        frame = self.equations(Accumulator(usual, np.zeros(model.means.shape), np.empty(0)))
        # What one frame of any speech adds to G, kept definite for a model with few Gaussians
        self._frame = [
            g[0] * (1 + 1e-6 * np.eye(g.shape[-1])) + 1e-12 * np.eye(g.shape[-1])
            for g in frame.matrices
        ]

    @property
    def n_parameters(self) -> int:
        """Of one class."""
        return sum(g[..., 0].size for g in self._frame)

    def equations(self, statistics: Accumulator) -> Equations:
        matrices, vectors, holds = [], [], self.tree.holds.astype(float)
        for counts, stream in zip(statistics.counts, self._streams, strict=True):
            blocks, _, size = stream.extended.shape
            g = np.zeros((len(stream.members), blocks, size - 1, size * size))
            k = np.zeros((len(stream.members), blocks, size - 1, size))
            for leaf, members in enumerate(stream.members):
                seen = members[counts[members] > 0]
                xi, n, precisions = (
                    stream.extended[:, seen],
                    counts[seen, None],
                    stream.precisions[seen],
                )
                residuals = (
                    statistics.sums[seen, stream.columns]
                    - n * self.model.means[seen, stream.columns]
                )
                shape = blocks, size - 1, len(seen)
                outers = (xi[..., :, None] * xi[..., None, :]).reshape(
                    blocks, len(seen), size * size
                )
                g[leaf] = (n * precisions).T.reshape(shape) @ outers
                k[leaf] = (residuals * precisions).T.reshape(shape) @ xi
            vectors.append(np.tensordot(holds, k, axes=1))
            matrices.append(np.tensordot(holds, g, axes=1).reshape(*vectors[-1].shape, size))
        return Equations(matrices, vectors)

    def solve(self, equations: Equations, prior: float) -> Transforms:
        """Every node's transform, drawn towards its parent's as if by `prior` frames of speech.

        So a class with little data falls back on its parent, and the root on no change. A prior
        of 0 is maximum likelihood: a class then stands still only where its speech says nothing.
        """
        transforms = [np.zeros_like(k) for k in equations.vectors]
        for nodes in self.tree.levels():
            for g, k, frame, v in zip(
                equations.matrices, equations.vectors, self._frame, transforms, strict=True
            ):
                pulls = k[nodes, ..., None] + prior * frame @ v[self.tree.parents[nodes], ..., None]
                v[nodes] = np.linalg.solve(g[nodes] + max(prior, _RIDGE) * frame, pulls)[..., 0]
        return transforms

    def means(self, transforms: Transforms, count: int) -> Array:
        """(G, D): the model's means, moved by so many classes."""
        means, classes = self.model.means.astype(np.float64), self.tree.classes(count)
        for stream, v, movable in zip(self._streams, transforms, self.model.movable, strict=True):
            for members, node in zip(stream.members, classes, strict=True):
                moves = np.hstack(list(stream.extended[:, members] @ v[node].mT))
                means[members, stream.columns] += moves * movable[members, None]
        return means
