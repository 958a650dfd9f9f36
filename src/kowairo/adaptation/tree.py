"""A regression tree: phones, clustered by where their Gaussians lie."""

from dataclasses import dataclass

import numpy as np

from kowairo.adaptation.model import AcousticModel
from kowairo.runtime.arrays import Array


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. Split i, from 1, makes nodes 2i − 1 and 2i, and so i + 1 classes."""

    parents: Array  # (2P − 1,); the root's is itself
    holds: Array  # (2P − 1, P): whether each node has each leaf under it
    leaves: Array  # (streams, G): the leaf of each Gaussian

    @classmethod
    def of(cls, model: AcousticModel) -> Tree:
        """By Ward's method. A Gaussian belongs to the phone that uses it most."""
        owners = model.masses.argmax(axis=1)
        phones = np.unique(owners)
        centres = []
        for masses, columns in zip(model.masses[:, phones], model.streams, strict=True):
            shares = masses / masses.sum(axis=1, keepdims=True)
            spread = np.sqrt(shares.mean(axis=0) @ model.variances[:, columns])
            centres.append(shares @ model.means[:, columns] / spread)
        merges = _ward(np.hstack(centres))

        groups, parents = [tuple(range(len(phones)))], [0]
        for halves in reversed(merges):
            parents += [groups.index(tuple(sorted(halves[0] + halves[1])))] * 2
            groups += halves
        holds = np.array([np.isin(np.arange(len(phones)), group) for group in groups])
        return cls(np.array(parents), holds, np.searchsorted(phones, owners))

    @property
    def n_leaves(self) -> int:
        return self.holds.shape[1]

    def classes(self, count: int) -> Array:
        """(P,): the node that each leaf is under, when the tree is cut into so many classes."""
        holds = self.holds[: 2 * count - 1]
        return len(holds) - 1 - holds[::-1].argmax(axis=0)

    def by_count(self, values: Array) -> Array:
        """(P,): the sum of the nodes' values over the classes, for 1 to P classes."""
        changes = values[1::2] + values[2::2] - values[self.parents[1::2]]
        return np.cumsum(np.append(values[0], changes))

    def levels(self) -> list[Array]:
        """The nodes, by their depth."""
        depths = np.zeros(len(self.parents), int)
        for node in range(1, len(depths)):
            depths[node] = depths[self.parents[node]] + 1
        return [np.flatnonzero(depths == depth) for depth in range(depths.max() + 1)]


def _ward(points: Array) -> list[list[tuple[int, ...]]]:
    """The pairs of groups that are joined, in order. SciPy takes longer to import than this."""
    groups: list[tuple[int, ...]] = [(i,) for i in range(len(points))]
    merges = []
    while len(groups) > 1:
        centres = np.array([points[list(group)].mean(axis=0) for group in groups])
        shares = np.array([1 / len(group) for group in groups])
        costs = ((centres[:, None] - centres) ** 2).sum(axis=2) / (shares[:, None] + shares)
        np.fill_diagonal(costs, np.inf)
        first, second = sorted(divmod(int(costs.argmin()), len(groups)))
        merges.append([groups.pop(second), groups.pop(first)][::-1])
        groups.append(tuple(sorted(merges[-1][0] + merges[-1][1])))
    return merges
