"""One type for every acoustic model: HMMs of phones over mixtures of diagonal Gaussians."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol

import numpy as np

from kowairo.runtime.arrays import Array

VARIANCE_FLOOR = 1e-4  # PocketSphinx's


@dataclass(frozen=True, eq=False)
class Hmm:
    states: Sequence[int]
    transitions: Array  # (n + 2, n + 2), with a silent state to enter by and one to leave by

    @cached_property
    def arcs(self) -> list[tuple[int, int, float]]:
        """From, to and probability, with the entry as −1 and the exit as n."""
        found = zip(*np.nonzero(self.transitions), strict=True)
        return [(int(i) - 1, int(j) - 1, float(self.transitions[i, j])) for i, j in found]


class Topology(Protocol):
    """Which HMM a phone has in its context."""

    @property
    def phones(self) -> Collection[str]:
        """Those that a dictionary may use."""

    @property
    def silence(self) -> str: ...

    @property
    def pause(self) -> str | None:
        """A short pause that follows every word, may take no frame, and is no context."""

    def across(self, phone: str) -> str:
        """What a phone is as the context of the next word, or of the last."""

    def hmm(self, phone: str, left: str, right: str, position: str) -> Hmm:
        """The position in the word is "b"eginning, "i"nside, "e"nd, or "s"ingle."""


@dataclass(frozen=True, eq=False)
class AcousticModel:
    """S states, each a mixture of the K Gaussians of one of B codebooks, in each stream.

    A continuous model has a codebook for each state, a phonetically tied one for each phone, and
    a semi-continuous one has one in all. Streams lie side by side along the D columns. A Gaussian
    may be in several codebooks, and is still one row of `means`.
    """

    topology: Topology
    means: Array  # (G, D)
    variances: Array  # (G, D)
    members: Array  # (B, K): the Gaussians of each codebook
    codebooks: Array  # (S,): that of each state
    weights: Array  # (S, streams, K)
    bounds: Sequence[int]  # (streams + 1,): where the streams begin and end
    state_phones: Array  # (S,): each state's base phone, as a number
    anchors: Array  # some states that cover all sounds between them
    top: int  # the Gaussians of a codebook that the recogniser counts in a frame
    windows: int = 1  # equal parts of a stream: statics, deltas and so on
    wideband: bool = False  # whether it is known to have been adapted on wide-band speech

    @property
    def streams(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(self.bounds)]

    @cached_property
    def precisions(self) -> Array:
        return 1 / np.maximum(self.variances, VARIANCE_FLOOR)

    @cached_property
    def movable(self) -> Array:
        """(streams, G). A Gaussian under the floor has seen no speech, and would swamp the rest."""
        return np.array([self.variances[:, s].min(axis=1) >= VARIANCE_FLOOR for s in self.streams])

    @cached_property
    def masses(self) -> Array:
        """(streams, phones, G): the weight that each phone's states give to each Gaussian."""
        masses = np.zeros((len(self.streams), self.state_phones.max() + 1, len(self.means)))
        for phone in np.unique(self.state_phones):
            states = np.flatnonzero(self.state_phones == phone)
            gaussians = self.members[self.codebooks[states]].ravel()
            for s, mass in enumerate(masses):
                mass[phone] = np.bincount(
                    gaussians, self.weights[states, s].ravel(), len(self.means)
                )
        return masses
