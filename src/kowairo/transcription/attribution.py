"""Whose each word is.

Turns and words are each timed to a tenth of a second or so, and Whisper starts a word in the pause
before it. So a word at a border often overlaps the wrong turn most. The speakers of a run of words
are therefore chosen together, by Viterbi's search: a word costs more the less its speaker talks
during it, and a change of speaker costs more inside a sentence than between two.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kowairo.diarization.turns import Turn
from kowairo.recognisers.protocol import Word
from kowairo.runtime.arrays import Array

_SENTENCE = re.compile(r"[.?!…。？！؟।][^\w]*$")
_CLAUSE = re.compile(r"[,;:、，；：،—-][^\w]*$")
_TITLE = re.compile(r"(?:Mrs?|Ms|Dr|Prof|St|[A-HJ-Z])\.")
_LEAST_SHARE, _LEAST_SECONDS, _AMPLE_SECONDS = 0.2, 0.5, 1.5  # of a cue, for a second speaker


@dataclass(frozen=True)
class Costs:
    """A word outside its speaker's turns costs 1. scripts/fit_attribution.py chooses them."""

    sentence: float = 0.1  # a change of speaker after one
    clause: float = 0.8
    word: float = 2.0
    pause: float = 0.5  # seconds, of one that takes all but 1/e off those
    heard: float = 0.3  # seconds: how much of a word's end is matched with the turns


def ends_sentence(word: Word) -> bool:
    return bool(_SENTENCE.search(word.text)) and not _TITLE.fullmatch(word.text)


def ends_clause(word: Word) -> bool:
    return bool(_CLAUSE.search(word.text))


class Timeline:
    """The turns of one recording, or of one channel. They may overlap, and come in any order."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        spans = defaultdict[str, list[list[float]]](list)
        for turn in sorted(turns, key=lambda turn: turn.start):
            if turn.speaker is None or turn.end <= turn.start:
                continue
            if (own := spans[turn.speaker]) and turn.start <= own[-1][1]:
                own[-1][1] = max(own[-1][1], turn.end)
            else:
                own.append([turn.start, turn.end])
        self.speakers = list(spans)
        self._edges = [np.ravel(own) for own in spans.values()]
        # The seconds that a speaker has talked, by each of their edges
        self._totals = [np.r_[0, np.diff(own).cumsum()].repeat(2)[1:-1] for own in spans.values()]

    def of_words(
        self, words: Sequence[Word], reach: float = np.inf, costs: Costs | None = None
    ) -> list[str | None]:
        """A word that is further than `reach` seconds from all speech is nobody's."""
        if not (words and self.speakers):
            return [None] * len(words)
        costs = costs or Costs()
        starts, ends = np.array([(word.start, word.end) for word in words]).T
        heard = np.clip(ends - starts, 0.05, costs.heard)
        away = self._distances(ends - heard, ends)
        absent = 1 - self._talk(ends - heard, ends) / heard[:, None]
        path = _cheapest(absent + np.minimum(away, 1) + 1e-6 * away, _changes(words, costs))
        return [
            self.speakers[n] if far < reach else None
            for n, far in zip(path, away.min(axis=1), strict=True)
        ]

    def of_span(self, start: float, end: float, reach: float = np.inf) -> list[str]:
        """Those who have a good part of it, the longest first. Or else the nearest."""
        if not self.speakers:
            return []
        span = np.array([start]), np.array([max(start, end)])
        talk, away = self._talk(*span)[0], self._distances(*span)[0]
        if not talk.any():
            return [self.speakers[away.argmin()]] if away.min() < reach else []
        least = min(np.clip(_LEAST_SHARE * talk.sum(), _LEAST_SECONDS, _AMPLE_SECONDS), talk.max())
        return [self.speakers[n] for n in np.argsort(-talk, kind="stable") if talk[n] >= least]

    def in_order(self, speakers: Iterable[str], start: float) -> list[str]:
        """As they first speak from `start` on."""

        def first(speaker: str) -> float:
            edges = self._edges[self.speakers.index(speaker)]
            return edges[min(int(edges.searchsorted(start + 0.3)) // 2 * 2, len(edges) - 1)]

        return sorted(speakers, key=first)

    def _talk(self, starts: Array, ends: Array) -> Array:
        """(spans, speakers), in seconds."""
        curves = zip(self._edges, self._totals, strict=True)
        return np.column_stack([np.interp(ends, *c) - np.interp(starts, *c) for c in curves])

    def _distances(self, starts: Array, ends: Array) -> Array:
        """(spans, speakers): the seconds to the nearest turn."""
        columns = []
        for edges in self._edges:
            padded, after = np.r_[-1e9, edges, 1e9], edges.searchsorted(starts)
            gaps = np.minimum(starts - padded[after], padded[after + 1] - ends)
            columns.append(np.where(after % 2, 0, np.maximum(gaps, 0)))
        return np.column_stack(columns)


def _changes(words: Sequence[Word], costs: Costs) -> Array:
    """What a change costs after each word but the last. Sphinx writes no punctuation to go by."""
    marked = [
        costs.sentence if ends_sentence(word) else costs.clause if ends_clause(word) else costs.word
        for word in words
    ]
    if min(marked) == costs.word:
        marked = [min(costs.clause, 0.4)] * len(words)
    pauses = np.subtract([word.start for word in words[1:]], [word.end for word in words[:-1]])
    return np.array(marked[:-1]) * np.exp(-np.maximum(pauses, 0) / costs.pause)


def _cheapest(costs: Array, changes: Array) -> list[int]:
    """The path through (words, speakers) with the least cost."""
    totals = costs.copy()
    for n, change in enumerate(changes):
        totals[n + 1] += np.minimum(totals[n], totals[n].min() + change)
    path = [int(totals[-1].argmin())]
    for before, change in zip(totals[-2::-1], changes[::-1], strict=True):
        path.append(path[-1] if before[path[-1]] <= before.min() + change else int(before.argmin()))
    return path[::-1]
