"""A transcript as a graph of HMM states, with optional silences and every pronunciation."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kowairo.adaptation.model import Hmm, Topology
from kowairo.runtime.arrays import Array

type Pronunciation = tuple[str, ...]
type Word = Sequence[Pronunciation]  # with none, it stands for any sound
type _Flows = list[tuple[int, float]]  # nodes that lead here, with their probabilities

ANY_SOUND = -1  # a state
BETWEEN = -1  # a word
_START = -1
_ANY_PHONE = ""
_UNKNOWN_WORD = Hmm([ANY_SOUND] * 6, np.diag([1.0] * 6 + [0.1], 1) + np.diag([0] * 6 + [0.9, 0]))


class Graph(NamedTuple):
    """N nodes. The arcs of node i are those from `firsts[i]` to `firsts[i + 1]`."""

    states: Array  # (N,)
    words: Array  # (N,): the place in the transcript of each node's word
    entries: Array  # (N,): the log-probability of starting there
    exits: Array  # (N,)
    firsts: Array  # (N + 1,)
    targets: Array
    log_probabilities: Array


def graph_of(words: Sequence[Word], topology: Topology) -> Graph:
    """A word's first and last phones stand once for each context that its neighbours can give."""
    builder, silence = _Builder(topology), topology.silence
    # Keyed by the phone that has just ended, and the one that it takes to come next
    ends = {(silence, _ANY_PHONE): [(_START, 1.0), *builder.silence([(_START, 1.0)])]}
    for place, word in enumerate(words):
        last = place + 1 == len(words)
        rights = {silence} if last or not topology.pause or not words[place + 1] else set()
        rights |= set() if last else {topology.across(p[0]) for p in words[place + 1]}
        ends = builder.word(place, word, ends, sorted(rights))
        if topology.pause:
            pause = topology.hmm(topology.pause, silence, silence, "s")
            ends = {key: builder.add(pause, place, flows) for key, flows in ends.items()}
        if last or not topology.pause:
            before = [
                flow for (_, right), flows in ends.items() if right == silence for flow in flows
            ]
            ends[silence, _ANY_PHONE] = builder.silence(before)
    return builder.finished([flow for flows in ends.values() for flow in flows])


class _Builder:
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._states, self._words = list[int](), list[int]()
        self._arcs: list[tuple[int, int, float]] = []

    def add(self, hmm: Hmm, word: int, flows: _Flows) -> _Flows:
        """Put an HMM after the flows, and return those that leave it."""
        first, n, leaving = len(self._states), len(hmm.states), []
        self._states += hmm.states
        self._words += [word] * n
        for i, j, p in hmm.arcs:
            sources = [(node, p * q) for node, q in flows] if i < 0 else [(first + i, p)]
            if j == n:
                leaving += sources
            else:
                self._arcs += [(node, first + j, q) for node, q in sources]
        return leaving

    def silence(self, flows: _Flows) -> _Flows:
        name = self._topology.silence
        return self.add(self._topology.hmm(name, name, name, "s"), BETWEEN, flows)

    def word(
        self, place: int, word: Word, ends: dict[tuple[str, str], _Flows], rights: Sequence[str]
    ) -> dict[tuple[str, str], _Flows]:
        topology = self._topology
        later: dict[tuple[str, str], _Flows] = defaultdict(list)
        for phones in word or [()]:
            lefts: dict[str, _Flows] = defaultdict(list)
            opening = topology.across(phones[0]) if phones else topology.silence
            for (left, right), flows in ends.items():
                if right in (opening, _ANY_PHONE):
                    lefts[left] += flows
            if not phones:
                leaving = self.add(
                    _UNKNOWN_WORD, place, [f for flows in lefts.values() for f in flows]
                )
                return {(topology.silence, right): leaving for right in rights}
            for i, phone in enumerate(phones[:-1]):
                position = "i" if i else "b"
                lefts = {phone: self._each(place, phone, lefts, phones[i + 1], position)}
            for right in rights:
                leaving = self._each(place, phones[-1], lefts, right, "e" if phones[1:] else "s")
                later[topology.across(phones[-1]), right] += leaving
        return later

    def finished(self, flows: _Flows) -> Graph:
        n = len(self._states)
        arcs = np.array(self._arcs + [(node, n, p) for node, p in flows if node != _START])
        arcs = arcs[arcs[:, 0].argsort(kind="stable")]
        sources, targets, probabilities = arcs[:, 0].astype(int), arcs[:, 1].astype(int), arcs[:, 2]
        entering, leaving = sources == _START, targets == n
        inner = ~(entering | leaving)
        with np.errstate(divide="ignore"):
            entries = np.log(np.bincount(targets[entering], probabilities[entering], n))
            exits = np.log(np.bincount(sources[leaving], probabilities[leaving], n))
        return Graph(
            np.array(self._states),
            np.array(self._words),
            entries,
            exits,
            np.searchsorted(sources[inner], np.arange(n + 1)),
            targets[inner],
            np.log(probabilities[inner]),
        )

    def _each(
        self, word: int, phone: str, lefts: dict[str, _Flows], right: str, position: str
    ) -> _Flows:
        return [
            flow
            for left, flows in lefts.items()
            for flow in self.add(self._topology.hmm(phone, left, right, position), word, flows)
        ]
