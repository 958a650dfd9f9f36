"""Aligning a transcript to its frames, and the statistics that come of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kowairo.adaptation import trellis
from kowairo.adaptation.graph import ANY_SOUND, BETWEEN, Graph
from kowairo.adaptation.model import AcousticModel
from kowairo.runtime.arrays import Array

_CHECKED_FRAMES = 50


@dataclass(frozen=True)
class Accumulator:
    """All that adaptation needs of any amount of speech. These add up."""

    counts: Array  # (streams, G): each Gaussian's frames
    sums: Array  # (G, D): the sum of them
    choices: Array  # (S, streams, K): each state's frames, by the Gaussian that took them

    @classmethod
    def zeros(cls, model: AcousticModel) -> Accumulator:
        counts = np.zeros((len(model.streams), len(model.means)))
        return cls(counts, np.zeros(model.means.shape), np.zeros(model.weights.shape, np.float32))

    def __add__(self, other: Accumulator) -> Accumulator:
        return Accumulator(
            self.counts + other.counts, self.sums + other.sums, self.choices + other.choices
        )

    def __sub__(self, other: Accumulator) -> Accumulator:
        counts, choices = self.counts - other.counts, self.choices - other.choices
        return Accumulator(counts.clip(0), self.sums - other.sums, choices.clip(0, out=choices))

    @property
    def frames(self) -> float:
        return float(self.counts[0].sum())


@dataclass(frozen=True)
class Alignment:
    """The posteriors of a graph's nodes, as a list in the order of time."""

    log_likelihood: float  # of the whole utterance
    times: Array
    states: Array
    words: Array
    posteriors: Array
    scores: Array  # the log-likelihood of the frame under the state

    @cached_property
    def words_by_frame(self) -> Array:
        """(T,): the place in the transcript of each frame's likeliest word, or `BETWEEN`."""
        order = np.lexsort((-self.posteriors, self.times))
        return self.words[order[np.unique(self.times[order], return_index=True)[1]]]

    def cut(self, start: int, end: int, first: int, last: int) -> Alignment:
        """That of some frames alone, which hold the words from `first` to `last`."""
        own = slice(*self.times.searchsorted([start, end]))
        words = self.words[own]
        words = np.where((first <= words) & (words < last), words - first, BETWEEN)
        listed = self.states[own], words, self.posteriors[own], self.scores[own]
        return Alignment(self.log_likelihood, self.times[own] - start, *listed)


class ForcedAligner:
    def __init__(self, model: AcousticModel) -> None:
        self.model, self._tables = model, trellis.Tables.of(model)
        # In log-likelihood. Small mixtures are cheap to score, and far less sure of themselves.
        self._beam = 150.0 if model.members.shape[1] > 16 else 1500.0

    def align(self, graph: Graph, frames: Array) -> Alignment | None:
        """By the forward-backward algorithm. None if the transcript needs more frames."""
        log_likelihood, rows = trellis.forward_backward(
            self._tables, graph, _native(frames), self._beam
        )
        if not len(rows):
            return None
        times, nodes = rows[:, :2].astype(int).T
        return Alignment(
            log_likelihood, times, graph.states[nodes], graph.words[nodes], rows[:, 2], rows[:, 3]
        )

    def accumulate(
        self, frames: Array, alignment: Alignment, total: Accumulator, trust: Array | None = None
    ) -> None:
        """Add to the `total`. `trust` has a weight for each word, and then one for silence."""
        weights = alignment.posteriors * (1 if trust is None else trust[alignment.words])
        kept = (alignment.states != ANY_SOUND) & (weights > 0)
        listed = alignment.times[kept], alignment.states[kept], weights[kept]
        trellis.add_statistics(
            self._tables, _native(frames), listed, total.counts, total.sums, total.choices
        )

    def misfits(self, frames: Array, alignment: Alignment) -> Array:
        """(T,): how much worse each frame fits its transcript than it fits the best of all sounds.

        Only a sample of the frames of speech, by the transcript or by the sound, is not NaN.
        """
        sample = slice(None, None, min(len(frames) // _CHECKED_FRAMES + 1, 8))
        gaps = np.full(len(frames), np.nan)
        gaps[sample] = trellis.ceilings(self._tables, _native(frames[sample]))
        gaps -= np.bincount(alignment.times, alignment.posteriors * alignment.scores)
        return np.where((alignment.words_by_frame != BETWEEN) | (gaps > 5), gaps, np.nan)


def _native(frames: Array) -> Array:
    return np.require(frames, np.float32, ("C", "W"))
